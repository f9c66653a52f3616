package fleet

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/identity/access/internal/pack"
	"github.com/nodetrust/nodetrust/internal/limit"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/python"
)

// Disk says where and how a master keeps its minions.
type Disk struct {
	// KeyDir holds the accepted keys, and CacheDir is the master's cachedir.
	KeyDir, CacheDir string
	Listing          Listing
	Layout           Layout
	// Driver is the cache setting. Only localfs can be read.
	Driver string
	// CacheOff and KeyCache are the settings minion_data_cache: False and key_cache.
	CacheOff, KeyCache bool
}

// Listing is which entries of the directory of accepted keys a master takes for minions.
type Listing int

// The listings.
const (
	// FilesAndLinks are the files, and the links to files.
	FilesAndLinks Listing = iota
	// AnyEntry includes directories and dangling links.
	AnyEntry
	// ByDriver leaves out links, and the ids that are also pending or rejected.
	ByDriver
)

// Read lists a master's minions. Their data is read when it is needed.
func Read(m *machine.Machine, disk Disk) (*Fleet, error) {
	keys, err := acceptedKeys(m, disk)
	if err != nil {
		return nil, err
	}
	listed, err := listedKeys(m, disk, keys)
	if err != nil {
		return nil, err
	}
	c := &cache{m: m, disk: disk}
	c.list()
	c.minions = combine(keys, listed, c.ids)
	return &Fleet{
		Minions: c.minions, CacheOff: disk.CacheOff, open: c.open,
		progress: func(done int) { m.Report("minions read", done) },
	}, nil
}

func acceptedKeys(m *machine.Machine, disk Disk) ([]string, error) {
	accepted, err := keysIn(m, disk.KeyDir, disk.Listing)
	if err != nil || disk.Listing != ByDriver {
		return accepted, err
	}
	for _, state := range []string{"_pre", "_rejected"} {
		others, err := keysIn(m, disk.KeyDir+state, disk.Listing)
		if err != nil {
			return nil, err
		}
		accepted = slices.DeleteFunc(accepted, func(id string) bool { return contains(others, id) })
	}
	return accepted, nil
}

func keysIn(m *machine.Machine, dir string, listing Listing) ([]string, error) {
	entries, err := m.ReadDir(dir)
	if err != nil && !machine.IsAbsent(err) {
		return nil, err
	}
	ids := make([]string, 0, len(entries))
	for _, entry := range entries {
		if entry.Kind == machine.Link && listing == FilesAndLinks {
			info, err := m.Stat(m.Join(dir, entry.Name))
			if err != nil && !machine.IsAbsent(err) && !errors.Is(err, machine.ErrLinkLoop) {
				return nil, err
			} else if err == nil {
				entry.Kind = info.Kind
			}
		}
		if (entry.Kind == machine.File || listing == AnyEntry) && !strings.HasPrefix(entry.Name, ".") {
			ids = append(ids, entry.Name)
		}
	}
	return ids, nil
}

// listedKeys returns the ids in .key_cache if the master uses one, and else the keys themselves.
func listedKeys(m *machine.Machine, disk Disk, keys []string) ([]string, error) {
	if !disk.KeyCache || disk.Listing == ByDriver { // the driver looks for the list where the master never writes it
		return keys, nil
	}
	path := m.Join(disk.KeyDir, ".key_cache")
	data, err := m.ReadFile(path, limit.Document)
	if machine.IsAbsent(err) {
		return keys, nil
	} else if err != nil {
		return nil, err
	}
	list, err := pack.Decode(data, nil)
	if err == nil && list.Kind != python.List {
		err = errors.New("it is not a list")
	}
	if err != nil {
		return nil, fmt.Errorf("%s is corrupt (%w), so Salt can match no minion by its id; delete it", path, err)
	}
	ids := make([]string, len(list.Items))
	for i, id := range list.Items {
		ids[i] = id.String()
	}
	slices.Sort(ids)
	return ids, nil
}

// combine joins three sorted lists of ids.
func combine(keys, listed, cached []string) []Minion {
	minions := make([]Minion, 0, len(keys))
	for _, id := range keys {
		minions = append(minions, Minion{ID: id, HasKey: true, Listed: contains(listed, id)})
	}
	for _, id := range slices.Concat(listed, cached) {
		if !contains(keys, id) {
			minions = append(minions, Minion{ID: id, Listed: contains(listed, id)})
		}
	}
	slices.SortFunc(minions, func(a, b Minion) int { return cmp.Compare(a.ID, b.ID) })
	return slices.Compact(minions)
}

func contains(sorted []string, id string) bool {
	_, found := slices.BinarySearch(sorted, id)
	return found
}
