package identity

import (
	"cmp"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/identity/internal/appliance"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
)

// Save stores an identity under the names, and in the encoding, that the clients read.
// If it is there already nothing is written. A key that it replaces goes to a backup.
func Save(m *machine.Machine, o Options, id Identity) (Report, error) {
	id.Key = strings.Trim(id.Key, " \t") // cmd's echo keeps the space before a pipe
	s, err := open(m, o)
	report := Report{Place: s.place, Login: id.Login}
	if err := cmp.Or(err, checkLogin(id.Login, s.place.Store), checkSecret("key", id.Key), s.checkClients()); err != nil {
		return report, err
	}
	var after contents
	report.Changes, err = s.change(func(c contents) (steps []step, err error) {
		after, steps, err = c.put(s.replacement(c, id))
		return steps, err
	})
	if err == nil {
		s.conclude(&report, after)
	}
	return report, err
}

// replacement leaves variants of the URL alone, since they may be another appliance's.
func (s *site) replacement(c contents, id Identity) edit {
	return edit{Identity: id, own: where(s.own(c), isSurelyOwn)}
}

func isSurelyOwn(e entry) bool { return e.kinship > appliance.Variant }

// conclude reports what still stands between the readers and an identity that is now stored.
func (s *site) conclude(report *Report, after contents) {
	answers := s.askAll(after)
	faults := s.judge(after, answers)
	if !answers[0].isFault() {
		faults = s.lenient(faults)
	}
	report.Names = s.names()
	report.Findings = slices.Concat(report.Findings, faults, s.accountFindings(), loginFindings(report.Login), s.strayReaders())
	if len(report.Changes) == 0 {
		report.Findings = append(report.Findings, s.exposure()...)
	}
}

// Migrate copies a misnamed or wrongly encoded identity to where the clients find it, reads
// it back, and only then removes the entries that would shadow it. It also takes a host's
// identity from another client's store. It refuses to choose between two identities.
func Migrate(m *machine.Machine, o Options) (Report, error) {
	s, err := open(m, o)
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
		if own := s.own(c); !s.isSettled(c, own, id) {
			after, steps, err = c.put(edit{Identity: id, own: own, tidy: true})
		}
		return steps, err
	})
	if err != nil {
		report.Findings = s.accountFindings()
		return report, err
	}
	s.conclude(&report, after)
	report.Names = namesIn(s.askAll(after))
	return report, nil
}

func namesIn(answers []Answer) []string {
	var names []string
	for _, a := range answers {
		if a.Outcome == Found {
			names = append(names, a.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// isSettled reports whether every reader finds the store's only entry, under whatever name.
func (s *site) isSettled(c contents, own []entry, id Identity) bool {
	return len(own) == 1 && !isStaged(own[0].name) && all(s.askAll(c), func(a Answer) bool { return a.Outcome == Found && a.got == id })
}

func (s *site) identityToMigrate(c contents) (Identity, error) {
	place, whole := s.place, where(s.chosen(c), entry.isWhole)
	if len(whole) == 0 && s.options.Name == "" {
		var err error
		if place, whole, err = s.elsewhere(); len(whole) == 0 && cmp.Or(c.doubt(), err) != nil {
			return Identity{}, cmp.Or(c.doubt(), err)
		}
	}
	switch {
	case len(whole) == 0:
		return Identity{}, refusal(s.absence(c, finding.Error)[0])
	case differ(whole) && !s.options.Force:
		fix := s.chooseOne(whole)
		if place != s.place {
			fix = "remove the wrong one from " + place.String() + " with `nodetrust identity delete --name`"
		}
		return Identity{}, finding.Refuse(idAmbiguous, place.String(), rivalry(whole), fix)
	}
	return whole[0].Identity, checkLogin(whole[0].Login, s.place.Store)
}

func refusal(f finding.Finding) error { return finding.Refuse(f.ID, f.Subject, f.Message, f.Fix) }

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
		other := site{m: m, options: Options{URL: s.appliance.Raw, Store: place.Store, Netrc: place.Path}}
		report.Findings.Warn(idName, place.String(), place.String()+" still holds "+describe(there), other.command("delete"))
	}
	return report, nil
}
