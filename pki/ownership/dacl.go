package ownership

import (
	"cmp"
	"fmt"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/windows/sddl"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/text/shell"
	"github.com/nodetrust/nodetrust/pki/ownership/internal/claims"
)

func descriptorOf(m *machine.Machine, f file) (sddl.Descriptor, error) {
	return m.Security.Descriptor(m.CallerPath(f.Path))
}

// isMetOnWindows knows reading and writing, which are all that a rule can ask for there.
func (n need) isMetOnWindows(d sddl.Descriptor) (allowed bool, deniedAs sddl.SID, err error) {
	if n.access == toWrite {
		return d.CanWrite(n.token)
	}
	return d.CanRead(n.token)
}

func (c *checker) checkWindows(f file) {
	d, err := descriptorOf(c.m, f)
	if err == nil {
		err = c.checkDescriptor(f, d)
	}
	recordError(&c.s.findings, f.named, err)
}

func (c *checker) checkDescriptor(f file, d sddl.Descriptor) error {
	name := c.m.Security.Name
	if !allows(f.owners, principal{sid: d.Owner}) {
		c.wrongOwner(f, name(d.Owner))
	}
	if !allows(f.groups, principal{sid: d.Group}) {
		c.wrongGroup(f, name(d.Group))
	}
	for _, n := range f.needs {
		switch allowed, deniedAs, err := n.isMetOnWindows(d); {
		case err != nil:
			return err
		case deniedAs != "":
			c.deny(f.named, n, "its DACL denies that to "+name(deniedAs))
		case !allowed:
			c.deny(f.named, n, "no entry of its DACL allows that")
		}
	}
	if !f.private {
		return nil
	}
	open, err := d.OpenTo()
	if len(open) > 0 {
		c.fault(finding.OwnershipExposed, f.named, "%s is open to %s", f.named, text.Join(lists.Map(open, name)))
	}
	return err
}

// editOnWindows returns the edit that one file needs, or nil.
func (r *repair) editOnWindows(f file) (*edit, error) {
	old, err := descriptorOf(r.m, f)
	if err != nil {
		return nil, err
	}
	to, err := r.correctedDescriptor(f, old)
	if err != nil || to.String() == old.String() {
		return nil, err
	}
	if f.refusal != nil {
		return nil, f.refusal
	}
	if r.m.Security.HasOtherNames(r.m.CallerPath(f.Path)) {
		return nil, machine.RefuseHardLinks(f.named)
	}
	e := &edit{file: f, fromDescriptor: &old, toDescriptor: &to}
	if old.Owner != to.Owner {
		e.add(claims.Owner, r.m.Security.Name(old.Owner), r.m.Security.Name(to.Owner))
	}
	if old.Group != to.Group {
		e.add(claims.Group, r.m.Security.Name(old.Group), r.m.Security.Name(to.Group))
	}
	if from, to := daclInSDDL(old), daclInSDDL(to); from != to {
		e.add(aclAttribute, cmp.Or(from, "none"), cmp.Or(to, "none"))
	}
	return e, nil
}

// daclInSDDL is empty for a descriptor that has no DACL.
func daclInSDDL(d sddl.Descriptor) string {
	if d.NoDACL {
		return ""
	}
	d.Owner, d.Group = "", ""
	return d.String()
}

func (r *repair) correctedDescriptor(f file, d sddl.Descriptor) (sddl.Descriptor, error) {
	if !allows(f.owners, principal{sid: d.Owner}) {
		d.Owner = f.owners[0].sid
	}
	if !allows(f.groups, principal{sid: d.Group}) {
		d.Group = f.groups[0].sid
	}
	if open, err := d.OpenTo(); f.private && (err != nil || len(open) > 0) {
		d = d.Private("")
	}
	for _, n := range f.needs {
		allowed, _, err := n.isMetOnWindows(d)
		if err != nil {
			return d, err
		}
		if allowed {
			continue
		}
		if n.token[0].IsBroad() && (f.private || isPrivateKey(r.m, f.Place)) {
			return d, refuseExposure(f.named,
				fmt.Sprintf("an entry for %s would open the private key %s to every account", n.name, f.named))
		}
		if n.access == toWrite {
			d = d.WithWriter(n.token[0])
		} else {
			d = d.WithReader(n.token[0])
		}
		if _, deniedAs, _ := n.isMetOnWindows(d); deniedAs != "" {
			return d, finding.Refuse(n.access.faultID(), f.named,
				fmt.Sprintf("access to %s is denied to %s by an entry that someone added to its DACL. That entry was "+
					"left as it is", f.named,
					r.m.Security.Name(deniedAs)),
				finding.NeedsDecision.Remedy(finding.Do("if that entry is a mistake, remove it").
					By(shell.PowerShell.Call("icacls").Args(r.m.CallerPath(f.Path), "/remove:d", "*"+string(deniedAs))),
				))
		}
	}
	return d, nil
}
