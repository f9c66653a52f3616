package puppetconf

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/nodetrust/nodetrust/internal/puppet/hocon"
)

// Request is one that a client with a certificate sends to Puppet Server.
type Request struct {
	// Method is in lower case, as auth.conf has it.
	Method, Path string
	// Names are the certificate's common name and its other DNS names.
	Names []string
	// MayUseCA means that the certificate has the extension pp_cli_auth.
	MayUseCA bool
}

// Denial is the rule of auth.conf that turns a request down.
type Denial struct {
	// Rule is its name, and is empty if no rule matches the request at all.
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
	File  string
	rules []rule
}

type rule struct {
	hocon.Value
	// path is nil for a pattern that only Java understands.
	path *regexp.Regexp
}

// Rules returns the server's rules.
func (s ServerSettings) Rules() Rules {
	list, err := s.Get("authorization", "rules")
	if err != nil || list.Kind != hocon.List {
		return Rules{}
	}
	found := Rules{File: list.Origin.File}
	for _, item := range list.Items {
		pattern := item.Get("match-request", "path").Text
		if item.Get("match-request", "type").Text != "regex" {
			pattern = "^" + regexp.QuoteMeta(pattern)
		}
		path, _ := regexp.Compile(pattern)
		found.rules = append(found.rules, rule{item, path})
	}
	order := func(r rule) int { n, _ := strconv.Atoi(r.Get("sort-order").Text); return n }
	slices.SortStableFunc(found.rules, func(a, b rule) int {
		return cmp.Or(cmp.Compare(order(a), order(b)), cmp.Compare(a.Get("name").Text, b.Get("name").Text))
	})
	return found
}

// Denies returns the rule that surely denies a request. Where that depends on more than Request holds, it says no.
func (r Rules) Denies(request Request) (denial Denial, isDenied bool) {
	for _, rule := range r.rules {
		methods := oneOrMany(rule.Get("match-request", "method"))
		isAsked := func(method hocon.Value) bool { return strings.EqualFold(method.Text, request.Method) }
		if len(methods) > 0 && !slices.ContainsFunc(methods, isAsked) {
			continue
		}
		if rule.path == nil {
			return denial, false
		}
		if captures := rule.path.FindStringSubmatch(request.Path); captures != nil {
			withExtension := request
			withExtension.MayUseCA = true
			isEveryone := func(entry hocon.Value) bool { return entry.Text == "*" }
			denial = Denial{
				Rule: rule.Get("name").Text, Origin: rule.Get("name").Origin,
				WantsExtension: !rule.denies(withExtension, captures),
				IsForAll: len(oneOrMany(rule.Get("allow"))) == 0 ||
					slices.ContainsFunc(oneOrMany(rule.Get("deny")), isEveryone),
			}
			return denial, rule.denies(request, captures)
		}
	}
	return Denial{Origin: hocon.Position{File: r.File, Line: 1}, IsForAll: true}, r.File != ""
}

func (r rule) denies(request Request, captures []string) bool {
	if r.Get("allow-unauthenticated").Text == "true" || r.Get("match-request", "query-params").Kind != hocon.Absent {
		return false
	}
	isDenied := slices.ContainsFunc(oneOrMany(r.Get("deny")), func(entry hocon.Value) bool {
		covers, isKnown := request.isCoveredBy(entry, captures)
		return covers && isKnown
	})
	return isDenied || !slices.ContainsFunc(oneOrMany(r.Get("allow")), func(entry hocon.Value) bool {
		covers, isKnown := request.isCoveredBy(entry, captures)
		return covers || !isKnown
	})
}

func oneOrMany(value hocon.Value) []hocon.Value {
	switch value.Kind {
	case hocon.Absent, hocon.Null:
		return nil
	case hocon.List:
		return value.Items
	}
	return []hocon.Value{value}
}

// CLIAuthOID is the extension pp_cli_auth, by which the default rules know the CA's own command line.
const CLIAuthOID = "1.3.6.1.4.1.34380.1.3.39"

var backReference = regexp.MustCompile(`\$\d+`)

// isCoveredBy holds the client against one entry of allow or deny.
func (r Request) isCoveredBy(entry hocon.Value, captures []string) (covers, isKnown bool) {
	if extensions := entry.Get("extensions"); extensions.Kind == hocon.Object {
		wanted := extensions.Get("pp_cli_auth").Text + extensions.Get(CLIAuthOID).Text
		return r.MayUseCA, len(extensions.Fields) == 1 && wanted == "true"
	}
	written := cmp.Or(entry.Text, entry.Get("certname").Text)
	pattern := backReference.ReplaceAllStringFunc(written, func(ref string) string {
		if n, err := strconv.Atoi(ref[1:]); err == nil && n < len(captures) {
			return captures[n]
		}
		return ref
	})
	var matches func(name string) bool
	switch domain, isWildcard := strings.CutPrefix(strings.ToLower(pattern), "*"); {
	case pattern == "":
		return false, false
	case len(pattern) > 1 && strings.HasPrefix(pattern, "/") && strings.HasSuffix(pattern, "/"):
		compiled, err := regexp.Compile(pattern[1 : len(pattern)-1])
		if err != nil {
			return false, false
		}
		matches = compiled.MatchString
	case isWildcard:
		matches = func(name string) bool { return strings.HasSuffix("."+strings.ToLower(name), domain) }
	default:
		matches = func(name string) bool { return strings.EqualFold(name, pattern) }
	}
	return slices.ContainsFunc(r.Names, matches), true
}
