package daemon

import (
	"slices"

	"github.com/nodetrust/nodetrust/internal/machine"
)

// Service describes a daemon well enough to find it.
type Service struct {
	// Name is that of the systemd unit, without ".service", or of the Windows service.
	Name string
	// IsCommand recognises the daemon by the words of a command line.
	IsCommand func(words []string) bool
}

// Running says whether the daemon runs now, enabled or not. Nothing runs on a mounted disk.
func (s Service) Running(m *machine.Machine) (machine.Run, error) {
	if m.Processes == nil {
		return m.WindowsServiceRun(s.Name)
	}
	found, err := m.Processes(s.IsCommand)
	if len(found) == 0 {
		return machine.Run{}, err
	}
	own := max(0, slices.IndexFunc(found, func(p machine.Process) bool { return p.Unit == s.Name }))
	return machine.Run{IsRunning: true, Since: found[own].Since}, nil
}

// isExpected reports whether the daemon should be running, since it starts at boot.
func (s Service) isExpected(m *machine.Machine) (bool, error) {
	if m.IsWindows() && !m.IsMounted() {
		registered, err := m.WindowsService(s.Name)
		return registered.Start == machine.StartsAtBoot, err
	}
	if m.Processes == nil {
		return false, nil
	}
	unit, err := m.Unit(s.Name)
	return unit.Enabled && unit.Setting("Type").Value != "oneshot", err
}
