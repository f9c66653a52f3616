package access

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/identity/access/internal/acl"
	"github.com/nodetrust/nodetrust/identity/access/internal/target"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/permission"
	"github.com/nodetrust/nodetrust/internal/salt/miniondata"
	"github.com/nodetrust/nodetrust/internal/salt/payload"
	"github.com/nodetrust/nodetrust/internal/salt/python"
)

// Review says what Lint looked at.
type Review struct {
	Release
	Rules   int `json:"rules"`
	Minions int `json:"accepted_keys"`
}

// Lint reports the rules of the machine's master that do not mean what they seem to. It only
// reads. On a machine without a master it does not apply, and the error is ErrNoMaster.
func Lint(m *machine.Machine, options Options) (Review, finding.List, error) {
	ms, err := open(m, options)
	review := Review{Release: ms.release()}
	if err == nil {
		err = ms.lint(&review)
	}
	return review, ms.findings, err
}

func (ms *master) lint(review *Review) error {
	rules, scoped := acl.Lint(ms.settings, ms.reportFlaw)
	review.Rules = rules
	ms.lintDiscarded()
	for _, owner := range ms.config.Settings.Get(acl.PublisherACL).Keys {
		ms.warnOfPatternOwner(owner.Text, owner.Origin)
	}
	if err := ms.lintPAM(); err != nil {
		ms.findings.CouldNotCheck(shadowFile, err)
	}
	matcher, err := ms.matcher()
	if err != nil {
		return err
	}
	if review.Minions, err = ms.lintCache(matcher.Cache, len(scoped) > 0); err != nil {
		return err
	}
	if err := ms.lintScopes(matcher, scoped); err != nil {
		return err
	}
	if ms.config.Flag("auth.enable_expanded_auth_matching", false) && len(scoped) > 0 {
		ms.findings.CouldNotCheck("auth.enable_expanded_auth_matching", errExpanded)
	}
	return ms.settings.Regexes.Err()
}

func (ms *master) reportFlaw(flaw acl.Flaw) {
	id := finding.AccessRuleBroad
	if flaw.Severity == finding.Error {
		id = finding.AccessRuleInvalid
	}
	ms.findings.AddAs(flaw.Severity, id, flaw.Where.String(), flaw.Message, finding.Manual(flaw.Fix))
}

