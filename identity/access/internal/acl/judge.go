package acl

import (
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/identity/access/internal/argument"
	"github.com/nodetrust/nodetrust/identity/access/internal/target"
	"github.com/nodetrust/nodetrust/internal/salt/python"
	"github.com/nodetrust/nodetrust/internal/truth"
)

// Judge is a master's way of deciding on a job for minions.
type Judge struct {
	Settings
	Matcher *target.Matcher
	// RefusesEmptyRule keeps a rule that matches nobody from allowing anything.
	RefusesEmptyRule bool
	// ReadsKeyFirst lets the target "*" always fit, and one that starts with @ never.
	ReadsKeyFirst bool
}

// FindJob is the function that anyone who authenticates may run.
const FindJob = "saltutil.find_job"

// Job decides on calls for a target. One function that is allowed allows them all.
func (j Judge) Job(rules []Rule, calls []argument.Call, spec target.Spec) (Verdict, error) {
	var v Verdict
	free := slices.IndexFunc(calls, func(call argument.Call) bool { return call.Function == FindJob })
	if free >= 0 {
		calls = calls[:free]
	}
	for _, call := range calls {
		for _, rule := range rules {
			if trial := j.try(rule, call); trial != nil {
				v.Trials = append(v.Trials, trial)
			}
		}
	}
	// Rules for other functions are resolved only when there is nothing nearer to show.
	isOther := func(t *Trial) bool { return t.Grant == OtherFunction }
	if free >= 0 || slices.ContainsFunc(v.Trials, func(t *Trial) bool { return !isOther(t) }) {
		v.Trials = slices.DeleteFunc(v.Trials, isOther)
	}
	if err := j.resolve(&v, spec); err != nil {
		return v, err
	}
	v.decide(free >= 0)
	return v, j.Regexes.Err()
}

// try returns nil for a rule that has no part in a job for minions.
func (j Judge) try(rule Rule, call argument.Call) *Trial {
	name, functions, hasTarget := Pair(rule.Entry)
	if !hasTarget {
		name, functions = rule.Entry, rule.Entry
	}
	trial := &Trial{Rule: rule, Function: call.Function, Fits: truth.Yes}
	trial.Grant, trial.Item = j.grant(functions, call)
	isSkipped := !hasTarget && name.Kind != python.Str
	isNotForMinions := IsRunnerOrWheel(name) && (j.ReadsKeyFirst && hasTarget || trial.Grant == OtherFunction)
	if isSkipped || isNotForMinions {
		return nil
	}
	return trial
}

// MatchScopes matches some targets and the keys of some rules, all in one pass. A key is always a compound expression.
func MatchScopes(
	m *target.Matcher, keys []python.Value, targets ...target.Spec,
) (matched, scopes []*target.Set, err error) {
	specs, places := slices.Clone(targets), map[string]int{}
	for _, key := range keys {
		if _, known := places[key.Repr()]; known {
			continue
		}
		places[key.Repr()] = len(specs)
		if key.Kind != python.Str {
			key.Text = "" // Salt takes it for malformed.
		}
		specs = append(specs, target.Spec{Type: target.Compound, Words: []string{key.Text}})
	}
	sets, err := m.Match(specs...)
	if err != nil {
		return nil, nil, err
	}
	for _, key := range keys {
		scopes = append(scopes, sets[places[key.Repr()]])
	}
	return sets[:len(targets)], scopes, nil
}

func (j Judge) resolve(v *Verdict, spec target.Spec) error {
	var keys []python.Value
	var scoped []*Trial
	for _, t := range v.Trials {
		if key, ok := t.Key(); ok && t.fromLDAP && IsDirectoryQuery(key) {
			t.Fits = truth.Maybe
		} else if ok {
			keys, scoped = append(keys, key), append(scoped, t)
		}
	}
	matched, scopes, err := MatchScopes(j.Matcher, keys, spec)
	if err != nil {
		return err
	}
	v.Target = matched[0]
	for i, t := range scoped {
		t.Scope = scopes[i]
		t.Fits = j.fits(v.Target, t)
	}
	return nil
}

func (j Judge) fits(job *target.Set, t *Trial) truth.Value {
	switch {
	case j.ReadsKeyFirst && t.CoversAll():
		return truth.Yes
	case j.RefusesEmptyRule:
		return job.FitsIn(t.Scope).And(t.Scope.HasAny())
	}
	return job.FitsIn(t.Scope)
}

// RunnerOrWheel decides on a runner or wheel function, whose kind is "runner" or "wheel".
func (s Settings) RunnerOrWheel(rules []Rule, kind string, call argument.Call) (Verdict, error) {
	var v Verdict
	module, function, _ := strings.Cut(call.Function, ".")
	for _, rule := range rules {
		name, functions, hasList := Pair(rule.Entry)
		if !hasList {
			name = rule.Entry
		}
		trial := func(call argument.Call) {
			t := &Trial{Rule: rule, Function: call.Function, Grant: Granted, Item: name, Fits: truth.Yes}
			if hasList {
				t.Grant, t.Item = s.grant(functions, call)
			}
			v.Trials = append(v.Trials, t)
		}
		switch {
		case name.Kind == python.Str && name.Text == "" || hasList && name.Kind != python.Str:
			v.Trials = append(v.Trials, &Trial{Rule: rule, Grant: Breaks, Item: functions, Fits: truth.Yes})
		case name.Text == "@"+module:
			trial(argument.Call{Function: function, Args: call.Args, Kwargs: call.Kwargs})
		}
		if name.Text == "@"+kind || name.Text == "@"+kind+"s" {
			trial(call)
		}
	}
	v.decide(false)
	return v, s.Regexes.Err()
}
