package identity

import (
	"errors"
	"slices"
	"unicode/utf16"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text"
)

// puppetTargetLimit is how far conjur-puppet reads in search of a name's end.
const puppetTargetLimit = 1024

var errBadForRuby = errors.New("its URL is one that Ruby cannot parse")

func (v vaultContents) ask(r reader, own []entry) []Answer {
	answers := v.askInThisLogon(r, own)
	if lasting := where(v.credentials, outlastsLogon); len(lasting) < len(v.credentials) {
		later := vaultContents{v.scope, lasting}.askInThisLogon(r, own)
		for i, a := range answers {
			if a.Outcome == Found && later[min(i, len(later)-1)].Outcome != Found {
				answers[i].set(NotFound, finding.IdentityMissing, "will not find %s in any other logon, "+
					"because that entry was stored for this logon only and ends with it", a.Name)
			}
		}
	}
	return answers
}

func outlastsLogon(c machine.Credential) bool { return !c.EndsAtLogoff }

func (v vaultContents) askInThisLogon(r reader, own []entry) []Answer {
	if r.program == conjurAPIGo {
		return []Answer{v.askGo(r, own)}
	}
	var answers []Answer
	for _, release := range r.releases() {
		a := v.askPuppet(r, release, own)
		a.Client = r.String()
		answers = append(answers, a)
	}
	if all(answers, func(a Answer) bool { return a.Outcome == answers[0].Outcome && a.got == answers[0].got }) {
		return answers[:1]
	}
	for i, release := range r.releases() {
		answers[i].Client += "@" + release.name
	}
	return answers
}

func (v vaultContents) askGo(r reader, own []entry) Answer {
	name := r.exactName(Vault)
	login, _ := v.get(name + loginSuffix)
	key, _ := v.get(name + keySuffix)
	a := Answer{Client: r.String()}
	if len(login.Blob) == 0 || len(key.Blob) == 0 {
		a.set(NotFound, finding.IdentityName, "looks up only the pair %s and %s", name+loginSuffix, keySuffix)
		return a
	}
	a.Outcome, a.Name, a.got = Found, name, Identity{string(login.Blob), string(key.Blob)}
	a.Login, _ = decodeBlob(login.Blob)
	if !slices.ContainsFunc(own, func(e entry) bool { return e.isWhole() && e.Identity == a.got }) {
		a.set(Unusable, finding.IdentityEncoding,
			"gets a garbled key or login from %s, which it reads as plain UTF-8", name)
	}
	return a
}

func (v vaultContents) askPuppet(r reader, release release, own []entry) (a Answer) {
	if why := v.whyPuppetRaises(r); why != "" {
		a.set(Fails, finding.IdentityConfig, "fails with an exception: %s", why)
		return a
	}
	var takes []Answer
	for _, c := range v.credentials {
		if r.appliance.PuppetAccepts(c.Target, release.acceptsHostPort) {
			takes = append(takes, puppetTakes(c, own))
		}
	}
	having := func(o Outcome) []Answer { return where(takes, func(a Answer) bool { return a.Outcome == o }) }
	switch found, failed := having(Found), having(Fails); {
	case len(takes) == 0:
		a.set(NotFound, finding.IdentityName, "looks for a name such as %s", r.appliance.PuppetName())
	case len(failed) > 0 && release.decodesAll:
		a = failed[0]
	case len(found) == 0 || all(takes, func(t Answer) bool { return t.Outcome == Found && t.got == found[0].got }):
		a = takes[0]
	default:
		names := lists.Map(takes, func(take Answer) string { return take.Name })
		slices.Sort(names)
		a = takes[0]
		a.set(Ambiguous, finding.IdentityAmbiguous,
			"takes whichever of %s Windows lists first, and they differ", text.Join(names))
	}
	return a
}

// whyPuppetRaises says why conjur-puppet raises before it compares a single name.
func (v vaultContents) whyPuppetRaises(r reader) string {
	if r.appliance.PuppetRaises() {
		return errBadForRuby.Error()
	}
	if len(v.credentials) == 0 {
		return "the vault is empty (error 1168)"
	}
	for _, c := range v.credentials {
		if c.NullUser {
			return "the entry " + text.WithoutCredentials(c.Target) + " has no user name"
		}
		if name := []rune(c.Target); len(utf16.Encode(name)) >= puppetTargetLimit {
			return "the name of the entry " + string(name[:40]) + "... is 1024 characters or longer"
		}
	}
	return ""
}

// puppetTakes is what conjur-puppet gets if it meets this match first.
func puppetTakes(c machine.Credential, own []entry) Answer {
	a := Answer{Outcome: Found, Name: text.WithoutCredentials(c.Target)}
	switch {
	case len(c.Blob) == 0:
		a.set(Fails, finding.IdentityEncoding,
			"fails on %s, whose secret is empty or cannot be read by programs", a.Name)
		return a
	case !isUTF16(c.Blob):
		a.set(Fails, finding.IdentityEncoding, "fails on %s, whose secret is not UTF-16LE", a.Name)
		return a
	}
	a.Login, a.got = c.User, Identity{c.User, fromUTF16(c.Blob)}
	named := where(own, func(e entry) bool { return e.name == c.Target && !e.isPair && !c.Foreign })
	switch _, isPair := pairName(c.Target); {
	case isPair:
		a.set(Unusable, finding.IdentityEncoding,
			"takes %s, which is half of conjur-api-go's pair, and gets a garbled key", a.Name)
	case len(named) == 0:
		a.set(Unusable, finding.IdentityAmbiguous, "takes %s (%s), which does not belong to this appliance", a.Name,
			c.User)
	case c.User == "":
		a.set(Unusable, finding.IdentityEncoding, "gets no login from %s", a.Name)
	case named[0].encoding != text.UTF16LE:
		a.set(Unusable, finding.IdentityEncoding, "gets a garbled key from %s, whose secret is %s and not UTF-16LE",
			a.Name, named[0].encoding)
	case !named[0].isWhole() || named[0].Identity != a.got:
		a.set(Unusable, finding.IdentityEncoding,
			"gets a key with a BOM, a NUL, a line ending or other stray characters in it from %s", a.Name)
	}
	return a
}

// isUTF16 reports whether a blob has an even length and no lone surrogate.
func isUTF16(blob []byte) bool { return string(utf16Blob(fromUTF16(blob))) == string(blob) }

const collision = "conjur-api-go's two vault entries start with the URL, so conjur-puppet may take one of them and " +
	"get a garbled key"

// checkClients refuses to serve both formats from one vault.
func (s *scope) checkClients() error {
	if s.place.Store == Vault && s.readers.has(conjurPuppet) && s.readers.has(conjurAPIGo) {
		return finding.Refuse(finding.Refused, s.place.String(),
			"one vault cannot serve both clients: "+collision, s.separateStores())
	}
	return nil
}

// checkCollision refuses to write one client's format beside the other's. A migration is
// asked to clear the way, so it stops only for a Puppet that is set up on this machine.
func (v vaultContents) checkCollision(e edit) error {
	others := where(e.own, func(old entry) bool {
		return old.isPair != v.writesPair() && (old.isPair || v.appliance.PuppetAccepts(old.name, true))
	})
	if len(others) > 0 && !v.options.Force && (!e.tidy || v.writesPair() && v.config.Puppet.Exist()) {
		return finding.Refuse(finding.Refused, v.place.String(),
			"the vault has "+describe(others)+" for the other client, and "+collision,
			v.separateStores())
	}
	return nil
}
