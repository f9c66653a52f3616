package identity

import (
	"cmp"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/text/shell"
)

// change reads the store and carries out the steps that build returns, under the locks of all the scope's stores.
func (s *scope) change(build func(contents) ([]step, error)) ([]plan.Change, error) {
	lockDirs, err := s.lockDirs()
	if err != nil {
		return nil, err
	}
	return plan.Run(s.m, s.options.mode(), func(p *plan.Plan) error {
		for _, dir := range lockDirs {
			p.Lock(dir)
		}
		c, err := s.read()
		if err != nil {
			return err
		}
		steps, err := build(c)
		if err == nil && len(steps) > 0 {
			err = makeDirs(p, lockDirs)
		}
		p.Add(steps...)
		return err
	})
}

func makeDirs(p *plan.Plan, dirs []string) (err error) {
	for _, dir := range dirs {
		err = cmp.Or(err, p.MakeDir(dir, 0o755, nil))
	}
	return err
}

func (s *scope) lockDirs() (dirs []string, _ error) {
	for _, store := range s.stores() {
		dir, err := store.lockDir()
		if err != nil {
			return nil, err
		}
		dirs = append(dirs, dir)
	}
	return dirs, nil
}

// lockDir is beside the netrc. A vault is one account's, so its lock is in that account's home.
func (s *scope) lockDir() (string, error) {
	if s.place.Store == Vault {
		return s.m.Home()
	}
	resolved, err := s.m.Resolve(s.place.Path)
	return s.m.Dir(resolved), err
}

// exposureFindings warns of a netrc that anyone may read. A write would have closed it.
func (s *scope) exposureFindings() (findings finding.List) {
	if s.place.Store != Netrc {
		return nil
	}
	if whom, fix := s.openTo(); whom != "" {
		findings.AddAs(finding.Warning, finding.OwnershipExposed, s.place.Path,
			"the file "+s.place.Path+" contains the API key, and is open to "+whom, finding.InAnotherRun(fix))
	}
	return findings
}

// openTo says to whom the netrc is known to be open, and which command closes it.
func (s *scope) openTo() (whom string, fix shell.Call) {
	fix = s.m.Nodetrust("ownership", "fix").Args(s.place.Path)
	if !s.m.IsWindows() {
		if info, err := s.m.Stat(s.place.Path); err == nil && info.Mode&0o006 != 0 {
			return "everyone (mode " + info.Mode.String() + ")", fix.Flag("mode", (info.Mode &^ 0o007).String())
		}
	} else if s.m.Security != nil {
		if descriptor, err := s.m.Security.Descriptor(s.m.CallerPath(s.place.Path)); err == nil {
			if groups, _ := descriptor.OpenTo(); len(groups) > 0 {
				return s.m.Security.Name(groups[0]), fix.Switch("private", true)
			}
		}
	}
	return "", fix
}
