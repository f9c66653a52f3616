package identity

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/conjur/appliance"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/text"
)

// Outcome is what a client gets from a store.
type Outcome string

// The outcomes.
const (
	Found    Outcome = "found"
	NotFound Outcome = "not_found"
	// Unusable is a garbage key, or a login and key that are not this appliance's.
	Unusable Outcome = "unusable"
	// Ambiguous is one of several matches that differ, in an order that Windows does not promise.
	Ambiguous Outcome = "ambiguous"
	Fails     Outcome = "error"
)

// Answer is what one client gets.
type Answer struct {
	Client  string  `json:"client"`
	Outcome Outcome `json:"outcome"`
	// Login and Name are those of the entry that the client takes, right or wrong.
	Login string `json:"login"`
	Name  string `json:"name"`
	Store Store  `json:"store"`
	Path  string `json:"path"`
	// Detail says why, for any outcome but Found. The client is its subject.
	Detail string `json:"detail"`

	program  program
	got      Identity
	cause    finding.ID
	severity finding.Severity
}

func (a *Answer) set(outcome Outcome, cause finding.ID, format string, args ...any) {
	a.Outcome, a.cause, a.Detail = outcome, cause, fmt.Sprintf(format, args...)
}

func (a Answer) isFault() bool { return a.Outcome != Found && a.severity == finding.Error }

// askAll tells what each reader gets if it reads the scope's store.
func (s *scope) askAll(c contents) []Answer {
	var answers []Answer
	own := s.ownEntries(c)
	for _, r := range s.readers {
		for _, a := range c.ask(r, own) {
			a.Store, a.Path, a.severity = s.place.Store, s.place.Path, r.severity()
			a.program = r.program
			answers = append(answers, a)
		}
	}
	return answers
}

// judge names what keeps the readers from an identity that the store holds. Faults of one
// kind with one remedy make one finding.
func (s *scope) judge(c contents, answers []Answer) (findings finding.List) {
	whole := where(s.ownEntries(c), entry.isWhole)
	if holdDifferentIdentities(whole) {
		findings.AddAs(rivalrySeverity(whole, answers), finding.IdentityAmbiguous, s.place.String(),
			describeRivals(whole), s.chooseOne(whole))
	}
	unserved := where(answers, func(a Answer) bool { return a.Outcome != Found })
	if len(unserved) == 0 {
		return findings
	}
	type kind struct {
		cause      finding.ID
		isMigrated bool
	}
	kinds, trial := map[kind][]Answer{}, s.tryMigration(c, whole)
	for _, a := range unserved {
		k := kind{a.cause, trial.cures(a)}
		kinds[k] = append(kinds[k], a)
	}
	for k, faults := range kinds {
		message := explain(faults)
		if k.cause == finding.IdentityName {
			message = "the identity is under " + describe(whole) + ", but " + message
		}
		findings.AddAs(worstSeverity(faults), k.cause, s.place.String(), message, trial.remedyFor(faults[0]))
	}
	return findings.Sorted()
}

func worstSeverity(answers []Answer) finding.Severity {
	if slices.ContainsFunc(answers, func(a Answer) bool { return a.severity == finding.Error }) {
		return finding.Error
	}
	return finding.Info
}

// explain says what each client does, and what several do alike only once.
func explain(faults []Answer) string {
	var clauses []string
	for len(faults) > 0 {
		first := faults[0]
		alike := func(a Answer) bool { return a.Detail == first.Detail }
		who := first.Client
		if others := where(faults[1:], alike); len(others) > 0 {
			who += " (like " + clientsOf(others) + ")"
		}
		clauses = append(clauses, who+" "+first.Detail)
		faults = where(faults, func(a Answer) bool { return !alike(a) })
	}
	return strings.Join(clauses, "; ")
}

func clientsOf(answers []Answer) string {
	return text.Join(lists.Map(answers, func(a Answer) string { return a.Client }))
}

func describeRivals(whole []entry) string {
	return "there are different identities under " + describe(whole)
}

// rivalrySeverity lets pass an entry under another name that every client gets past. It is
// a leftover or, under a bare host name, another service's.
func rivalrySeverity(whole []entry, answers []Answer) finding.Severity {
	best := whole[0]
	isServed := func(a Answer) bool {
		return a.severity != finding.Error || a.Outcome == Found && a.got == best.Identity
	}
	if all(answers, isServed) &&
		!holdDifferentIdentities(where(whole, func(e entry) bool { return e.name == best.name })) {
		return finding.Info
	}
	return worstSeverity(answers)
}

// absenceFindings explains why the store holds no whole identity.
func (s *scope) absenceFindings(c contents, severity finding.Severity) (findings finding.List) {
	message := s.place.String() + " has no identity for " + s.appliance.Raw
	if name := s.options.Name; name != "" {
		findings.AddAs(severity, finding.IdentityMissing, s.place.String(), message+" under "+name,
			finding.NeedsPerson.Remedy(finding.Do("list the stored names").By(s.command("list"))))
		return findings
	}
	if broken := s.ownEntries(c); len(broken) > 0 {
		id := finding.IdentityMissing
		if slices.ContainsFunc(broken, func(e entry) bool { return e.garbled }) {
			id = finding.IdentityEncoding
		}
		findings.AddAs(severity, id, s.place.String(),
			message+": "+describe(broken)+" lacks a login or a readable key", s.storeOrEnroll(s.enrollAgain("ID")))
		return findings
	}
	if place, there, _ := s.findElsewhere(); len(there) > 0 {
		findings.AddAs(severity, finding.IdentityName, s.place.String(),
			message+", but "+place.String()+" does: "+describe(there), s.migrateFrom(place, there))
		return findings
	}
	if twins := s.underOtherScheme(c); len(twins) > 0 {
		message += ". The entry " + describe(twins) +
			" has the other scheme (http or https), so it is treated as a different appliance's"
	}
	remedy := s.storeOrEnroll(s.enrollCommand("ID"))
	if hosts := where(c.entries(), entry.isHosts); len(hosts) > 0 {
		remedy = remedy.WithCaveat("There is a host's identity under " + describe(hosts[:1]) + ". If that is the " +
			"same server, correct the appliance URL instead: to enrol that host again would make its key invalid.")
	}
	findings.AddAs(severity, finding.IdentityMissing, s.place.String(), message, remedy)
	return findings
}

// underOtherScheme are the identities whose names differ from the appliance's in http and https alone.
func (s *scope) underOtherScheme(c contents) []entry {
	return where(c.entries(), func(e entry) bool {
		return e.isWhole() && s.appliance.Kinship(e.name) == appliance.OtherScheme
	})
}

// loginFindings warns of a login that the server will take for a user's.
func (s *scope) loginFindings(login string) (findings finding.List) {
	if id, ok := strings.CutPrefix(login, "hosts/"); ok {
		findings.AddAs(finding.Warning, finding.IdentityLogin, login,
			"the server treats the login "+login+" as a user's, because a host's login starts with host/",
			onDecision("if it is meant to be a host, store its key again under the right login",
				s.storeCommand("host/"+id)))
	}
	return findings
}
