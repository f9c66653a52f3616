package puppet

import (
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
)

// While agents move to a new CA, its bundle also has the chain of the earlier one.

// isEarlierCA reports whether a certificate of a CA's bundle is outside the chain of the first, which signs.
func isEarlierCA(ca certificate, cas []certificate) bool {
	issuers := newChain(bundle[certificate]{items: cas}, bundle[crl]{}).issuersOf(cas[0])
	return !ca.hasKeyOf(cas[0]) && !slices.ContainsFunc(issuers, ca.hasKeyOf)
}

// reportEarlierCA says what the server does not: it writes each revocation to the signing CA's list, where it does
// nothing to a certificate from another issuer.
func (s *signedAudit) reportEarlierCA() {
	cas := s.own.cas.items
	if !slices.ContainsFunc(cas, func(ca certificate) bool { return isEarlierCA(ca, cas) }) {
		return
	}
	s.Findings.Add(finding.KeyNote, s.own.cas.path,
		"the bundle "+s.own.cas.path+" also has an earlier CA. Revoking or cleaning a certificate of that CA has no "+
			"effect: its agent gets catalogs for as long as that CA is in the bundle", nil)
	for _, c := range s.fromOtherIssuers {
		_, isReused := s.bySerial[cas[0].name()+c.SerialNumber.String()]
		if !isReused && s.own.isRevokedBy(cas[0], c) {
			s.Findings.AddAs(finding.Warning, finding.PuppetCertRevoked, c.path,
				fmt.Sprintf("revoking %s has had no effect. Its serial number is in the CRL of %s, but it was issued "+
					"by %s, so it still gets catalogs", c.name(), cas[0].name(), c.Issuer),
				finding.Decide("to shut it out now, deny its certname in auth.conf. To shut it out for good, move the "+
					"other agents to the new CA, and take the earlier one out of the bundle"))
		}
	}
}
