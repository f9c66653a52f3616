// Package pki locates, audits and resets the key directories of Salt and Puppet.
// Package identity/node makes the machine that its functions take.
//
// Locate and Audit only read. Reset works out what must go from what is on the disk,
// so a second run changes nothing and a run after a crash finishes the job.
package pki

import (
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
)

// Tool is whose keys are meant.
type Tool = finding.Tool

// The tools.
const (
	Salt   = finding.Salt
	Puppet = finding.Puppet
)

// Role is the part that a machine plays.
type Role = keydir.Role

// The roles: Salt's four, then Puppet's two.
const (
	Minion = keydir.Minion
	Master = keydir.Master
	Syndic = keydir.Syndic
	Proxy  = keydir.Proxy
	Agent  = keydir.Agent
	CA     = keydir.CA
)

// State is what a key is to the directory that holds it.
type State = keydir.State

type (
	// Scope says which directories are meant. The zero Scope is all that the machine has,
	// and naming a directory limits it to that one.
	Scope = keydir.Scope
	// Dir is a directory of keys.
	Dir = keydir.Dir

	// AuditOptions say what to audit, and by what measure.
	AuditOptions = keydir.AuditOptions
	// Report is the result of an audit.
	Report = keydir.Report
	// Expiry is when a certificate or CRL ends.
	Expiry = keydir.Expiry

	// Mode says how a repair runs.
	Mode = keydir.Mode
	// Repair is what a repair did or, in a dry run, would do.
	Repair = keydir.Repair
)
