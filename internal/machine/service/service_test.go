package service

import (
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

type files = machinetest.Files

const dropIn = "etc/systemd/system/salt-minion.service.d/site.conf"

var minion = Service{
	Name: "salt-minion", Account: "salt",
	Arguments: func(words []string) ([]string, bool) {
		name, arguments := Script(words)
		return arguments, name == "salt-minion"
	},
	Place: func(_ *machine.Machine, start Start) string { return "settings " + start.Option("-c") },
}

// withUnit returns a machine with an enabled minion, whose drop-in has these lines.
func withUnit(t *testing.T, lines string, more files) *machine.Machine {
	t.Helper()
	disk := files{
		"etc/passwd": "root:x:0:0::/root:\nsalt:x:990:990::/opt/salt:\neve:x:1500:1500::/:\n",

		"usr/lib/systemd/system/salt-minion.service": "[Service]\nExecStart=/usr/bin/salt-minion $OPTS\n",

		"etc/systemd/system/multi-user.target.wants/salt-minion.service": "",
		dropIn: "[Service]\n" + lines + "\n",
	}
	maps.Copy(disk, more)
	return machinetest.Linux(t, disk)
}

// started is what a daemon sees of its start. Dir is the value of its variable DIR.
type started struct {
	Arguments []string
	User, Dir string
}

func wantStart(t *testing.T, m *machine.Machine, want started) State {
	t.Helper()
	state, err := minion.Read(m)
	machinetest.Must(t, err)
	dir, err := state.Getenv("DIR")
	machinetest.Must(t, err)
	if diff := cmp.Diff(want, started{state.Arguments, state.User, dir.Value}, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	return state
}

// TestUnitsAreReadAsSystemdRunsThem, among the integration tests, holds such rows against systemd itself.
func TestAStoppedServiceIsReadFromItsUnit(t *testing.T) {
	const run, fromFile = "ExecStart=\nExecStart=", "EnvironmentFile=/etc/default/m"
	alt := []string{"-c", "/srv/alt"}
	for name, c := range map[string]struct {
		lines string
		files files
		want  started
	}{
		"nothing":            {},
		"an account by id":   {lines: "User=990", want: started{User: "salt"}},
		"an account, reset":  {lines: "User=salt\nUser="},
		"full privileges":    {lines: "User=salt\n" + run + "+/usr/bin/salt-minion"},
		"quoted variables":   {lines: `Environment="OPTS=-c /srv/alt" DIR=%E/x`, want: started{alt, "", "/etc/x"}},
		"an unset variable":  {lines: "Environment=DIR=/a\nUnsetEnvironment=DIR"},
		"an absent file":     {lines: "EnvironmentFile=-/etc/default/m"},
		"a wrapper's option": {lines: run + "/usr/bin/ionice -c3 nice -n 5 /usr/bin/salt-minion"},
		"a file beats a line": {
			fromFile + "\nEnvironment=DIR=/a", files{"etc/default/m": "# DIR=/c\nDIR = '/b'\nOPTS=\"-c /srv/alt\"\n"},
			started{alt, "", "/b"},
		},
		"a file from Windows": {fromFile, files{"etc/default/m": "\r\nDIR=/b\r\n"}, started{Dir: "/b"}},
		"an export":           {fromFile, files{"etc/default/m": "export DIR=/b\n"}, started{}},
		"braces keep a space": {
			lines: "Environment='A=a b'\n" + run + "/usr/bin/salt-minion ${A} $A",
			want:  started{Arguments: []string{"a b", "a", "b"}},
		},
		"a lock with its name": {
			lines: run + "/usr/bin/flock /run/salt-minion /usr/bin/salt-minion -c /srv/alt",
			want:  started{Arguments: alt},
		},
		"env and runuser": {
			lines: run + "/sbin/runuser -u salt -- env DIR=/b salt-minion", want: started{nil, "salt", "/b"},
		},
		"a shell": {lines: run + "/bin/sh -c 'DIR=/b; exec salt-minion -c /srv/alt'", want: started{Arguments: alt}},
		"a script": {run + "/opt/start -c", files{
			"opt/start": "#!/bin/sh\nset -e\n[ -f /etc/default/m ] && . /etc/default/m\n" +
				"exec salt-minion \"$@\" $DIR\n",
			"etc/default/m": "export DIR=/srv/alt\n",
		}, started{alt, "", "/srv/alt"}},
		"a later drop-in": {
			"User=eve", files{"run/systemd/system/salt-.service.d/z.conf": "[Service]\nUser=salt"},
			started{User: "salt"},
		},
		"systemd's own variables": {
			files: files{"etc/systemd/system.conf": "[Manager]\nDefaultEnvironment=DIR=/b"}, want: started{Dir: "/b"},
		},
	} {
		t.Run(name, func(t *testing.T) { wantStart(t, withUnit(t, c.lines, c.files), c.want) })
	}
}

func TestAStartThatCannotBeToldIsAnError(t *testing.T) {
	const run = "ExecStart=\nExecStart="
	for lines, want := range map[string]string{
		run + "/usr/bin/docker run salt":           "it runs /usr/bin/docker",
		run + "/bin/sh -c 'salt-minion $$(cat x)'": "without running it",
		run + "/opt/loop":                          "too many to follow",
		run + "/usr/bin/salt-minion -c '/a":        "a quote is not closed",
		"ExecStart=/usr/bin/salt-minion -c /a":     "a second ExecStart",
		"EnvironmentFile=/etc/gone":                "/etc/gone does not exist",
		"DynamicUser=yes":                          "a new account",
		"BindPaths=/srv/id:/etc/salt/pki/minion":   "files of its own in /etc/salt/pki/minion",
		"RootDirectory=/srv/jail":                  "files of its own",
	} {
		_, err := minion.Read(withUnit(t, lines, files{"opt/loop": "#!/bin/sh\nexec /opt/loop\n"}))
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "site.conf") {
			t.Errorf("%q gives %v, want %q and the file", lines, err, want)
		}
	}
}

func process(uid machine.UID, unit, line string) machine.Process {
	return machine.Process{
		PID: 40, Parent: 1, Words: strings.Fields(line), Owner: machine.Owner{UID: uid}, Unit: unit, Dir: "/",
		Since: time.Now().Add(time.Hour), Variables: map[string]string{"DIR": "/running"},
	}
}

func TestARunningServiceIsReadFromItsProcess(t *testing.T) {
	m := withUnit(t, "ExecStart=\nExecStart=/opt/unknown-wrapper", nil)
	machinetest.Run(m, process(990, "salt-minion", "python3 /usr/bin/salt-minion -c /srv/alt"))
	if state := wantStart(t, m, started{[]string{"-c", "/srv/alt"}, "salt", "/running"}); !state.IsRunning {
		t.Error("it is not running")
	}
}

func TestATitleLeavesTheVariablesToTheUnitUntilThatChanges(t *testing.T) {
	m := withUnit(t, "Environment=DIR=/unit", nil)
	titled := process(0, "salt-minion", "python3 /usr/bin/salt-minion MultiMinionProcessManager")
	titled.IsTitle, titled.Variables = true, nil
	machinetest.Run(m, titled)
	wantStart(t, m, started{User: "root", Dir: "/unit"})

	titled.Since = time.Now().Add(-time.Hour)
	machinetest.Run(m, titled)
	state, err := minion.Read(m)
	machinetest.Must(t, err)
	if _, err := state.Getenv("DIR"); err == nil || !strings.Contains(err.Error(), "has changed since") {
		t.Errorf("got %v", err)
	}
}

func TestAnotherProcessOfTheSameProgramIsNotTheService(t *testing.T) {
	for _, uid := range []machine.UID{0, 1500} {
		m := withUnit(t, "Environment=DIR=/unit", nil)
		machinetest.Run(m, process(uid, "", "salt-minion -c /home/eve"))
		if state := wantStart(t, m, started{Dir: "/unit"}); state.IsRunning {
			t.Errorf("the process of user %d counts as the service", uid)
		}
	}
}
