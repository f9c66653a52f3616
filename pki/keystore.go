package pki

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/internal/limit"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/parallel"
	"github.com/nodetrust/nodetrust/keys"
)

// masterStates are the states of a minion's key, in the order in which a master looks.
var masterStates = []State{rejected, accepted, pending, denied}

func (s State) dir() string {
	return map[State]string{accepted: "minions", pending: "minions_pre", rejected: "minions_rejected", denied: "minions_denied"}[s]
}

func stateDirs() []string {
	dirs := make([]string, len(masterStates))
	for i, state := range masterStates {
		dirs[i] = state.dir()
	}
	return dirs
}

// checkKeyDriver fails if the master keeps its keys somewhere else than in these directories.
func checkKeyDriver(s site) error {
	const files = "localfs_key"
	if driver := s.salt.Text("keys.cache_driver", files); driver != files {
		return fmt.Errorf("the master keeps its minions' keys in the cache driver %s, and only those of %s are files", driver, files)
	}
	return nil
}

// storedKey is what is kept of each file in a state's directory, of which there may be 100,000.
type storedKey struct {
	id     string
	isLink bool
	// digest stands for the key; it is zero if the file holds none.
	digest [16]byte
	// file is kept only if something is odd about it.
	file *keyFile
}

// keyList is one state's keys, sorted by id.
type keyList []storedKey

func (l keyList) has(id string) bool {
	_, found := slices.BinarySearchFunc(l, id, func(k storedKey, id string) int { return cmp.Compare(k.id, id) })
	return found
}

// scanState reads and parses a state's directory on every core. A missing one is empty.
// Each file is handed to also, if it is not nil, which may run concurrently.
func scanState(m *machine.Machine, path string, also func(id string, f keyFile)) (keyList, error) {
	dir, err := m.OpenDir(path)
	if machine.IsAbsent(err) && !m.Exists(path) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer dir.Close()
	entries, err := dir.Entries()
	if err != nil {
		return nil, err
	}
	entries = slices.DeleteFunc(entries, func(e machine.Entry) bool {
		return e.Kind == machine.Directory || e.Name == ".key_cache" || e.Kind == machine.Link && m.IsDir(dir.PathOf(e.Name))
	})
	list := make(keyList, len(entries))
	parallel.Each(len(entries), func() func(int) {
		buffer := make([]byte, 4096)
		return func(i int) {
			if list[i] = readStored(m, dir, entries[i], buffer, also); i%1024 == 0 {
				m.Report("reading keys", i)
			}
		}
	})
	return list, nil
}

func readStored(m *machine.Machine, dir *machine.Dir, entry machine.Entry, buffer []byte, also func(string, keyFile)) storedKey {
	var f keyFile
	if entry.Kind == machine.File {
		data, err := dir.ReadFile(entry.Name, limit.Key, buffer)
		f = newKeyFile("", data, err)
	} else {
		f = readKeyFile(m, dir.PathOf(entry.Name))
	}
	stored := storedKey{id: entry.Name, isLink: entry.Kind == machine.Link}
	if f.key != nil {
		sum := sha256.Sum256(f.key.SPKI())
		stored.digest = [16]byte(sum[:])
	}
	if also != nil {
		f.path = dir.PathOf(entry.Name)
		also(entry.Name, f)
	}
	if f.key == nil || f.key.Kind != keys.Public || f.key.Algorithm != keys.RSA || len(f.key.Defects) > 0 {
		odd := f
		if f.data != nil { // the buffer is about to be used again
			odd = newKeyFile("", slices.Clone(f.data), nil)
		}
		odd.path = dir.PathOf(entry.Name)
		stored.file = &odd
	}
	return stored
}
