package machine

import "sync"

// WithSettingsCache returns the same machine, on which each tool's settings are loaded only once.
// Take one for a single look at the machine, since it does not see a later edit of them.
// A machine that has a cache already is returned as it is.
func (m *Machine) WithSettingsCache() *Machine {
	if m.settings != nil {
		return m
	}
	cached := *m
	cached.settings = &sync.Map{}
	return &cached
}

// WithoutSettingsCache returns the same machine, on which settings are read afresh, as a repair needs them.
func (m *Machine) WithoutSettingsCache() *Machine {
	fresh := *m
	fresh.settings = nil
	return &fresh
}

// Cached returns what load returned when it was first called with key, on a machine that has a
// settings cache. Each loader has a key type of its own, and its callers leave the result unchanged.
func Cached[Key comparable, Value any](m *Machine, key Key, load func() (Value, error)) (Value, error) {
	if m.settings == nil {
		return load()
	}
	once, _ := m.settings.LoadOrStore(key, sync.OnceValues(load))
	return once.(func() (Value, error))()
}

// RememberingDirs returns the same machine, on which each directory on the way to a file is looked up only once.
// Take one for a single look at many files on one goroutine, and never write through it.
func (m *Machine) RememberingDirs() *Machine {
	remembering := *m
	remembering.dirs = map[lookup]Place{}
	return &remembering
}

// lookup is a name in a directory. Without a name it is a top directory, and the zero lookup is the working one.
type lookup struct{ dir, name string }

func (m *Machine) rememberedTop(path string) (Place, error) {
	return m.remembered(lookup{dir: m.top(path)}, func() (Place, error) { return m.topStep(path) })
}

func (m *Machine) rememberedChild(dir, name string) (Place, error) {
	return m.remembered(lookup{dir, name}, func() (Place, error) { return m.child(dir, name) })
}

func (m *Machine) remembered(key lookup, look func() (Place, error)) (Place, error) {
	if place, isKnown := m.dirs[key]; isKnown {
		return place, nil
	}
	place, err := look()
	if m.dirs != nil && err == nil && place.Info.Kind == Directory {
		m.dirs[key] = place
	}
	return place, err
}
