package machine

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

func (m *Machine) systemServiceState(service Service) (ServiceState, error) {
	unit, err := m.Unit(service.Name)
	if err != nil || !unit.Enabled || unit.Setting("Type").Value == "oneshot" {
		return NotExpected, err
	}
	return stateInProc("/proc", service)
}

func stateInProc(proc string, service Service) (ServiceState, error) {
	entries, err := os.ReadDir(proc)
	if err != nil {
		return NotExpected, err
	}
	for _, entry := range entries {
		if _, err := strconv.Atoi(entry.Name()); err != nil {
			continue
		}
		process := filepath.Join(proc, entry.Name())
		line, _ := os.ReadFile(filepath.Join(process, "cmdline")) // The process may have ended.
		// A daemon that sets its own title parts the words with spaces.
		words := strings.Fields(strings.ReplaceAll(string(line), "\x00", " "))
		if len(words) > 0 && service.IsCommand(words) && sharesDirectory(process, service.ConfigDir) {
			return Started, nil
		}
	}
	// With hidepid, or in a chroot without /proc, even the first process is hidden.
	if _, err := os.ReadFile(filepath.Join(proc, "1", "cmdline")); err != nil {
		return NotExpected, fmt.Errorf("%s does not show every process: %w", proc, err)
	}
	return Stopped, nil
}

// sharesDirectory is false only if a process is known to see something else at that path than the caller does.
func sharesDirectory(process, path string) bool {
	own, err := os.Stat(path)
	if err != nil {
		return true
	}
	theirs, err := os.Stat(filepath.Join(process, "root", path))
	if err != nil {
		return !IsAbsent(err)
	}
	return os.SameFile(own, theirs)
}
