// Package roster holds the hosts that an operator vouches for, each by its id and its fingerprint, and what a Salt
// master or a Puppet CA makes of them.
package roster

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/keys"
)

// Entry is one host that is vouched for.
type Entry struct {
	// ID is a minion id or a certname.
	ID  string
	Pin keys.Pin
	// Line is that of the list, if it comes from one.
	Line int
	// Tool is empty unless the entry is known to be for only one.
	Tool finding.Tool
}

// Status is what has become of an entry.
type Status string

// The statuses.
const (
	// Accepted means that the key is let in by this run or, in a dry run, would be.
	Accepted Status = "accepted"
	// Refused means that the key is there, and that something else speaks against it.
	Refused Status = "refused"
	// Unknown means that the server's record of the id could not be read, or that the server could not be asked.
	Unknown Status = "unknown"
	// AlreadyIn means that the key was let in before.
	AlreadyIn Status = "already-in"
	// Mismatch means that the server has only other keys under the id.
	Mismatch Status = "mismatch"
	// NotYetHere means that the server has nothing under the id.
	NotYetHere Status = "not-yet-here"
)

// Statuses has them all, the most telling first.
var Statuses = []Status{Accepted, Refused, Unknown, AlreadyIn, Mismatch, NotYetHere}

// Verdict is one server's on one entry.
type Verdict struct {
	Status Status
	// Findings say why the key was not let in.
	Findings finding.List
}

// TellsMoreThan chooses between the verdicts of a master and a CA on one machine.
func (v Verdict) TellsMoreThan(other Verdict) bool {
	return other.Status == "" || slices.Index(Statuses, v.Status) < slices.Index(Statuses, other.Status)
}

// Against is the verdict for an entry that err keeps out.
func Against(id string, err error) Verdict {
	if refusal, isRefusal := finding.Refusal(err); isRefusal {
		return Verdict{Refused, finding.List{refusal}}
	}
	verdict := Verdict{Status: Unknown}
	verdict.Findings.CouldNotCheck(id, err)
	return verdict
}

// Mismatched is the verdict for an entry whose fingerprint is not that of any key under its id.
func Mismatched(id, message string, read finding.Step) Verdict {
	return Verdict{Mismatch, finding.List{finding.New(finding.KeyMismatch, id, message,
		finding.NeedsDecision.Remedy(read,
			finding.Do("if it is the one that you gave, either that host has not sent its key yet, or another "+
				"machine has used its name")))}}
}

// CheckID refuses what can be neither a minion id nor a certname. Either names a file on its server.
func CheckID(id string) error {
	const longestFileName = 255
	switch {
	case id == "":
		return errors.New("the id is empty")
	case len(id) > longestFileName:
		return fmt.Errorf("the id is longer than %d bytes", longestFileName)
	case strings.HasPrefix(id, ".") || strings.ContainsAny(id, `/\`):
		return fmt.Errorf(`the id %+q starts with a dot, or contains / or \`, id)
	case text.HasHidden(id):
		return fmt.Errorf("the id %+q contains a control or invisible character", id)
	}
	return nil
}

// FromPeers returns the keys that minions and agents give as their own in their reports.
func FromPeers(peers []inquiry.Peer) ([]Entry, error) {
	var entries []Entry
	for _, peer := range peers {
		if err := peer.RefuseIfStale(); err != nil {
			return nil, err
		}
		q := inquiry.Inquiry{Peers: []inquiry.Peer{peer}}
		claims := slices.Concat(q.Claims(finding.MinionKey), q.Claims(finding.AgentKey))
		if len(claims) == 0 {
			return nil, finding.Invalidf("%s shows no key of a minion or agent. Make the report as root, once the "+
				"service has started", peer)
		}
		for _, claim := range claims {
			pin, err := keys.ParsePin(claim.Fingerprint)
			if err == nil {
				err = CheckID(claim.ID)
			}
			if err != nil {
				return nil, finding.Invalidf("%s is damaged: %w", peer, err)
			}
			entries = append(entries, Entry{ID: claim.ID, Pin: pin, Tool: claim.Tool})
		}
	}
	return entries, nil
}
