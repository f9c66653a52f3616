package puppet

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/text"
)

// checkLoads reports a bundle that is absent, damaged or unread, and whether it has any items.
func checkLoads[T any](a *auditor, b bundle[T], id finding.ID, what string, remedy *finding.Remedy) bool {
	switch {
	case b.unread != nil:
		a.Findings.CouldNotCheck(b.path, b.unread)
	case b.isAbsent:
		a.Findings.Add(id, b.path, fmt.Sprintf("%s is missing (%s)", what, b.path), remedy)
	case b.damage != nil:
		a.Findings.Add(id, b.path,
			fmt.Sprintf("%s (%s) cannot be loaded: %v", what, b.path, b.damage), remedy)
	}
	return len(b.items) > 0
}

// caEvidence is the kinds under which the certificates of a bundle, and their keys, are recorded.
type caEvidence struct{ certificate, key finding.EvidenceKind }

var (
	trustedCAs = caEvidence{finding.TrustedCA, finding.TrustedCAKey}
	ownCAs     = caEvidence{finding.CACertificate, finding.CAKey}
)

// checkCAs checks the dates, issuer, signature and revocation of every certificate in the bundle.
func (a *auditor) checkCAs(
	c chain, kinds caEvidence, remedy *finding.Remedy, renewal func(certificate) *finding.Remedy,
) {
	checkLoads(a, c.cas, finding.PuppetCertMissing, "the CA bundle", remedy)
	for _, ca := range c.cas.items {
		a.checkCertificateDates(ca, renewal(ca))
		a.listCertificate(ca.Subject.CommonName, keydir.Trusted, ca)
		a.record(kinds.certificate, ca.Subject.CommonName, ca.fingerprint(), ca.path)
		a.record(kinds.key, ca.Subject.CommonName, ca.keyFingerprint(), ca.path)
		a.checkIssuer(c, ca, remedy)
		if c.isRevoked(ca) {
			a.Findings.Add(finding.PuppetCertRevoked, ca.path,
				fmt.Sprintf("the CA certificate %s is revoked, so no certificate that it signed is trusted",
					ca.name()), remedy)
		}
	}
}

// checkCRLs checks the dates and the signature of every list.
func (a *auditor) checkCRLs(c chain, remedy *finding.Remedy, renewal func(crl) *finding.Remedy) {
	checkLoads(a, c.crls, finding.PuppetCRLMissing, "the CRL bundle", remedy)
	for _, list := range c.crls.items {
		a.Counts.CRLs++
		end := keydir.Expiry{Path: list.path, Name: list.issuer(), NotAfter: list.TBSCertList.NextUpdate}
		a.checkDates(crlDates, list.TBSCertList.ThisUpdate, end, renewal(list))
		if len(c.cas.items) > 0 && !slices.ContainsFunc(c.cas.items, list.signedBy) {
			a.Findings.Add(finding.PuppetCRLUntrusted, list.path,
				fmt.Sprintf("the CRL of %s %s", list.issuer(), c.whyUntrusted(list.issuer())), remedy)
		}
	}
}

func (a *auditor) checkIssuer(c chain, child certificate, remedy *finding.Remedy) (isTrusted bool) {
	_, isTrusted = c.issuerOf(child)
	if !isTrusted && len(c.cas.items) > 0 {
		a.Findings.Add(finding.PuppetCertUntrusted, child.path,
			fmt.Sprintf("the certificate %s %s", child.name(), c.whyUntrusted(child.Issuer.String())), remedy)
	}
	return isTrusted
}

// requireCRLs reports the CAs that have no list in the bundle.
func (a *auditor) requireCRLs(c chain, cas []certificate, remedy *finding.Remedy) {
	for _, ca := range cas {
		isNamed := slices.ContainsFunc(c.crls.items, func(l crl) bool { return l.issuer() == ca.name() })
		if !isNamed && len(c.crls.items) > 0 {
			a.Findings.Add(finding.PuppetCRLMissing, c.crls.path,
				fmt.Sprintf("the file %s has no CRL of %s, and Puppet needs one from each CA in the chain", c.crls.path,
					ca.name()),
				remedy)
		}
	}
}

// datedKind names the findings about one kind of thing that has dates.
type datedKind struct {
	name, phrase                   string
	notYetValid, expired, expiring finding.ID
}

var (
	certificateDates = datedKind{"certificate", "the certificate",
		finding.PuppetCertNotYetValid, finding.PuppetCertExpired, finding.PuppetCertExpiring}
	crlDates = datedKind{"crl", "the CRL of",
		finding.PuppetCRLNotYetValid, finding.PuppetCRLExpired, finding.PuppetCRLExpiring}
)

func (a *auditor) checkCertificateDates(c certificate, renewal *finding.Remedy) {
	a.Counts.Certificates++
	a.checkDates(certificateDates, c.NotBefore, c.expiry(), renewal)
}

func (c certificate) expiry() keydir.Expiry {
	return keydir.Expiry{Path: c.path, Kind: certificateDates.name, Name: c.name(), NotAfter: c.NotAfter}
}

func (a *auditor) checkDates(kind datedKind, start time.Time, end keydir.Expiry, renewal *finding.Remedy) {
	now, what := a.options.At, kind.phrase+" "+end.Name
	if now.Before(start) {
		a.Findings.Add(kind.notYetValid, end.Path,
			fmt.Sprintf("%s is not valid until %s, and the time is now %s", what, text.Timestamp(start),
				text.Timestamp(now)),
			checkClocks)
	}
	if end.NotAfter.IsZero() { // a CRL need not end
		return
	}
	end.Kind = kind.name
	a.Expiries = append(a.Expiries, end)
	if left := end.NotAfter.Sub(now); left < 0 {
		a.Findings.Add(kind.expired, end.Path,
			fmt.Sprintf("%s expired on %s", what, text.Timestamp(end.NotAfter)),
			renewal.WithCaveat(strings.TrimSpace(finding.ClockCheck(now)+" "+renewal.Caveat)))
	} else if left < a.options.ExpiresIn {
		a.Findings.Add(kind.expiring, end.Path,
			fmt.Sprintf("%s expires in %s, on %s", what, text.Count(int(left/day), "day"),
				text.Timestamp(end.NotAfter)), renewal)
	}
}
