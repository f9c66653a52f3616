package access

import (
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/identity/access/internal/acl"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/text/glob"
	"github.com/nodetrust/nodetrust/internal/truth"
)

func (c *check) whyAllowed() string {
	t := c.verdict.Deciding
	var reason string
	switch {
	case t == nil:
		reason = "anyone who authenticates may run " + acl.FindJob
	case c.Kind != Local:
		return "the rule allows " + c.Function
	case t.CoversAll():
		reason = "the rule allows " + t.Function + " on any minion"
	case c.verdict.Target.HasAny() == truth.No:
		reason = "the rule allows " + t.Function +
			", and any rule covers a target that matches no minion on this master"
	default:
		reason = "the rule allows " + t.Function + ", and covers every minion that the target matches on this master"
	}
	if len(c.calls) > 1 {
		reason += ". If one of a job's functions is allowed, Salt allows them all"
	}
	if c.verdict.Target.HasAny() == truth.No && !c.ordersMasters() {
		reason += ". No job is created, because there is no minion to run it"
	}
	return reason
}

// whyDenied serves this master and its syndics.
func (c *check) whyDenied(v *acl.Verdict, version string) string {
	t := v.Deciding
	switch {
	case len(c.login.Rules) == 0:
		return fmt.Sprintf("external_auth gives %s no rule under %s%s", c.User, c.Eauth, c.globHint())
	case t == nil && c.Kind != Local:
		return fmt.Sprintf("no rule for %s allows %s functions. That needs '@%s', or an @ followed by the "+
			"module's name",
			c.User, c.Kind, c.Kind)
	case t == nil || t.Grant == acl.OtherFunction:
		return fmt.Sprintf("no rule for %s allows %s%s", c.User, c.Function, c.globHint())
	case t.Grant == acl.Breaks && t.Fits == truth.Yes:
		lint := c.m.Nodetrust("access", "lint").Flag("config-dir", c.options.ConfigDir)
		return "Salt fails on this rule, and so denies the job. For details, run: " + lint.String()
	case t.Grant == acl.OtherArguments && c.Kind == Runner && c.hidesRunnerArguments:
		return fmt.Sprintf("the rule allows %s only with certain arguments, but Salt %s does not pass a runner's "+
			"arguments to the rule check",
			t.Function, version)
	case t.Grant == acl.OtherArguments:
		return fmt.Sprintf("the rule allows %s only with other arguments", t.Function)
	}
	outside := v.Outside(t)
	if len(outside) == 0 {
		return fmt.Sprintf(
			"the rule matches no minion that this master knows, and Salt %s refuses such a rule whatever the target",
			version)
	}
	reason := fmt.Sprintf("the target matches %s outside the rule: %s",
		text.Count(len(outside), "minion"), text.Join(outside))
	if certain, possible := v.Uncovered(); len(certain)+len(possible) == 0 {
		reason += ". Other rules cover the rest, but a single rule must cover the whole job, so send one job for " +
			"each rule"
	} else if c.ordersMasters() && v == &c.verdict && t.Scope.HasAny() == truth.No {
		reason += ". The rule matches no minion on this master, because " + knowsNothingBelow
		if c.refusesEmptyRule {
			reason += ". Salt " + version + " denies a narrower target too. To fix that, " + syndicAdvice
		}
	}
	return reason
}

// globHint names a key of external_auth that was surely meant for the user.
func (c *check) globHint() string {
	for _, key := range c.config.Settings.Get(acl.ExternalAuth).Get(c.Eauth).Keys {
		switch {
		case key.Text == acl.Everyone && c.config.Flag("permissive_acl", false):
			return ". With permissive_acl, the rules for '*' apply to nobody"
		case key.Text != acl.Everyone && key.Text != c.User && glob.Match(key.Text, c.User):
			return fmt.Sprintf(". The rules for %s do not apply, because a glob does not work as a user name",
				acl.AsYAML(key))
		}
	}
	return ""
}

// explainScope reports whatever makes the deciding rule cover others than it reads.
func (c *check) explainScope(t *acl.Trial) {
	if _, isGroup := acl.GroupOf(t.Owner); c.Eauth != "" && !isGroup && t.Owner != c.User && t.Owner != acl.Everyone {
		c.findings.Add(finding.AccessRuleBroad, t.Entry.Origin.String(),
			fmt.Sprintf("the user %s gets the rules for %s, because Salt treats the login name as a pattern and "+
				"matches it against the names in external_auth",
				c.User, t.Owner), finding.Manual("rename one of the two accounts"))
	}
	if t.Scope == nil || t.CoversAll() {
		return
	}
	key, _ := t.Key()
	if t.Scope.Malformed != "" {
		c.findings.Add(finding.AccessRuleInvalid, t.Entry.Origin.String(), malformedRule(key, t.Scope),
			c.correctExpression(t.Scope, "the rule"))
	}
	if t.Scope.IgnoresText {
		c.findings.Add(finding.AccessCacheMissing, "minion_data_cache",
			"minion_data_cache is False, so the rule covers every minion, whatever its target says", c.enableCache())
	}
	c.warnMissing(keepListed(t.Scope.ForLackOfData(truth.Yes), c.answer.Minions),
		"is covered by the rule only because this master has no cached data for it")
	c.warnMissing(keepListed(t.Scope.ForLackOfData(truth.No), c.answer.Minions),
		"is left out of the rule only because this master has no cached data for it")
	c.reportFaults(t.Scope.Faults, "")
}

// keepListed keeps the ids that are in a sorted list.
func keepListed(ids, sorted []string) []string {
	return slices.DeleteFunc(ids, func(id string) bool {
		_, found := slices.BinarySearch(sorted, id)
		return !found
	})
}
