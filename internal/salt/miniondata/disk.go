package miniondata

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt/payload"
	"github.com/nodetrust/nodetrust/internal/salt/python"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// Layout is how the minion data cache is arranged.
type Layout string

// The layouts.
const (
	// Classic is minions/ID/data.p, with both banks in one file.
	Classic Layout = "classic"
	// Split is grains/ID.p and pillar/ID.p, from 3008.
	Split Layout = "3008"
)

// LocalDriver is the cache driver that keeps these files.
const LocalDriver = "localfs"

const suffix = ".p"

// Dir is the directory whose entries say who is cached.
func (l Layout) Dir(m *machine.Machine, cacheDir string) string {
	if l == Split {
		return m.Join(cacheDir, string(Grains))
	}
	return m.Join(cacheDir, "minions")
}

// IsUsed reports whether the cache may have an entry in this layout.
func (l Layout) IsUsed(m *machine.Machine, cacheDir string) bool {
	return m.HasEntries(l.Dir(m, cacheDir))
}

// Disk says where and how a master keeps its minions' data.
type Disk struct {
	// CacheDir is the master's cachedir.
	CacheDir string
	Layout   Layout
	// Driver is the cache setting. Only localfs can be read.
	Driver string
	// IsOff stands for minion_data_cache: False.
	IsOff bool
}

// Read returns the cache of a master that has accepted some ids, and whose tests of the id use
// those that are listed. Both are sorted. A minion's data is read only when it is needed.
func Read(m *machine.Machine, disk Disk, accepted, listed []string) *Cache {
	d := &diskReader{m: m, Disk: disk}
	d.cachedIDs, d.listErr = disk.list(m)
	d.minions = combine(accepted, listed, d.cachedIDs)
	return &Cache{
		Minions: d.minions, IsOff: disk.IsOff, open: d.open,
		progress: func(done int) { m.Report("minions read", done) },
	}
}

// list returns the sorted ids of the minions that count as cached.
func (d Disk) list(m *machine.Machine) ([]string, error) {
	if d.Driver != LocalDriver {
		return nil, fmt.Errorf("the minion data is kept by the cache driver %s, which cannot be read offline", d.Driver)
	}
	entries, err := m.ReadDir(d.Layout.Dir(m, d.CacheDir))
	if err != nil && !machine.IsAbsent(err) {
		return nil, err
	}
	ids := make([]string, len(entries))
	for i, entry := range entries {
		ids[i] = entry.Name
		if d.Layout == Split {
			ids[i] = strings.TrimSuffix(entry.Name, suffix)
		}
	}
	slices.Sort(ids)
	return ids, nil
}

type diskReader struct {
	Disk
	m       *machine.Machine
	minions []Minion
	// If cachedIDs are not known, listErr says why.
	cachedIDs []string
	listErr   error
}

func inBothBanks(data Data) Record { return Record{Grains: data, Pillar: data} }

// folder is a directory of the cache, or the reason why it could not be opened.
type folder struct {
	dir *machine.Dir
	err error
}

func (d *diskReader) openFolder(path string) folder {
	dir, err := d.m.OpenDir(path)
	return folder{dir, err}
}

func (f folder) close() {
	if f.err == nil {
		f.dir.Close()
	}
}

func (d *diskReader) open(need Need) (read reader, done func()) {
	main := d.openFolder(d.Layout.Dir(d.m, d.CacheDir))
	pillar := d.openFolder(d.m.Join(d.CacheDir, string(Pillar)))
	read = func(index int, size limit.Size) Record {
		switch id := d.minions[index].ID; {
		case d.listErr != nil:
			return inBothBanks(Data{State: Unknown, Cause: d.listErr})
		case !contains(d.cachedIDs, id):
			return inBothBanks(Data{State: Missing})
		case d.Layout == Split:
			return Record{
				Grains: main.readBank(id, Grains, need, size), Pillar: pillar.readBank(id, Pillar, need, size),
			}
		default:
			return d.readClassic(main, id, need, size)
		}
	}
	return read, func() { main.close(); pillar.close() }
}

func (f folder) readBank(id string, bank Bank, need Need, size limit.Size) Data {
	pick, needed := need[string(bank)]
	if !needed {
		return Data{}
	}
	return f.readFile(id+suffix, pick, size)
}

func (d *diskReader) readClassic(minions folder, id string, need Need, size limit.Size) Record {
	own := minions
	if minions.err == nil {
		if own.dir, own.err = minions.dir.OpenDir(id); own.err != nil {
			own = d.openFolder(minions.dir.PathOf(id)) // It may be a link.
		}
		defer own.close()
	}
	data := own.readFile("data"+suffix, need, size)
	if data.Value.Kind != python.Dict && data.Value.Kind != python.None {
		data = Data{State: Corrupt, Path: own.dir.PathOf("data" + suffix), Cause: errors.New("it is not a mapping")}
	}
	record := inBothBanks(data)
	record.Grains.Value, record.Pillar.Value = data.Value.Get(string(Grains)), data.Value.Get(string(Pillar))
	return record
}

func (f folder) readFile(name string, pick payload.Pick, size limit.Size) Data {
	if f.err != nil {
		return dataForReadError(f.err)
	}
	content, err := f.dir.ReadFile(name, size)
	if err != nil {
		return dataForReadError(err)
	}
	if len(content) == 0 {
		return Data{State: Missing}
	}
	value, err := payload.Decode(content, pick)
	switch {
	case err == nil && value.Kind == python.None:
		return Data{State: Missing}
	case err == nil:
		return Data{State: Cached, Value: value}
	case errors.Is(err, limit.ErrExceeded):
		return Data{State: Unknown, Cause: fmt.Errorf("%s: %w", f.dir.PathOf(name), err)}
	case errors.Is(err, payload.ErrNotUTF8):
		return Data{State: Unusable, Path: f.dir.PathOf(name), Cause: err}
	}
	return Data{State: Corrupt, Path: f.dir.PathOf(name), Cause: err}
}

// dataForReadError says what Salt makes of a file that could not be read. To Salt, whatever is
// not a file is an empty mapping.
func dataForReadError(err error) Data {
	if machine.IsAbsent(err) {
		return Data{State: Cached}
	}
	isNoFile := errors.Is(err, machine.ErrNotFile) || errors.Is(err, machine.ErrLinkLoop)
	if at, ok := errors.AsType[*machine.PathError](err); ok && isNoFile {
		return Data{State: Unusable, Path: at.Path, Cause: at.Err}
	}
	return Data{State: Unknown, Cause: err}
}