// warnOfPatternOwner is for a key of publisher_acl. The master writes a secret for each account that a key names.
// For an account that only a pattern covers, it may look at another account's file, and then write none.
func (ms *master) warnOfPatternOwner(owner string, at *python.Origin) {
	if ms.mixesUpPatternKeys && strings.ContainsAny(owner, `*?[(|+\`) {
		ms.findings.AddAs(finding.Warning, finding.AccessRuleInvalid, at.String(),
			fmt.Sprintf("the name %s in publisher_acl is a pattern. In Salt 3007 and later, the accounts that it "+
				"matches can authenticate only by chance, and that can change each time the master starts", owner),
			finding.Manual("list each account separately in publisher_acl"))
	}
}

// lintDiscarded finds rules that are lost because a later file replaces their setting.
func (ms *master) lintDiscarded() {
	known := places{}
	for _, own := range ms.config.FileSettings {
		for _, name := range []string{acl.ExternalAuth, acl.PublisherACL, acl.Blacklist} {
			if written, used := own.Get(name), ms.config.Settings.Get(name); !known.isPartOf(written, used) {
				ms.findings.Add(finding.AccessRuleInvalid, written.Origin.String(),
					fmt.Sprintf("this %s is discarded, because the one at %s replaces it", name, used.Origin),
					finding.Manual("move these entries into the setting that replaces them, or delete them"))
			}
		}
	}
}

// places holds, for each list or mapping that was searched, where each member or key is by its Repr.
// Thousands of files may each add to the same one.
type places map[*python.Value]map[string]int

// find returns the index of a value among others, or -1.
func (known places) find(value python.Value, among []python.Value) int {
	if len(among) == 0 {
		return -1
	}
	if known[&among[0]] == nil {
		known[&among[0]] = map[string]int{}
		for i, other := range among {
			known[&among[0]][other.Repr()] = i
		}
	}
	if i, found := known[&among[0]][value.Repr()]; found {
		return i
	}
	return slices.IndexFunc(among, value.Equal) // it may have its keys in another order
}

func (known places) isPartOf(part, whole python.Value) bool {
	if part.Kind != python.Dict && part.Kind != python.List {
		return part.Kind == python.None || part.Equal(whole)
	}
	for i, item := range part.Items {
		if part.Kind == python.List && known.find(item, whole.Items) < 0 {
			return false
		}
		if part.Kind == python.Dict {
			if at := known.find(part.Keys[i], whole.Keys); at < 0 || !known.isPartOf(item, whole.Items[at]) {
				return false
			}
		}
	}
	return true
}

const shadowFile = "/etc/shadow"

func (ms *master) lintPAM() error {
	user := ms.config.User
	_, usesPAM := ms.config.Settings.Get(acl.ExternalAuth).Lookup(python.NewStr("pam"))
	if !usesPAM || user == "root" || ms.m.OS != machine.Linux {
		return nil
	}
	if !ms.m.MayExist(shadowFile) {
		ms.findings.Add(finding.AccessAssumed, shadowFile, fmt.Sprintf("there is no %s, so nodetrust assumes that "+
			"pam does not need it. If pam does use it, the master's account %s must be able to read it", shadowFile,
			user), nil)
		return nil
	}
	account, err := permission.Lookup(ms.m, user)
	if err != nil {
		return err
	}
	obstacles, err := account.Obstacles(ms.m, shadowFile)
	if len(obstacles) > 0 {
		ms.findings.Add(finding.AccessLoginPAM, shadowFile,
			fmt.Sprintf("the master runs as %s, which cannot read the password hashes (%s), so pam refuses the right "+
				"password of every other local account", user, obstacles[0].Reason),
			finding.NeedsDecision.Remedy(
				finding.Do("add the master's account to the group shadow, if that group exists. "+
					"Otherwise run the master as root, or use another backend"),
				finding.Do("restart the master")))
	}
	return err
}

// lintCache returns the number of accepted keys.
func (ms *master) lintCache(minions *miniondata.Cache, hasScopedRules bool) (keys int, err error) {
	need := miniondata.Need{string(miniondata.Grains): payload.Pick{}, string(miniondata.Pillar): payload.Pick{}}
	if minions.IsOff {
		need = nil
		where := ms.config.Settings.Get("minion_data_cache").Origin.String()
		onTargets := "every grain, pillar, IP address, compound and nodegroup target matches every accepted key"
		onRules := "every rule with a target covers every minion, even one that names a single id"
		if ms.CompoundNeedsCache {
			onTargets = "every grain, pillar and IP address target matches every accepted key, and every compound " +
				"and nodegroup target matches nobody"
			onRules = "no rule with a target other than '*' covers any minion"
		}
		ms.findings.Add(finding.AccessCacheMissing, where,
			"minion_data_cache is False, so "+onTargets, ms.enableCache())
		if hasScopedRules {
			ms.findings.Add(finding.AccessRuleInvalid, where,
				"minion_data_cache is False, so "+onRules, ms.enableCache())
		}
	}
	effects := make([]string, len(minions.Minions))
	err = ms.readEveryMinion(minions, need, func(index int, record *miniondata.Record) error {
		switch {
		case record.Grains.State == miniondata.Missing && ms.hasOnlyOldCache:
		case record.Grains.State == miniondata.Missing && ms.NeedsData:
			effects[index] = "has an accepted key but no cached data, so it matches every IP address target and no " +
				"grain or pillar target, in jobs and in access rules"
		case record.Grains.State == miniondata.Missing:
			effects[index] = "has an accepted key but no cached data, so it matches every grain, pillar and IP " +
				"address target, in jobs and in access rules"
		case record.Grains.State == miniondata.Cached && record.Grains.Value.Kind != python.Dict:
			effects[index] = "has a cache entry without grains, so it matches no grain or IP address target"
		}
		return nil
	})
	affected := map[string][]string{}
	for i, minion := range minions.Minions {
		if minion.HasKey {
			keys++
		}
		if effects[i] != "" {
			affected[effects[i]] = append(affected[effects[i]], minion.ID)
		}
	}
	for _, effect := range slices.Sorted(maps.Keys(affected)) {
		ms.warnMissing(affected[effect], effect)
	}
	return keys, err
}

func malformedRule(key python.Value, scope *target.Set) string {
	reason := scope.Malformed
	if key.Kind != python.Str {
		reason = "YAML does not read it as a string, so put it in quotes"
	}
	return fmt.Sprintf("the target %s matches nobody: %s", acl.AsYAML(key), reason)
}

// lintScopes matches the rules' targets against this master's minions.
func (ms *master) lintScopes(matcher *target.Matcher, scoped []acl.Rule) error {
	keys := make([]python.Value, len(scoped))
	for i, rule := range scoped {
		keys[i], _, _ = acl.Pair(rule.Entry)
	}
	_, scopes, err := acl.MatchScopes(matcher, keys)
	if err != nil {
		return err
	}
	for i, rule := range scoped {
		where, scope := rule.Entry.Origin.String(), scopes[i]
		for _, pitfall := range scope.Pitfalls {
			ms.findings.Add(finding.AccessRuleInvalid, where,
				fmt.Sprintf("for %s, %s", rule.Owner, pitfall), finding.Manual("correct the rule"))
		}
		ms.reportFaults(scope.Faults, "")
		switch {
		case matcher.Cache.IsOff && ms.CompoundNeedsCache:
			// The rule is sound, and lintCache has named the cause.
		case scope.Malformed != "":
			ms.findings.Add(finding.AccessRuleInvalid, where, malformedRule(keys[i], scope),
				finding.Manual("correct the rule"))
		case ms.ordersMasters() && keys[i].Text != "*":
			ms.lintAcrossSyndics(rule, keys[i], scope)
		case matchesNobody(scope) && len(scope.Pitfalls) == 0:
			ms.findings.AddAs(finding.Info, finding.AccessTargetSuspect, where,
				fmt.Sprintf("for %s, the target %s matches no accepted minion", rule.Owner, acl.AsYAML(keys[i])), nil)
		}
	}
	return nil
}

// lintAcrossSyndics says what becomes of a rule with a target on a master of masters.
func (ms *master) lintAcrossSyndics(rule acl.Rule, key python.Value, scope *target.Set) {
	where := rule.Entry.Origin.String()
	name := fmt.Sprintf("the rule %s for %s", acl.AsYAML(key), rule.Owner)
	matchesNone := fmt.Sprintf("%s matches no minion on this master, because %s", name, knowsNothingBelow)
	switch isEmpty := matchesNobody(scope); {
	case isEmpty && ms.refusesEmptyRule:
		ms.findings.Add(finding.AccessSyndicUnknown, where,
			fmt.Sprintf(`%s. Salt %s therefore denies every job under this rule with "Authorization error occurred"`,
				matchesNone, ms.version), finding.Manual(syndicAdvice))
	case isEmpty && ms.checksAtSyndic:
		ms.findings.AddAs(finding.Warning, finding.AccessSyndicUnknown, where,
			fmt.Sprintf("%s. Salt %s leaves it to the syndics to enforce the rule, and a syndic older than 3006 runs "+
				"the job on any minion", matchesNone, ms.version), finding.Manual(syndicAdvice))
	case isEmpty:
		ms.findings.AddAs(finding.Warning, finding.AccessSyndicUnknown, where,
			matchesNone, finding.Manual(syndicAdvice))
		fallthrough
	case !ms.checksAtSyndic:
		ms.findings.Add(finding.AccessSyndicUnchecked, where,
			fmt.Sprintf("%s is not enforced behind the syndics. Salt %s allows any target that it does not know, and "+
				"sends the job to the syndics unchecked", name, ms.version), finding.Manual(syndicAdvice))
	default:
		ms.findings.Add(finding.AccessAssumed, "order_masters",
			"a rule with a target is enforced behind a syndic only if the syndic runs Salt 3006 or later", nil)
	}
}
