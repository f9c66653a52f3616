package fleet

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodetrust/nodetrust/internal/doctor"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/text"
)

// Cause is one kind of error or warning, with the hosts that have it.
type Cause struct {
	ID       finding.ID       `json:"id"`
	Severity finding.Severity `json:"severity"`
	Count    int              `json:"count"`
	HostList
	// Message and Fix are those of the first host.
	Message string `json:"message"`
	Fix     string `json:"fix"`
	// Example is the finding that they come from.
	Example finding.Finding `json:"-"`
}

// HostList is the machines that have something in common. Two that have one name give it twice.
type HostList struct {
	Hosts []string `json:"hosts"`
	// Labels tell those apart.
	Labels []string `json:"-"`
	last   *Host
}

func (l *HostList) add(h *Host) {
	if l.last != h {
		l.Hosts, l.Labels, l.last = append(l.Hosts, h.Name), append(l.Labels, h.Label), h
	}
}

// Outage is a service that is down, or stopped, on some hosts.
type Outage struct {
	Service string               `json:"service"`
	State   finding.ServiceState `json:"state"`
	HostList
}

func outagesOf(hosts []*Host) (outages []Outage) {
	for _, state := range []finding.ServiceState{finding.Down, finding.Stopped} {
		places := map[string]int{}
		for _, h := range hosts {
			for _, s := range h.Services {
				if s.State != state {
					continue
				}
				if _, isKnown := places[s.Name]; !isKnown {
					places[s.Name], outages = len(outages), append(outages, Outage{Service: s.Name, State: state})
				}
				outages[places[s.Name]].add(h)
			}
		}
	}
	return outages
}

// Expiry is a certificate or CRL that ends soon, with the hosts that hold it.
type Expiry struct {
	Kind     string    `json:"kind"`
	Name     string    `json:"name"`
	NotAfter time.Time `json:"not_after"`
	HostList
}

// Unreported is an id that a master has accepted, or a certname that a CA has signed, for which no report came.
type Unreported struct {
	Tool   finding.Tool `json:"tool"`
	ID     string       `json:"id"`
	Server string       `json:"server"`
	// LastSeen is a master's latest sign of life from that minion, if it has one.
	LastSeen time.Time `json:"last_seen,omitzero"`
}

func summarise(hosts []*Host, c *comparison) Summary {
	summary := Summary{
		Status: doctor.Passed, Hosts: hosts, Causes: causesOf(hosts), Expiries: expiriesOf(hosts),
		Outages: outagesOf(hosts), Unreported: c.unreported(hosts),
	}
	for _, h := range hosts {
		if h.Status = h.worstStatus(); h.Status.Rank() < summary.Status.Rank() {
			summary.Status = h.Status
		}
	}
	summary.Verdict = c.verdict(hosts)
	return summary
}

// Findings has one finding for each cause, which is all that the exit code needs.
func (s Summary) Findings() (findings finding.List) {
	for _, cause := range s.Causes {
		f := cause.Example
		f.Message = fmt.Sprintf("on %s, such as %s: %s", text.Count(cause.Count, "host"), cause.Labels[0], f.Message)
		if cause.Count == 1 {
			f.Message = "on " + cause.Labels[0] + ": " + cause.Message
		}
		findings = append(findings, f)
	}
	return findings
}

func causesOf(hosts []*Host) (causes []Cause) {
	type kind struct {
		id       finding.ID
		severity finding.Severity
	}
	places := map[kind]int{}
	for _, h := range hosts {
		for kept := range h.faults() {
			f := kept.bare()
			if f.CausedBy != "" || doctor.StatusOf(f) == doctor.Passed {
				continue
			}
			i, isKnown := places[kind{f.ID, f.Severity}]
			if !isKnown {
				f = h.whole(kept)
				i, places[kind{f.ID, f.Severity}] = len(causes), len(causes)
				causes = append(causes, Cause{
					ID: f.ID, Severity: f.Severity, Message: f.Message, Fix: f.Fix,
					Example: finding.New(f.ID, f.Subject, f.Message, f.Remedy).As(f.Severity),
				})
			}
			causes[i].add(h)
			causes[i].Count = len(causes[i].Hosts)
		}
	}
	rank := func(c Cause) int { return doctor.StatusOf(c.Example).Rank() }
	slices.SortFunc(causes, func(a, b Cause) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(b.Count, a.Count), cmp.Compare(a.ID, b.ID))
	})
	return causes
}

