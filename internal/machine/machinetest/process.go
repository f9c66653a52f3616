package machinetest

import (
	"slices"

	"github.com/nodetrust/nodetrust/internal/machine"
)

// Run makes a disk look like a system on which these processes run, and no others. The oldest comes first.
func Run(m *machine.Machine, processes ...machine.Process) {
	m.Processes = func(isWanted func([]string) bool) ([]machine.Process, error) {
		isUnwanted := func(p machine.Process) bool { return !isWanted(p.Words) }
		return slices.DeleteFunc(slices.Clone(processes), isUnwanted), nil
	}
}
