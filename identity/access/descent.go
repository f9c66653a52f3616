package access

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/identity/access/internal/acl"
	"github.com/nodetrust/nodetrust/identity/access/internal/target"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/python"
	"github.com/nodetrust/nodetrust/internal/salt/miniondata"
	"github.com/nodetrust/nodetrust/internal/saltversion"
	"github.com/nodetrust/nodetrust/internal/text"
)

// descent is an allowed job at one syndic.
type descent struct {
	*check
	inventory *Inventory
	// below is how the syndic's version behaves, and there what the syndic does.
	below behaviour
	there *SyndicAnswer
}

func (d *descent) run() error {
	d.there.Checked = d.ordersMasters() && d.checksAtSyndic && d.below.checksAtSyndic && len(d.login.Rules) > 0
	d.noteAssumptions()
	verdict, err := d.judge(d.inventory.cache, d.inventory.nodegroups)
	if err != nil {
		return err
	}
	d.reportFaults(verdict.Target.Faults, d.there.ID)
	if _, name, isBanned := d.bannedFunction(d.inventory.blacklist); isBanned {
		d.refuse(fmt.Sprintf("its own %s lists %s", acl.Blacklist, name))
		return nil
	}
	switch {
	case d.there.Checked && verdict.Allowed == target.Maybe:
		return verdict.Cause
	case d.there.Checked && verdict.Allowed == target.No && d.login.Hidden != nil:
		return d.login.Hidden
	case d.there.Checked && verdict.Allowed == target.No:
		d.there.Outside, _ = verdict.Uncovered()
		d.refuse(d.whyDenied(&verdict, d.there.Version))
		return nil
	}
	d.there.Decision, d.there.Minions, d.there.Reason = Allow, verdict.Target.Matched(), "it passes the job on unchecked"
	if d.there.Checked {
		d.there.Reason = "it applies the user's rules, and the job fits"
	}
	return cmp.Or(d.findEscapes(), unsureError(verdict.Target), d.settings.Regexes.Err())
}

// judge holds the job against the syndic's minions, looking up the rules' nodegroups in the given ones.
func (d *descent) judge(minions *miniondata.Cache, nodegroups python.Value) (acl.Verdict, error) {
	matcher := &target.Matcher{
		Cache: minions, Nodegroups: nodegroups, Dialect: d.below.Dialect,
		HasRangeServer: d.matcher.HasRangeServer, Regexes: d.settings.Regexes,
	}
	spec := d.spec
	spec.Delimiter, spec.Nodegroups = target.DefaultDelimiter, &d.inventory.nodegroups // a custom delimiter is not passed down
	if _, known := d.matcher.Nodegroups.Lookup(python.NewStr(d.Target.String())); known && spec.Type == target.Nodegroup {
		spec.Nodegroups = &d.matcher.Nodegroups // the salt command expands it before it sends the job
	}
	return judgeOf(d.settings, matcher, d.below).Job(d.login.Rules, d.calls, spec)
}

func (d *descent) noteAssumptions() {
	id := d.there.ID
	if d.isLimited() && d.checksAtSyndic && !d.there.Checked {
		why := fmt.Sprintf("%s runs Salt %s, which ignores the rules that come with a job", id, d.there.Version)
		fix := syndicRemedy
		if d.below.checksAtSyndic {
			why, fix = id+" gets the job without the user's rules, because this master lacks order_masters", "set order_masters: True"
		}
		d.findings.Warn(finding.AccessSyndicUnchecked, id, why, finding.Manual(fix))
	}
	if d.there.Checked && d.isLimited() && d.inventory.document.Source == string(saltversion.Assumed) {
		d.findings.Note(finding.AccessAssumed, id, fmt.Sprintf("%s was exported where no Salt was found, and is taken to run %s; before 3006 it would check nothing", id, d.there.Version))
	}
	if d.inventory.document.OrderMasters {
		d.findings.Note(finding.AccessAssumed, id, id+" has syndics of its own, and the job is not followed further down")
	}
}

func (d *descent) refuse(reason string) {
	d.there.Decision, d.there.Reason = Deny, reason
	d.findings.Warn(finding.AccessSyndicRefused, d.there.ID, d.there.ID+" refuses the whole job, and the user sees no output and no error", nil)
}

// findEscapes reports the minions that run the job though no rule, as this master means it, covers them.
func (d *descent) findEscapes() error {
	if !d.isLimited() {
		return nil
	}
	// What the rules mean does not depend on the syndic's nodegroups, or on its cache being off.
	minions := *d.inventory.cache
	minions.IsOff = false
	meant, err := d.judge(&minions, target.Nodegroups(python.Value{Kind: python.List, Items: []python.Value{d.inventory.nodegroups, d.matcher.Nodegroups}}))
	if err != nil {
		return err
	}
	d.warnOfMissingData(meant)
	certain, possible := meant.Uncovered()
	switch {
	case len(certain) == 0:
	case d.login.Hidden != nil:
		return d.login.Hidden
	case slices.ContainsFunc(meant.Trials, func(t *acl.Trial) bool { return t.Scope != nil && t.Scope.IsSpoiled() }):
		return fmt.Errorf("cannot tell whether the rules cover %s, because the cache of %s is corrupt", text.Join(certain), d.there.ID)
	}
	if d.there.Outside = certain; len(certain) > 0 {
		d.answer.Escapes = true
		fix := syndicRemedy
		if d.there.Checked && d.inventory.cache.IsOff {
			fix = "on the syndic, " + cacheOnAdvice
		} else if d.there.Checked {
			fix = "give the syndic the same nodegroups as this master, since it looks up those of a rule in its own settings"
		}
		d.findings.Error(finding.AccessSyndicOutside, d.there.ID, fmt.Sprintf("%s would run the job on %s, outside the rules of %s", d.there.ID, text.Join(certain), d.User), finding.Manual(fix))
	}
	if len(possible) > 0 {
		d.findings.CouldNotCheck(d.there.ID, fmt.Errorf("cannot tell whether the rules cover %s: %w", text.Join(possible), meant.Doubt()))
	}
	return nil
}

func (d *descent) warnOfMissingData(meant acl.Verdict) {
	const fix = "on the syndic: nodetrust access lint"
	if d.inventory.cache.IsOff && d.there.Checked && !d.below.CompoundNeedsCache {
		d.findings.Warn(finding.AccessCacheMissing, d.there.ID, d.there.ID+" has minion_data_cache: False, so there every rule covers every minion", finding.Manual(fix))
	}
	for _, t := range meant.Trials {
		if t.Grant != acl.Granted || t.Scope == nil {
			continue
		}
		d.reportFaults(t.Scope.Faults, d.there.ID)
		for _, id := range among(t.Scope.ByDefault(target.Yes), d.there.Minions) {
			d.findings.Warn(finding.AccessCacheMissing, id, fmt.Sprintf("%s is inside the rule only because the syndic %s has no cached data for it", id, d.there.ID), finding.Manual(fix))
		}
	}
}
