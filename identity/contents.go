package identity

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/conjur/appliance"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/text"
)

// contents is a store as it was read. Changing it gives the steps, and the store as they will leave it.
type contents interface {
	// entries lists whatever may be an identity, for any appliance.
	entries() []entry
	// parseError is an error if an entry may have been missed.
	parseError() error
	// ask tells what a client gets. own are the appliance's entries.
	ask(r reader, own []entry) []Answer
	put(e edit) (contents, []step, error)
	remove(entries []entry) ([]step, error)
	// backups lists what keeps the store's replaced keys. With an error, it lists those that could be read.
	backups() ([]backup, error)
	// checkWritable proves that the store can be written.
	checkWritable() error
}

// entry is an identity in a store, as its author meant it.
type entry struct {
	Identity
	name string
	// line is its place in a netrc, and 0 in the vault.
	line int
	// isPair marks conjur-api-go's two vault entries.
	isPair bool
	// garbled means that it holds a secret that is not text.
	garbled bool
	// endsAtLogoff marks a vault entry that does not count as stored, though its key may be the only copy.
	endsAtLogoff bool
	encoding     text.Encoding
	kinship      appliance.Kinship
}

func (e entry) isWhole() bool { return e.Login != "" && e.Key != "" && !e.garbled }

// hasStrayKey reports a key that lacks a login, or cannot be decoded.
func (e entry) hasStrayKey() bool { return e.Key != "" && !e.isWhole() }

func (e entry) isHosts() bool { return e.isWhole() && isHost(e.Login) }

// holdsOtherKey reports whether a key would be lost with the entry.
func (e entry) holdsOtherKey(id Identity) bool { return e.garbled || e.Key != "" && e.Key != id.Key }

func (e entry) String() string {
	var notes []string
	if e.line > 0 {
		notes = append(notes, "line "+strconv.Itoa(e.line))
	}
	if e.isPair {
		notes = append(notes, "conjur-api-go's pair")
	}
	if e.endsAtLogoff {
		notes = append(notes, "for this logon only")
	}
	return text.WithoutCredentials(e.name) + " (" + strings.Join(append(notes, cmp.Or(e.Login, "no login")), ", ") + ")"
}

// selector is what --name takes to pick the entry alone.
func (e entry) selector() string {
	switch {
	case e.line > 0:
		return strconv.Itoa(e.line)
	case e.isPair:
		return e.name + loginSuffix
	}
	return e.name
}

func describe(entries []entry) string { return text.Join(lists.Map(entries, entry.String)) }

// edit asks a store to give its readers an identity.
type edit struct {
	Identity
	// own are the entries that the store may replace or remove to that end.
	own []entry
	// tidy also removes those that do no harm now, but would shadow the next key.
	tidy bool
}

// step is one atomic change.
type step = plan.Transition

var errNoVaultOnDisk = errors.New("the Credential Manager vault of a mounted disk cannot be read. Run nodetrust on " +
	"that machine, or name a file with --netrc")

func (s *scope) read() (contents, error) { return s.readAt(s.place) }

func (s *scope) readAt(place Place) (contents, error) {
	if place.Store == Netrc {
		return s.readNetrc(place.Path)
	}
	if s.m.Vault == nil {
		return nil, errNoVaultOnDisk
	}
	list := s.m.Vault.List
	if s.isInvokers(place) {
		list = s.m.Invoker.Credentials
	}
	credentials, err := list()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", place, err)
	}
	return vaultContents{s, credentials}, nil
}

// ownEntries returns the appliance's entries, the one to believe first. A variant of its URL
// counts only while no entry under the URL itself holds another identity.
func (s *scope) ownEntries(c contents) []entry {
	var own []entry
	held := map[Identity]bool{}
	for _, e := range c.entries() {
		if e.kinship = s.kinship(e.name); e.kinship >= appliance.Variant {
			own = append(own, e)
		}
		if e.kinship >= appliance.HostPort && e.isWhole() {
			held[e.Identity] = true
		}
	}
	own = where(own, func(e entry) bool { return e.kinship > appliance.Variant || len(held) == 0 || held[e.Identity] })
	names := s.names()
	isAsWritten := func(e entry) bool {
		return e.kinship == appliance.Same && slices.Contains(names, e.name) && e.isPair == s.writesPair()
	}
	slices.SortStableFunc(own, func(a, b entry) int { return cmp.Compare(b.kinship, a.kinship) })
	return append(where(own, isAsWritten), slices.DeleteFunc(own, isAsWritten)...)
}

// kinship is how surely a stored name means the appliance, in the scope's spelling of its URL or in a reader's.
func (s *scope) kinship(name string) appliance.Kinship {
	name = s.plainName(name)
	kinship := s.appliance.Kinship(name)
	for _, r := range s.readers {
		if r.appliance.Raw != s.appliance.Raw {
			kinship = max(kinship, r.appliance.Kinship(name))
		}
	}
	return kinship
}

// plainName is a stored name without what conjur-api-go's settings add to the usual one.
func (s *scope) plainName(name string) string {
	for _, isVault := range []bool{true, false} {
		if url, isGos := strings.CutSuffix(name, s.config.Go.NameSuffix(isVault)); isGos {
			return url + "/authn"
		}
	}
	return name
}

// chosenEntries is own, narrowed to the entry that the options name.
func (s *scope) chosenEntries(c contents) []entry {
	name := s.options.Name
	if name == "" {
		return s.ownEntries(c)
	}
	named := where(c.entries(), func(e entry) bool { return e.selector() == name || e.name == name && !e.isPair })
	return where(named, func(e entry) bool { return s.kinship(e.name) > appliance.Stranger })
}

func (s *scope) writesPair() bool { return s.place.Store == Vault && !s.readers.has(conjurPuppet) }

// names are the fewest under which every reader finds an identity.
func (s *scope) names() []string {
	var names []string
	for _, r := range slices.Backward(s.readers) { // Take conjur-puppet last, as it may accept another's name.
		accepted := func(name string) bool { return r.appliance.PuppetAccepts(name, false) }
		if r.program != conjurPuppet {
			names = append(names, r.exactName(s.place.Store))
		} else if !slices.ContainsFunc(names, accepted) {
			names = append(names, s.puppetName(r))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// puppetName prefers, in a netrc, the name that would serve the other clients too.
func (s *scope) puppetName(r reader) string {
	if exact := r.appliance.ExactName(); s.place.Store == Netrc && r.appliance.PuppetAccepts(exact, false) {
		return exact
	}
	return r.appliance.PuppetName()
}

// holdDifferentIdentities reports whether whole entries hold more than one identity.
func holdDifferentIdentities(whole []entry) bool {
	return !all(whole, func(e entry) bool { return e.Identity == whole[0].Identity })
}
