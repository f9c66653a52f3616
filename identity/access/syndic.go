package access

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/identity/access/internal/acl"
	"github.com/nodetrust/nodetrust/identity/access/internal/target"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/python"
	"github.com/nodetrust/nodetrust/internal/saltversion"
	"github.com/nodetrust/nodetrust/internal/text"
)

const (
	knowsNothingBelow = "a master of masters holds no keys, grains or pillar for the minions behind its syndics"
	// Copying minions into the top master is no remedy: it turns "deny all" into "allow the unknown".
	syndicRemedy = "run Salt 3006 or later on both, upgrading the syndics first; or put the rule on the syndic's own master and sign in there"
)

// SyndicAnswer is what a syndic's master does with a job from above.
type SyndicAnswer struct {
	ID       string   `json:"id"`
	Decision Decision `json:"decision"`
	Reason   string   `json:"reason"`
	// Version is the syndic's Salt, and Checked whether it applies the user's rules to this job.
	Version string `json:"salt_version"`
	Checked bool   `json:"checked"`
	// Minions are where the job runs, and Outside those of the target that are outside the user's rules.
	Minions []string `json:"minions"`
	Outside []string `json:"outside"`
}

// isLimited reports whether an allowed job is meant for some minions only.
func (c *check) isLimited() bool {
	return c.answer.Decision == Allow && c.verdict.Deciding != nil && !slices.ContainsFunc(c.verdict.Trials, func(t *acl.Trial) bool {
		return t.Grant == acl.Granted && t.CoversAll()
	})
}

func (c *check) followSyndics() {
	if c.verdict.Target != nil && c.answer.Decision != Unknown && c.ordersMasters() {
		c.reportUnknownTarget()
		c.reportUnchecked()
	}
	for _, inventory := range c.Syndics {
		answer := SyndicAnswer{ID: inventory.document.ID, Version: inventory.version.String()}
		if err := c.atSyndic(inventory, &answer); err != nil {
			answer.Decision, answer.Reason = Unknown, err.Error()
			c.findings.CouldNotCheck(answer.ID, err)
		}
		c.answer.Syndics = append(c.answer.Syndics, answer)
	}
	slices.SortStableFunc(c.answer.Syndics, func(a, b SyndicAnswer) int { return cmp.Compare(a.ID, b.ID) })
}

func (c *check) reportUnknownTarget() {
	set, t := c.verdict.Target, c.verdict.Deciding
	if !matchesNobody(set) && len(set.UnknownIDs) == 0 {
		return
	}
	message := "the target is unknown here, because " + knowsNothingBelow
	if !matchesNobody(set) {
		message = fmt.Sprintf("this master does not know %s, because %s", text.Join(set.UnknownIDs), knowsNothingBelow)
	}
	severity, fix := finding.Error, ""
	switch {
	case c.answer.Decision == Allow && len(c.Syndics) == 0:
		severity, fix = finding.Warning, `to see where the job runs, give --syndic-export the output of "nodetrust access export" on each syndic`
	case c.answer.Decision == Allow:
		severity = finding.Warning
	case t != nil && t.Grant == acl.Granted && len(c.answer.Outside) == 0:
		message += fmt.Sprintf(`; Salt %s answers "Authorization error occurred" for all of them`, c.version)
		fix = syndicRemedy
	}
	c.findings.Add(severity, syndicUnknown, c.Target.String(), message, fix)
}

func (c *check) reportUnchecked() {
	switch {
	case !c.isLimited():
	case !c.checksAtSyndic:
		c.findings.Warn(syndicUnchecked, c.Target.String(), fmt.Sprintf("Salt %s sends the job down without the user's rules, "+
			"so the syndics run it on every minion that the target matches, inside the rule or not", c.version), syndicRemedy)
	case len(c.Syndics) == 0:
		c.findings.Note(assumed, c.Target.String(), "the rule goes down with the job; a syndic on Salt 3006 or later applies it, and an older one does not")
	}
}

func (c *check) atSyndic(inventory *Inventory, answer *SyndicAnswer) error {
	switch {
	case c.Kind != Local:
		answer.Decision, answer.Reason = NotSent, fmt.Sprintf("a %s runs on this master", c.Kind)
	case c.answer.Decision == Unknown:
		answer.Decision, answer.Reason = Unknown, "this master's decision is not known"
	case c.answer.Decision == Deny:
		answer.Decision, answer.Reason = NotSent, "this master denies the job"
	case !c.ordersMasters() && c.verdict.Target.HasAny() == target.No:
		answer.Decision, answer.Reason = NotSent, "without order_masters, a job that matches nobody here is not made"
	default:
		return (&descent{check: c, inventory: inventory, answer: answer}).run()
	}
	return nil
}

// descent is an allowed job at one syndic.
type descent struct {
	*check
	inventory *Inventory
	answer    *SyndicAnswer
}

