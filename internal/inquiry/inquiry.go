// Package inquiry says how far a run of doctor or repair may go for its evidence,
// and holds the proof that the operator has supplied: fingerprints, and other machines' reports.
package inquiry

import (
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text/shell"
	"github.com/nodetrust/nodetrust/keys"
)

// Asked says which sources of evidence are asked. Each includes the ones before it.
type Asked string

// The sources.
const (
	// Files means this machine's own files, and no socket.
	Files Asked = "files"
	// Live adds the servers that the settings name, without changing anything on them.
	Live Asked = "live"
	// SignIn adds one sign-in to each Salt master, as this minion.
	SignIn Asked = "sign-in"
)

// DefaultTimeout is how long each server has to answer, unless the operator says otherwise.
const DefaultTimeout = 5 * time.Second

// Inquiry is what the operator has allowed and supplied. The zero Inquiry reads files, and has no proof.
type Inquiry struct {
	Asked Asked
	// IsUnprompted means that no flag has asked for the servers. They are then sent nothing that the daemons have not
	// sent themselves.
	IsUnprompted bool
	// Timeout is for each server, from the look-up of its name to the last byte of its last answer.
	Timeout time.Duration
	// Fingerprints are those given with --fingerprint.
	Fingerprints []Fingerprint
	// Peers are the reports in PeerFiles, which are named as the operator named them.
	Peers     []Peer
	PeerFiles []string
	// Announced are the keys that a minion's trusted master has said are its own.
	Announced []keys.Pin
}

// Fingerprint is one that the operator has read on the machine that owns the key or certificate.
type Fingerprint struct {
	keys.Pin
	// Text is how it was typed.
	Text string
}

// IsLive reports whether servers may be asked.
func (q Inquiry) IsLive() bool { return q.Asked == Live || q.Asked == SignIn }

// Pins returns the fingerprints that the operator gave, and those that peers give for themselves under that kind.
func (q Inquiry) Pins(kind finding.EvidenceKind) []keys.Pin {
	var pins []keys.Pin
	for _, given := range q.Fingerprints {
		pins = append(pins, given.Pin)
	}
	for _, claim := range q.Claims(kind) {
		if pin, err := keys.ParsePin(claim.Fingerprint); err == nil {
			pins = append(pins, pin)
		}
	}
	return pins
}

// RepairCommand is the repair that has this inquiry's proof, and asks at least as far as needed.
func (q Inquiry) RepairCommand(m *machine.Machine, needed Asked) shell.Call {
	signsIn := needed == SignIn || q.Asked == SignIn
	call := m.Nodetrust("repair")
	if !q.IsUnprompted {
		call = call.Switch("sign-in", signsIn).Switch("live", !signsIn && (needed == Live || q.IsLive()))
	}
	call = call.Flags("fingerprint", lists.Map(q.Fingerprints, func(given Fingerprint) string { return given.Text }))
	return call.Flags("peer", q.PeerFiles)
}
