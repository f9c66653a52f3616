package keystore

import "github.com/nodetrust/nodetrust/internal/keydir"

// RefusesDir reports whether a state's directory is a link to a place which the master's version does not allow.
func (s Store) RefusesDir(state keydir.State) bool {
	if s.confinesLinks && state == keydir.Accepted {
		return !s.leadsDirectlyInto(s.Path, s.Dir(state))
	}
	store, target, isKnown := s.resolveBoth(s.Path, s.Dir(state))
	return s.usesDriver && isKnown && !s.m.Within(store, target)
}

// leadsDirectlyInto reports whether path is still a name in dir once the links of both are followed.
func (s Store) leadsDirectlyInto(dir, path string) bool {
	dir, path, isKnown := s.resolveBoth(dir, path)
	return !isKnown || s.m.SamePath(dir, s.m.Dir(path))
}

// resolveBoth follows links. What keeps it from that also keeps the keys from being read, and is reported there.
func (s Store) resolveBoth(dir, path string) (resolvedDir, resolvedPath string, isKnown bool) {
	resolvedDir, dirErr := s.m.Resolve(dir)
	resolvedPath, pathErr := s.m.Resolve(path)
	return resolvedDir, resolvedPath, dirErr == nil && pathErr == nil
}
