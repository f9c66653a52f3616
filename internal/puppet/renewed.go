package puppet

import (
	"crypto/x509/pkix"
	"encoding/asn1"
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/text"
)

// What an agent does about the certificate that its CA has for it, when that is better than the one that it holds.

// offeredCertificate is what a CA has under the agent's name, with the chain by which it is judged.
type offeredCertificate struct {
	certificate
	chain chain
	// source names the CA, and asked is how far a repair must ask to see this.
	source string
	asked  inquiry.Asked
}

// checkOfferedCertificate reports a certificate that the agent should take, and whether there is one.
// It needs no fingerprint, since a CA that the agent trusts has signed it for the agent's own key.
func (a *auditor) checkOfferedCertificate(own credentials, offered offeredCertificate) bool {
	isUsable := func(c certificate) bool {
		return offered.chain.vouchesFor(c, a.dir.ID, own.key) && c.period().holds(a.options.At)
	}
	works := len(own.certs) > 0 && isUsable(own.certs[0])
	if !isUsable(offered.certificate) || works && !offered.isBetterThan(own.certs[0]) {
		return false
	}
	path := a.setting("hostcert")
	message := fmt.Sprintf("%s has a certificate for this agent's key that is valid until %s. ", offered.source,
		text.Timestamp(offered.NotAfter))
	take := a.dir.op(a.m, func(e editor) error { return e.takeCertificate(offered.certificate) })
	severity, remedy := finding.Error, a.dir.downloadRemedy(a.m)
	if a.dir.isSeenByRepair() {
		remedy = finding.ByRepair(a.inquiry.RepairCommand(a.m, offered.asked), take)
	}
	if works {
		severity = finding.Warning
		message += "The agent still uses an earlier one, which ends on " + text.Timestamp(own.certs[0].NotAfter)
	} else {
		message += "The agent does not have it, and has no other that it can use in " + path
	}
	if works && !offered.keepsFactsOf(own.certs[0]) {
		remedy = finding.NeedsDecision.Remedy(a.dir.downloadRemedy(a.m).Steps...).
			WithCaveat("The CA's certificate lacks some of the names or trusted facts that the agent's has.").
			Asking("The CA's newer certificate lacks some of this agent's names or trusted facts. Take it?", take)
	}
	a.Findings.FoldUnder(finding.PuppetCertRenewed, func(f finding.Finding) bool { return f.Subject == path })
	a.drop(path, finding.PuppetCertRenewed)
	a.Findings.AddAs(severity, finding.PuppetCertRenewed, path, message, remedy)
	return true
}

// isBetterThan reports whether a certificate ends later or, ending no sooner, is good for more host names.
func (c certificate) isBetterThan(old certificate) bool {
	return c.NotAfter.After(old.NotAfter) || c.NotAfter.Equal(old.NotAfter) && len(c.namesLostTo(old)) > 0
}

// puppetExtensions is the arc of trusted facts such as pp_role, and of authorization such as pp_cli_auth.
var puppetExtensions = asn1.ObjectIdentifier{1, 3, 6, 1, 4, 1, 34380}

// keepsFactsOf reports whether a certificate has the host names and Puppet's extensions of an earlier one.
func (c certificate) keepsFactsOf(old certificate) bool {
	isLost := func(had pkix.Extension) bool {
		isPuppets := had.Id[:min(len(had.Id), len(puppetExtensions))].Equal(puppetExtensions)
		return isPuppets && !slices.ContainsFunc(c.Extensions, func(has pkix.Extension) bool {
			return has.Id.Equal(had.Id) && slices.Equal(has.Value, had.Value)
		})
	}
	return len(old.namesLostTo(c)) == 0 && !slices.ContainsFunc(old.Extensions, isLost)
}

// takeCertificate makes a certificate for the agent's key the agent's, and that of the services which share the key.
func (e editor) takeCertificate(c certificate) error {
	if key := e.readCredentials(e.Machine).key; key == nil || !c.isFor(key) {
		return nil // the key has changed since it was judged
	}
	local, err := e.readLocalHost(e.Machine)
	if err != nil {
		return err
	}
	isAgents := func(h holder) bool { return isSameFile(e.Machine, h.certs.path, e.config.Get("hostcert")) }
	// The agent's file goes last, since it is what tells a second run that there is work left.
	if err := e.updateHolders(slices.DeleteFunc(slices.Clone(local.holders), isAgents), c); err != nil {
		return err
	}
	own := local.holders[slices.IndexFunc(local.holders, isAgents)]
	if len(own.certs.items) > 0 && own.certs.items[0].Equal(c.Certificate) {
		return nil
	}
	return e.replaceCertificateIn(own, c)
}

// checkAgainstLocalCA holds the agent on a CA's machine against that CA's record of it.
func (a *auditor) checkAgainstLocalCA() {
	if a.localCA == nil || a.dir.ID == "" {
		return
	}
	signed := readBundle(a.m, a.localCA.signedPath(a.m, a.dir.ID), parseCertificates).items
	if own := a.dir.readCredentials(a.m); len(signed) > 0 {
		current := newChain(own.trusted.cas, a.localCA.readOwnChain(a.m).crls)
		a.checkOfferedCertificate(own, offeredCertificate{signed[0], current, "this machine's CA", inquiry.Files})
	}
}