func (d *descent) run() error {
	below := behaviourOf(d.inventory.version)
	d.answer.Checked = d.ordersMasters() && d.checksAtSyndic && below.checksAtSyndic && len(d.login.Rules) > 0
	d.noteAssumptions(below)
	verdict, err := d.judge(below, d.inventory.nodegroups)
	if err != nil {
		return err
	}
	d.reportFaults(verdict.Target.Faults, d.answer.ID)
	if _, name, isBanned := d.bannedFunction(d.inventory.blacklist); isBanned {
		d.refuse(fmt.Sprintf("its own %s lists %s", acl.Blacklist, name))
		return nil
	}
	switch {
	case d.answer.Checked && verdict.Allowed == target.Maybe:
		return verdict.Cause
	case d.answer.Checked && verdict.Allowed == target.No && d.login.Hidden != nil:
		return d.login.Hidden
	case d.answer.Checked && verdict.Allowed == target.No:
		d.answer.Outside, _ = verdict.Uncovered()
		d.refuse(d.whyDenied(&verdict, d.answer.Version))
		return nil
	}
	d.answer.Decision, d.answer.Minions, d.answer.Reason = Allow, verdict.Target.Matched(), "it passes the job on unchecked"
	if d.answer.Checked {
		d.answer.Reason = "it applies the user's rules, and the job fits"
	}
	return cmp.Or(d.findEscapes(below), unsureError(verdict.Target), d.settings.Regexes.Err())
}

// judge holds the job against the syndic's minions, looking up the rules' nodegroups in the given ones.
func (d *descent) judge(below behaviour, nodegroups python.Value) (acl.Verdict, error) {
	matcher := &target.Matcher{
		Fleet: d.inventory.fleet, Nodegroups: nodegroups, PatternsMatchKeys: below.patternsMatchKeys,
		HasRangeServer: d.matcher.HasRangeServer, Regexes: d.settings.Regexes,
	}
	spec := d.spec
	spec.Delimiter, spec.Nodegroups = target.DefaultDelimiter, &d.inventory.nodegroups // a custom delimiter is not passed down
	if _, known := d.matcher.Nodegroups.Lookup(python.NewStr(d.Target.String())); known && spec.Type == target.Nodegroup {
		spec.Nodegroups = &d.matcher.Nodegroups // the salt command expands it before it sends the job
	}
	return judgeOf(d.settings, matcher, below).Job(d.login.Rules, d.calls, spec)
}

func (d *descent) noteAssumptions(below behaviour) {
	id := d.answer.ID
	if d.isLimited() && d.checksAtSyndic && !d.answer.Checked {
		why := fmt.Sprintf("%s runs Salt %s, which ignores the rules that come with a job", id, d.answer.Version)
		fix := syndicRemedy
		if below.checksAtSyndic {
			why, fix = id+" gets the job without the user's rules, because this master lacks order_masters", "set order_masters: True"
		}
		d.findings.Warn(syndicUnchecked, id, why, fix)
	}
	if d.answer.Checked && d.isLimited() && d.inventory.document.Source == string(saltversion.Assumed) {
		d.findings.Note(assumed, id, fmt.Sprintf("%s was exported where no Salt was found, and is taken to run %s; before 3006 it would check nothing", id, d.answer.Version))
	}
	if d.inventory.document.OrderMasters {
		d.findings.Note(assumed, id, id+" has syndics of its own, and the job is not followed further down")
	}
}

func (d *descent) refuse(reason string) {
	d.answer.Decision, d.answer.Reason = Deny, reason
	d.findings.Warn(syndicRefused, d.answer.ID, d.answer.ID+" refuses the whole job, and the user sees no output and no error", "")
}

// findEscapes reports the minions that run the job though no rule, as this master means it, covers them.
func (d *descent) findEscapes(below behaviour) error {
	if !d.isLimited() {
		return nil
	}
	meant, err := d.judge(below, target.Nodegroups(python.Value{Kind: python.List, Items: []python.Value{d.inventory.nodegroups, d.matcher.Nodegroups}}))
	if err != nil {
		return err
	}
	d.warnOfMissingData(meant)
	certain, possible := meant.Uncovered()
	if len(certain) > 0 && d.login.Hidden != nil {
		return d.login.Hidden
	}
	if d.answer.Outside = certain; len(certain) > 0 {
		d.check.answer.Escapes = true
		fix := syndicRemedy
		if d.answer.Checked {
			fix = "give the syndic the same nodegroups as this master, since it looks up those of a rule in its own settings"
		}
		d.findings.Error(syndicOutside, d.answer.ID, fmt.Sprintf("%s would run the job on %s, outside the rules of %s", d.answer.ID, text.Join(certain), d.User), fix)
	}
	if len(possible) > 0 {
		d.findings.CouldNotCheck(d.answer.ID, fmt.Errorf("cannot tell whether the rules cover %s: %w", text.Join(possible), meant.Doubt()))
	}
	return nil
}

func (d *descent) warnOfMissingData(meant acl.Verdict) {
	const fix = "on the syndic: nodetrust access lint"
	for _, t := range meant.Trials {
		if t.Grant != acl.Granted || t.Scope == nil {
			continue
		}
		d.reportFaults(t.Scope.Faults, d.answer.ID)
		if t.Scope.IgnoresText {
			d.findings.Warn(cacheMissing, d.answer.ID, d.answer.ID+" has minion_data_cache: False, so there every rule covers every minion", fix)
		}
		for _, id := range among(t.Scope.ByDefault(target.Yes), d.answer.Minions) {
			d.findings.Warn(cacheMissing, id, fmt.Sprintf("%s is inside the rule only because the syndic %s has no cached data for it", id, d.answer.ID), fix)
		}
	}
}
