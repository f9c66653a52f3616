package identity

import (
	"cmp"
	"slices"

	"github.com/nodetrust/nodetrust/identity/internal/appliance"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
)

// Delete removes the appliance's identity under every spelling, with its backups. It
// succeeds if there is none. It does not tell the server, so the key stays valid there.
func Delete(m *machine.Machine, o Options) (Report, error) {
	s, err := open(m, o)
	report := Report{Place: s.place}
	if err != nil {
		return report, err
	}
	var doomed []entry
	report.Changes, err = s.change(func(c contents) ([]step, error) {
		if doomed = s.chosen(c); len(doomed) == 0 && c.doubt() != nil {
			return nil, c.doubt()
		}
		if len(doomed) > 0 && o.Name == "" && !o.Force {
			if err := s.checkOwnership(doomed); err != nil {
				return nil, err
			}
		}
		return c.remove(doomed)
	})
	if err != nil {
		return report, err
	}
	for _, e := range doomed {
		report.Login, report.Names = cmp.Or(report.Login, e.Login), append(report.Names, e.name)
	}
	slices.Sort(report.Names)
	report.Names = slices.Compact(report.Names)
	if place, there, _ := s.elsewhere(); len(there) > 0 && o.Name == "" {
		report.Findings.Warn(finding.IdentityName, place.String(), place.String()+" still holds "+describe(there), finding.Manual(s.commandAt(place, "delete")))
	}
	return report, nil
}

// checkOwnership refuses to delete what may not be this appliance's, since no backup is kept.
func (s *site) checkOwnership(doomed []entry) error {
	if !slices.ContainsFunc(doomed, isSurelyOwn) {
		return finding.Refuse(finding.Refused, s.place.String(),
			describe(doomed)+" differs from the URL in /api or the scheme, so it may be another appliance's", finding.Manual("if it is this one's, add --force"))
	}
	best := doomed[0]
	foreign := where(doomed, func(e entry) bool {
		return e.kinship == appliance.BareHost && e.isWhole() && !isHost(e.Login) && e.Login != best.Login
	})
	if len(foreign) > 0 {
		return finding.Refuse(finding.Refused, s.place.String(), describe(foreign)+" names no port and has no host's login, so it may be another service's",
			finding.Manual("to keep it, run `"+s.command("delete", "--name", best.selector())+"`; to delete it too, add --force"))
	}
	return nil
}
