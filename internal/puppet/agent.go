package puppet

import (
	"bytes"
	"cmp"
	"errors"

	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text/limit"
	"github.com/nodetrust/nodetrust/keys"
)

// credentials are what an agent holds. What is absent or does not load is nil.
type credentials struct {
	trusted chain
	key     *keys.Key
	certs   []certificate
	request keydir.File
	// unread is why the key or the certificate could not be read.
	unread error
}

func (d directory) readCredentials(m *machine.Machine) credentials {
	key := readPrivateKey(m, d.config.Get("hostprivkey"), d.config.Get("passfile"))
	certs := readBundle(m, d.config.Get("hostcert"), parseCertificates)
	return credentials{
		trusted: d.readTrusted(m), key: key.Key, certs: certs.items, request: keydir.Read(m, d.config.Get("hostcsr")),
		unread: cmp.Or(key.Unread, certs.unread),
	}
}

// readTrusted reads an agent's CA bundle, and its CRLs unless it has revocation turned off.
func (d directory) readTrusted(m *machine.Machine) chain {
	var crls bundle[crl]
	if d.revocation() != revocationOff {
		crls = readBundle(m, d.config.Get("hostcrl"), parseCRLs)
	}
	return newChain(readBundle(m, d.config.Get("localcacert"), parseCertificates), crls)
}

// readOwnChain reads a CA's bundle and CRLs.
func (d directory) readOwnChain(m *machine.Machine) chain {
	return newChain(readBundle(m, d.config.Get("cacert"), parseCertificates),
		readBundle(m, d.config.Get("cacrl"), parseCRLs))
}

// readPrivateKey reads a key, with the passphrase in passfile if it needs one. passfile may be empty.
func readPrivateKey(m *machine.Machine, path, passfile string) keydir.File {
	f := keydir.Read(m, path)
	if errors.Is(f.Damage, keys.ErrEncrypted) && passfile != "" && m.MayExist(passfile) {
		var passphrase []byte
		passphrase, f.Unread = m.ReadFile(passfile, limit.Key)
		f.Key, f.Damage = keys.Parse(f.Data, func() ([]byte, error) { return bytes.TrimRight(passphrase, "\r\n"), nil })
	}
	return f
}

// hasKeys reports whether the agent has ever asked a server for a certificate.
// A Puppet that only applies local manifests has not, and needs none.
func (d directory) hasKeys(m *machine.Machine) bool {
	mayExist := func(setting string) bool { return m.MayExist(d.config.Get(setting)) }
	return len(hostNames(m, d.config)) > 0 || mayExist("hostcert") || mayExist("hostprivkey") || mayExist("localcacert")
}

// keyFingerprint is the SHA-256 of a public key, which stays the same when its certificate is renewed.
func keyFingerprint(key *keys.Key) string {
	if key == nil {
		return ""
	}
	spki, _ := key.Fingerprint(keys.SPKIStyle, keys.SHA256) // every key has one
	return spki
}
