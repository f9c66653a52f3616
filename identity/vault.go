package identity

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/conjur/appliance"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text"
)

// conjur-api-go keeps an identity as two entries, whose names end in these.
const loginSuffix, keySuffix = ":login", ":password"

// vaultContents is the caller's whole vault, in the order that Windows listed it.
type vaultContents struct {
	*scope
	credentials []machine.Credential
}

func utf16Blob(s string) []byte {
	// The encoder replaces what it cannot encode, and does not fail.
	blob, _ := unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewEncoder().Bytes([]byte(s))
	return blob
}

func fromUTF16(blob []byte) string { return string(text.Decode(append([]byte{0xff, 0xfe}, blob...))) }

// decodeBlob reads a secret in either encoding, without what shells and C programs add to it.
func decodeBlob(blob []byte) (string, text.Encoding) {
	encoding, s := text.EncodingOf(blob), string(text.Decode(blob))
	if encoding == text.Plain && len(blob) > 1 && blob[1] == 0 {
		encoding, s = text.UTF16LE, fromUTF16(blob)
	}
	return strings.Trim(s, "\x00\r\n\t "+text.BOM), encoding
}

func (v vaultContents) get(target string) (machine.Credential, bool) {
	return machine.FindCredential(v.credentials, target)
}

// pairName returns the name that a target belongs to, if it is half of a pair.
func pairName(target string) (string, bool) {
	if match := pairTarget.FindStringSubmatch(target); match != nil {
		return match[1], true
	}
	return target, false
}

// pairTarget allows for Conjur Cloud's authenticator, and for a keychain_namespace.
var pairTarget = regexp.MustCompile(
	`(?s)^(.*/authn(?:-cloud/[^:]*)?(?::[^/]+)?)(?:` + loginSuffix + `|` + keySuffix + `)$`)

func (v vaultContents) entries() []entry {
	var entries []entry
	for _, c := range v.credentials {
		name, isPair := pairName(c.Target)
		e := entry{name: name, isPair: isPair, endsAtLogoff: c.EndsAtLogoff, Identity: Identity{Login: c.User}}
		if isPair {
			login, _ := v.get(name + loginSuffix)
			key, hasKey := v.get(name + keySuffix)
			if hasKey && key.Target != c.Target {
				continue // The pair is listed with its other half.
			}
			e.Login, _ = decodeBlob(login.Blob)
			c.Blob, e.endsAtLogoff = key.Blob, login.EndsAtLogoff || key.EndsAtLogoff
		}
		key, encoding := decodeBlob(c.Blob)
		e.Key, e.encoding, e.garbled = key, encoding, !isPrintableASCII(key)
		if !c.Foreign && !strings.HasPrefix(name, plan.VaultBackupPrefix) {
			entries = append(entries, e)
		}
	}
	return entries
}

func (vaultContents) parseError() error { return nil }

// stored returns the credentials that make up an entry.
func (v vaultContents) stored(e entry) []machine.Credential {
	targets := []string{e.name}
	if e.isPair {
		targets = []string{e.name + loginSuffix, e.name + keySuffix}
	}
	var credentials []machine.Credential
	for _, target := range targets {
		if c, ok := v.get(target); ok {
			credentials = append(credentials, c)
		}
	}
	return credentials
}

// wanted returns the credentials that give the readers an identity.
func (v vaultContents) wanted(id Identity) []machine.Credential {
	name := v.names()[0]
	if v.writesPair() {
		// The key comes last: half a pair that holds none keeps no enrolment from going on.
		return []machine.Credential{
			{Target: name + loginSuffix, User: "login", Blob: []byte(id.Login)},
			{Target: name + keySuffix, User: "password", Blob: []byte(id.Key)},
		}
	}
	return []machine.Credential{{Target: name, User: id.Login, Blob: utf16Blob(id.Key)}}
}

// put keeps old keys first, then writes and reads back, and removes entries last.
func (v vaultContents) put(e edit) (contents, []step, error) {
	if err := v.checkCollision(e); err != nil {
		return nil, nil, err
	}
	w := v.writer()
	wanted := v.wanted(e.Identity)
	var dropped []entry
	for _, old := range e.own {
		replaced := strings.EqualFold(old.name, v.names()[0]) && old.isPair == v.writesPair()
		if !replaced && !v.isInTheWay(old, e, wanted[0]) {
			continue
		}
		if old.holdsOtherKey(e.Identity) {
			w.backUp(old)
		}
		if !replaced {
			dropped = append(dropped, old)
		}
	}
	for _, c := range wanted {
		w.write(c, e.Login)
	}
	for _, old := range dropped {
		for _, c := range slices.Backward(v.stored(old)) {
			w.delete(c.Target, "a client could read it in place of the identity, or after its key is replaced")
		}
	}
	return w.vaultContents, w.plan.Steps(), w.err
}

