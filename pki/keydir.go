package pki

import (
	"fmt"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/plan"
	"github.com/nodetrust/nodetrust/internal/saltconf"
)

const setOwnership plan.Action = "set-owner-and-mode"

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
	if installs[0].Unconfirmed != nil {
		return site{}, installs[0].Unconfirmed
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
	if machine.IsAbsent(err) || r.m.IsWindows() || err == nil && !r.m.HasModes() {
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
