package pki_test

import (
	"maps"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/conjur/conjurconf"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/machine/windows/hive/hivetest"
	"github.com/nodetrust/nodetrust/pki"
)

const (
	softwareFile = "Windows/System32/config/SOFTWARE"
	systemFile   = "Windows/System32/config/SYSTEM"

	saltKey        = `Salt Project\Salt`
	saltService    = `ControlSet003\Services\salt-minion`
	saltWrapper    = saltService + `\Parameters`
	environmentKey = `ControlSet003\Control\Session Manager\Environment`
	networkKey     = `ControlSet003\Services\Tcpip\Parameters`
)

// diskWith is a Windows disk whose third control set is the current one, with Salt's settings in several places.
func diskWith(t *testing.T, software, system hivetest.Keys, more machinetest.Files) *machine.Machine {
	t.Helper()
	keys := hivetest.Keys{
		"Select": {"Current": hivetest.Number(3)}, "ControlSet003": nil,
		`ControlSet001\Services\salt-minion\Parameters`: {"AppParameters": hivetest.Text(`-c C:\Other`)},
	}
	maps.Copy(keys, system)
	files := machinetest.Files{
		softwareFile: string(hivetest.Hive(software)), systemFile: string(hivetest.Hive(keys)),
		"ProgramData/Salt Project/Salt/conf/minion": "", "Moved/Salt Project/Salt/conf/minion": "",
		"A/conf/minion": "", "B/conf/minion": "", "Other/minion": `pki_dir: C:\Keys`,
		"My Conf/minion": `root_dir: C:\B`, "32.exe": program("\x0b\x01"), "64.exe": program("\x0b\x02"),
	}
	maps.Copy(files, more)
	return machinetest.Mount(t, machinetest.Disk(t, files), "")
}

// program is the start of a Windows program, up to the number that gives its word size.
func program(magic string) string {
	return "MZ" + strings.Repeat("\x00", 58) + "\x40\x00\x00\x00PE" + strings.Repeat("\x00", 22) + magic
}

