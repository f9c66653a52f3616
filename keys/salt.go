package keys

import (
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/salt/python"
	"github.com/nodetrust/nodetrust/internal/salt/saltversion"
)

// SaltVersion is a Salt release, such as {3006, 8}.
type SaltVersion = saltversion.Version

// behaviour is what a run of Salt releases does with a key's text.
type behaviour struct {
	since SaltVersion
	// The master applies stored to minions/ID and presented to what the minion sent.
	stored, presented func(string) string
	// exactPending compares with minions_pre/ID byte for byte.
	exactPending bool
	// sent is what a minion does to minion.pub.
	sent    func(string) string
	library library
}

var behaviours = []behaviour{
	{SaltVersion{Major: 3004}, strip, strip, true, untouched, pycryptodome},
	// 3006.0 signs in as 3004 does, but its fingerprints no longer show a CRLF.
	{SaltVersion{Major: 3006}, strip, strip, true, untouched, pycryptodome},
	{SaltVersion{Major: 3006, Minor: 7}, tidy, untouched, false, tidy, pycryptodome},
	{SaltVersion{Major: 3006, Minor: 8}, tidy, tidy, false, tidy, pycryptodome},
	{SaltVersion{Major: 3006, Minor: 9}, tidy, tidy, false, tidy, cryptography},
	{SaltVersion{Major: 3007}, tidy, tidy, false, tidy, pycryptodome},
	{SaltVersion{Major: 3007, Minor: 2}, tidy, tidy, false, tidy, cryptography},
}

func behaviourOf(version SaltVersion) behaviour {
	for _, b := range slices.Backward(behaviours) {
		if version.Compare(b.since) >= 0 {
			return b
		}
	}
	return behaviours[0]
}

// SaltVersions returns the first release of each run that treats a key's text alike, oldest first.
func SaltVersions() []SaltVersion {
	return lists.Map(behaviours, func(b behaviour) SaltVersion { return b.since })
}

// SaltSentText is what a minion of that version sends its master for the text of its minion.pub.
func SaltSentText(data []byte, minion SaltVersion) string {
	return behaviourOf(minion).sent(string(data))
}

func untouched(s string) string { return s }

// strip is Python's str.strip.
func strip(s string) string {
	return strings.TrimFunc(s, python.IsSpace)
}

// tidy is Salt's clean_key: strip, then Python's splitlines joined with LF.
func tidy(s string) string {
	return strings.Map(func(r rune) rune {
		if strings.ContainsRune("\r\v\f\x1c\x1d\x1e\u0085\u2028\u2029", r) {
			return '\n'
		}
		return r
	}, strings.ReplaceAll(strip(s), "\r\n", "\n"))
}

// SignIn is a minion's attempt to sign in to a master that has a key for its id.
type SignIn struct {
	// Stored is the master's file, and Presented the minion's minion.pub.
	Stored, Presented []byte
	// A zero Minion is one so old that it sends its file untouched.
	Master, Minion SaltVersion
	// Pending says that Stored lies in minions_pre.
	Pending bool
}

// Outcome is how a sign-in ends.
type Outcome string

// The outcomes.
const (
	Accepted Outcome = "accepted"
	// StillPending means that the texts match, and the key waits to be accepted.
	StillPending Outcome = "pending"
	// Denied means that the texts differ; the master writes minions_denied/ID.
	Denied Outcome = "denied"
	// Unloadable means that the texts match, but the master cannot load its file.
	Unloadable Outcome = "unloadable"
	// MasterError means that the master's handler raises, and never answers.
	MasterError Outcome = "master-error"
	// MinionError means that the minion cannot decode its file, and sends nothing.
	MinionError Outcome = "minion-error"
)

// Passes reports whether the master takes the presented text for the stored key.
func (o Outcome) Passes() bool { return o == Accepted || o == StillPending }

// Outcome works out what Salt does. It compares text, and loads the key only after a match.
func (s SignIn) Outcome() Outcome {
	if !utf8.Valid(s.Presented) {
		return MinionError
	}
	if !utf8.Valid(s.Stored) {
		return MasterError
	}
	master := behaviourOf(s.Master)
	stored, presented := string(s.Stored), behaviourOf(s.Minion).sent(string(s.Presented))
	if !s.Pending || !master.exactPending {
		stored, presented = master.stored(stored), master.presented(presented)
	}
	switch {
	case stored != presented:
		return Denied
	case s.Pending:
		return StillPending
	}
	k, err := Parse(s.Stored, nil)
	switch {
	case err != nil || master.library.load(k, Public) != nil:
		return Unloadable
	case k.Algorithm != RSA:
		return MasterError
	}
	return Accepted
}

// SaltLoads returns nil if that Salt can use the file as a Public or a Private key, and otherwise why not.
func (k *Key) SaltLoads(as Kind, version SaltVersion) error {
	if k.Algorithm != RSA {
		return errors.New("it is an " + string(k.Algorithm) + " key, and Salt supports only RSA keys")
	}
	if k.HasExponentOne() {
		return ErrExponentOne
	}
	return behaviourOf(version).library.load(k, as)
}
