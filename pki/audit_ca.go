package pki

import (
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/limit"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/keys"
)

const restoreCA = "restore the CA's directory from a backup; a new CA means enrolling every agent again"

func (a *auditor) ca(s site) {
	// A server that leaves signing to another can have the directory, with nothing in it.
	if entries, err := a.m.ReadDir(s.Path); err == nil && len(entries) == 0 && !s.named && a.options.Role != CA {
		a.Findings.Note(pkiNote, s.Path, s.Path+" is empty: this machine is not a CA, or not yet")
		return
	}
	t := &trust{
		auditor: a, cas: readCertificates(a.m, s.puppet.Get("cacert")), crls: readCRLs(a.m, s.puppet.Get("cacrl")),
		fixCAs:  "issue the CA's certificate again with the same key and subject, and hand the new bundle to the agents",
		fixCRLs: "sign the CRL again with its CA's key, keeping its entries",
	}
	a.authority = t.cas.items
	t.checkCAs()
	t.checkCRLs()
	t.needCRLs(t.cas.items)
	if path := a.m.Join(s.Path, "infra_crl.pem"); a.usesInfraCRL(s) {
		infra := *t
		infra.crls = readCRLs(a.m, path)
		infra.checkCRLs()
	}
	a.caKeys(s, t)
	issued := a.signedCertificates(s, t)
	a.eachPEM(s.puppet.Get("csrdir"), a.waitingRequest)
	a.serial(s, t, issued)
}

// usesInfraCRL reports whether the server hands out its second CRL, which is otherwise never read.
func (a *auditor) usesInfraCRL(s site) bool {
	if !s.puppet.HasServer {
		return false
	}
	path := a.m.Join(s.puppet.ServerDir(), "conf.d", "ca.conf")
	data, err := a.m.ReadFile(path, limit.Settings)
	if err != nil && !machine.IsAbsent(err) {
		a.Findings.CouldNotCheck(path, err)
	}
	return regexp.MustCompile(`(?m)^[^#/\n]*enable-infra-crl"?\s*[:=]\s*true`).Match(data)
}

func (a *auditor) caKeys(s site, t *trust) {
	matches := func(path string, key *keys.Key) {
		if key != nil && len(t.cas.items) > 0 && !slices.ContainsFunc(t.cas.items, func(ca certificate) bool { return ca.isFor(key) }) {
			a.Findings.Error(puppetKeyMismatch, path, fmt.Sprintf("%s is not the key of any certificate in %s", path, t.cas.path), restoreCA)
		}
	}
	matches(s.puppet.Get("cakey"), a.puppetKey(s.puppet.Get("cakey"), "", restoreCA))
	// The root's key is best kept offline, so it may be absent.
	if path := s.puppet.Get("rootkey"); a.m.MayExist(path) {
		matches(path, a.puppetKey(path, "", restoreCA))
	}
	switch public := readKeyFile(a.m, s.puppet.Get("capub")); {
	case a.unread(public):
	case public.damage != nil:
		a.Findings.Error(puppetKeyUnreadable, public.path, fmt.Sprintf("Puppet cannot load %s: %v", public.path, public.damage),
			"write it again: "+machine.Linux.Shell().Command("openssl", "pkey", "-pubout", "-in", s.puppet.Get("cakey"), "-out", public.path))
	default:
		matches(public.path, public.key)
	}
}

// waitingRequest checks a request that the CA has yet to sign.
func (a *auditor) waitingRequest(id, path string) {
	f := readKeyFile(a.m, path)
	if a.unread(f) {
		return
	}
	a.listRequest(id, f)
	if f.key == nil || f.key.Kind != keys.Request {
		a.Findings.Error(csrStale, path, path+" holds no request that the CA could sign", "remove it, and run that agent again")
	}
}

