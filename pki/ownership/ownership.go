// Package ownership checks and repairs who owns, and who can read and write, the files
// that a machine's identity rests on, and names the parties that keep undoing each other there.
//
// Check and Conflicts only read, and never run a command that they find. Fix makes the
// smallest change that satisfies the rules. It follows no link that another account could
// have planted, leaves a file with several hard links alone, and never opens a private
// key to everyone. What cannot be read or decided is reported as such, never as healthy.
package ownership

import (
	"fmt"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
)

// IDUnreadable is the id of the finding for a file that an account cannot read.
var IDUnreadable = finding.OwnershipUnreadable

// The actions of the changes that Fix returns.
const (
	SetOwner plan.Action = "set-owner"
	SetGroup plan.Action = "set-group"
	SetMode  plan.Action = "set-mode"
	SetACL   plan.Action = "set-acl"
)

// notApplicable is for a call that names no input, on a machine that has none of its own:
// no profile fits, or there is no catalog or report.
func notApplicable(why string) error { return fmt.Errorf("%w: %s", finding.ErrNotApplicable, why) }

// Request says which rules hold. The zero Request means the profiles that fit the machine.
type Request struct {
	// Paths are what Rule applies to. If Rule is empty, they limit the profiles and policies.
	Paths    []string
	Rule     Rule
	Profiles []Profile
	Policies []Policy

	// publisher, unless empty, keeps only the rules for that user of publisher_acl.
	publisher string
}

// Rule is what must hold of a path. Of several owners, groups or modes, any will do, and Fix prefers the first.
type Rule struct {
	Owners, Groups []string
	// Modes and MaxMode are octal. In a tree, a directory may be searched by whoever may read it.
	Modes   []string
	MaxMode string
	// ReadableBy lists accounts that must all be able to read it.
	ReadableBy []string
	// WritableBy lists accounts that must all be able to write it or, in a directory, to make and remove files.
	WritableBy []string
	// Private means that accounts in general have no access to it.
	Private bool
	Recurse bool
}

func (r Rule) isEmpty() bool {
	return len(r.Owners)+len(r.Groups)+len(r.Modes)+len(r.ReadableBy)+len(r.WritableBy) == 0 &&
		r.MaxMode == "" && !r.Private
}

// Policy is a policy file that was handed in.
type Policy struct {
	Name string
	Data []byte
	// IsStream says that Name is a pipe, which a suggested command cannot read again.
	IsStream bool
}

// Coverage says what was examined.
type Coverage struct {
	Profiles []Profile `json:"profiles"`
	// Checked counts files and directories.
	Checked int `json:"checked"`
}

// recordError adds err to findings: a refusal as itself, and any other error as a check that could not run.
func recordError(findings *finding.List, subject string, err error) {
	if refusal, ok := finding.Refusal(err); ok {
		*findings = append(*findings, refusal)
	} else if err != nil {
		findings.CouldNotCheck(subject, err)
	}
}
