package puppet

import (
	"fmt"
	"slices"
)

// chain is a CA bundle and its CRLs: what an agent verifies with, or a CA signs under.
type chain struct {
	cas  bundle[certificate]
	crls bundle[crl]
	// crlsOf holds, for each CA, the lists that it signed.
	crlsOf map[certificate][]crl
}

func newChain(cas bundle[certificate], crls bundle[crl]) chain {
	c := chain{cas: cas, crls: crls, crlsOf: map[certificate][]crl{}}
	for _, list := range crls.items {
		for _, ca := range cas.items {
			if list.signedBy(ca) {
				c.crlsOf[ca] = append(c.crlsOf[ca], list)
			}
		}
	}
	return c
}

func (c chain) issuerOf(child certificate) (certificate, bool) {
	// A root's own signature is taken on trust, but for one that names itself falsely.
	i := slices.IndexFunc(c.cas.items, func(ca certificate) bool {
		return (ca.IsCA || ca.Version == 1 || ca == child) && ca.signed(child)
	})
	if i < 0 {
		return certificate{}, false
	}
	return c.cas.items[i], true
}

// issuersOf returns the CAs above a certificate, nearest first.
func (c chain) issuersOf(child certificate) []certificate {
	var issuers []certificate
	for {
		issuer, found := c.issuerOf(child)
		if !found || slices.Contains(issuers, issuer) {
			return issuers
		}
		issuers, child = append(issuers, issuer), issuer
	}
}

func (c chain) isRevoked(child certificate) bool {
	issuer, found := c.issuerOf(child)
	return found && c.isRevokedBy(issuer, child)
}

func (c chain) isRevokedBy(issuer, child certificate) bool {
	return slices.ContainsFunc(c.crlsOf[issuer], func(l crl) bool { return l.revokes(child) })
}

// whyUntrusted ends a sentence about something that no CA of the bundle has signed.
func (c chain) whyUntrusted(issuer string) string {
	if slices.ContainsFunc(c.cas.items, func(ca certificate) bool { return ca.name() == issuer }) {
		return fmt.Sprintf("was not signed by the %s in %s: it is from another CA of the same name, or was altered",
			issuer, c.cas.path)
	}
	return fmt.Sprintf("is issued by %s, which is not in %s", issuer, c.cas.path)
}
