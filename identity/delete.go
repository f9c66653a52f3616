package identity

import (
	"cmp"
	"slices"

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
		if len(doomed) > 0 && o.Name == "" && !o.Force && !slices.ContainsFunc(doomed, isSurelyOwn) {
			return nil, finding.Refuse(finding.Refused, s.place.String(),
				describe(doomed)+" differs from the URL in /api or the scheme, so it may be another appliance's", "if it is this one's, add --force")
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
		report.Findings.Warn(idName, place.String(), place.String()+" still holds "+describe(there), s.commandAt(place, "delete"))
	}
	return report, nil
}
