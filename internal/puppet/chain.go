package puppet

import (
	"fmt"
	"slices"
	"time"

	"github.com/nodetrust/nodetrust/keys"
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

// pathOf returns a server's certificate and the CAs above it, or nothing if they do not lead to a trusted one.
// The server may have sent CAs that stand between its certificate and the bundle.
func (c chain) pathOf(presented []certificate) []certificate {
	if len(presented) == 0 || checkSizeLimits(presented, nil) != nil {
		return nil
	}
	path := presented[:1:1]
	for range presented {
		last := path[len(path)-1]
		if issuers := c.issuersOf(last); len(issuers) > 0 {
			return append(path, issuers...)
		}
		i := slices.IndexFunc(presented[1:], func(ca certificate) bool { return ca.IsCA && ca.signed(last) })
		if i < 0 {
			break
		}
		path = append(path, presented[1+i])
	}
	return nil
}

// verifies reports whether an agent with this chain would take these certificates as proof that a server is host.
func (c chain) verifies(presented []certificate, host string, at time.Time) bool {
	path := c.pathOf(presented)
	isUnusable := func(link certificate) bool { return !link.period().holds(at) || c.isRevoked(link) }
	return len(path) > 0 && path[0].isForHost(host) && path[0].mayServe() && !slices.ContainsFunc(path, isUnusable)
}

// vouchesFor reports whether a certificate is for that certname and key, is from one of the CAs, and is not revoked.
func (c chain) vouchesFor(host certificate, certname string, key *keys.Key) bool {
	issuer, isTrusted := c.issuerOf(host)
	return isTrusted && key != nil && host.isFor(key) && host.Subject.CommonName == certname &&
		!c.isRevokedBy(issuer, host)
}

func (c chain) hasCANamed(name string) bool {
	return slices.ContainsFunc(c.cas.items, func(ca certificate) bool { return ca.name() == name })
}

// hasOnlyCRLOfIssuer reports whether the bundle lacks the CA above a certificate, though that CA's list is there.
func (c chain) hasOnlyCRLOfIssuer(child certificate) bool {
	issuer := child.Issuer.String()
	return !c.hasCANamed(issuer) && slices.ContainsFunc(c.crls.items, func(l crl) bool { return l.issuer() == issuer })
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
	if c.hasCANamed(issuer) {
		return fmt.Sprintf("was not signed by the %s in %s. It comes from a different CA with the same name, or was "+
			"altered",
			issuer, c.cas.path)
	}
	return fmt.Sprintf("was issued by %s, which is not in %s", issuer, c.cas.path)
}
