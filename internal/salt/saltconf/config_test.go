package saltconf

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/salt/saltversion"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

type files = machinetest.Files

func load(t *testing.T, m *machine.Machine, role Role, configDir string) *Config {
	t.Helper()
	installs, err := Installs(m, role, configDir)
	machinetest.Must(t, err)
	config, err := Load(m, installs[0])
	machinetest.Must(t, err)
	return config
}

func TestRecordedSettings(t *testing.T) {
	type resolved struct {
		PKIDir   string `json:"pki_dir"`
		ID       string `json:"id"`
		HashType string `json:"hash_type"`
		User     string `json:"user"`
		RootDir  string `json:"root_dir"`
	}
	var recorded struct {
		Cases map[string]struct {
			Role      Role
			ConfigDir string `json:"config_dir"`
			Env       map[string]string
			Expected  struct {
				resolved
				Error string
			}
		}
	}
	machinetest.Must(t, json.Unmarshal([]byte(machinetest.ReadFixture(t, "salt-config/expected.json")), &recorded))
	if len(recorded.Cases) == 0 {
		t.Fatal("no recorded cases")
	}
	for name, row := range recorded.Cases {
		t.Run(name, func(t *testing.T) {
			m := machinetest.Mount(t, machinetest.Fixture("salt-config/"+name), "")
			m.Getenv = func(name string) string { return row.Env[name] }
			c := load(t, m, row.Role, row.ConfigDir)
			if c.Broken != (row.Expected.Error != "") || c.Broken != (len(c.Findings) > 0) {
				t.Fatalf("broken: %t, with %v; Salt gave %q", c.Broken, c.Findings, row.Expected.Error)
			}
			if diff := cmp.Diff(row.Expected.resolved,
				resolved{c.PKIDir, c.ID, c.HashType, c.User, c.RootDir}); diff != "" && !c.Broken {
				t.Error(diff)
			}
		})
	}
}

func TestUnixLayouts(t *testing.T) {
	const dpkg = "Package: salt-common\nStatus: install ok installed\nVersion: %s\n\n"
	both := func(more files) files {
		more["etc/salt/minion"] = ""
		more["etc/salt/pki/minion/minion.pub"], more["var/lib/salt/pki/minion/minion.pub"] = "a", "b"
		return more
	}
	for name, tt := range map[string]struct {
		files files
		want  string
		guess bool
	}{
		"nothing yet": {files{}, "/etc/salt/pki/minion", false},
		"Debian's package": {
			both(files{"var/lib/dpkg/status": fmt.Sprintf(dpkg, "3004.1+dfsg-2")}), "/var/lib/salt/pki/minion", false,
		},
		"Debian's build": {
			both(files{"usr/lib/python3/dist-packages/salt/_syspaths.py": "LIB_STATE_DIR = '/var/lib/salt'"}),
			"/var/lib/salt/pki/minion", false,
		},
		"upstream's deb": {
			both(files{"var/lib/dpkg/status": fmt.Sprintf(dpkg, "3004.2+ds-1")}), "/etc/salt/pki/minion", false,
		},
		"onedir after Debian's": {both(files{"opt/saltstack/salt/": ""}), "/etc/salt/pki/minion", false},
		"keys in both":          {both(files{}), "/etc/salt/pki/minion", true},
		"keys in /var/lib": {
			files{"etc/salt/minion": "", "var/lib/salt/pki/minion/minion.pub": "b"}, "/var/lib/salt/pki/minion", true,
		},
		"SUSE's bundle": {files{"etc/venv-salt-minion/minion": ""}, "/etc/venv-salt-minion/pki/minion", false},
		"SUSE's, not enabled": {
			files{"etc/venv-salt-minion/minion": "", "etc/salt/minion": "",
				"etc/systemd/system/multi-user.target.wants/salt-minion.service": ""},
			"/etc/salt/pki/minion", false},
		"FreeBSD": {
			files{"bin/freebsd-version": "", "etc/salt/minion": ""}, "/usr/local/etc/salt/pki/minion", false,
		},
		"systemd's -c": {
			files{"etc/systemd/system/salt-minion.service.d/c.conf": "[Service]\nExecStart=\n" +
				"ExecStart=/usr/bin/salt-minion -c /opt/c\n", "opt/c/minion": "pki_dir: /k"}, "/k", false,
		},
	} {
		c := load(t, machinetest.Mount(t, machinetest.Disk(t, tt.files), ""), Minion, "")
		if c.PKIDir != tt.want || c.IsGuess != tt.guess || strings.HasPrefix(c.PKIReason, "a guess") != tt.guess {
			t.Errorf("%s: %s, because %s; want %s", name, c.PKIDir, c.PKIReason, tt.want)
		}
	}
}

