package pki

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/saltversion"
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
	SaltVersion       string       `json:"salt_version"`
	SaltVersionSource string       `json:"salt_version_source"`
	Counts            Counts       `json:"counts"`
	Keys              []ListedKey  `json:"keys"`
	Expiries          []Expiry     `json:"expiries"`
	Findings          finding.List `json:"-"`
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

const (
	accepted  State = "accepted"
	pending   State = "pending"
	rejected  State = "rejected"
	denied    State = "denied"
	local     State = "local"
	trusted   State = "trusted"
	signed    State = "signed"
	revoked   State = "revoked"
	requested State = "requested"
)

// ListedKey is one key or certificate. A damaged file has no fingerprint.
type ListedKey struct {
	Tool        Tool   `json:"tool"`
	ID          string `json:"id"`
	State       State  `json:"state"`
	Fingerprint string `json:"fingerprint"`
	Path        string `json:"path"`
}

// Expiry is when a certificate or CRL ends.
type Expiry struct {
	Path string `json:"path"`
	// Kind is "certificate" or "crl", and Name the certificate's subject or the CRL's issuer.
	Kind     string    `json:"kind"`
	Name     string    `json:"name"`
	NotAfter time.Time `json:"not_after"`
}

// auditor gathers one Report.
type auditor struct {
	*Report
	m       *machine.Machine
	options AuditOptions
	salt    saltversion.Choice
	// ownSalt is the Salt on a minion, where salt is its master's.
	ownSalt func() saltversion.Choice
	// authority is the CA's own bundle, if the audit covers one.
	authority []certificate
}

// Audit reports every fault of the active directories in scope. With none, Dirs is empty.
func Audit(m *machine.Machine, options AuditOptions) (*Report, error) {
	if options.At.IsZero() {
		options.At = m.Now()
	}
	a := &auditor{Report: &Report{}, m: m, options: options}
	var err error
	if a.salt, err = saltversion.Choose(m, options.SaltVersion); err != nil {
		return nil, err
	}
	a.ownSalt = sync.OnceValue(func() saltversion.Choice {
		if a.salt.Source != saltversion.Given {
			return a.salt
		}
		own, _ := saltversion.Choose(m, "") // only a given version can be invalid
		return own
	})
	var sites []site
	if sites, a.Findings, err = locate(m, options.Scope); err != nil {
		return nil, err
	}
	for _, s := range sites {
		a.Dirs = append(a.Dirs, s.Dir)
	}
	// The CA goes first, so that an agent on the same machine can be held against it.
	for _, s := range slices.Backward(sites) {
		if s.Active {
			a.audit(s)
		}
	}
	slices.SortFunc(a.Keys, func(x, y ListedKey) int {
		return cmp.Or(cmp.Compare(x.Tool, y.Tool), cmp.Compare(x.ID, y.ID), cmp.Compare(x.State, y.State), cmp.Compare(x.Path, y.Path))
	})
	slices.SortFunc(a.Expiries, func(x, y Expiry) int { return cmp.Or(cmp.Compare(x.Path, y.Path), cmp.Compare(x.Name, y.Name)) })
	a.Keys = slices.Compact(a.Keys)
	return a.Report, nil
}

func (a *auditor) audit(s site) {
	if s.Tool == Salt {
		a.SaltVersion, a.SaltVersionSource = a.salt.String(), string(a.salt.Source)
		// A wrong --pki-dir must not pass for a healthy one.
		if s.named && !slices.ContainsFunc(namesOf(s.Role), func(name string) bool { return a.m.MayExist(a.m.Join(s.Path, name)) }) {
			a.Findings.CouldNotCheck(s.Path, fmt.Errorf("%s holds none of a Salt %s's keys; nodetrust pki locate finds the directory", s.Path, s.Role))
			return
		}
	}
	switch s.Role {
	case Minion, Syndic:
		a.minion(s)
	case Master:
		a.master(s)
	case Agent:
		a.agent(s)
	case CA:
		a.ca(s)
	}
}

// unread records a file that could not be read, and reports whether it is one.
func (a *auditor) unread(f keyFile) bool {
	if f.unread != nil {
		a.Findings.CouldNotCheck(f.path, f.unread)
	}
	return f.unread != nil
}

func (a *auditor) listSaltKey(s site, id string, state State, f keyFile) {
	if !a.options.List || !f.exists() {
		return
	}
	listed := ListedKey{Tool: Salt, ID: id, State: state, Path: f.path}
	if f.key != nil {
		listed.Fingerprint = fingerprintIn(s, f.key)
	}
	a.Keys = append(a.Keys, listed)
}
