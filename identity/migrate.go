package identity

import (
	"cmp"
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/machine"
)

// Migrate copies a misnamed or wrongly encoded identity to where the clients find it, reads
// it back, and only then removes the entries that would shadow it. It also takes a host's
// identity from another client's store, and gives it to each client whose store has none.
// It refuses to choose between two identities.
func Migrate(m *machine.Machine, o Options) (Report, error) {
	s, err := openStores(m, o)
	report := Report{Place: s.place}
	if err := cmp.Or(err, s.checkClients()); err != nil {
		return report, err
	}
	var after contents
	report.Changes, err = s.change(func(c contents) (steps []step, err error) {
		id, err := s.identityToMigrate(c)
		if err != nil {
			return nil, err
		}
		report.Login, after = id.Login, c
		if own := s.ownEntries(c); !s.isSettled(c, own, id) {
			after, steps, err = c.put(edit{Identity: id, own: own, tidy: true})
		}
		mayReplace := replacesNothing
		if o.Force {
			mayReplace = s.replacesWith(c, id)
		}
		copies, copyErr := s.copySteps(id, mayReplace)
		return joinSteps(copies, steps), cmp.Or(err, copyErr)
	})
	if err != nil {
		if refused, _ := finding.Refusal(err); refused.ID != finding.IdentityAccount {
			report.Findings = s.accountFindings()
		}
		return report, err
	}
	s.reportRemaining(&report, after)
	report.Names = namesIn(s.askAll(after))
	return report, nil
}

func namesIn(answers []Answer) []string {
	found := where(answers, func(a Answer) bool { return a.Outcome == Found })
	names := lists.Map(found, func(a Answer) string { return a.Name })
	slices.Sort(names)
	return slices.Compact(names)
}

// isSettled reports whether every reader finds the store's only entry, under whatever name.
func (s *scope) isSettled(c contents, own []entry, id Identity) bool {
	return len(own) == 1 && !isStaged(own[0].name) && all(s.askAll(c), func(a Answer) bool {
		return a.Outcome == Found && a.got == id
	})
}

func (s *scope) identityToMigrate(c contents) (Identity, error) {
	place, whole := s.place, where(s.chosenEntries(c), entry.isWhole)
	if len(whole) == 0 && s.options.Name == "" {
		var err error
		if place, whole, err = s.findElsewhere(); len(whole) == 0 && cmp.Or(c.parseError(), err) != nil {
			return Identity{}, cmp.Or(c.parseError(), err)
		}
	}
	switch {
	case len(whole) == 0:
		if account, isWrongVault := wrongAccount(s.accountFindings()); isWrongVault {
			return Identity{}, refusal(account.WithRemedy(runForService(s.m, s.command("migrate"))))
		}
		return Identity{}, refusal(s.absenceFindings(c, finding.Error)[0])
	case holdDifferentIdentities(whole) && !s.options.Force:
		remedy := s.chooseOne(whole)
		if place != s.place {
			remedy = s.migrateFrom(place, whole)
		}
		return Identity{}, finding.Refuse(finding.IdentityAmbiguous, place.String(), describeRivals(whole), remedy)
	}
	return whole[0].Identity, checkLogin(whole[0].Login, s.place.Store)
}

func refusal(f finding.Finding) error {
	return finding.Refuse(f.ID, f.Subject, f.Message, f.Remedy)
}
