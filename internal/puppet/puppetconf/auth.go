package puppetconf

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/nodetrust/nodetrust/internal/puppet/hocon"
	"github.com/nodetrust/nodetrust/internal/truth"
)

// Request is one that a client sends to Puppet Server.
type Request struct {
	// Method is in lower case, as auth.conf has it.
	Method, Path string
	// Environment is the one that an agent most likely names in its query. It is empty for a request with no query.
	Environment string
	Client
}

// Verdict is what auth.conf makes of a request.
type Verdict struct {
	// IsDenied is Maybe where that depends on something which nodetrust does not model, or was not told.
	IsDenied truth.Value
	// Rule is the name of the rule that decides, and is empty if none matches the request at all.
	Rule   string
	Origin hocon.Position
	// WantsExtension means that it would let in a certificate with pp_cli_auth.
	WantsExtension bool
	// IsForAll means that it would let in no client at all.
	IsForAll bool
}

// Rules are those of auth.conf, in the order in which the server tries them.
type Rules struct {
	// File is empty if the settings have no rules that can be told.
	File string
	// Invalid, unless nil, is why the server refuses to start with them.
	Invalid error
	// TrustsHeaders means that the server ignores certificates, and takes a client's name from a proxy.
	TrustsHeaders bool

	rules []rule
}

// Rules returns the server's rules.
func (s ServerSettings) Rules() Rules {
	section := s.merged.Get("authorization")
	list := section.Get("rules")
	if list.Kind == hocon.Absent || list.Kind == hocon.FromEnvironment {
		return Rules{}
	}
	found := Rules{File: list.Origin.File, TrustsHeaders: section.Get("allow-header-cert-info").Text == "true"}
	found.rules, found.Invalid = parseRules(section)
	slices.SortFunc(found.rules, func(a, b rule) int {
		return cmp.Or(cmp.Compare(a.order, b.order), cmp.Compare(a.name, b.name))
	})
	return found
}

// Judge answers as the server does: the first rule that matches a request decides. Without rules nothing is denied.
func (r Rules) Judge(request Request) Verdict {
	if r.File == "" || r.Invalid != nil {
		return Verdict{}
	}
	verdict := Verdict{IsDenied: truth.Yes, Origin: hocon.Position{File: r.File, Line: 1}, IsForAll: true}
	// From the last to the first, so that a rule which only may match can be weighed against those behind it.
	for _, rule := range slices.Backward(r.rules) {
		matches, captures := rule.matches(request)
		if matches == truth.No {
			continue
		}
		own := rule.judge(request.Client, captures)
		switch {
		case matches == truth.Yes:
			verdict = own
		case own.IsDenied == verdict.IsDenied:
			verdict.IsForAll = verdict.IsForAll && own.IsForAll
		case rule.isForEnvironment(request.Environment) && own.IsDenied == truth.No:
			verdict = own // Other environments may be closed on purpose.
		case rule.isForOtherEnvironments(request.Environment) && verdict.IsDenied == truth.No:
		default:
			verdict = Verdict{IsDenied: truth.Maybe, Rule: rule.name, Origin: rule.origin}
		}
	}
	return verdict
}

type rule struct {
	name   string
	origin hocon.Position
	order  int
	// methods is nil for any, and path for a pattern that only Java understands.
	methods []string
	path    *regexp.Regexp
	query   map[string]hocon.Value
	// isOpen means that it needs no certificate.
	isOpen      bool
	allow, deny []entry
}

func (r rule) matches(request Request) (matches truth.Value, captures []string) {
	switch {
	case r.methods != nil && !slices.Contains(r.methods, request.Method), len(r.query) > 0 && request.Environment == "":
		return truth.No, nil
	case r.path == nil:
		return truth.Maybe, nil
	}
	if captures = r.path.FindStringSubmatch(request.Path); captures != nil && len(r.query) > 0 {
		return truth.Maybe, captures
	}
	return truth.Of(captures != nil), captures
}

func (r rule) isForEnvironment(name string) bool {
	return r.path != nil && len(r.query) == 1 && slices.Contains(textsOf(r.query["environment"]), name)
}

func (r rule) isForOtherEnvironments(name string) bool {
	listed := textsOf(r.query["environment"])
	return len(listed) > 0 && !slices.Contains(listed, name)
}

func (r rule) judge(client Client, captures []string) Verdict {
	verdict := Verdict{Rule: r.name, Origin: r.origin, IsDenied: r.denies(client, captures)}
	if verdict.IsDenied == truth.Yes {
		verdict.WantsExtension = r.denies(client.withCLIAuth(), captures) == truth.No
		verdict.IsForAll = len(r.allow) == 0 || slices.ContainsFunc(r.deny, func(e entry) bool { return e.name == "*" })
	}
	return verdict
}

func (r rule) denies(client Client, captures []string) truth.Value {
	if r.isOpen || client.Name == "" {
		return truth.Of(!r.isOpen)
	}
	isAmong := func(entries []entry) (covered truth.Value) {
		for _, e := range entries {
			covered = covered.Or(e.covers(client, captures))
		}
		return covered
	}
	return isAmong(r.deny).Or(isAmong(r.allow).Not())
}
