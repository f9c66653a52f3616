package fleet

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodetrust/nodetrust/internal/doctor"
	"github.com/nodetrust/nodetrust/internal/finding"
)

// oneForEachMachine keeps the newest report of each machine, and each host that has sent none by any way.
func oneForEachMachine(answers []*Host) []*Host {
	slices.Reverse(answers) // Of two that are possibleMatch in all else, the later one counts.
	for _, h := range answers {
		h.Status = h.worstStatus()
	}
	slices.SortStableFunc(answers, func(a, b *Host) int {
		return cmp.Or(b.time().Compare(a.time()), cmp.Compare(a.Status.Rank(), b.Status.Rank()))
	})
	var hosts, silent []*Host
	// Most reports have a name and a boot of their own, and need no search.
	index, counts := machineIndex{}, make(map[string]int, 2*len(answers))
	for _, h := range answers {
		counts[strings.ToLower(h.Name)]++
		counts[h.marks.Boot]++
	}
	counts[""] = 0
	for _, h := range answers {
		if !h.hasReport {
			silent = append(silent, h)
		} else if counts[strings.ToLower(h.Name)] == 1 && counts[h.marks.Boot] <= 1 {
			hosts = append(hosts, h)
		} else if newer := index.findOrAdd(h); newer == nil {
			hosts = append(hosts, h)
		} else {
			newer.inherit(h)
		}
	}
	return append(hosts, stillSilent(silent, hosts)...)
}

func (h *Host) time() time.Time {
	if h.Time == nil {
		return time.Time{}
	}
	return *h.Time
}

// reportLifetime is how long a report stands in for a newer one that is missing, or that lacks the list of nodes.
const reportLifetime = time.Hour

// inherit takes from an older report of the machine what the newer one does not replace.
func (h *Host) inherit(older *Host) {
	if older.target != "" && older.target != h.target {
		h.otherTargets = append(h.otherTargets, older.target)
	}
	if h.list == nil && h.time().Sub(older.time()) < reportLifetime {
		h.list = older.list
	}
	if len(h.skipped) > 0 {
		h.inheritSkipped(older)
	}
}

// evidenceChecks are the checks that give each tool's evidence.
var evidenceChecks = map[finding.Tool]doctor.CheckName{
	finding.Salt: doctor.SaltKeys, finding.Puppet: doctor.PuppetKeys, finding.Conjur: doctor.ConjurIdentity,
}

// inheritSkipped keeps the results of the checks that the newer report left out, since it does not disprove them.
func (h *Host) inheritSkipped(older *Host) {
	wasSkipped := func(check doctor.CheckName) bool { return slices.Contains(h.skipped, string(check)) }
	for f := range older.faults() {
		if wasSkipped(doctor.CheckName(f.bare().Check)) {
			h.found = append(h.found, worded(older.whole(f)))
		}
	}
	isLeftOut := func(e finding.Evidence) bool { return wasSkipped(evidenceChecks[e.Tool]) }
	h.evidence = append(h.evidence, filter(older.evidence, isLeftOut)...)
	h.ofNodes = append(h.ofNodes, filter(older.ofNodes, isLeftOut)...)
	h.uplinks = append(h.uplinks,
		filter(older.uplinks, func(u finding.Uplink) bool { return wasSkipped(evidenceChecks[u.Tool]) })...)
	if len(h.expiries) == 0 && wasSkipped(doctor.PuppetKeys) {
		h.expiries = older.expiries
	}
	h.skipped = filter(h.skipped, func(check string) bool { return slices.Contains(older.skipped, check) })
}

// machineIndex finds the reports that may be of one machine, by what they have in common.
type machineIndex map[clue][]*Host

type clue struct{ host, mark string }

// mostCandidates bounds the search among the machines with one clue, since thousands of clones may share it.
const mostCandidates = 8

// findOrAdd returns the newer report of h's machine, if there is one.
func (index machineIndex) findOrAdd(h *Host) (newer *Host) {
	name := strings.ToLower(h.Name)
	clues := []clue{{name, h.marks.ID + h.marks.Hardware + h.marks.FQDN + h.target}, {name, ""}}
	if h.marks.Boot != "" {
		clues = append(clues, clue{name, h.marks.Boot + strings.Join(h.marks.Cards, "")}, clue{"", h.marks.Boot})
	}
	if own := h.identities(); len(own) > 0 {
		clues = append(clues, clue{name, own[0].ID + h.marks.ID + h.marks.Hardware}, clue{name, own[0].ID})
	}
	for _, clue := range clues {
		candidates := index[clue]
		for _, candidate := range candidates[max(0, len(candidates)-mostCandidates):] {
			if isSameMachine(candidate, h) {
				return candidate
			}
		}
	}
	for _, clue := range clues {
		index[clue] = append(index[clue], h)
	}
	return nil
}

// identities are the keys and logins that only this machine should have.
func (h *Host) identities() []finding.Evidence {
	return filter(h.evidence, func(e finding.Evidence) bool {
		return e.Kind == finding.MinionKey || e.Kind == finding.AgentKey || e.Kind == finding.ConjurLogin
	})
}

// overlap is what two reports have in common.
type overlap struct{ areComparable, sharesID, sharesKey bool }

