package fleet

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/identity/access/internal/pack"
	"github.com/nodetrust/nodetrust/internal/limit"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/python"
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
	entries, err := m.ReadDir(l.Dir(m, cacheDir))
	return len(entries) > 0 || err != nil && !machine.IsAbsent(err)
}

type cache struct {
	m       *machine.Machine
	disk    Disk
	minions []Minion
	// ids are the minions that count as cached, sorted. If they are not known, err says why.
	ids []string
	err error
}

func (c *cache) list() {
	if c.disk.Driver != LocalDriver {
		c.err = fmt.Errorf("the minion data is kept by the cache driver %s, which cannot be read offline", c.disk.Driver)
		return
	}
	entries, err := c.m.ReadDir(c.disk.Layout.Dir(c.m, c.disk.CacheDir))
	if !machine.IsAbsent(err) {
		c.err = err
	}
	c.ids = make([]string, len(entries))
	for i, entry := range entries {
		if c.ids[i] = entry.Name; c.disk.Layout == Split {
			c.ids[i] = strings.TrimSuffix(entry.Name, suffix)
		}
	}
	slices.Sort(c.ids)
}

func both(data Data) Record { return Record{Grains: data, Pillar: data} }

// folder is a directory of the cache, or the reason why it could not be opened.
type folder struct {
	dir *machine.Dir
	err error
}

func (c *cache) folder(path string) folder {
	dir, err := c.m.OpenDir(path)
	return folder{dir, err}
}

func (f folder) close() {
	if f.err == nil {
		f.dir.Close()
	}
}

func (c *cache) open(need Need) (newReader func() reader, done func()) {
	main := c.folder(c.disk.Layout.Dir(c.m, c.disk.CacheDir))
	pillar := c.folder(c.m.Join(c.disk.CacheDir, string(Pillar)))
	newReader = func() reader {
		f := &fetcher{m: c.m, need: need}
		return func(index int) Record {
			switch id := c.minions[index].ID; {
			case c.err != nil:
				return both(Data{State: Unknown, Cause: c.err})
			case !contains(c.ids, id):
				return both(Data{State: Missing})
			case c.disk.Layout == Split:
				return Record{Grains: f.bank(main, Grains, id), Pillar: f.bank(pillar, Pillar, id)}
			default:
				return f.classic(main, id)
			}
		}
	}
	return newReader, func() { main.close(); pillar.close() }
}

// fetcher reads cache files into one buffer.
type fetcher struct {
	m      *machine.Machine
	need   Need
	buffer []byte
}

func (f *fetcher) bank(in folder, bank Bank, id string) Data {
	pick, needed := f.need[string(bank)]
	if !needed {
		return Data{}
	}
	return f.fetch(in, id+suffix, pick)
}

func (f *fetcher) classic(minions folder, id string) Record {
	own := minions
	if minions.err == nil {
		if own.dir, own.err = minions.dir.OpenDir(id); own.err != nil {
			own.dir, own.err = f.m.OpenDir(minions.dir.PathOf(id)) // it may be a link
		}
		defer own.close()
	}
	data := f.fetch(own, "data"+suffix, f.need)
	if data.Value.Kind != python.Dict && data.Value.Kind != python.None {
		data = Data{State: Corrupt, Path: own.dir.PathOf("data" + suffix), Cause: errors.New("it is not a mapping")}
	}
	record := both(data)
	record.Grains.Value, record.Pillar.Value = data.Value.Get(string(Grains)), data.Value.Get(string(Pillar))
	return record
}

func (f *fetcher) fetch(in folder, name string, pick pack.Pick) Data {
	if in.err != nil {
		return unread(in.err)
	}
	content, err := in.dir.ReadFile(name, limit.Document, f.buffer)
	if err != nil {
		return unread(err)
	}
	if f.buffer = content; len(content) == 0 {
		return Data{State: Missing}
	}
	value, err := pack.Decode(content, pick)
	switch {
	case err == nil && value.Kind == python.None:
		return Data{State: Missing}
	case err == nil:
		return Data{State: Cached, Value: value}
	case errors.Is(err, limit.ErrExceeded):
		return Data{State: Unknown, Cause: fmt.Errorf("%s: %w", in.dir.PathOf(name), err)}
	case errors.Is(err, pack.ErrNotUTF8):
		return Data{State: Unusable, Path: in.dir.PathOf(name), Cause: err}
	}
	return Data{State: Corrupt, Path: in.dir.PathOf(name), Cause: err}
}

// unread sorts the reasons why a file could not be read. To Salt, whatever is not a file is an empty mapping.
func unread(err error) Data {
	if machine.IsAbsent(err) {
		return Data{State: Cached}
	}
	if at, ok := errors.AsType[*machine.PathError](err); ok && (errors.Is(err, machine.ErrNotFile) || errors.Is(err, machine.ErrLinkLoop)) {
		return Data{State: Unusable, Path: at.Path, Cause: at.Err}
	}
	return Data{State: Unknown, Cause: err}
}
