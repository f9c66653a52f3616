package access

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/identity/access/internal/acl"
	"github.com/nodetrust/nodetrust/identity/access/internal/target"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/salt/miniondata"
	"github.com/nodetrust/nodetrust/internal/salt/python"
	"github.com/nodetrust/nodetrust/internal/salt/saltversion"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/truth"
)

// syndicCheck follows an allowed job down to one syndic.
type syndicCheck struct {
	*check
	inventory *Inventory
	// syndic is how the syndic's version behaves, and result is what the syndic does with the job.
	syndic behaviour
	result *SyndicAnswer
}

func (s *syndicCheck) run() error {
	s.result.Checked = s.ordersMasters() && s.checksAtSyndic && s.syndic.checksAtSyndic && len(s.login.Rules) > 0
	s.noteAssumptions()
	verdict, err := s.judge(s.inventory.cache, s.inventory.nodegroups)
	if err != nil {
		return err
	}
	s.reportFaults(verdict.Target.Faults, s.result.ID)
	if _, name, isBanned := s.bannedFunction(s.inventory.blacklist); isBanned {
		s.refuse(fmt.Sprintf("its own %s lists %s", acl.Blacklist, name))
		return nil
	}
	switch {
	case s.result.Checked && verdict.Allowed == truth.Maybe:
		return verdict.Cause
	case s.result.Checked && verdict.Allowed == truth.No && s.login.UnseenRules != nil:
		return s.login.UnseenRules
	case s.result.Checked && verdict.Allowed == truth.No:
		s.result.Outside, _ = verdict.Uncovered()
		s.refuse(s.whyDenied(&verdict, s.result.Version))
		return nil
	}
	s.result.Decision, s.result.Minions = Allow, verdict.Target.Matched()
	s.result.Reason = "it passes the job on unchecked"
	if s.result.Checked {
		s.result.Reason = "it applies the user's rules, and they allow the job"
	}
	return cmp.Or(s.findEscapes(), unsureError(verdict.Target), s.settings.Regexes.Err())
}

// judge holds the job against the syndic's minions, looking up the rules' nodegroups in the given ones.
func (s *syndicCheck) judge(minions *miniondata.Cache, nodegroups python.Value) (acl.Verdict, error) {
	matcher := &target.Matcher{
		Cache: minions, Nodegroups: nodegroups, Dialect: s.syndic.Dialect,
		HasRangeServer: s.matcher.HasRangeServer, Regexes: s.settings.Regexes,
	}
	spec := s.spec
	spec.Delimiter = target.DefaultDelimiter // A custom delimiter is not passed down.
	spec.Nodegroups = &s.inventory.nodegroups
	return newJudge(s.settings, matcher, s.syndic).Job(s.login.Rules, s.calls, spec)
}

func (s *syndicCheck) noteAssumptions() {
	id := s.result.ID
	if s.isForSomeMinions() && s.checksAtSyndic && !s.result.Checked {
		why := fmt.Sprintf("the syndic %s runs Salt %s, which ignores the rules that come with a job", id,
			s.result.Version)
		fix := syndicAdvice
		if s.syndic.checksAtSyndic {
			why = "the syndic " + id +
				" gets the job without the user's rules, because order_masters is not set on this master"
			fix = "set order_masters: True"
		}
		s.findings.Add(finding.AccessSyndicUnchecked, id, why, finding.Manual(fix))
	}
	if s.result.Checked && s.isForSomeMinions() && s.inventory.document.Source == string(saltversion.Assumed) {
		s.findings.Add(finding.AccessAssumed, id,
			fmt.Sprintf("the export of %s was made where no Salt was found, so that syndic is assumed to run Salt "+
				"%s. A version before 3006 would not enforce the rules", id, s.result.Version), nil)
	}
	if s.inventory.document.OrderMasters {
		s.findings.Add(finding.AccessAssumed, id,
			"the syndic "+id+" has syndics of its own. What those do with the job was not checked", nil)
	}
}

func (s *syndicCheck) refuse(reason string) {
	s.result.Decision, s.result.Reason = Deny, reason
	s.findings.Add(finding.AccessSyndicRefused, s.result.ID,
		"the syndic "+s.result.ID+" refuses the whole job, and the user sees no output and no error", nil)
}

// findEscapes reports the minions that run the job though no rule, as this master means it, covers them.
func (s *syndicCheck) findEscapes() error {
	if !s.isForSomeMinions() {
		return nil
	}
	// What the rules mean does not depend on the syndic's nodegroups, or on its cache being off.
	minions := *s.inventory.cache
	minions.IsOff = false
	bothGroups := python.Value{Kind: python.List, Items: []python.Value{s.inventory.nodegroups, s.matcher.Nodegroups}}
	meant, err := s.judge(&minions, target.Nodegroups(bothGroups))
	if err != nil {
		return err
	}
	s.warnOfMissingData(meant)
	certain, possible := meant.Uncovered()
	hasCorruptScope := func(t *acl.Trial) bool { return t.Scope != nil && t.Scope.HasFatalFault() }
	switch {
	case len(certain) == 0:
	case s.login.UnseenRules != nil:
		return s.login.UnseenRules
	case slices.ContainsFunc(meant.Trials, hasCorruptScope):
		return fmt.Errorf("cannot tell whether the rules cover %s, because the cache of %s is corrupt",
			text.Join(certain), s.result.ID)
	}
	if s.result.Outside = certain; len(certain) > 0 {
		s.answer.Escapes = true
		message := fmt.Sprintf("the syndic %s would run the job on %s, which the rules for %s do not cover",
			s.result.ID, text.Join(certain), s.User)
		s.findings.Add(finding.AccessSyndicOutside, s.result.ID, message, s.escapeRemedy())
	}
	if len(possible) > 0 {
		s.findings.CouldNotCheck(s.result.ID,
			fmt.Errorf("cannot tell whether the rules cover %s: %w", text.Join(possible), meant.WhyUnknown()))
	}
	return nil
}

func (s *syndicCheck) escapeRemedy() *finding.Remedy {
	switch {
	case !s.result.Checked:
		return finding.Manual(syndicAdvice)
	case s.inventory.cache.IsOff:
		return enableCacheOnSyndic(s.result.ID)
	}
	return finding.Manual("give the syndic the same nodegroups as this master, " +
		"because it looks up a rule's nodegroups in its own configuration")
}

func (s *syndicCheck) warnOfMissingData(meant acl.Verdict) {
	if s.inventory.cache.IsOff && s.result.Checked && !s.syndic.CompoundNeedsCache {
		s.findings.Add(finding.AccessCacheMissing, s.result.ID,
			"the syndic "+s.result.ID+" has minion_data_cache: False, so every rule covers all of its minions",
			enableCacheOnSyndic(s.result.ID))
	}
	for _, t := range meant.Trials {
		if t.Grant != acl.Granted || t.Scope == nil {
			continue
		}
		s.reportFaults(t.Scope.Faults, s.result.ID)
		s.findings = append(s.findings, missingData(keepListed(t.Scope.ForLackOfData(truth.Yes), s.result.Minions),
			"is covered by the rule only because the syndic "+s.result.ID+" has no cached data for it",
			func(...string) *finding.Remedy { return lintOnSyndic(s.result.ID) })...)
	}
}
