package access

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/identity/access/internal/acl"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/truth"
)

const knowsNothingBelow = "a master of masters has no keys, grains or pillar for the minions behind its syndics"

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

// isForSomeMinions reports whether an allowed job is meant for some minions only.
func (c *check) isForSomeMinions() bool {
	allowsEverywhere := func(t *acl.Trial) bool { return t.Grant == acl.Granted && t.CoversAll() }
	return c.answer.Decision == Allow && c.verdict.Deciding != nil &&
		!slices.ContainsFunc(c.verdict.Trials, allowsEverywhere)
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
	message := "the target matches no minion on this master, because " + knowsNothingBelow
	if !matchesNobody(set) {
		message = fmt.Sprintf("this master does not know %s, because %s", text.Join(set.UnknownIDs), knowsNothingBelow)
	}
	subject := c.Target.String()
	switch {
	case c.answer.Decision == Allow && len(c.Syndics) == 0:
		c.findings.AddAs(finding.Warning, finding.AccessSyndicUnknown, subject, message, exportEachSyndic())
	case c.answer.Decision == Allow:
		c.findings.AddAs(finding.Warning, finding.AccessSyndicUnknown, subject, message, nil)
	case t != nil && t.Grant == acl.Granted && len(c.answer.Outside) == 0:
		message += fmt.Sprintf(`. Salt %s answers "Authorization error occurred" for any of those minions`, c.version)
		c.findings.Add(finding.AccessSyndicUnknown, subject, message, finding.Manual(syndicAdvice))
	default:
		c.findings.Add(finding.AccessSyndicUnknown, subject, message, matchOnSyndic(c.Target))
	}
}

func (c *check) reportUnchecked() {
	switch {
	case !c.isForSomeMinions():
	case !c.checksAtSyndic:
		c.findings.Add(finding.AccessSyndicUnchecked, c.Target.String(),
			fmt.Sprintf("Salt %s sends the job to the syndics without the user's rules, so they run it on every "+
				"minion that the target matches, whether or not the rule covers it", c.version),
			finding.Manual(syndicAdvice))
	case len(c.Syndics) == 0:
		c.findings.Add(finding.AccessAssumed, c.Target.String(),
			"the rule is sent to the syndics with the job. A syndic that runs Salt 3006 or later enforces it, but an "+
				"older one does not", nil)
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
	case !c.ordersMasters() && c.verdict.Target.HasAny() == truth.No:
		answer.Decision, answer.Reason = NotSent,
			"without order_masters, no job is created for a target that matches no minion on this master"
	default:
		return (&syndicCheck{check: c, inventory: inventory, syndic: inventory.behaviour(), result: answer}).run()
	}
	return nil
}