func overlapOf(a, b *Host) (o overlap) {
	type mark struct {
		kind finding.EvidenceKind
		text string
	}
	kinds, ids, keys := map[finding.EvidenceKind]bool{}, map[mark]bool{}, map[mark]bool{}
	for _, other := range b.identities() {
		kinds[other.Kind], ids[mark{other.Kind, other.ID}], keys[mark{other.Kind, other.Fingerprint}] = true, true, true
	}
	for _, own := range a.identities() {
		o.areComparable = o.areComparable || kinds[own.Kind]
		o.sharesID = o.sharesID || ids[mark{own.Kind, own.ID}]
		o.sharesKey = o.sharesKey || keys[mark{own.Kind, own.Fingerprint}] && own.Tool != finding.Conjur
	}
	return o
}

// isSameMachine reports whether the newer report replaces the older. The first rule that applies decides.
func isSameMachine(newer, older *Host) bool {
	a, b, shared := newer.marks, older.marks, overlapOf(newer, older)
	differ := func(a, b string) bool { return a != "" && b != "" && !strings.EqualFold(a, b) }
	isOlders := func(card string) bool { return slices.Contains(b.Cards, card) }
	isOneBoot, areTwoBoots := a.Boot != "" && a.Boot == b.Boot, differ(a.Boot, b.Boot)
	switch {
	case isOneBoot && len(a.Cards) > 0 && len(b.Cards) > 0 && !slices.ContainsFunc(a.Cards, isOlders):
		return false // One was cloned from the other's memory.
	case !strings.EqualFold(newer.Name, older.Name):
		isRenamed := isOneBoot && a.Namespace == b.Namespace && a.ID == b.ID && shared.sharesKey
		return isRenamed && newer.time().After(older.time())
	case isOneBoot && a.Namespace == b.Namespace && newer.time().After(older.time()):
		return true
	case areTwoBoots && !a.Started.IsZero() && a.Started.Before(older.time()):
		return false // Both were running when the older report was made.
	case areTwoBoots && shared.sharesID && !shared.sharesKey && !differ(a.FQDN, b.FQDN):
		return true // It was rebuilt.
	case differ(a.ID, b.ID), differ(a.Hardware, b.Hardware), differ(a.FQDN, b.FQDN):
		return false
	case isOneBoot, a.Hardware != "" && a.Hardware == b.Hardware && shared.sharesKey:
		return true
	case newer.carrier == older.carrier && differ(newer.target, older.target) &&
		(newer.carrier == bySalt || newer.file == older.file):
		return false
	}
	return !shared.areComparable || shared.sharesID || shared.sharesKey
}

// stillSilent returns each host without a report once, unless its report has come by another way.
func stillSilent(silent, hosts []*Host) []*Host {
	if len(silent) == 0 {
		return nil
	}
	// A minion id is not answered for by a machine that only has it for a host name.
	newest, names := map[string]*Host{}, map[string]bool{}
	for _, h := range hosts { // They are in the order of the newest first.
		for _, id := range h.knownIDs() {
			newest[id], names[strings.ToLower(id)] = cmp.Or(newest[id], h), true
		}
		names[strings.ToLower(h.Name)], names[strings.ToLower(h.marks.FQDN)] = true, true
	}
	markOutdated(silent, newest)
	seen := map[string]bool{}
	return slices.DeleteFunc(silent, func(h *Host) bool {
		key := cmp.Or(h.target, h.Source)
		isRepeat := seen[key]
		seen[key] = true
		// A file with nothing in it is how a failed ssh shows. One with something broken in it may hide more.
		isNamed := h.target != "" || h.line == 0
		return isRepeat || isNamed && (newest[h.Name] != nil || h.carrier != bySalt && names[strings.ToLower(h.Name)])
	})
}

// markOutdated makes each host unknown, once, whose minion has been silent since its report.
func markOutdated(silent []*Host, newest map[string]*Host) {
	isMarked := map[*Host]bool{}
	for _, h := range silent {
		if known := newest[h.Name]; known != nil && !isMarked[known] && known.isOutdatedAt(h.silentAt) {
			isMarked[known] = true
			known.couldNotCheck(fmt.Sprintf("the minion %s did not answer Salt at %s, and its report is from %s",
				h.Name, h.silentAt.Format(time.RFC3339), known.Time.Format(time.RFC3339)))
		}
	}
}

// isOutdatedAt reports whether the report is too old to speak for a minion that was silent then.
// One that came through Salt is from before the minion fell silent, or from another master's minion.
func (h *Host) isOutdatedAt(silentAt time.Time) bool {
	if h.Time == nil {
		return false
	}
	age := silentAt.Sub(*h.Time)
	return age > reportLifetime || age > 0 && h.carrier == bySalt
}

// knownIDs are the names under which a carrier, a master or a CA knows the machine.
// A report without evidence has only its host name to go by.
func (h *Host) knownIDs() []string {
	ids := slices.Clone(h.otherTargets)
	if h.target != "" {
		ids = append(ids, h.target)
	}
	for _, uplink := range h.uplinks {
		ids = append(ids, uplink.ID)
	}
	if len(h.uplinks) == 0 {
		ids = append(ids, h.Name)
	}
	return ids
}

// label sorts the hosts, and tells apart those that have one name.
func label(hosts []*Host) {
	slices.SortFunc(hosts, func(a, b *Host) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(a.file, b.file), cmp.Compare(a.line, b.line),
			strings.Compare(a.target, b.target))
	})
	for i, h := range hosts {
		isShared := i > 0 && hosts[i-1].Name == h.Name || i+1 < len(hosts) && hosts[i+1].Name == h.Name
		switch {
		case !isShared:
			h.Label = h.Name
		case h.target != "" && h.target != h.Name:
			h.Label = h.Name + " (" + h.target + ")"
		default:
			h.Label = h.Name + " (" + h.Source + ")"
		}
	}
}
