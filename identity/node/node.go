// Package node makes the handle that every nodetrust library takes: the running system, or a disk
// that is mounted on it. It also tells their findings and errors apart.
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

// The severities, worst first.
const (
	Error   = finding.Error
	Warning = finding.Warning
	Info    = finding.Info
)

// Incomplete is the id of a finding that says that something could not be checked.
// A list that has one does not show that the machine is sound.
const Incomplete = finding.Incomplete

// ErrNotApplicable is in the chain of the error of a check that found nothing to examine.
var ErrNotApplicable = finding.ErrNotApplicable

// IsInvalid reports whether an error is the caller's mistake: a bad argument, or input that does not parse.
// An error that is neither that nor a refusal means that the library could not tell.
func IsInvalid(err error) bool { return finding.IsInvalid(err) }

// Refusal returns the finding behind the error of a change that was not made because it is unsafe.
func Refusal(err error) (finding.Finding, bool) { return finding.Refusal(err) }
