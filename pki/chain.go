package pki

import (
	"fmt"
	"slices"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/text"
)

// trust is a CA bundle and its CRLs: what an agent verifies with, or a CA signs under.
type trust struct {
	*auditor
	cas  bundle[certificate]
	crls bundle[crl]
	// crlsOf holds, for each CA, the lists that it signed.
	crlsOf map[certificate][]crl
	// The next steps for a fault in either file.
	fixCAs, fixCRLs string
}

// usable reports a bundle that is absent, damaged or unread, and whether it has any items.
func usable[T any](a *auditor, b bundle[T], id finding.ID, what, fix string) bool {
	switch {
	case b.unread != nil:
		a.Findings.CouldNotCheck(b.path, b.unread)
	case b.absent:
		a.Findings.Error(id, b.path, fmt.Sprintf("%s, %s, is missing", b.path, what), fix)
	case b.damage != nil:
		a.Findings.Error(id, b.path, fmt.Sprintf("%s, %s, cannot be loaded: %v", b.path, what, b.damage), fix)
	}
	return len(b.items) > 0
}

// checkCAs checks the dates, issuer and signature of every certificate in the bundle.
func (t *trust) checkCAs() {
	usable(t.auditor, t.cas, certMissing, "the CA bundle", t.fixCAs)
	for _, ca := range t.cas.items {
		t.certificateDates(ca, t.fixCAs)
		t.listCertificate(ca, ca.Subject.CommonName, trusted)
		t.checkIssuer(ca, t.fixCAs)
	}
}

// checkCRLs does the same for every list, and finds the CAs that are revoked.
func (t *trust) checkCRLs() {
	t.crlsOf = map[certificate][]crl{}
	usable(t.auditor, t.crls, crlMissing, "the CRL bundle", t.fixCRLs)
	for _, list := range t.crls.items {
		t.Counts.CRLs++
		t.dates(crlDates, Expiry{Path: list.path, Name: list.issuer(), NotAfter: list.TBSCertList.NextUpdate}, list.TBSCertList.ThisUpdate, t.fixCRLs)
		signed := false
		for _, ca := range t.cas.items {
			if list.signedBy(ca) {
				t.crlsOf[ca], signed = append(t.crlsOf[ca], list), true
			}
		}
		if !signed && len(t.cas.items) > 0 {
			t.Findings.Error(crlUntrusted, list.path, fmt.Sprintf("the CRL of %s %s", list.issuer(), t.whyUntrusted(list.issuer())), t.fixCRLs)
		}
	}
	for _, ca := range t.cas.items {
		if t.isRevoked(ca) {
			t.Findings.Error(certRevoked, ca.path, fmt.Sprintf("the CA certificate %s is revoked, and with it all that it signed", ca.name()), t.fixCAs)
		}
	}
}

func (t *trust) issuerOf(c certificate) (certificate, bool) {
	// A root's own signature is taken on trust, but for one that names itself falsely.
	i := slices.IndexFunc(t.cas.items, func(ca certificate) bool {
		return (ca.IsCA || ca.Version == 1 || ca == c) && ca.signed(c)
	})
	if i < 0 {
		return certificate{}, false
	}
	return t.cas.items[i], true
}

func (t *trust) checkIssuer(c certificate, fix string) bool {
	_, found := t.issuerOf(c)
	if !found && len(t.cas.items) > 0 {
		t.Findings.Error(certUntrusted, c.path, fmt.Sprintf("the certificate %s %s", c.name(), t.whyUntrusted(c.Issuer.String())), fix)
	}
	return found
}

func (t *trust) whyUntrusted(issuer string) string {
	if slices.ContainsFunc(t.cas.items, func(ca certificate) bool { return ca.name() == issuer }) {
		return fmt.Sprintf("was not signed by the %s in %s: it is from another CA of the same name, or was altered", issuer, t.cas.path)
	}
	return fmt.Sprintf("is issued by %s, which is not in %s", issuer, t.cas.path)
}

func (t *trust) isRevoked(c certificate) bool {
	issuer, found := t.issuerOf(c)
	return found && t.revokedBy(issuer, c)
}

func (t *trust) revokedBy(issuer, c certificate) bool {
	return slices.ContainsFunc(t.crlsOf[issuer], func(l crl) bool { return l.revokes(c) })
}

// chainOf returns the CAs above c, nearest first.
func (t *trust) chainOf(c certificate) []certificate {
	var chain []certificate
	for issuer, found := t.issuerOf(c); found && !slices.Contains(chain, issuer); issuer, found = t.issuerOf(issuer) {
		chain = append(chain, issuer)
	}
	return chain
}

// needCRLs reports the CAs that have no list in the bundle.
func (t *trust) needCRLs(cas []certificate) {
	for _, ca := range cas {
		named := slices.ContainsFunc(t.crls.items, func(l crl) bool { return l.issuer() == ca.name() })
		if !named && len(t.crls.items) > 0 {
			t.Findings.Error(crlMissing, t.crls.path, fmt.Sprintf("%s has no CRL of %s, and Puppet wants one from each CA in the chain", t.crls.path, ca.name()), t.fixCRLs)
		}
	}
}

// dated names the findings about one kind of thing that has dates.
type dated struct {
	kind, phrase             string
	early, expired, expiring finding.ID
}

var (
	certDates = dated{"certificate", "the certificate", certNotYetValid, certExpired, certExpiring}
	crlDates  = dated{"crl", "the CRL of", crlNotYetValid, crlExpired, crlExpiring}
)

func (a *auditor) certificateDates(c certificate, fix string) {
	a.Counts.Certificates++
	a.dates(certDates, Expiry{Path: c.path, Name: c.name(), NotAfter: c.NotAfter}, c.NotBefore, fix)
}

func (a *auditor) dates(d dated, e Expiry, start time.Time, fix string) {
	const day = 24 * time.Hour
	now, what := a.options.At, d.phrase+" "+e.Name
	stamp := func(t time.Time) string { return t.UTC().Format(time.RFC3339) }
	if now.Before(start) {
		a.Findings.Error(d.early, e.Path, fmt.Sprintf("%s is not valid until %s, and it is %s", what, stamp(start), stamp(now)), "check the clocks of this machine and of the CA")
	}
	if e.NotAfter.IsZero() { // a CRL need not end
		return
	}
	e.Kind = d.kind
	a.Expiries = append(a.Expiries, e)
	if left := e.NotAfter.Sub(now); left < 0 {
		a.Findings.Error(d.expired, e.Path, fmt.Sprintf("%s expired on %s", what, stamp(e.NotAfter)), "check the clock first; then "+fix)
	} else if left < a.options.ExpiresIn {
		a.Findings.Warn(d.expiring, e.Path, fmt.Sprintf("%s expires in %s, on %s", what, text.Count(int(left/day), "day"), stamp(e.NotAfter)), fix)
	}
}

func (a *auditor) listCertificate(c certificate, id string, state State) {
	if a.options.List {
		a.Keys = append(a.Keys, ListedKey{Tool: Puppet, ID: id, State: state, Fingerprint: c.fingerprint(), Path: c.path})
	}
}
