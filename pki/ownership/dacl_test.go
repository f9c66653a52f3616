package ownership_test

import (
	"io/fs"
	"testing"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/machine/windows/sddl"
	"github.com/nodetrust/nodetrust/pki/ownership"
)

const (
	svcSID    sddl.SID = "S-1-5-21-1-2-3-1001"
	svcGroup  sddl.SID = "S-1-5-21-1-2-3-2001"
	minionKey          = `C:\salt\conf\pki\minion\minion.pem`
	// lockedDown is what Puppet's installer sets.
	lockedDown = "O:SYG:SYD:P(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)"
)

// security is a Windows with one user, svc, on which every file but one is locked down.
type security struct {
	path, descriptor  string
	forgets, isShared bool
}

func (s *security) Descriptor(path string) (sddl.Descriptor, error) {
	if path == s.path {
		return sddl.Parse(s.descriptor)
	}
	return sddl.Parse(lockedDown)
}

func (s *security) SetDescriptor(path string, d sddl.Descriptor) error {
	if !s.forgets {
		s.path, s.descriptor = path, d.String()
	}
	return nil
}

func (*security) SID(name string) (sddl.SID, error) {
	if name != "svc" {
		return "", fs.ErrNotExist
	}
	return svcSID, nil
}

func (s *security) HasOtherNames(string) bool { return s.isShared }

func (*security) Name(sid sddl.SID) string { return string(sid) }

func (*security) Groups(sid sddl.SID) ([]sddl.SID, error) {
	return map[sddl.SID][]sddl.SID{svcSID: {svcGroup}}[sid], nil
}

func windowsDisk(t *testing.T, descriptor string) (disk, *security) {
	m := machinetest.Windows(t, machinetest.Files{
		"salt/conf/minion": "id: a\n", "salt/conf/pki/minion/minion.pem": privateKey,
	})
	s := &security{path: m.CallerPath(minionKey), descriptor: descriptor}
	m.Security = s
	return disk{m, t}, s
}

func TestWindowsRules(t *testing.T) {
	svc := ownership.Rule{ReadableBy: []string{"svc"}}
	for name, c := range map[string]struct {
		rule                 ownership.Rule
		before, fault, after string
	}{
		"through a group": {svc, "O:SYD:(A;;FR;;;" + string(svcGroup) + ")", "", ""},
		"through Users":   {svc, "O:SYD:(A;ID;0x1200a9;;;BU)", "", ""},
		"a generic right": {svc, "O:SYD:(A;;0x80000000;;;AU)", "", ""},
		"no DACL":         {svc, "O:SY", "", ""},
		"inherit only": {
			svc, "O:SYD:(A;OICIIO;FA;;;BU)", "ownership.unreadable",
			"O:SYD:(A;OICIIO;FA;;;BU)(A;;FR;;;" + string(svcSID) + ")",
		},
		"an inherited deny": {
			svc, "O:SYD:(D;ID;FR;;;WD)", "ownership.unreadable", "O:SYD:(A;;FR;;;" + string(svcSID) + ")(D;ID;FR;;;WD)",
		},
		"a writer": {
			ownership.Rule{WritableBy: []string{"svc"}}, "O:SYD:(A;;FR;;;BU)", "ownership.unwritable",
			"O:SYD:(A;;FR;;;BU)(A;;FW;;;" + string(svcSID) + ")",
		},
		"the owner": {
			ownership.Rule{Owners: []string{`BUILTIN\Administrators`}}, "O:SYD:(A;;FA;;;SY)", "ownership.owner",
			"O:BAD:(A;;FA;;;SY)",
		},
		"locked down": {ownership.Rule{Private: true}, lockedDown, "", ""},
		"inherited by Users": {
			ownership.Rule{Private: true}, "O:BAD:AI(A;ID;FA;;;SY)(A;ID;FA;;;BA)(A;ID;0x1200a9;;;BU)",
			"ownership.exposed", "O:BAD:P(A;;FA;;;SY)(A;;FA;;;BA)",
		},
	} {
		t.Run(name, func(t *testing.T) {
			d, s := windowsDisk(t, c.before)
			request := ownership.Request{Paths: []string{minionKey}, Rule: c.rule}
			if c.fault == "" {
				d.checks(request)
				same(t, nil, d.fixes(request))
				return
			}
			d.checks(request, c.fault+" "+minionKey)
			d.fixes(request)
			want, err := sddl.Parse(c.after)
			machinetest.Must(t, err)
			same(t, []string{want.String()}, []string{s.descriptor})
		})
	}
}

func TestWindowsRefusals(t *testing.T) {
	reader := func(name string) ownership.Request {
		return ownership.Request{Paths: []string{minionKey}, Rule: ownership.Rule{ReadableBy: []string{name}}}
	}
	d, s := windowsDisk(t, "O:SYD:(D;;FR;;;"+string(svcGroup)+")")
	same(t, nil, d.fixes(reader("svc"), "ownership.unreadable "+minionKey))
	same(t, nil, d.fixes(reader("Everyone"), "ownership.exposed "+minionKey))
	s.descriptor = `O:SYD:(XA;;FR;;;WD;(@User.Title=="PM"))`
	d.checks(reader("svc"), "check.incomplete "+minionKey)
	s.descriptor, s.isShared = lockedDown, true
	same(t, nil, d.fixes(reader("svc"), "change.refused "+minionKey))
	s.isShared, s.forgets = false, true
	if _, _, err := ownership.Fix(d.Machine, reader("svc"), ownership.FixOptions{}); err == nil {
		t.Error("a change that the file system dropped passed for done")
	}
}

func TestTheSaltProfileOnWindows(t *testing.T) {
	d, _ := windowsDisk(t, "O:BAD:AI(A;ID;FA;;;SY)(A;ID;FR;;;BU)")
	d.checks(fitting, "ownership.exposed "+minionKey)
	d.fixes(fitting)
	d.checks(fitting)
}
