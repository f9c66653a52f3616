package machine_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

func TestSetOwnerAndMode(t *testing.T) {
	machinetest.NeedRoot(t)
	m := machinetest.Linux(t, machinetest.Files{"key": "k", "shared": "s", "svc/planted": "-> /key"})
	root, svc := machinetest.Root(m), machine.Owner{UID: 999, GID: 990}
	machinetest.Must(t, os.Link(filepath.Join(root, "shared"), filepath.Join(root, "svc/hard")))
	machinetest.Must(t, m.SetOwnerAndMode("/svc", svc, 0o750))
	for _, path := range []string{"/svc/hard", "/svc/planted"} {
		if _, refused := finding.Refusal(m.SetOwnerAndMode(path, svc, 0o400)); !refused {
			t.Errorf("%s was not refused", path)
		}
		if info, _ := m.Stat(path); info.UID != 0 || info.Mode != 0o644 {
			t.Errorf("%s was changed: %+v", path, info)
		}
	}
	machinetest.Must(t, m.SetOwnerAndMode("/key", svc, 0o400))
	if info, _ := m.Stat("/key"); info.Owner != svc || info.Mode != 0o400 {
		t.Errorf("the key is %+v", info)
	}
}

func TestProtectLeavesAFileThatWasSwappedIn(t *testing.T) {
	machinetest.NeedUnix(t)
	m := machinetest.Linux(t, machinetest.Files{"seen": "", "swapped": ""})
	seen, err := m.Stat("/seen")
	machinetest.Must(t, err)
	err = m.Protect("/swapped", seen.ID, machine.Protection{Owner: seen.Owner, Mode: 0o600})
	if info, _ := m.Stat("/swapped"); err == nil || info.Mode == 0o600 {
		t.Errorf("got %v and mode %s", err, info.Mode)
	}
}
