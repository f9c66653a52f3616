package keystore

import (
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
)

// StateAt returns the state that a master gives to a key at that path, if it is in a state's directory.
func StateAt(m *machine.Machine, path string) (keydir.State, bool) {
	for state, name := range dirNames {
		if m.Base(m.Dir(path)) == name {
			return state, true
		}
	}
	return "", false
}

// PathIn returns where the key at a path would be in another state.
func PathIn(m *machine.Machine, state keydir.State, path string) string {
	return m.Join(m.Dir(m.Dir(path)), dirNames[state], m.Base(path))
}