func TestAnEnabledUnitCountsForItsOwnLayoutAlone(t *testing.T) {
	machinetest.NeedUnix(t)
	const wants, units = "etc/systemd/system/multi-user.target.wants/", "usr/lib/systemd/system/"
	enable := func(disk files, names ...string) files {
		for _, name := range names {
			disk[units+name+".service"] = "[Service]\nExecStart=/usr/bin/" + name + "\n"
			disk[wants+name+".service"] = "-> /" + units + name + ".service"
		}
		return disk
	}
	suse := func(disk files) files {
		disk["etc/salt/minion"], disk["etc/venv-salt-minion/minion"] = "", ""
		return disk
	}
	for name, tt := range map[string]struct {
		files files
		want  []string
	}{
		"upstream's": {enable(files{"etc/salt/minion": ""}, "salt-minion"), []string{"/etc/salt"}},
		"beside SunOS's leftovers": {
			enable(files{"etc/salt/minion": "", "opt/local/etc/salt/minion": ""}, "salt-minion"), []string{"/etc/salt"},
		},
		"a unit with the BSDs name": {enable(files{"etc/salt/minion": ""}, "salt_minion"), []string{"/etc/salt"}},
		"NetBSD": {
			files{"usr/pkg/bin/salt-minion": "", "usr/pkg/etc/salt/minion": ""}, []string{"/usr/pkg/etc/salt"},
		},
		"an unused second package": {
			files{"usr/bin/salt-minion": "", "usr/pkg/bin/salt-minion": "", "usr/pkg/etc/salt/minion": ""},
			[]string{"/usr/pkg/etc/salt"},
		},
		"SUSE's bundle": {enable(suse(files{}), "venv-salt-minion"), []string{"/etc/venv-salt-minion"}},
		"both of SUSE's": {
			enable(suse(files{}), "venv-salt-minion", "salt-minion"), []string{"/etc/venv-salt-minion", "/etc/salt"},
		},
		"the link of a removed package": {
			enable(suse(files{wants + "salt-minion.service": "-> /" + units + "salt-minion.service"}),
				"venv-salt-minion"), []string{"/etc/venv-salt-minion"}},
		"a masked unit": {
			enable(suse(files{"etc/systemd/system/salt-minion.service": "-> /dev/null"}), "venv-salt-minion",
				"salt-minion"), []string{"/etc/venv-salt-minion"}},
		"a -c over two lines": {
			enable(files{"opt/c/minion": "",
				units + "salt-minion.service.d/c.conf": "[Service]\r\nExecStart=\r\nExecStart=/usr/bin/salt-minion " +
					"\\\r\n -c /opt/c\r\n"}, "salt-minion"),
			[]string{"/opt/c"}},
	} {
		configs, err := Active(machinetest.Linux(t, tt.files), Minion, "")
		machinetest.Must(t, err)
		var got []string
		for _, config := range configs {
			got = append(got, config.ConfigDir)
		}
		if diff := cmp.Diff(tt.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestWindowsRoots(t *testing.T) {
	const modern = `C:\ProgramData\Salt Project\Salt`
	for name, tt := range map[string]struct {
		files               files
		registry, arguments string
		want                string
	}{
		"nothing yet":     {want: modern + `\conf\pki\minion`},
		"C:\\salt exists": {files: files{"SALT/Conf/": ""}, want: `C:\salt\conf\pki\minion`},
		"the registry wins": {
			files: files{"salt/conf/minion": ""}, registry: `%ProgramData%\Salt Project\Salt\`,
			want: modern + `\conf\pki\minion`,
		},
		"-c moves no key": {
			files: files{"etc c/minion": "id: a"}, arguments: `-c "C:\etc c" -l quiet`,
			want: modern + `\conf\pki\minion`,
		},
		"salt-cloud's file": {
			files: files{"etc c/minion": "root_dir: c:\\salt\npki_dir: /conf/pki/minion"}, arguments: `-c "C:\etc c"`,
			want: `c:\salt\conf\pki\minion`,
		},
		"root_dir moves it": {
			files: files{"salt/conf/minion": "id: a\nroot_dir: D:\\s"}, want: `D:\s\conf\pki\minion`,
		},
		"another drive": {files: files{"salt/conf/minion": `pki_dir: E:\keys`}, want: `E:\keys`},
		"case is not folded": {
			files: files{"salt/conf/minion": "id: a\nroot_dir: D:\\s\npki_dir: c:\\salt\\k"}, want: `c:\salt\k`,
		},
	} {
		m := machinetest.Windows(t, tt.files)
		machinetest.Must(t, errors.Join(
			m.Registry.Set(saltversion.RegistryKey(m), machine.RegistryValue{Name: "root_dir", Text: tt.registry}),
			m.Registry.Set(`SYSTEM\CurrentControlSet\Services\salt-minion\Parameters`,
				machine.RegistryValue{Name: "AppParameters", Text: tt.arguments})))
		if c := load(t, m, Minion, ""); c.PKIDir != tt.want || c.IsGuess {
			t.Errorf("%s: %s, because %s; want %s", name, c.PKIDir, c.PKIReason, tt.want)
		}
	}
}

func TestSettingsArePyYAMLs(t *testing.T) {
	c := load(t, machinetest.Linux(t, files{"etc/salt/minion": "minion_id_caching: no", "etc/salt/minion_id": "cached",
		"etc/hostname": "host.example.test\n"}), Minion, "")
	if c.ID != "host.example.test" {
		t.Errorf("with caching off the id is %q", c.ID)
	}
	if c = load(t, machinetest.Linux(t, files{"etc/salt/minion": "id: yes"}), Minion, ""); c.ID != "True" {
		t.Errorf("id: yes gives %q", c.ID)
	}
}

func TestHostileSettingsEndWithTheCause(t *testing.T) {
	c := load(t, machinetest.Linux(t,
		files{"etc/salt/minion": "include: a", "etc/salt/a": "include: b", "etc/salt/b": "include: a"}), Minion, "")
	if !c.Broken || !strings.Contains(c.Findings[0].Message, "loop") {
		t.Errorf("an include loop gives %v", c.Findings)
	}
	bomb := "a0: &a0 [x, x]\n"
	for i := 1; i < 60; i++ {
		bomb += fmt.Sprintf("a%d: &a%d [*a%d, *a%d]\n", i, i, i-1, i-1)
	}
	for name, settings := range map[string]string{
		"aliases": bomb, "itself": "a: &a [*a]", "depth": "a: " + strings.Repeat("[", 200) + strings.Repeat("]", 200),
		"size": strings.Repeat("#", 16<<20+1),
	} {
		if _, err := Active(machinetest.Linux(t, files{"etc/salt/minion": settings}), Minion, ""); !errors.Is(err,
			limit.ErrExceeded) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestANoBreakSpaceIsNamed(t *testing.T) {
	for settings, want := range map[string]string{
		"id: a\n\u00a0pki_dir: /srv":        `minion:2: the name "\u00a0pki_dir" contains a no-break space`,
		"pki_dir: /srv\u00a0":               "minion:1: pki_dir contains a no-break space",
		"master: [a, b\u00a0]":              "minion:1: master contains a no-break space",
		"id: a\nmaster:\u00a0b\nuser: c":    "line 2 has a no-break space",
		"# a\u00a0b\ngrains: {a: b\u00a0c}": "",
	} {
		c := load(t, machinetest.Linux(t, files{"etc/salt/minion": settings}), Minion, "")
		if (len(c.Findings) == 0) != (want == "") || want != "" && !strings.Contains(c.Findings[0].Message, want) {
			t.Errorf("%+q gives %v", settings, c.Findings)
		}
	}
}

func FuzzSettings(f *testing.F) {
	f.Add("root_dir: /a\npki_dir: k\ninclude: ['*']\nid: 007\nappend_minionid_config_dirs: [pki_dir]",
		`-c "C:\a b" -l quiet`)
	root := f.TempDir()
	f.Fuzz(func(t *testing.T, settings, commandLine string) {
		if dir := configDirIn(commandLine); !strings.Contains(commandLine, dir) {
			t.Errorf("%q gives %q", commandLine, dir)
		}
		machinetest.Write(t, root, files{"etc/salt/minion": "\n" + settings})
		m := machinetest.Mount(t, root, machine.Linux)
		if configs, err := Active(m, Minion, ""); err == nil && !m.IsAbs(configs[0].PKIDir) {
			t.Errorf("%q gives the directory %q", settings, configs[0].PKIDir)
		}
	})
}
