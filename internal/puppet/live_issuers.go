package puppet

import (
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
)

// What an agent does about a server whose certificate is from a new signing CA under the root that it trusts.

// newIssuers returns the CAs that the agent lacks, and that one which it trusts has signed and not revoked.
func (j *judge) newIssuers(offered []certificate) []certificate {
	held := j.own.trusted
	return slices.DeleteFunc(slices.Clone(offered), func(c certificate) bool {
		_, isSigned := held.issuerOf(c)
		return !c.IsCA || !isSigned || held.isRevoked(c) || !c.period().holds(j.options.At) ||
			slices.ContainsFunc(held.cas.items, c.hasKeyOf)
	})
}

// issuersRemedy gives the agent the CAs and the CRLs that it needs for a server, if its CA hands them all out.
// That needs no fingerprint, since the root that it trusts vouches for them.
func (j *judge) issuersRemedy(s, ca *server) (remedy *finding.Remedy, isPossible bool) {
	if ca == nil || ca.offer.failure != nil {
		return nil, false
	}
	held, added := j.own.trusted, j.newIssuers(ca.offer.cas.items)
	fresh, err := newChain(bundle[certificate]{items: slices.Concat(held.cas.items, added)}, held.crls).
		withFreshCRLs(ca.offer.crls.items)
	path := fresh.pathOf(s.presented)
	lacksCRL := func(issuer certificate) bool { return len(fresh.crlsOf[issuer]) == 0 }
	if err != nil || len(path) == 0 || slices.ContainsFunc(path[1:], lacksCRL) ||
		slices.ContainsFunc(path, fresh.isRevoked) {
		return nil, false
	}
	return finding.ByRepair(j.inquiry.RepairCommand(j.m, inquiry.Live),
		j.dir.op(j.m, func(e editor) error { return e.addIssuers(added, ca.offer.crls.items) })), true
}

// addIssuers adds CAs to the agent's bundle. Their CRLs go first, since the bundle is what shows the job as done.
func (e editor) addIssuers(added []certificate, offered []crl) error {
	held := e.readTrusted(e.Machine)
	all := slices.Clone(held.cas.items)
	for _, ca := range added {
		if !slices.ContainsFunc(all, ca.hasKeyOf) {
			all = slices.Insert(all, 0, ca)
		}
	}
	if len(all) == len(held.cas.items) || held.cas.damage != nil {
		return e.updateCRLs(offered)
	}
	fresh, err := newChain(bundle[certificate]{items: all}, held.crls).withFreshCRLs(offered)
	if err == nil && e.revocation() != revocationOff {
		err = e.replaceCRLs(held.crls.file, fresh.crls.items, "the CA's current CRLs")
	}
	if err != nil {
		return err
	}
	return e.replace(held.cas.file, encodeCertificates(all), "the bundle with the new signing CA")
}

// requireCRLsOf reports the CAs in a server's chain of which the agent has no CRL at all, unless the audit has.
func (j *judge) requireCRLsOf(s, ca *server) {
	path := j.setting("hostcrl")
	isSaid := func(f finding.Finding) bool { return f.Subject == path && f.Severity == finding.Error }
	lacking := j.issuersWithoutCRL(s)
	if len(lacking) == 0 || slices.ContainsFunc(j.offline, isSaid) {
		return
	}
	remedy, isPossible := j.issuersRemedy(s, ca)
	if !isPossible {
		remedy = finding.Manual("give the agent the CA's current ca_crt.pem and ca_crl.pem, as " +
			j.setting("localcacert") + " and " + path)
	}
	j.Findings.Add(finding.PuppetCRLMissing, path,
		fmt.Sprintf("the certificate of the Puppet server %s is from %s, of which %s has no CRL. Puppet needs one "+
			"from each CA in the chain, and says \"unable to get certificate CRL\"", s.Address(), lacking[0].name(),
			path), remedy)
}