func (a *auditor) eachPEM(dir string, visit func(id, path string)) {
	entries, err := a.m.ReadDir(dir)
	if err != nil && !machine.IsAbsent(err) {
		a.Findings.CouldNotCheck(dir, err)
	}
	for i, entry := range entries {
		if id, ok := strings.CutSuffix(entry.Name, ".pem"); ok && entry.Kind != machine.Directory {
			a.m.Report("reading "+dir, i)
			visit(id, a.m.Join(dir, entry.Name))
		}
	}
}

// signedCertificates checks what the CA has issued, and returns the serials that it has used.
func (a *auditor) signedCertificates(s site, t *trust) []*big.Int {
	var serials []*big.Int
	holders := map[string]certificate{}
	a.eachPEM(s.puppet.Get("signeddir"), func(id, path string) {
		clean := "clean it, and enrol that agent again if it still exists: " + machine.Linux.Shell().Command("puppetserver", "ca", "clean", "--certname", id)
		b := readCertificates(a.m, path)
		if !usable(a, b, certMissing, "a signed certificate", clean) {
			return
		}
		c := b.items[0]
		issuer, found := t.issuerOf(c)
		if !found {
			t.checkIssuer(c, clean)
		} else if other, repeated := holders[c.Issuer.String()+c.SerialNumber.String()]; repeated && !other.Equal(c.Certificate) {
			a.Findings.Error(caSerial, path, fmt.Sprintf("%s has the serial %#x, as %s has; revoking one revokes both", c.name(), c.SerialNumber, other.name()), clean)
		} else {
			holders[c.Issuer.String()+c.SerialNumber.String()] = c
			serials = append(serials, c.SerialNumber)
		}
		// Revoking leaves the file, and is no fault of the CA's.
		if found && t.revokedBy(issuer, c) {
			a.Counts.Certificates++
			a.listCertificate(c, id, revoked)
			a.Findings.Note(certRevoked, path, fmt.Sprintf("the certificate %s is revoked", c.name()))
			return
		}
		a.certificateDates(c, clean)
		a.listCertificate(c, id, signed)
		if c.Subject.CommonName != id {
			a.Findings.Error(certName, path, fmt.Sprintf("%s holds the certificate of %s", path, c.Subject.CommonName), clean)
		}
	})
	return serials
}

// serial checks that the next serial number is one that was never given out.
func (a *auditor) serial(s site, t *trust, used []*big.Int) {
	read := func(setting string) ([]string, bool) {
		data, err := a.m.ReadFile(s.puppet.Get(setting), limit.Document)
		if err != nil && !machine.IsAbsent(err) {
			a.Findings.CouldNotCheck(s.puppet.Get(setting), err)
		}
		return text.Lines(data), err == nil || machine.IsAbsent(err)
	}
	inventory, _ := read("cert_inventory")
	for _, line := range inventory {
		if field, _, _ := strings.Cut(line, " "); strings.HasPrefix(field, "0x") {
			if n, ok := new(big.Int).SetString(field, 0); ok {
				used = append(used, n)
			}
		}
	}
	if len(t.cas.items) > 0 {
		for _, list := range t.crlsOf[t.cas.items[0]] {
			for _, entry := range list.TBSCertList.RevokedCertificates {
				used = append(used, entry.SerialNumber)
			}
		}
	}
	lines, known := read("serial")
	highest := slices.MaxFunc(append(used, new(big.Int)), (*big.Int).Cmp)
	path := s.puppet.Get("serial")
	fix := fmt.Sprintf("stop the server, and write %04X to %s", new(big.Int).Add(highest, big.NewInt(1)), path)
	switch next, ok := new(big.Int).SetString(strings.TrimSpace(strings.Join(lines, " ")), 16); {
	case !known:
	case !ok:
		a.Findings.Error(caSerial, path, path+" is missing, or is not one hexadecimal number", fix)
	case len(used) > 0 && next.Cmp(highest) <= 0:
		a.Findings.Error(caSerial, path, fmt.Sprintf("the next serial is %#x, but %#x is already given out; the CA will reuse a serial, and revoking one certificate will revoke two", next, highest), fix)
	}
}
