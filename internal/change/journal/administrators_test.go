package journal

import (
	"path/filepath"
	"testing"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/machine/windows/sddl"
)

// descriptors is Windows's record of who may use each file, by its last name.
type descriptors struct {
	machine.Security
	byName map[string]sddl.Descriptor
}

func (d descriptors) Descriptor(path string) (sddl.Descriptor, error) {
	return d.byName[filepath.Base(path)], nil
}

func (d descriptors) SetDescriptor(path string, descriptor sddl.Descriptor) error {
	d.byName[filepath.Base(path)] = descriptor
	return nil
}

func TestAnEarlierJournalLosesItsEntryForTheAdministrator(t *testing.T) {
	if !isShared() {
		t.Skip("an ordinary user's journal is their own")
	}
	const entraID sddl.SID = "S-1-12-1-1-2-3-4"
	m := machinetest.Windows(t, machinetest.Files{"state/1/run.json": "{}", "state/foreign": ""})
	m.Caller = func() (machine.Account, error) { return machine.Account{SID: entraID}, nil }
	security := descriptors{byName: map[string]sddl.Descriptor{
		"state": sddl.Only(entraID, true), "1": sddl.Only(entraID, true), "run.json": sddl.Only(entraID, false),
		"foreign": sddl.Only("S-1-5-21-1-2-3-1001", false),
	}}
	m.Security = security
	machinetest.Must(t, dropCallersEntry(m, `C:\state`))
	for name, want := range map[string]string{
		"state":    "O:BAD:P(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)",
		"1":        "O:BAD:P(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)",
		"run.json": "O:BAD:P(A;;FA;;;SY)(A;;FA;;;BA)",
		"foreign":  "D:P(A;;FA;;;SY)(A;;FA;;;BA)(A;;FA;;;S-1-5-21-1-2-3-1001)",
	} {
		if wanted, _ := sddl.Parse(want); security.byName[name].String() != wanted.String() {
			t.Errorf("%s has %s, want %s", name, security.byName[name], want)
		}
	}
}
