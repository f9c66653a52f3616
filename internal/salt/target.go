package salt

import (
	"fmt"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt/saltconf"
)

const setOwnership plan.Action = "set-owner-and-mode"

// targetDir is a daemon's directory, as a repair writes it.
type targetDir struct {
	daemon
	// owner is nil where files are simply the caller's.
	owner *machine.Owner
	// lacksAccount means that the account which is to own the files does not exist yet.
	lacksAccount bool
}

// daemonToRepair returns the one directory in which a role's daemon will look, even before Salt is installed.
func daemonToRepair(m *machine.Machine, scope keydir.Scope, role keydir.Role) (daemon, error) {
	if scope.PKIDir != "" {
		return namedDaemon(m, scope, role)
	}
	installs, err := saltconf.Installs(m, saltconf.Role(role), scope.ConfigDir)
	switch {
	case err != nil:
		return daemon{}, err
	case len(installs) > 1 && installs[1].Active && !installs[1].IsFurther:
		return daemon{}, finding.Invalidf("both %s and %s are in use. Choose one with --config-dir",
			installs[0].ConfigDir, installs[1].ConfigDir)
	}
	config, err := saltconf.Load(m, installs[0])
	if err != nil {
		return daemon{}, err
	}
	if config.Unconfirmed != nil {
		return daemon{}, config.Unconfirmed
	}
	if config.Broken {
		fault := config.Findings.Sorted()[0]
		return daemon{}, finding.Refuse(fault.ID, fault.Subject,
			fault.Message+". Until that is fixed, it is not known which key directory Salt uses",
			fault.Remedy.Then(finding.Do("if you cannot fix that now, name the key directory with --pki-dir")))
	}
	return activeDaemon(config), nil
}

// prepareDir plans to make a daemon's directory, and works out whom its files belong to.
func (e editor) prepareDir(d daemon) (targetDir, error) {
	target := targetDir{daemon: d}
	if e.m.IsWindows() {
		// What ProgramData hands down lets any user add files, so Salt's whole root is kept private.
		if !d.isNamed && e.m.Within(d.config.RootDir, d.Path) {
			if err := e.MakeDir(d.config.RootDir, keyDirMode, nil); err != nil {
				return target, err
			}
		}
		return target, e.MakeDir(d.Path, keyDirMode, nil)
	}
	user, err := e.m.User(d.config.User)
	existing, statErr := e.m.Stat(d.Path)
	switch {
	case d.isNamed && statErr == nil && !d.config.Settings.Get("user").IsTrue():
		target.owner = &existing.Owner
	case machine.IsAbsent(err):
		target.lacksAccount = d.config.User != "root"
	case err != nil:
		return target, err
	default:
		target.owner = &user.Owner
	}
	// A caller who is not root keeps the files that root would own: root reads them anyway.
	if target.owner != nil && !machine.CanGive(*target.owner) && (target.owner.UID == 0 || d.isNamed) {
		target.owner = nil
	}
	return target, e.MakeDir(d.Path, keyDirMode, target.owner)
}

// secure plans to give an existing file to the daemon's user, and mode to it if it has a forbidden bit.
func (e editor) secure(target targetDir, path string, mode, forbidden machine.Mode) error {
	info, err := e.m.Stat(path)
	if machine.IsAbsent(err) || e.m.IsWindows() || err == nil && !e.m.HasModes() {
		return nil // Windows has no such modes, nor can it tell those of a disk
	} else if err != nil {
		return err
	}
	wanted := info
	if target.owner != nil && target.owner.UID != info.UID {
		wanted.Owner = *target.owner
	}
	if info.Mode&forbidden != 0 {
		wanted.Mode = mode
	}
	if wanted != info {
		describe := func(i machine.Info) string {
			return fmt.Sprintf("%s:%s %s", e.m.UserName(i.UID), e.m.GroupName(i.GID), i.Mode)
		}
		change := plan.Change{Action: setOwnership, Path: path, Detail: describe(info) + " to " + describe(wanted)}
		return e.SetOwnerAndMode(change, wanted.Owner, wanted.Mode)
	}
	return nil
}

// installPair gives a daemon a pair. The private half goes first: from it alone a later run can finish.
func (e editor) installPair(d daemon, old pair, private, public []byte) error {
	target, err := e.prepareDir(d)
	if err != nil {
		return err
	}
	if user := target.config.User; target.lacksAccount {
		// Salt takes over the key directory when it starts, but not the files directly in it.
		e.Findings.Add(finding.OwnershipUnreadable, old.private.Path,
			fmt.Sprintf("%s runs as %s, and that account does not exist yet, so the keys could not be given to it. "+
				"Salt never does that, and will not be able to read them", target.config.Service, user),
			finding.NeedsPerson.Remedy(
				finding.Do("create the account, or install the package that does"),
				finding.Do("give it the keys").By(e.m.Nodetrust("repair").Flag("only", "ownership"))))
	}
	if !target.isNamed {
		// Salt itself resets any mode but 0700 and 0750.
		if err := e.secure(target, target.Path, keyDirMode, 0o027); err != nil {
			return err
		}
	}
	if err := e.secure(target, old.private.Path, privateKeyMode, 0o007); err != nil {
		return err
	}
	if err := e.secure(target, old.public.Path, publicKeyMode, 0o002); err != nil {
		return err
	}
	if err := e.Install(old.private, target.privateKey(private), target.Path, "the private key"); err != nil {
		return err
	}
	return e.Install(old.public, target.publicKey(public), target.Path, "the public key")
}

func (target targetDir) privateKey(data []byte) machine.Content {
	return machine.Content{Data: data, Secret: true, Mode: privateKeyMode, Owner: target.owner}
}

func (target targetDir) publicKey(data []byte) machine.Content {
	return machine.Content{Data: data, Mode: publicKeyMode, Owner: target.owner}
}
