package pki

import (
	"bytes"
	"fmt"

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

const setOwnership plan.Action = "set-owner-and-mode"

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

// keyDir is a Salt daemon's directory, as a repair writes it.
type keyDir struct {
	site
	// owner is nil where files are simply the caller's.
	owner *machine.Owner
}

// saltTarget returns the one directory in which a role's daemon will look, even before Salt is installed.
func saltTarget(m *machine.Machine, scope Scope, role Role) (site, error) {
	if scope.PKIDir != "" {
		return namedSaltDir(m, scope, role)
	}
	installs, err := saltconf.Installs(m, saltconf.Role(role), scope.ConfigDir)
	if err != nil {
		return site{}, err
	}
	if len(installs) > 1 && installs[1].Active {
		return site{}, finding.Invalidf("both %s and %s are in use; choose one with --config-dir", installs[0].ConfigDir, installs[1].ConfigDir)
	}
	config, err := saltconf.Load(m, installs[0])
	if err != nil {
		return site{}, err
	}
	if config.Broken {
		fault := config.Findings.Sorted()[0]
		return site{}, finding.Refuse(fault.ID, fault.Subject, fault.Message+"; so there is no telling which directory it reads", fault.Fix+", or name the directory with --pki-dir")
	}
	return site{Dir: Dir{Role: role, Path: config.PKIDir, Active: true, Reason: config.PKIReason}, salt: config}, nil
}

// openKeyDir plans to make a site's directory, and works out whom its files belong to.
func (r *repairer) openKeyDir(s site) (keyDir, error) {
	d := keyDir{site: s}
	if r.m.IsWindows() {
		// What ProgramData hands down lets any user add files, so Salt's whole root is kept private.
		if !s.named && r.m.Within(s.salt.RootDir, s.Path) {
			if err := r.MakeDir(s.salt.RootDir, keyDirMode, nil); err != nil {
				return d, err
			}
		}
		return d, r.MakeDir(s.Path, keyDirMode, nil)
	}
	user, err := r.m.User(s.salt.User)
	existing, statErr := r.m.Stat(s.Path)
	switch {
	case s.named && statErr == nil && !s.salt.Settings.Get("user").IsTrue():
		d.owner = &existing.Owner
	case machine.IsAbsent(err):
		r.findings.Note(pkiNote, s.Path, fmt.Sprintf("the account %s does not exist yet; Salt gives it the keys when it starts as root", s.salt.User))
	case err != nil:
		return d, err
	default:
		d.owner = &user.Owner
	}
	// A caller who is not root keeps the files that root would own: root reads them anyway.
	if d.owner != nil && !machine.CanGive(*d.owner) && (d.owner.UID == 0 || s.named) {
		d.owner = nil
	}
	return d, r.MakeDir(s.Path, keyDirMode, d.owner)
}

// secure plans to give an existing file to the daemon's user, and mode to it if it has a forbidden bit.
func (r *repairer) secure(d keyDir, path string, mode, forbidden machine.Mode) error {
	info, err := r.m.Stat(path)
	if machine.IsAbsent(err) || r.m.IsWindows() || err == nil && info.Mode == 0 && info.ID == (machine.FileID{}) {
		return nil // Windows has no such modes, nor can it tell those of a disk
	} else if err != nil {
		return err
	}
	wanted := info
	if d.owner != nil && d.owner.UID != info.UID {
		wanted.Owner = *d.owner
	}
	if info.Mode&forbidden != 0 {
		wanted.Mode = mode
	}
	if wanted != info {
		describe := func(i machine.Info) string {
			return fmt.Sprintf("%s:%s %s", r.m.UserName(i.UID), r.m.GroupName(i.GID), i.Mode)
		}
		r.Add(plan.Change{Action: setOwnership, Path: path, Detail: describe(info) + " to " + describe(wanted)},
			func() error { return r.m.SetOwnerAndMode(path, wanted.Owner, wanted.Mode) })
	}
	return nil
}

// installPair puts a pair into d. The private half goes first: from it alone a later run can finish.
func (r *repairer) installPair(d keyDir, old pair, private, public []byte) error {
	if !d.named {
		// Salt itself resets any mode but 0700 and 0750.
		if err := r.secure(d, d.Path, keyDirMode, 0o027); err != nil {
			return err
		}
	}
	if err := r.secure(d, old.private.path, privateKeyMode, 0o007); err != nil {
		return err
	}
	if err := r.secure(d, old.public.path, publicKeyMode, 0o002); err != nil {
		return err
	}
	if err := r.install(old.private, machine.Content{Data: private, Secret: true, Mode: privateKeyMode, Owner: d.owner}, d.Path, "the private key"); err != nil {
		return err
	}
	return r.install(old.public, machine.Content{Data: public, Mode: publicKeyMode, Owner: d.owner}, d.Path, "the public key")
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
