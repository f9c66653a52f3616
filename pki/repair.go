package pki

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/plan"
	"github.com/nodetrust/nodetrust/internal/saltconf"
	"github.com/nodetrust/nodetrust/keys"
)

// Mode says how a repair runs.
type Mode struct {
	// DryRun returns the plan and writes nothing.
	DryRun bool
	// Force goes ahead where the repair would refuse.
	Force bool
}

// The modes that Salt gives its own files.
const (
	privateKeyMode machine.Mode = 0o400
	publicKeyMode  machine.Mode = 0o644
	keyDirMode     machine.Mode = 0o700
)

// repairer plans one repair.
type repairer struct {
	*plan.Plan
	m        *machine.Machine
	findings finding.List
}

// runRepair carries out what build plans, with dir locked.
func runRepair(m *machine.Machine, dir string, mode Mode, build func(*repairer) error) (Repair, error) {
	var r *repairer
	changes, err := plan.Run(m, dir, mode.DryRun, func(p *plan.Plan) error {
		r = &repairer{Plan: p, m: m}
		return build(r)
	})
	if err != nil {
		// A daemon that is running may hold the only sound pair, so it must not be restarted on half a repair.
		r.findings = slices.DeleteFunc(r.findings, func(f finding.Finding) bool { return f.ID == finding.Restart })
	}
	return Repair{Changes: changes, Findings: r.findings, Dir: dir}, err
}

// install makes f hold content, and first backs up what it holds now.
func (r *repairer) install(f keyFile, content machine.Content, beside, detail string) error {
	if f.unread != nil {
		return f.unread
	}
	if f.exists() && !bytes.Equal(f.data, content.Data) {
		if err := r.BackUp(f.path, beside); err != nil {
			return err
		}
	}
	return r.Write(f.path, content, detail)
}

// retire moves a file to the backups.
func (r *repairer) retire(f keyFile, beside, detail string) error {
	if f.unread != nil {
		return f.unread
	}
	if err := r.BackUp(f.path, beside); err != nil {
		return err
	}
	return r.Remove(f.path, detail)
}

// restart says that a daemon reads its keys only when it starts.
func (r *repairer) restart(config *saltconf.Config) {
	if !r.IsEmpty() {
		r.findings.Add(finding.Info, finding.Restart, config.Service,
			config.Service+" reads its keys when it starts; if it is running, restart it", config.RestartCommand(r.m))
	}
}

// warnOfTextChange is for a public key that is rewritten in another spelling.
func (r *repairer) warnOfTextChange(f keyFile) {
	if f.key == nil || f.key.Kind != keys.Public || len(f.key.Defects) == 0 {
		return
	}
	versions := "every version"
	if (keys.SignIn{Stored: f.key.PublicPEM(), Presented: f.data, Master: keys.SaltVersion{Major: 3006, Minor: 8}}).Outcome().Passes() {
		versions = "a master before 3006.8"
	}
	r.findings.Warn(keyText, f.path,
		fmt.Sprintf("%s had %s; if the other side holds that same text and the minion signs in today, %s denies it until both sides are changed", f.path, f.key.DescribeDefects(), versions),
		"normalize the other copy too: the master's minions/ID, or the minion's minion.pub")
}

// privateText is what to install for a private key: a file's own bytes if every Salt loads them.
func privateText(key *keys.Key, candidates ...keyFile) ([]byte, error) {
	for _, f := range candidates {
		if f.holds(key) && f.unloadable(keys.Private, keys.SaltVersions()...) == nil {
			return f.data, nil
		}
	}
	return key.PrivatePEM()
}

func needRSA(key *keys.Key, subject string) error {
	if key.Algorithm != keys.RSA {
		return finding.Refuse(keyUnreadable, subject, fmt.Sprintf("%s is an %s key, and Salt works with RSA alone", subject, key.Algorithm), "make an RSA pair with nodetrust key generate")
	}
	return nil
}
