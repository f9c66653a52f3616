package pki

import (
	"bytes"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/limit"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/keys"
)

// hostFiles are the paths of an agent's own key, certificate and request.
type hostFiles struct{ key, cert, request string }

func (a *auditor) agent(s site) {
	// Puppet stops at its settings, and which files it would read afterwards is not known.
	if s.puppet.Broken && !s.named {
		return
	}
	// A Puppet that only applies local manifests has no certificate, and needs none.
	isUsed := len(hostNames(a.m, s.puppet)) > 0 || slices.ContainsFunc([]string{"hostcert", "hostprivkey", "localcacert"}, func(setting string) bool {
		return a.m.MayExist(s.puppet.Get(setting))
	})
	if !isUsed && !s.named {
		a.Findings.Note(pkiNote, s.Path, s.Path+" holds no keys: this Puppet has never asked a server for a certificate")
		return
	}
	if s.ID == "" {
		a.Findings.CouldNotCheck(s.Path, fmt.Errorf("neither the settings nor the files of %s tell the certname; give --certname", s.Path))
		return
	}
	t := &trust{
		auditor: a, cas: readCertificates(a.m, s.puppet.Get("localcacert")), crls: readCRLs(a.m, s.puppet.Get("hostcrl")),
		fixCAs:  "replace " + s.puppet.Get("localcacert") + " with the CA's ca_crt.pem, fetched over a channel that you trust",
		fixCRLs: "replace " + s.puppet.Get("hostcrl") + " with the CA's current ca_crl.pem, or remove it so that the agent fetches it",
	}
	t.checkCAs()
	revocation := strings.ToLower(s.puppet.Get("certificate_revocation"))
	if revocation != "false" {
		t.checkCRLs()
	}
	reissue := "on the CA: " + machine.Linux.Shell().Command("puppetserver", "ca", "clean", "--certname", s.ID) + "; here: puppet ssl clean; then run the agent"
	files, name := a.hostFiles(s, reissue)
	if name != s.ID && !strings.EqualFold(name, s.ID) {
		return
	}
	key := a.puppetKey(files.key, s.puppet.Get("passfile"), "restore it, or enrol again: "+reissue)
	waiting := a.request(s, files, key, reissue)
	certs := readCertificates(a.m, files.cert)
	if certs.absent && waiting {
		a.Findings.Error(certMissing, files.cert, files.cert+" is missing: the request has not been signed yet",
			"compare the request's fingerprint, then on the CA: "+machine.Linux.Shell().Command("puppetserver", "ca", "sign", "--certname", s.ID))
		return
	}
	if certs.absent && key != nil && len(t.cas.items) > 0 {
		a.Findings.Error(certTaken, files.cert, "the agent has a key and has reached its CA, but has neither a certificate nor a waiting request. "+
			"Most likely the host was rebuilt, and the CA still holds a certificate or request for "+s.ID+" with the old key; running the agent does not cure that",
			"run the agent once. If it says that the certificate does not match its private key, or that the name is taken, and no other host uses this name, run on the CA: "+
				machine.Linux.Shell().Command("puppetserver", "ca", "clean", "--certname", s.ID))
		return
	}
	if !usable(a, certs, certMissing, "the agent's certificate", "run the agent, which asks the CA for it") {
		return
	}
	host := certs.items[0]
	for _, c := range certs.items {
		a.certificateDates(c, "enrol again: "+reissue)
	}
	a.hostCertificate(s, t, host, key, reissue)
	for _, c := range certs.items[1:] {
		t.checkIssuer(c, "leave only the agent's own certificate in "+c.path)
	}
	chain := t.chainOf(host)
	if revocation == "leaf" {
		chain = chain[:min(len(chain), 1)]
	}
	if revocation != "false" {
		t.needCRLs(chain)
	}
}

// hostFiles finds the agent's files, and the name that they are for. Ones that differ from the
// certname in case are a fault, and are then audited in its place.
func (a *auditor) hostFiles(s site, reissue string) (hostFiles, string) {
	files := hostFiles{s.puppet.Get("hostprivkey"), s.puppet.Get("hostcert"), s.puppet.Get("hostcsr")}
	if a.m.MayExist(files.cert) {
		return files, s.ID
	}
	others := slices.DeleteFunc(hostNames(a.m, s.puppet), func(name string) bool { return name == s.ID })
	if i := slices.IndexFunc(others, func(name string) bool { return strings.EqualFold(name, s.ID) }); i >= 0 && !a.m.MayExist(files.key) {
		a.Findings.Error(certName, s.Path, fmt.Sprintf("the files are named %s.pem, and Puppet looks for %s.pem; it will make a new key and request", others[i], s.ID), "enrol again: "+reissue)
		for _, path := range []*string{&files.key, &files.cert, &files.request} {
			*path = a.m.Join(a.m.Dir(*path), others[i]+".pem")
		}
		return files, others[i]
	}
	// A run of the agent makes a key for the new name, so only a certificate tells which name was enrolled.
	enrolled := slices.DeleteFunc(slices.Clone(others), func(name string) bool { return !a.m.Exists(a.m.Join(s.puppet.Get("certdir"), name+".pem")) })
	if len(enrolled) > 0 {
		others = enrolled
	} else if len(others) == 0 || a.m.MayExist(files.key) {
		return files, s.ID
	}
	where := "under [main] in " + s.puppet.File
	if origin := s.puppet.Origin("certname"); strings.HasPrefix(origin, s.puppet.File) {
		where = "at " + origin
	}
	a.Findings.Error(certName, s.Path, fmt.Sprintf("the certname is %s, but %s holds the files of %s, so the host was probably renamed or cloned; the agent has no certificate under its new name", s.ID, s.Path, text.Join(others)),
		fmt.Sprintf("to enrol under the new name, run the agent and sign its request. If the host was only renamed, keep its identity with this line %s: certname = %s", where, a.m.Shell().Quote(strings.ToLower(others[0]))))
	return files, others[0]
}