func expiriesOf(hosts []*Host) (expiries []Expiry) {
	type document struct {
		kind, name string
		end        int64
	}
	places := map[document]int{}
	for _, h := range hosts {
		for _, e := range h.expiries {
			key := document{e.Kind, e.Name, e.NotAfter.Unix()}
			i, isKnown := places[key]
			if !isKnown {
				i, places[key] = len(expiries), len(expiries)
				expiries = append(expiries, Expiry{Kind: e.Kind, Name: e.Name, NotAfter: e.NotAfter})
			}
			expiries[i].add(h)
		}
	}
	slices.SortFunc(expiries, func(a, b Expiry) int {
		return cmp.Or(a.NotAfter.Compare(b.NotAfter), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind))
	})
	return expiries
}

func (c *comparison) unreported(hosts []*Host) (missing []Unreported) {
	// A report that shows no key cannot be held against a server, but it has come.
	withoutKeys := map[string]bool{}
	for _, h := range hosts {
		if h.hasReport && (len(h.uplinks) == 0 || slices.ContainsFunc(h.uplinks, hasNoKey)) {
			for _, id := range h.knownIDs() {
				withoutKeys[strings.ToLower(id)] = true
			}
		}
	}
	for tool, servers := range c.servers {
		for _, s := range servers.all {
			for id, records := range s.records {
				admission, isAdmitted := lists.Find(records, func(e finding.Evidence) bool {
					return e.Kind == finding.AcceptedKey || e.Kind == finding.SignedCertificate
				})
				isHeld := func(e finding.Evidence) bool { return c.holders[heldKey{id, e.Fingerprint}] != nil }
				hasCome := s.reported[id] || withoutKeys[strings.ToLower(id)] || slices.ContainsFunc(records, isHeld)
				if isAdmitted && !hasCome {
					missing = append(missing, Unreported{tool, id, s.Name, admission.LastSeen})
				}
			}
		}
	}
	slices.SortFunc(missing, func(a, b Unreported) int {
		return cmp.Or(cmp.Compare(a.Server, b.Server), cmp.Compare(a.Tool, b.Tool), cmp.Compare(a.ID, b.ID))
	})
	return missing
}

func hasNoKey(uplink finding.Uplink) bool { return uplink.Key == "" }

var statusWords = map[doctor.Status]string{
	doctor.Failed: "broken", doctor.Unknown: "unknown", doctor.Warning: "with warnings",
	doctor.Passed: "healthy",
}

// verdict counts the hosts, and says what could not be compared, since a fault may hide there.
func (c *comparison) verdict(hosts []*Host) string {
	counts, undated, partial := map[doctor.Status]int{}, 0, 0
	for _, h := range hosts {
		if counts[h.Status]++; h.hasReport && h.Time == nil {
			undated++
		}
		if len(h.skipped) > 0 {
			partial++
		}
	}
	var parts []string
	for _, status := range doctor.Statuses {
		if counts[status] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[status], statusWords[status]))
		}
	}
	verdict := text.Count(len(hosts), "host") + ": " + text.Join(parts)
	if c.unlinked > 0 {
		verdict += ". No report came from the master or CA of " + text.Count(c.unlinked, "node")
	}
	if c.unlisted > 0 {
		verdict += ". The master or CA of " + text.Count(c.unlisted, "node") +
			" did not list its keys. To include them, add --list to doctor there"
	}
	if partial > 0 {
		verdict += ". Some checks were left out on " + text.Count(partial, "host")
	}
	if undated > 0 {
		verdict += ". An older nodetrust made " + text.Count(undated, "report") + ", with no keys to compare"
	}
	return verdict
}
