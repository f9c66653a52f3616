package puppetconf

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/puppet/hocon"
)

// parseRules fails where the server refuses to start.
func parseRules(section hocon.Value) (rules []rule, err error) {
	list := section.Get("rules")
	if version := section.Get("version"); version.Text != "1" && version.Kind != hocon.FromEnvironment {
		return nil, fmt.Errorf("%s: authorization must have version: 1", list.Origin)
	} else if list.Kind != hocon.List {
		return nil, fmt.Errorf("%s: rules must be a list", list.Origin)
	}
	isTaken := map[string]bool{}
	for _, item := range list.Items {
		r, err := parseRule(item)
		if err == nil && isTaken[r.name] {
			err = errors.New("has the name of an earlier one")
		}
		if hasVariable(item) { // All that is known of it is that it may decide any request.
			r, err = rule{name: r.name, origin: r.origin, allow: []entry{{isUnknown: true}}}, nil
		}
		if err != nil {
			return nil, fmt.Errorf("the rule at %s %w", r.origin, err)
		}
		rules, isTaken[r.name] = append(rules, r), true
	}
	return rules, nil
}

func hasVariable(value hocon.Value) bool {
	return value.Kind == hocon.FromEnvironment || slices.ContainsFunc(value.Items, hasVariable) ||
		slices.ContainsFunc(slices.Collect(maps.Values(value.Fields)), hasVariable)
}

// parseRule's error completes a sentence about the rule.
func parseRule(item hocon.Value) (r rule, err error) {
	name, open := item.Get("name"), item.Get("allow-unauthenticated")
	r = rule{name: name.Text, origin: cmp.Or(name.Origin, item.Origin), isOpen: open.IsBoolean() && open.Text == "true"}
	r.order, _ = strconv.Atoi(item.Get("sort-order").Text) // What is no number is out of range.
	allow, deny := item.Get("allow"), item.Get("deny")
	hasEntries := allow.Kind != hocon.Absent || deny.Kind != hocon.Absent
	// Any text passes for true as the server starts, but only the boolean opens the rule.
	claimsOpen := r.isOpen || open.Kind == hocon.Scalar && !open.IsBoolean()
	switch {
	case name.Kind != hocon.Scalar:
		return r, errors.New("has no name")
	case r.order < 1 || r.order > 999:
		return r, errors.New("needs a sort-order from 1 to 999")
	case claimsOpen && hasEntries:
		return r, errors.New("has allow or deny beside allow-unauthenticated")
	case !claimsOpen && !hasEntries:
		return r, errors.New("has none of allow, deny and allow-unauthenticated")
	}
	var allowErr, denyErr error
	r.allow, allowErr = parseEntries(allow)
	r.deny, denyErr = parseEntries(deny)
	return r, cmp.Or(allowErr, denyErr, r.parseMatch(item.Get("match-request")))
}

func (r *rule) parseMatch(match hocon.Value) error {
	r.query = match.Get("query-params").Fields
	if method := match.Get("method"); method.Kind != hocon.Absent {
		r.methods = []string{}
		for _, name := range lists.Map(textsOf(method), strings.ToLower) {
			if !slices.Contains([]string{"get", "post", "put", "delete", "head"}, name) {
				return fmt.Errorf("has the method %q, which is none of get, post, put, delete and head", name)
			}
			r.methods = append(r.methods, name)
		}
	}
	switch pattern, kind := match.Get("path"), match.Get("type").Text; {
	case pattern.Kind != hocon.Scalar:
		return errors.New("has no path in match-request")
	case kind == "path":
		r.path = javaPattern("^" + regexp.QuoteMeta(pattern.Text))
		return nil
	case kind == "regex":
		r.path = javaPattern(pattern.Text)
		return r.checkReferences()
	}
	return errors.New("needs the type path or regex in match-request")
}

func (r *rule) checkReferences() error {
	for _, e := range slices.Concat(r.allow, r.deny) {
		for _, reference := range backReference.FindAllString(e.name, -1) {
			if n, _ := strconv.Atoi(reference[1:]); r.path != nil && n > r.path.NumSubexp() {
				return fmt.Errorf("uses %s, and its path has no such group", reference)
			}
		}
	}
	return nil
}

// javaPattern is nil for a pattern that Go cannot read, or would read differently, as it does a class within a class.
func javaPattern(pattern string) *regexp.Regexp {
	if classInClass.MatchString(pattern) {
		return nil
	}
	compiled, _ := regexp.Compile(pattern)
	return compiled
}

var classInClass = regexp.MustCompile(`\[[^\]]*(\[|&&)`)

func oneOrMany(value hocon.Value) []hocon.Value {
	switch value.Kind {
	case hocon.Absent, hocon.Null:
		return nil
	case hocon.List:
		return value.Items
	}
	return []hocon.Value{value}
}

func textsOf(value hocon.Value) []string {
	return lists.Map(oneOrMany(value), func(item hocon.Value) string { return item.Text })
}
