package acl

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/identity/access/internal/target"
	"github.com/nodetrust/nodetrust/internal/salt/python"
	"github.com/nodetrust/nodetrust/internal/truth"
)

// Trial is one rule held against one function of a job.
type Trial struct {
	Rule
	Function string
	Grant    Grant
	// Item is the function pattern that came nearest, or all of them if none matched.
	Item python.Value
	// Fits says whether the rule takes the job's target.
	Fits truth.Value
	// Scope is whom the rule covers. It is nil for a rule without a target, and for one that only LDAP can resolve.
	Scope *target.Set
}

// Key returns the rule's target, if it has one.
func (t Trial) Key() (python.Value, bool) {
	key, _, ok := Pair(t.Entry)
	return key, ok
}

// CoversAll reports whether the rule is meant for every minion, wherever it is.
func (t Trial) CoversAll() bool {
	key, ok := t.Key()
	return !ok || key.Text == "*"
}

// String spells the part of the rule that mattered.
func (t Trial) String() string {
	if key, ok := t.Key(); ok {
		return AsYAML(key) + ": " + AsYAML(t.Item)
	}
	return AsYAML(t.Entry)
}

// Verdict is the decision on a job, with what led to it.
type Verdict struct {
	Allowed truth.Value
	// Cause says why Allowed is Maybe.
	Cause error
	// Target is whom the job's target matches; nil for a runner or wheel.
	Target *target.Set
	Trials []*Trial
	// Deciding is the rule that allowed, or else the nearest. It may be nil.
	Deciding *Trial
}

var errDirectory = errors.New(
	"a rule's ldap(...) target stands for computers in the directory, which cannot be asked offline")

// decide takes the first rule that Salt stops at. One before it that may fit leaves the
// answer open, unless it would give the same. isFree allows a job that no rule stopped.
func (v *Verdict) decide(isFree bool) {
	var open []*Trial
	allowed := isFree
	for _, t := range v.Trials {
		if t.Grant.IsFinal() && t.Fits == truth.Yes {
			v.Deciding, allowed = t, t.Grant == Granted
			break
		} else if t.Grant.IsFinal() && t.Fits == truth.Maybe {
			open = append(open, t)
		}
	}
	switch i := slices.IndexFunc(open, func(t *Trial) bool { return (t.Grant == Granted) != allowed }); {
	case i >= 0:
		v.Allowed, v.Deciding, v.Cause = truth.Maybe, open[i], v.WhyUnknown()
	case allowed:
		v.Allowed = truth.Yes
	case v.Deciding == nil && len(v.Trials) > 0:
		v.Deciding = v.nearest()
	}
}

// WhyUnknown says why something about the job is not known, or is nil.
func (v *Verdict) WhyUnknown() error {
	for _, t := range v.Trials {
		switch {
		case !t.Grant.IsFinal():
		case t.Scope != nil && t.Scope.Cause != nil:
			return t.Scope.Cause
		case t.Scope == nil && t.Fits == truth.Maybe:
			return errDirectory
		}
	}
	return v.Target.Cause
}

// Outside returns the minions of the job that a rule does not cover.
func (v *Verdict) Outside(t *Trial) []string {
	if t.Scope == nil {
		return nil
	}
	outside, _ := v.Target.Outside(t.Scope)
	return outside
}

// Uncovered returns the minions of the job that no rule for its functions covers, for certain or possibly.
func (v *Verdict) Uncovered() (certain, possible []string) {
	var scopes []*target.Set
	needsDirectory := false
	for _, t := range v.Trials {
		switch {
		case t.Grant != Granted:
		case t.CoversAll():
			return nil, nil
		case t.Scope == nil:
			needsDirectory = true
		default:
			scopes = append(scopes, t.Scope)
		}
	}
	if certain, possible = v.Target.Outside(scopes...); needsDirectory {
		return nil, append(certain, possible...)
	}
	return certain, possible
}

// nearest prefers the right function, then the fewest minions outside, then a pattern that looks alike.
func (v *Verdict) nearest() *Trial {
	outside := make(map[*Trial]int, len(v.Trials))
	for _, t := range v.Trials {
		outside[t] = len(v.Outside(t))
	}
	return slices.MinFunc(v.Trials, func(a, b *Trial) int {
		return cmp.Or(
			cmp.Compare(a.Grant.distance(), b.Grant.distance()),
			cmp.Compare(outside[a], outside[b]),
			cmp.Compare(b.likeness(), a.likeness()),
		)
	})
}

// likeness is the longest start that the function shares with one of the rule's patterns.
func (t Trial) likeness() (longest int) {
	for _, item := range t.Item.Members() {
		pattern := strings.NewReplacer(`\`, "", "@", "", "^", "").Replace(item.Text)
		n := 0
		for n < len(pattern) && n < len(t.Function) && pattern[n] == t.Function[n] {
			n++
		}
		longest = max(longest, n)
	}
	return longest
}
