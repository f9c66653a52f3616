package keydir

import (
	"cmp"
	"slices"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
)

// AuditOptions say what to audit, and by what measure.
type AuditOptions struct {
	Scope
	// SaltVersion is the master's. Empty means the installed one, else the newest known.
	SaltVersion string
	// At is when dates are judged; zero means now. What ends within ExpiresIn of it gets a warning.
	At        time.Time
	ExpiresIn time.Duration
	// List asks for every key in the report.
	List bool
}

// Report is the result of an audit.
type Report struct {
	Dirs []Dir `json:"dirs"`
	// SaltVersion is the version that Salt's keys were judged by, and why; empty if there were none.
	SaltVersion       string             `json:"salt_version"`
	SaltVersionSource string             `json:"salt_version_source"`
	Counts            Counts             `json:"counts"`
	Keys              []ListedKey        `json:"keys"`
	Expiries          []Expiry           `json:"expiries"`
	Findings          finding.List       `json:"-"`
	Evidence          []finding.Evidence `json:"-"`
	Uplinks           []finding.Uplink   `json:"-"`
	// WaitingRequests counts those of Counts.Requests that wait on a CA, and so not an agent's own.
	WaitingRequests int `json:"-"`
}

// Counts are a master's keys by state, and Puppet's certificates, CRLs and requests.
type Counts struct {
	Accepted     int `json:"accepted"`
	Pending      int `json:"pending"`
	Rejected     int `json:"rejected"`
	Denied       int `json:"denied"`
	Certificates int `json:"certificates"`
	CRLs         int `json:"crls"`
	Requests     int `json:"requests"`
}

// State is what a key is to the directory that holds it.
type State string

// The states of a minion's key on its master.
const (
	Accepted State = "accepted"
	Pending  State = "pending"
	Rejected State = "rejected"
	Denied   State = "denied"
)

// The states of a machine's own key, of one that it trusts, and of what a Puppet CA holds.
const (
	Local     State = "local"
	Trusted   State = "trusted"
	Signed    State = "signed"
	Revoked   State = "revoked"
	Requested State = "requested"
)

// ListedKey is one key or certificate. A damaged file has no fingerprint.
type ListedKey struct {
	Tool        finding.Tool `json:"tool"`
	ID          string       `json:"id"`
	State       State        `json:"state"`
	Fingerprint string       `json:"fingerprint"`
	Path        string       `json:"path"`
}

// Expiry is when a certificate or CRL ends.
type Expiry struct {
	Path string `json:"path"`
	// Kind is "certificate" or "crl", and Name the certificate's subject or the CRL's issuer.
	Kind     string    `json:"kind"`
	Name     string    `json:"name"`
	NotAfter time.Time `json:"not_after"`
}

// IsUnread records a file that could not be read, and reports whether it is one.
func (r *Report) IsUnread(f File) bool {
	if f.Unread != nil {
		r.Findings.CouldNotCheck(f.Path, f.Unread)
	}
	return f.Unread != nil
}

// AddUplink records a node's uplink, with finding.ThisMachine for each server that is the machine itself.
func (r *Report) AddUplink(m *machine.Machine, uplink finding.Uplink, servers []string) {
	for _, server := range servers {
		if m.IsOwnName(server) {
			server = finding.ThisMachine
		}
		uplink.Servers = append(uplink.Servers, server)
	}
	r.Uplinks = append(r.Uplinks, uplink)
}

// Sort puts the keys and the expiries in a fixed order.
func (r *Report) Sort() {
	slices.SortStableFunc(r.Keys, func(a, b ListedKey) int {
		return cmp.Or(
			cmp.Compare(a.Tool, b.Tool), cmp.Compare(a.ID, b.ID),
			cmp.Compare(a.State, b.State), cmp.Compare(a.Path, b.Path),
		)
	})
	r.Keys = slices.Compact(r.Keys)
	slices.SortStableFunc(r.Expiries, func(a, b Expiry) int {
		return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.Name, b.Name))
	})
}
