package parallel

import "sync"

// Memo keeps what was loaded under each key, a failure included. The zero Memo is ready, and safe to share.
type Memo[Key comparable, Value any] struct{ loads sync.Map }

// Get returns what load returned when it was first called for key.
func (m *Memo[Key, Value]) Get(key Key, load func() (Value, error)) (Value, error) {
	once, isKnown := m.loads.Load(key)
	if !isKnown {
		once, _ = m.loads.LoadOrStore(key, sync.OnceValues(load))
	}
	return once.(func() (Value, error))()
}