// puppetKey checks that a private key loads, and returns it if so.
func (a *auditor) puppetKey(path, passfile, fix string) *keys.Key {
	f := readKeyFile(a.m, path)
	if errors.Is(f.damage, keys.ErrEncrypted) && passfile != "" && a.m.MayExist(passfile) {
		passphrase, err := a.m.ReadFile(passfile, limit.Key)
		if f.key, f.damage = keys.Parse(f.data, func() ([]byte, error) { return bytes.TrimRight(passphrase, "\r\n"), nil }); err != nil {
			f.unread = err
		}
	}
	switch {
	case a.unread(f):
		return nil
	case !f.exists():
		a.Findings.Error(puppetKeyMissing, path, path+", the private key, is missing", fix)
	case f.key == nil:
		a.Findings.Error(puppetKeyUnreadable, path, fmt.Sprintf("Puppet cannot load %s: %v", path, f.damage), fix)
	case f.key.Kind != keys.Private && f.key.Kind != keys.EncryptedPrivate:
		a.Findings.Error(puppetKeyUnreadable, path, fmt.Sprintf("%s holds %s, not a private key", path, f.key.Kind.Describe()), fix)
	case f.key.Has(keys.UTF16, keys.EscapedNewline, keys.OneLine, keys.BareCR, keys.Indented, keys.OpenSSH):
		a.Findings.Error(puppetKeyUnreadable, path, fmt.Sprintf("Puppet cannot load %s: it has %s", path, f.key.DescribeDefects()), a.normalizeCommand(f))
	}
	return f.key
}

// request checks the agent's own copy of its request, and reports whether there is one.
func (a *auditor) request(s site, files hostFiles, key *keys.Key, reissue string) bool {
	f := readKeyFile(a.m, files.request)
	if a.unread(f) || !f.exists() {
		return false
	}
	a.listRequest(s.ID, f)
	// Once there is a certificate, Puppet never looks at the request again.
	if !a.m.Exists(files.cert) && (f.key == nil || key != nil && !f.key.Same(key)) {
		a.Findings.Error(csrStale, f.path, f.path+" is not a request for the key that the agent has now; a certificate signed from it will not match", "enrol again: "+reissue)
	}
	return true
}

func (a *auditor) listRequest(id string, f keyFile) {
	a.Counts.Requests++
	if a.options.List {
		a.Keys = append(a.Keys, ListedKey{Tool: Puppet, ID: id, State: requested, Fingerprint: f.puppetFingerprint(), Path: f.path})
	}
}

func (c certificate) isFor(key *keys.Key) bool {
	spki, err := x509.MarshalPKIXPublicKey(c.PublicKey)
	return err == nil && bytes.Equal(spki, key.SPKI())
}

func (a *auditor) hostCertificate(s site, t *trust, host certificate, key *keys.Key, reissue string) {
	reissue = "enrol again: " + reissue
	a.listCertificate(host, s.ID, local)
	if key != nil && !host.isFor(key) {
		a.Findings.Error(puppetKeyMismatch, host.path, fmt.Sprintf("the certificate %s does not match its private key", host.name()), "restore the key that it was issued for, or "+reissue)
	}
	if host.Subject.CommonName != s.ID {
		a.Findings.Error(certName, host.path, fmt.Sprintf("the certificate is for %s, and the certname is %s; the server answers 403", host.Subject.CommonName, s.ID), reissue)
	}
	if t.isRevoked(host) {
		a.Findings.Error(certRevoked, host.path, fmt.Sprintf("the certificate %s is revoked", host.name()), reissue)
	}
	trusted := t.checkIssuer(host, t.fixCAs+", or "+reissue)
	if trusted && len(a.authority) > 0 && !slices.ContainsFunc(a.authority, func(ca certificate) bool { return ca.signed(host) }) {
		a.Findings.Error(certUntrusted, host.path, fmt.Sprintf("the certificate %s was not signed by the CA in %s: the whole ssldir is from an earlier or another CA", host.name(), a.authority[0].path), reissue)
	}
}
