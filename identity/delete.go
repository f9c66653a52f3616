package identity

import (
	"cmp"
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
)

// Delete removes the appliance's identity under every spelling, with its backups and with the copies
// that Save makes for other clients. It succeeds if there is none.
// It does not tell the server, so the key stays valid there.
func Delete(m *machine.Machine, o Options) (Report, error) {
	s, err := openStores(m, o)
	report := Report{Place: s.place}
	if err != nil {
		return report, err
	}
	var chosen []entry
	report.Changes, err = s.change(func(c contents) ([]step, error) {
		if chosen = s.chosenEntries(c); len(chosen) == 0 && c.parseError() != nil {
			return nil, c.parseError()
		}
		if len(chosen) > 0 && o.Name == "" && !o.Force {
			if err := s.checkOwnership(chosen); err != nil {
				return nil, err
			}
		}
		copies, copyErr := s.copyRemovalSteps(chosen)
		steps, err := c.remove(chosen)
		return joinSteps(copies, steps), cmp.Or(err, copyErr)
	})
	if err != nil {
		return report, err
	}
	for _, e := range chosen {
		report.Login, report.Names = cmp.Or(report.Login, e.Login), append(report.Names, e.name)
	}
	slices.Sort(report.Names)
	report.Names = slices.Compact(report.Names)
	place, there, _ := s.findElsewhere()
	if len(there) > 0 && o.Name == "" && !s.emptiesCompanion(place, chosen) {
		report.Findings.AddAs(finding.Warning, finding.IdentityName, place.String(),
			place.String()+" still has "+describe(there),
			onDecision("if that entry should also go, delete it", s.commandAt(place, "delete")))
	}
	return report, nil
}

// copyRemovalSteps empties each companion that holds nothing but copies of what is deleted. Another key may be
// the one that works.
func (s *scope) copyRemovalSteps(deleted []entry) (steps []step, _ error) {
	for _, companion := range s.companions {
		if c, copies := companion.onlyCopiesOf(deleted); len(copies) > 0 && s.options.Name == "" {
			own, err := c.remove(copies)
			if err != nil {
				return nil, err
			}
			steps = joinSteps(steps, own)
		}
	}
	return steps, nil
}

func (s *scope) onlyCopiesOf(deleted []entry) (contents, []entry) {
	c, err := s.read()
	if err != nil {
		return nil, nil
	}
	own := s.ownEntries(c)
	isCopy := func(e entry) bool {
		return slices.ContainsFunc(deleted, func(gone entry) bool { return gone.Identity == e.Identity })
	}
	if !all(own, isCopy) {
		return nil, nil
	}
	return c, own
}

// emptiesCompanion matters in a dry run, after which the copies are still there.
func (s *scope) emptiesCompanion(place Place, deleted []entry) bool {
	return slices.ContainsFunc(s.companions, func(companion *scope) bool {
		_, copies := companion.onlyCopiesOf(deleted)
		return companion.isAt(place) && len(copies) > 0
	})
}

// checkOwnership refuses to delete what may not be this appliance's, since no backup is kept.
func (s *scope) checkOwnership(chosen []entry) error {
	if !slices.ContainsFunc(chosen, isSurelyOwn) {
		return finding.Refuse(finding.Refused, s.place.String(),
			describe(chosen)+
				" differs from the appliance URL by /api or by its scheme, so it may belong to a different "+
				"appliance",
			onDecision("if it belongs to this appliance, delete it by its name",
				s.command("delete").Flag("name", chosen[0].selector())))
	}
	best := chosen[0]
	foreign := where(chosen, func(e entry) bool {
		return mayBeAnotherServices(e) && e.isWhole() && e.Login != best.Login
	})
	if len(foreign) > 0 {
		return finding.Refuse(finding.Refused, s.place.String(),
			describe(foreign)+" has no port and its login is not a host's, so it may belong to a different service",
			onDecision("to keep it, delete only the host's entry", s.command("delete").Flag("name", best.selector())))
	}
	return nil
}
