package puppet

import (
	"errors"
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/text/pemfile"
)

// What an agent takes from its CA without a fingerprint, because a key that it trusts has signed it.

// crlFaults are the findings about a file of CRLs that a fresh copy cures.
var crlFaults = []finding.ID{
	finding.PuppetCRLExpired, finding.PuppetCRLExpiring, finding.PuppetCRLNotYetValid,
	finding.PuppetCRLMissing, finding.PuppetCRLUntrusted,
}

// withRenewals returns the trusted certificates, each replaced by an offered one that has its name, key and
// issuer, and ends later.
func withRenewals(trusted, offered []certificate) []certificate {
	renewed := slices.Clone(trusted)
	for i, old := range trusted {
		for _, c := range offered {
			signedBoth := func(issuer certificate) bool { return issuer.signed(old) && issuer.signed(c) }
			isLater := c.NotAfter.After(renewed[i].NotAfter)
			if isLater && c.name() == old.name() && c.hasKeyOf(old) && c.IsCA == old.IsCA &&
				slices.ContainsFunc(trusted, signedBoth) {
				renewed[i] = c
			}
		}
	}
	return renewed
}

func hasRenewal(trusted, offered []certificate) bool {
	return !slices.Equal(withRenewals(trusted, offered), trusted)
}

// updateBundle puts the renewed certificates among those offered into a CA bundle, and leaves its others.
func (e editor) updateBundle(path string, offered []certificate) error {
	held := readBundle(e.Machine, path, parseCertificates)
	if held.damage != nil || !hasRenewal(held.items, offered) {
		return held.unread
	}
	return e.replace(held.file, encodeCertificates(withRenewals(held.items, offered)),
		"the CA's renewed certificates, which have the same keys")
}

var errOlderCRL = errors.New("the CA's CRL is older than the agent's, and lacks some of its revocations")

// withFreshCRLs returns, for each trusted CA, the offered list that it signed, or else the one that is held.
// It takes no offered list that it cannot check.
func (c chain) withFreshCRLs(offered []crl) (chain, error) {
	fresh := bundle[crl]{path: c.crls.path}
	for _, ca := range c.cas.items {
		lists := c.crlsOf[ca]
		if i := slices.IndexFunc(offered, func(list crl) bool { return list.signedBy(ca) }); i >= 0 {
			// Anyone can replay a list from before a revocation.
			isNewer := func(held crl) bool { return held.isNewerThan(offered[i]) }
			if len(offered[i].lacks(lists...)) > 0 && slices.ContainsFunc(lists, isNewer) {
				return c, errOlderCRL
			}
			lists = offered[i : i+1]
		}
		for _, list := range lists {
			if !slices.ContainsFunc(fresh.items, list.equal) {
				fresh.items = append(fresh.items, list)
			}
		}
	}
	// With half a bundle, the list of the other half cannot be checked, and is needed as soon as that is back.
	for _, list := range c.crls.items {
		isItsChild := func(ca certificate) bool { return ca.Issuer.String() == list.issuer() }
		isItsVersion := func(other crl) bool { return other.issuer() == list.issuer() }
		isInChain := slices.ContainsFunc(c.cas.items, isItsChild) || slices.ContainsFunc(offered, isItsVersion)
		if isInChain && !c.hasCANamed(list.issuer()) {
			fresh.items = append(fresh.items, list)
		}
	}
	return newChain(c.cas, fresh), nil
}

func (e editor) updateCRLs(offered []crl) error {
	held := e.readTrusted(e.Machine)
	fresh, err := held.withFreshCRLs(offered)
	if err != nil || len(fresh.crls.items) == 0 {
		return err
	}
	return e.replaceCRLs(held.crls.file, fresh.crls.items, "the CA's current CRLs")
}

func encodeCertificates(certs []certificate) (data []byte) {
	for _, c := range certs {
		data = append(data, pemfile.Encode(pemfile.Certificate, c.Raw)...)
	}
	return data
}

func encodeCRLs(lists []crl) (data []byte) {
	for _, list := range lists {
		data = append(data, pemfile.Encode(pemfile.CRL, list.der)...)
	}
	return data
}
