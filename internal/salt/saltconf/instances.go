package saltconf

import (
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/machine"
)

// furtherMasters returns the masters that units other than the package's own start, each with settings of its own.
func furtherMasters(m *machine.Machine, known []Install) (further []Install, err error) {
	first := known[0]
	if !first.Present(m) {
		return nil, nil
	}
	names, err := m.LinkedUnits("")
	if err != nil {
		return nil, err
	}
	running, _ := first.Daemon().Processes(m) // A caller from whom they are hidden has the units to go by.
	for _, process := range running {
		names = append(names, process.Unit)
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if name == "" || name == first.Service || !startsMaster(m, name) {
			continue
		}
		install := first
		install.Service, install.ConfigDir, install.IsFurther = name, first.builtinConfigDir, true
		install.explain("the unit "+name+" starts a master of its own", false)
		if err := install.followService(m); err != nil {
			return nil, err
		}
		hasSameSettings := func(other Install) bool {
			return other.Active && m.SamePath(other.ConfigDir, install.ConfigDir)
		}
		if !slices.ContainsFunc(slices.Concat(known, further), hasSameSettings) {
			further = append(further, install)
		}
	}
	return further, nil
}

// startsMaster tells a unit that runs salt-master from one that only names it, as one that restarts it does.
func startsMaster(m *machine.Machine, name string) bool {
	unit, _ := m.Unit(name) // One that cannot be read shows no sign of Salt.
	words := strings.Fields(strings.ReplaceAll(unit.Setting("ExecStart").Value, `"`, ""))
	isProgram := func(word string) bool { return strings.HasSuffix(word, "bin/salt-master") }
	return unit.Setting("Type").Value != "oneshot" &&
		(slices.Index(words, "salt-master") == 0 || slices.ContainsFunc(words, isProgram))
}