func TestADisksRegistryDecidesSaltsDirectory(t *testing.T) {
	type keys = hivetest.Keys
	text, expandable := hivetest.Text, hivetest.Expandable
	rootA := keys{saltKey: {"root_dir": text(`C:\A`)}}
	only32 := keys{`WOW6432Node\` + saltKey: {"root_dir": text(`C:\B`)}}
	bothViews := keys{saltKey: rootA[saltKey], `WOW6432Node\` + saltKey: {"root_dir": text(`C:\B`)}}
	before, after := hivetest.Hive(rootA), hivetest.Hive(keys{saltKey: {"root_dir": text(`C:\B`)}})
	dirty := string(hivetest.Dirty(before, 4))
	const inA, inB = `C:\A\conf\pki\minion`, `C:\B\conf\pki\minion`
	const usual, unknown = `C:\ProgramData\Salt Project\Salt\conf\pki\minion`, ""
	for name, c := range map[string]struct {
		software, system keys
		files            machinetest.Files
		configDir, want  string
	}{
		"no root": {want: usual},
		"no root, and the old place": {files: machinetest.Files{"salt/conf/": ""},
			want: `C:\salt\conf\pki\minion`},
		"a root": {software: rootA, want: inA},
		"a root with variables": {software: keys{saltKey: {"root_dir": expandable(`%salt_home%\`)}},
			system: keys{environmentKey: {"SALT_HOME": expandable(`%SystemDrive%\%Z%`), "Z": text("B")}}, want: inB},
		"a variable that is not set": {software: keys{saltKey: {"root_dir": expandable(`%NONE%\A`)}}, want: unknown},
		"ProgramData elsewhere": {software: keys{`Microsoft\Windows NT\CurrentVersion\ProfileList`: {
			"ProgramData": expandable(`%SystemDrive%\Moved`)}}, want: `C:\Moved\Salt Project\Salt\conf\pki\minion`},

		"the service's -c": {software: rootA,
			system: keys{saltWrapper: {"AppParameters": expandable(`-c "%SystemDrive%\My Conf" -l quiet`)}}, want: inB},
		"a relative -c": {software: rootA, want: `C:\Keys`,
			system: keys{saltWrapper: {"AppParameters": text(`-c ..\Other`), "AppDirectory": text(`C:\A`)}}},
		"the machine's SALT_CONFIG_DIR": {software: rootA,
			system: keys{environmentKey: {"Salt_Config_Dir": text(`C:\Other`)}}, want: `C:\Keys`},
		"the service's SALT_CONFIG_DIR": {software: rootA, want: inB, system: keys{
			environmentKey: {"SALT_CONFIG_DIR": text(`C:\Other`)},
			saltWrapper:    {"AppEnvironmentExtra": hivetest.List("A=1", `SALT_CONFIG_DIR=C:\My Conf`)}}},

		"only the 32-bit view": {software: only32, want: inB},
		"both views":           {software: bothViews, want: inA},
		"a 32-bit Salt": {software: bothViews,
			system: keys{saltWrapper: {"Application": text(`C:\32.exe`)}}, want: inB},
		"a 32-bit Windows": {software: rootA, system: keys{saltWrapper: {"Application": text(`C:\32.exe`)}}, want: inA},
		"a 64-bit Salt": {software: only32,
			system: keys{saltWrapper: {"Application": text(`C:\64.exe`)}}, want: usual},

		"a dirty hive": {files: machinetest.Files{softwareFile: dirty, softwareFile + ".LOG1": "",
			softwareFile + ".log2": string(hivetest.Log(4, before, after))}, want: inB},
		"a dirty hive without logs": {files: machinetest.Files{softwareFile: dirty}, want: unknown},
		"an empty SYSTEM":           {software: rootA, files: machinetest.Files{systemFile: ""}, want: unknown},
		"no current control set": {software: rootA,
			system: keys{"Select": {"Current": hivetest.Number(2)}}, want: unknown},

		"a named directory with keys": {software: rootA, files: machinetest.Files{"B/conf/pki/minion/": ""},
			configDir: `C:\B\conf`, want: inB},
		"a named directory without keys": {software: rootA, configDir: `C:\B\conf`, want: inA},
		"the service's own directory": {software: rootA, files: machinetest.Files{"B/conf/pki/minion/": ""},
			system: keys{saltWrapper: {"AppParameters": text(`-c C:\B\conf`)}}, configDir: `C:\B\conf`, want: inA},
		"a named directory without keys or a registry": {files: machinetest.Files{softwareFile: ""},
			configDir: `C:\B\conf`, want: unknown},
	} {
		m := diskWith(t, c.software, c.system, c.files)
		survey, err := pki.Search(m, pki.Scope{Tool: "salt", ConfigDir: c.configDir})
		machinetest.Must(t, err)
		got := strings.Join(survey.ActivePaths(), " and ")
		if survey.Partial != (c.want == unknown) || !survey.Partial && got != c.want {
			t.Errorf("%s: got %q, not %q: %v", name, got, c.want, survey.Findings)
		}
	}
}

func TestADisksRegistryNamesTheHostAndTheServices(t *testing.T) {
	text := hivetest.Text
	m := diskWith(t, nil, hivetest.Keys{
		networkKey: {
			"Hostname": text("old"), "NV Hostname": text("Web1"), "NV Domain": text("corp.example"),
		},
		saltService:                     {"ObjectName": text(`.\salt`), "Start": hivetest.Number(4)},
		`ControlSet003\Services\puppet`: {"ObjectName": text("LocalSystem"), "Start": hivetest.Number(2)},
	}, machinetest.Files{"ProgramData/PuppetLabs/puppet/etc/puppet.conf": ""})
	dirs, _, err := pki.Locate(m, pki.Scope{})
	machinetest.Must(t, err)
	if len(dirs) != 2 || dirs[0].ID != "Web1.corp.example" || dirs[0].User != `.\salt` ||
		!strings.Contains(dirs[0].Reason, "its service is disabled") ||
		dirs[1].ID != "web1.corp.example" || dirs[1].User != "SYSTEM" {
		t.Errorf("got %+v", dirs)
	}
}

func TestADisksRegistryGivesConjursSettings(t *testing.T) {
	text := hivetest.Text
	software := hivetest.Keys{
		`CyberArk\Conjur`: {"Account": text("wide")}, `WOW6432Node\CyberArk\Conjur`: {"Account": text("narrow")},
	}
	for image, want := range map[string]string{`"C:\32.exe" daemon.rb`: "narrow", `C:\64.exe daemon.rb`: "wide"} {
		config := conjurconf.Load(diskWith(t, software, hivetest.Keys{
			`ControlSet003\Services\puppet`: {"ImagePath": text(image)},
			environmentKey:                  {"CONJUR_ACCOUNT": text("variable")},
		}, nil))
		if config.Puppet.Get(conjurconf.Account) != want || config.Go.Get(conjurconf.Account) != "variable" {
			t.Errorf("%s: got %+v", image, config)
		}
	}
	damaged := diskWith(t, software, nil, machinetest.Files{systemFile: "regf"})
	if conjurconf.Load(damaged).Go.Err == nil {
		t.Error("an environment that cannot be read passed for an empty one")
	}
}
