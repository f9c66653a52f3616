package machine_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

func TestNoLinkLeadsOutOfADisk(t *testing.T) {
	outside := machinetest.Disk(t, machinetest.Files{"secret": "the caller's"})
	m := machinetest.Linux(t, machinetest.Files{
		"secret": "the disk's", "a/b/file": "deep", "a/file": "shallow", "dir": "-> a/b", "loop": "-> loop",
		"absolute": "-> /secret", "climbing": "-> ../../../../../../secret",
		"callers": "-> " + filepath.Join(outside, "secret"),
	})
	for path, want := range map[string]string{
		"/absolute": "the disk's", "/climbing": "the disk's", "/../../secret": "the disk's", "/dir/file": "deep",
		"/dir/../file": "shallow",
		"/callers":     "no such file", "/loop": "loop", "/a": "not a regular file", "/secret/x": "not a directory",
	} {
		data, err := m.ReadFile(path, limit.Key)
		if err != nil {
			data = []byte(err.Error())
		}
		if !strings.Contains(string(data), want) || strings.Contains(string(data), machinetest.Root(m)) {
			t.Errorf("%s gives %q, want %q", path, data, want)
		}
	}
}

func TestAWindowsDiskIgnoresCase(t *testing.T) {
	m := machinetest.Mount(t, machinetest.Disk(t,
		machinetest.Files{"programdata/Salt/A.conf": "a", "programdata/Salt/b.CONF": "b"}), "")
	paths, err := m.Glob(m.Expand(`%ProgramData%\SALT/*.conf`))
	if diff := cmp.Diff([]string{`C:\ProgramData\SALT\A.conf`, `C:\ProgramData\SALT\b.CONF`}, paths); err != nil ||
		diff != "" {
		t.Errorf("%v %s", err, diff)
	}
	if _, err := m.Stat(`D:\programdata`); err == nil || machine.IsAbsent(err) {
		t.Errorf("another drive is neither there nor known to be absent, but gave %v", err)
	}
}

func TestAShortNameIsNotKnownToBeAbsent(t *testing.T) {
	m := machinetest.Mount(t, machinetest.Disk(t, machinetest.Files{"ProgramData/a": "", "SALTPR~1/a": ""}), "")
	if _, err := m.Stat(`C:\PROGRA~1\a`); err == nil || machine.IsAbsent(err) {
		t.Errorf("a short name gives %v", err)
	}
	if !m.Exists(`C:\saltpr~1\a`) || m.MayExist(`C:\ProgramData\minion~`) || m.MayExist(`C:\ProgramData\long-name~1`) {
		t.Error("a name that is there, or is not a short one, is taken for a short one")
	}
}

func TestWindowsPaths(t *testing.T) {
	const w = machine.Windows
	got := []string{w.Join(`c:/salt/`, `/conf\pki`), w.Dir(`C:\a`), w.Dir(`C:\`), w.From(`D:\a`, `\b`),
		w.From(`D:\a`, `E:\b`), w.Join(`\\host\share\a`, `..\..`), w.Base(`C:\a\b\`)}
	if diff := cmp.Diff([]string{`c:\salt\conf\pki`, `C:\`, `C:\`, `D:\b`, `E:\b`, `\\host\share\`, `b`},
		got); diff != "" {
		t.Error(diff)
	}
	if !w.Within(`C:\Salt`, `c:/salt/conf`) || w.Within(`C:\salt`, `C:\salty`) || w.IsAbs(`\salt`) {
		t.Error("Within or IsAbs is wrong")
	}
}

func TestAccountsComeFromTheDisk(t *testing.T) {
	m := machinetest.Linux(t, machinetest.Files{"etc/passwd": "# c\nbad:x:y:1\nsvc:x:900:901::/home/svc:/bin/sh\r\n",
		"etc/group": "svc:x:901:\nkeys:x:50:a,svc\nother:x:51:svc2\n"})
	user, err := m.User("svc")
	machinetest.Must(t, err)
	groups, err := m.GroupsOf(user)
	if diff := cmp.Diff([]machine.GID{50, 901}, groups); err != nil || diff != "" {
		t.Errorf("%v %s", err, diff)
	}
	if root, err := m.User("root"); err != nil || root.UID != 0 {
		t.Errorf("root is %v, %v", root, err)
	}
	if _, err := m.User("daemon"); !machine.IsAbsent(err) {
		t.Errorf("an account of the caller's gives %v", err)
	}
}

func TestGetentKnowsTheDirectorysAccounts(t *testing.T) {
	machinetest.NeedUnix(t)
	bin := t.TempDir()
	machinetest.Must(t, os.WriteFile(filepath.Join(bin, "getent"), []byte(`#!/bin/sh
case "$*" in
"passwd ldapuser") echo 'ldapuser:*:70000:70001::/:/bin/sh' ;;
"initgroups ldapuser") echo 'ldapuser    70002' ;;
"passwd flaky") exit 1 ;;
*) exit 2 ;;
esac`), 0o755))
	t.Setenv("PATH", bin)
	m := machine.Running()
	user, err := m.User("ldapuser")
	groups, groupsErr := m.GroupsOf(user)
	if diff := cmp.Diff([]machine.GID{70001, 70002}, groups); errors.Join(err, groupsErr) != nil || diff != "" {
		t.Errorf("%v %v %s", err, groupsErr, diff)
	}
	if _, err := m.User("flaky"); err == nil || machine.IsAbsent(err) {
		t.Errorf("a directory that fails gives %v", err)
	}
}
