package access

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/nodetrust/nodetrust/identity/access/internal/target"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/truth"
)

// TargetType is Salt's name for a kind of target. As in Salt, one that is not listed here matches nobody.
type TargetType string

// The types of target.
const (
	Glob                = TargetType(target.Glob)
	List                = TargetType(target.List)
	PCRE                = TargetType(target.PCRE)
	Grain               = TargetType(target.Grain)
	GrainPCRE           = TargetType(target.GrainPCRE)
	Pillar              = TargetType(target.Pillar)
	PillarPCRE          = TargetType(target.PillarPCRE)
	PillarExact         = TargetType(target.PillarExact)
	IPCIDR              = TargetType(target.IPCIDR)
	Compound            = TargetType(target.Compound)
	CompoundPillarExact = TargetType(target.CompoundPillarExact)
	Nodegroup           = TargetType(target.Nodegroup)
	Range               = TargetType(target.Range)
)

// Target names minions.
type Target struct {
	// Words is the expression: one string, or else the ids of a list or the words of a compound expression.
	Words []string
	// Type defaults to Glob, and Delimiter to a colon.
	Type      TargetType
	Delimiter string
}

func (t Target) String() string { return strings.Join(t.Words, " ") }

func (t Target) spec() (target.Spec, error) {
	spec := target.Spec{
		Words: t.Words, Type: cmp.Or(target.Type(t.Type), target.Glob),
		Delimiter: cmp.Or(t.Delimiter, target.DefaultDelimiter),
	}
	takesSeveralWords := t.Type == List || t.Type == Compound || t.Type == CompoundPillarExact
	if len(t.Words) > 1 && !takesSeveralWords {
		return spec, finding.Invalidf(
			"a %s target is one argument, not %d: put it in quotes, or give --type list or --type compound", spec.Type,
			len(t.Words))
	}
	return spec, nil
}

// Match is whom a master takes a target to mean. Its lists are sorted.
type Match struct {
	Release
	Minions []string `json:"minions"`
	// WithoutData are those of Minions that match only because their data is missing.
	WithoutData []string `json:"without_data"`
	// Unsure are minions beside Minions that may match; their data could not be read.
	Unsure []string `json:"unsure"`
}

func (m *Match) fill(set *target.Set) {
	m.Minions, m.WithoutData, m.Unsure = set.Matched(), set.ForLackOfData(truth.Yes), set.Unsure()
}

// Targets returns the minions that the machine's master matches. If the answer is not whole, there is an error too.
func Targets(m *machine.Machine, options Options, t Target) (Match, finding.List, error) {
	ms, err := open(m, options)
	match := Match{Release: ms.release()}
	if err == nil {
		err = ms.targets(t, &match)
	}
	return match, ms.findings, err
}

func (ms *master) targets(t Target, match *Match) error {
	spec, err := t.spec()
	if err != nil {
		return err
	}
	matcher, err := ms.matcher()
	if err != nil {
		return err
	}
	spec.ClientNodegroups = &matcher.Nodegroups
	sets, err := matcher.Match(spec)
	if err != nil {
		return err
	}
	set := sets[0]
	match.fill(set)
	ms.explainTarget(t, set)
	if ms.ordersMasters() && matchesNobody(set) {
		ms.findings.Add(finding.AccessSyndicUnknown, t.String(),
			"the target matches no minion on this master, because "+knowsNothingBelow, matchOnSyndic(t))
	}
	return unsureError(set)
}

// matchesNobody reports whether a sound target is known to match nobody.
func matchesNobody(set *target.Set) bool {
	return set.HasAny() == truth.No && set.Malformed == "" && !set.HasFatalFault()
}

func unsureError(set *target.Set) error {
	if unsure := set.Unsure(); len(unsure) > 0 {
		return fmt.Errorf("cannot tell whether the target matches %s: %w", text.Join(unsure), set.Cause)
	}
	return nil
}

// explainTarget reports whatever makes a target match otherwise than it reads.
func (ms *master) explainTarget(t Target, set *target.Set) {
	if set.Malformed != "" {
		outcome := "the target matches no minion: "
		if set.IsNeverSent {
			outcome = "the salt command refuses the target: "
		}
		ms.findings.Add(finding.AccessTargetInvalid, t.String(), outcome+set.Malformed,
			ms.correctExpression(set, "the target"))
	}
	for _, pitfall := range set.Pitfalls {
		ms.findings.Add(finding.AccessTargetSuspect, t.String(), pitfall, nil)
	}
	if len(set.UnknownIDs) > 0 {
		quoted := lists.Map(set.UnknownIDs, func(id string) string { return `"` + id + `"` })
		ms.findings.AddAs(finding.Info, finding.AccessTargetSuspect, t.String(),
			"this master has no accepted key for "+text.Join(quoted), nil)
	}
	if set.IgnoresText {
		ms.findings.Add(finding.AccessCacheMissing, "minion_data_cache",
			"minion_data_cache is False, so on this master the target matches every accepted key", ms.enableCache())
	}
	ms.warnMissing(set.ForLackOfData(truth.Yes),
		"matches only because this master has no cached data for it")
	ms.warnMissing(set.ForLackOfData(truth.No),
		"is left out only because this master has no cached data for it")
	ms.reportFaults(set.Faults, "")
}
