package machine

import "time"

// ChangeTime is ModTime, since Go reports no other time of a change on Windows.
func (m *Machine) ChangeTime(resolved string) (time.Time, error) { return m.ModTime(resolved) }
