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
