package keydir

import (
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
)

// Suspect is a minion that has not been seen lately, or an agent whose certificate has expired.
type Suspect struct {
	Tool finding.Tool `json:"tool"`
	ID   string       `json:"id"`
	Fate Fate         `json:"status"`
	// LastSeen is a minion's latest sign of life, if there is one, and Expired is the end of an agent's certificate.
	LastSeen time.Time `json:"last_seen,omitzero"`
	Expired  time.Time `json:"expired,omitzero"`
	// Source says what that date is read from.
	Source string `json:"source"`
}

// Fate says that a suspect is pruned, or else why it stays.
type Fate string

// The fates.
const (
	Pruned Fate = "pruned"
	// Answers is for a minion that has answered a ping just now.
	Answers Fate = "answers"
	// NoEvidence is for a key of which the master has no record, as when it was preseeded.
	NoEvidence Fate = "no-evidence"
	// NewKey is for a key that was accepted lately, whatever is known of an earlier machine with its id.
	NewKey Fate = "new-key"
	// IsSyndic is for a syndic, which answers no ping.
	IsSyndic Fate = "syndic"
	// Linked is for a key file that another minion's key is a symbolic link to.
	Linked Fate = "linked"
	// OwnHost is for a certificate that the CA's own machine uses.
	OwnHost Fate = "own-host"
)
