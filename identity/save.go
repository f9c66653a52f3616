package identity

import (
	"cmp"
	"slices"

	"github.com/nodetrust/nodetrust/internal/conjur/appliance"
	"github.com/nodetrust/nodetrust/internal/machine"
)

// Save stores an identity under the names, in the encoding and in every place that the clients read.
// If it is there already nothing is written. A key that it replaces goes to a backup.
func Save(m *machine.Machine, o Options, id Identity) (Report, error) {
	id.Key = trimSecret(id.Key)
	s, err := openStores(m, o)
	report := Report{Place: s.place, Login: id.Login}
	err = cmp.Or(err, checkLogin(id.Login, s.place.Store), checkSecret("key", id.Key), s.checkClients())
	if err != nil {
		return report, err
	}
	var after contents
	report.Changes, err = s.change(func(c contents) (steps []step, err error) {
		// The copies come first, since the store's old login tells a second run which of them are to go.
		copies, copyErr := s.copySteps(id, s.replacesWith(c, id))
		after, steps, err = c.put(s.replacement(c, id))
		return joinSteps(copies, steps), cmp.Or(err, copyErr)
	})
	if err == nil {
		s.reportRemaining(&report, after)
	}
	return report, err
}

// replacement leaves variants of the URL alone, since they may be another appliance's.
func (s *scope) replacement(c contents, id Identity) edit {
	return edit{Identity: id, own: where(s.ownEntries(c), isSurelyOwn)}
}

func isSurelyOwn(e entry) bool { return e.kinship > appliance.Variant }

// reportRemaining reports what still stands between the readers and an identity that is now stored.
func (s *scope) reportRemaining(report *Report, after contents) {
	answers := s.askAll(after)
	faults := s.judge(after, answers)
	if !answers[0].isFault() {
		faults = s.softenForUnchosen(faults)
	}
	report.Names = s.names()
	report.Findings = slices.Concat(report.Findings, faults,
		s.accountFindings(), s.loginFindings(report.Login), s.otherStoreFindings(), s.companionFindings())
	if answers[0].Outcome == Found {
		report.Findings = append(report.Findings, s.otherKeyFindings(answers[0].got)...)
	}
	if len(report.Changes) == 0 {
		report.Findings = append(report.Findings, s.exposureFindings()...)
	}
}
