package identity

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/identity/internal/appliance"
	"github.com/nodetrust/nodetrust/internal/finding"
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

	got      Identity
	cause    finding.ID
	severity finding.Severity
}

func (a *Answer) set(outcome Outcome, cause finding.ID, format string, args ...any) {
	a.Outcome, a.cause, a.Detail = outcome, cause, fmt.Sprintf(format, args...)
}

func (a Answer) isFault() bool { return a.Outcome != Found && a.severity == finding.Error }

// askAll tells what each reader gets if it reads the site's store.
func (s *site) askAll(c contents) []Answer {
	var answers []Answer
	own := s.own(c)
	for _, r := range s.readers {
		for _, a := range c.ask(r, own) {
			a.Store, a.Path, a.severity = s.place.Store, s.place.Path, r.severity()
			answers = append(answers, a)
		}
	}
	return answers
}

// judge names what keeps the readers from an identity that the store holds. Faults of one
// kind with one remedy make one finding.
func (s *site) judge(c contents, answers []Answer) (findings finding.List) {
	whole := where(s.own(c), entry.isWhole)
	if differ(whole) {
		findings.Add(rivalrySeverity(whole, answers), finding.IdentityAmbiguous, s.place.String(), rivalry(whole), finding.Manual(s.chooseOne(whole)))
	}
	type kind struct {
		cause  finding.ID
		remedy string
	}
	kinds := map[kind][]Answer{}
	for _, a := range where(answers, func(a Answer) bool { return a.Outcome != Found }) {
		k := kind{a.cause, s.remedy(c, whole, a)}
		kinds[k] = append(kinds[k], a)
	}
	for k, faults := range kinds {
		message := explain(faults)
		if k.cause == finding.IdentityName {
			message = "the identity is under " + describe(whole) + ", but " + message
		}
		findings.Add(worst(faults), k.cause, s.place.String(), message, finding.Manual(k.remedy))
	}
	return findings.Sorted()
}

func worst(answers []Answer) finding.Severity {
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
	names := make([]string, len(answers))
	for i, a := range answers {
		names[i] = a.Client
	}
	return text.Join(names)
}

func rivalry(whole []entry) string { return "there are different identities under " + describe(whole) }

// rivalrySeverity lets pass an entry under another name that every client gets past. It is
// a leftover or, under a bare host name, another service's.
func rivalrySeverity(whole []entry, answers []Answer) finding.Severity {
	best := whole[0]
	isServed := func(a Answer) bool {
		return a.severity != finding.Error || a.Outcome == Found && a.got == best.Identity
	}
	if all(answers, isServed) && !differ(where(whole, func(e entry) bool { return e.name == best.name })) {
		return finding.Info
	}
	return worst(answers)
}

func (s *site) chooseOne(whole []entry) string {
	selectors := make([]string, len(whole))
	for i, e := range whole {
		if selectors[i] = e.selector(); e.line == 0 {
			selectors[i] = s.m.Shell().Quote(selectors[i])
		}
	}
	return "learn which key works with `" + s.command("verify", "--name", "NAME") + "`, and keep it with `" +
		s.command("migrate", "--name", "NAME") + "`, where NAME is one of " + text.Join(selectors)
}

// remedy is the migration if a trial shows that it helps the client, and else advice.
func (s *site) remedy(c contents, whole []entry, fault Answer) string {
	switch {
	case differ(whole):
		return s.chooseOne(whole)
	case s.appliance.Flaw != nil:
		return "mend the URL first"
	}
	after, steps, err := c.put(edit{Identity: whole[0].Identity, own: s.own(c), tidy: true})
	if refusal, ok := finding.Refusal(err); ok {
		return refusal.Fix
	} else if err != nil {
		return "mend the file by hand: " + err.Error()
	}
	program, _, _ := strings.Cut(fault.Client, "@")
	left := where(s.askAll(after), func(a Answer) bool { return a.Outcome != Found && strings.HasPrefix(a.Client, program) })
	switch {
	case len(steps) > 0 && (len(left) == 0 || left[0].cause != fault.cause):
		return s.command("migrate")
	case s.place.Store == Vault:
		return "remove or rename the entry that is not this identity, for example with cmdkey /delete"
	}
	return "mend that line by hand; nodetrust leaves other entries as they are"
}

// absence explains why the store holds no whole identity.
func (s *site) absence(c contents, severity finding.Severity) (findings finding.List) {
	const fix = "store one with `nodetrust identity store`, or redeem a host factory token with `nodetrust identity enroll`"
	message := s.place.String() + " holds no identity for " + s.appliance.Raw
	if name := s.options.Name; name != "" {
		findings.Add(severity, finding.IdentityMissing, s.place.String(), message+" under "+name, finding.Manual(s.command("list")))
		return findings
	}
	if broken := s.own(c); len(broken) > 0 {
		id := finding.IdentityMissing
		if slices.ContainsFunc(broken, func(e entry) bool { return e.garbled }) {
			id = finding.IdentityEncoding
		}
		findings.Add(severity, id, s.place.String(), message+": "+describe(broken)+" lacks a login or a readable key", finding.Manual(fix))
		return findings
	}
	if place, there, _ := s.elsewhere(); len(there) > 0 {
		findings.Add(severity, finding.IdentityName, s.place.String(), message+", but "+place.String()+" does: "+describe(there), finding.Manual(s.command("migrate")))
		return findings
	}
	if twins := s.twins(c); len(twins) > 0 {
		message += "; " + describe(twins) + " has the other scheme, so it counts as another appliance's"
	}
	findings.Add(severity, finding.IdentityMissing, s.place.String(), message, finding.Manual(fix))
	return findings
}

// twins are the identities whose names differ from the appliance's in http and https alone.
func (s *site) twins(c contents) []entry {
	return where(c.entries(), func(e entry) bool { return e.isWhole() && s.appliance.Kinship(e.name) == appliance.OtherScheme })
}

// loginFindings warns of a login that the server will take for a user's.
func (s *site) loginFindings(login string) (findings finding.List) {
	if id, ok := strings.CutPrefix(login, "hosts/"); ok {
		findings.Warn(finding.IdentityLogin, login, "the server takes this login for a user's; a host's starts with host/",
			finding.Manual("store it again with "+s.m.Shell().Command("--login", "host/"+id)))
	}
	return findings
}
