package service

import "github.com/nodetrust/nodetrust/internal/machine"

// Family returns a daemon's first process, and then those that it has forked other than for a job.
func (s Service) Family(m *machine.Machine, first int) []int {
	all, _ := candidates(m) // Whoever has found the first process has had the same answer.
	family := []int{first}
	for i := 0; i < len(family); i++ {
		for _, p := range all {
			if p.Parent == family[i] && p.PID != first && s.IsCommand(p.Words) {
				family = append(family, p.PID)
			}
		}
	}
	return family
}