func (v vaultContents) isInTheWay(old entry, e edit, wanted machine.Credential) bool {
	if v.writesPair() {
		return old.Identity != e.Identity && old.kinship >= appliance.HostPort
	}
	if !v.readers.puppetAccepts(old.name, Vault) {
		return old.Identity != e.Identity && old.kinship >= appliance.HostPort ||
			e.tidy && old.kinship > appliance.Variant
	}
	c := v.stored(old)[0]
	return e.tidy || isStaged(old.name) || c.User != wanted.User || !bytes.Equal(c.Blob, wanted.Blob)
}

// isStaged recognises the copy that bridges a change of case. conjur-puppet finds that
// spelling too, and nobody else writes it.
func isStaged(name string) bool { return strings.HasSuffix(name, "/authn/") }

func (v vaultContents) remove(entries []entry) ([]step, error) {
	w := v.writer()
	for _, e := range entries {
		for _, c := range v.stored(e) {
			w.delete(c.Target, e.Login)
		}
	}
	if v.options.Name == "" {
		w.err = cmp.Or(w.err, v.removeBackups(w.plan, v, everyEntry, "an old key"))
	}
	return w.plan.Steps(), w.err
}

func (v vaultContents) checkWritable() error {
	c := machine.Credential{Target: "nodetrust-probe", User: "nodetrust", Blob: utf16Blob(strings.Repeat("0", 64))}
	return cmp.Or(v.m.WriteCredential(c), v.m.Vault.Delete(c.Target))
}

// vaultWriter collects steps, and keeps its contents as they will leave the vault.
type vaultWriter struct {
	vaultContents
	plan *plan.Plan
	// err is the first failure to read what a step would replace.
	err error
}

func (v vaultContents) writer() *vaultWriter {
	return &vaultWriter{vaultContents: vaultContents{v.scope, slices.Clone(v.credentials)}, plan: plan.New(v.m)}
}

func (w *vaultWriter) forget(target string) {
	w.credentials = where(w.credentials, func(c machine.Credential) bool {
		return c.Foreign || !strings.EqualFold(c.Target, target)
	})
}

func (w *vaultWriter) remember(c machine.Credential) {
	w.forget(c.Target)
	w.credentials = append(w.credentials, c)
}

func (w *vaultWriter) add(action plan.Action, c machine.Credential, detail string) {
	w.remember(c)
	w.err = cmp.Or(w.err, w.plan.WriteCredential(action, c, detail))
}

func (w *vaultWriter) delete(target, detail string) {
	w.forget(target)
	w.err = cmp.Or(w.err, w.plan.DeleteCredential(target, detail))
}

func (w *vaultWriter) write(c machine.Credential, detail string) {
	switch old, exists := w.get(c.Target); {
	case !exists:
		w.add(plan.Create, c, detail)
	case old.Target != c.Target && !w.writesPair():
		w.makeAnew(old, c, detail, "the letter case of its name hides it from conjur-puppet")
	case old.EndsAtLogoff:
		w.makeAnew(old, c, detail, "it lasts only for this logon")
	case old.User != c.User || !bytes.Equal(old.Blob, c.Blob):
		w.add(plan.Replace, c, detail)
	}
}

// makeAnew deletes the old entry first, since a write changes neither the case of a name nor, under Wine,
// how long an entry lasts. A copy bridges the gap.
func (w *vaultWriter) makeAnew(old, c machine.Credential, detail, why string) {
	bridge := c
	bridge.Target += "/"
	w.add(plan.Create, bridge, "a copy, while the entry is recreated")
	w.delete(old.Target, why)
	w.add(plan.Create, c, detail)
	w.delete(bridge.Target, "the copy")
}

// backUp keeps the last key that each name held, in the vault.
func (w *vaultWriter) backUp(e entry) {
	for _, c := range w.stored(e) {
		original := c.Target
		c.Target, c.User, c.NullUser = plan.VaultBackupPrefix+c.Target, cmp.Or(c.User, "unknown"), false
		c.EndsAtLogoff = false
		w.remember(c)
		w.err = cmp.Or(w.err, w.plan.BackUpCredential(original, c, "the old key of "+original))
	}
}
