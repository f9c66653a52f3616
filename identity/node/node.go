// Package node makes the handle that every nodetrust library takes: the running system, or a disk
// that is mounted on it. It also names the types that those libraries return.
package node

import (
	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
)

// Machine is the system that a library examines or repairs. Get one from Running or Mounted, and
// hand it on: its fields and methods are for the libraries, and may change in any release.
type Machine = machine.Machine

// Running returns the system that the program runs on.
func Running() *Machine { return machine.Running() }

// Mounted returns the machine whose disk is at root. An empty system is recognised from the disk.
// Every path that goes in or comes out is as that machine sees it, and no link leads out of the disk.
func Mounted(root string, system OS) (*Machine, error) { return machine.Mounted(root, system) }

// OS is the system on a disk.
type OS = machine.OS

// The systems.
const (
	Linux   = machine.Linux
	Windows = machine.Windows
	Darwin  = machine.Darwin
	FreeBSD = machine.FreeBSD
)

type (
	// Finding is one fault or remark, with its remedy.
	Finding = finding.Finding
	// Findings is a list of them. Its method Proves tells whether one of some severity is proven.
	Findings = finding.List
	// ID names a kind of finding, such as "salt.pki.split". An id never changes.
	ID = finding.ID
	// Severity says how much a finding matters.
	Severity = finding.Severity
	// Remedy is what cures a finding, and Step is one thing that it asks for.
	Remedy = finding.Remedy
	// Step is an instruction, a command, or both.
	Step = finding.Step
	// Need is what must be supplied before a remedy can be carried out.
	Need = finding.Need
	// Evidence is one party's record of a key or certificate.
	Evidence = finding.Evidence
	// Change is one step of a repair, as the operator sees it.
	Change = plan.Change
	// Action is the verb of a change, such as "replace".
	Action = plan.Action
)

// The severities, worst first.
const (
	Error   = finding.Error
	Warning = finding.Warning
	Info    = finding.Info
)

// The needs.
const (
	NeedsNothing     = finding.NeedsNothing
	NeedsFingerprint = finding.NeedsFingerprint
	NeedsDecision    = finding.NeedsDecision
	NeedsPerson      = finding.NeedsPerson
)

// Incomplete is the id of a finding that says that something could not be checked.
// A list that has one does not show that the machine is sound.
var Incomplete = finding.Incomplete

// ErrNotApplicable is in the chain of the error of a check that found nothing to examine.
var ErrNotApplicable = finding.ErrNotApplicable

// IsInvalid reports whether an error is the caller's mistake: a bad argument, or input that does not parse.
// An error that is neither that nor a refusal means that the library could not tell.
func IsInvalid(err error) bool { return finding.IsInvalid(err) }

// Refusal returns the finding behind the error of a change that was not made because it is unsafe.
func Refusal(err error) (Finding, bool) { return finding.Refusal(err) }
