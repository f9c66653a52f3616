package puppet

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/machine"
)

// What to do about each thing that has ended, or is about to.

func isAboutDates(id finding.ID) bool {
	return slices.Contains([]finding.ID{
		finding.PuppetCertExpired, finding.PuppetCertExpiring, finding.PuppetCertNotYetValid,
		finding.PuppetCRLExpired, finding.PuppetCRLExpiring, finding.PuppetCRLNotYetValid,
	}, id)
}

// copyRemedy brings the server's copies into step with the CA's files.
func (d directory) copyRemedy(m *machine.Machine, q inquiry.Inquiry) *finding.Remedy {
	if !d.isSeenByRepair() {
		return finding.Automatic(d.renewing(m, Renewal{CRLs: true}))
	}
	return finding.ByRepair(q.RepairCommand(m, inquiry.Files), d.renewOp(m, Renewal{}))
}

// fetchRemedy is for an agent's copy of something that its CA hands out. With --live it gets its Op.
func (a *auditor) fetchRemedy(byHand *finding.Remedy) *finding.Remedy {
	if !a.dir.isSeenByRepair() {
		return byHand
	}
	return finding.InAnotherRun(a.inquiry.RepairCommand(a.m, inquiry.Live))
}

// crlRenewal is the remedy for one of a CA's own lists.
func (a *auditor) crlRenewal(own chain, list crl) *finding.Remedy {
	ca, isSigned := list.signerAmong(own.cas.items)
	if !isSigned {
		return restoreCA
	}
	if remedy := a.dir.keyElsewhereRemedy(a.m, own.cas.items, ca); remedy != nil {
		return remedy
	}
	return finding.Automatic(a.dir.renewing(a.m, Renewal{CRLs: true}))
}

// caRenewal is the remedy for one of a CA's own certificates. How long a CA lives is for its owner to say.
func (a *auditor) caRenewal(own chain, ca certificate) *finding.Remedy {
	issuer, found := own.issuerOf(ca)
	if !found {
		return restoreCA
	}
	if remedy := a.dir.keyElsewhereRemedy(a.m, own.cas.items, issuer); remedy != nil {
		return remedy
	}
	renewal := Renewal{Certificates: true}
	return finding.NeedsDecision.Remedy(
		finding.Do("if this CA is to stay in use, sign its certificates again with the same keys").
			By(a.dir.renewCommand(a.m, renewal)),
	).Asking("The CA's certificate has expired or soon will. Sign it again with the same key, for 15 more years?",
		a.dir.renewOp(a.m, renewal))
}

// keyElsewhereRemedy names the key that a renewal needs, if it is not on this machine.
func (d directory) keyElsewhereRemedy(m *machine.Machine, cas []certificate, signer certificate) *finding.Remedy {
	if _, err := d.signingKey(m, signer); !errors.Is(err, errKeyElsewhere) {
		return nil
	}
	path := d.keyPathOf(m, signer, cas)
	return bringKey(path).
		WithCaveat(fmt.Sprintf("Renewing needs the private key of %s, which is not in %s.", signer.name(), path))
}

const signAgainText = "sign the certificate again, with the same key and extensions"

// hostRenewal gets the agent later dates for its certificate. It works throughout, and keeps its trusted facts.
func (a *auditor) hostRenewal() *finding.Remedy {
	d := a.dir
	if server, isShared := a.sharingServer(); isShared {
		return a.serverRenewal(server, nil)
	}
	if a.localCA != nil {
		return finding.NeedsPerson.Remedy(finding.Do(signAgainText).By(a.localCA.renewHostCommand(a.m, d.ID, false)))
	}
	fetch := finding.Do("fetch the new certificate").By(a.inquiry.RepairCommand(a.m, inquiry.Live))
	if !d.isSeenByRepair() {
		fetch = d.downloadRemedy(a.m).Steps[0]
	}
	renew := nodetrustElsewhere("pki", "renew").Flag("certname", d.ID)
	return finding.NeedsPerson.Remedy(d.onCA(finding.Do(signAgainText).By(renew))).Then(fetch)
}

// checkHostCertificateDates checks the dates of the agent's own certificate.
func (a *auditor) checkHostCertificateDates(own certificate) {
	lead, _ := a.dir.config.RenewalLead()
	if lead == 0 || !own.isShortLived() || a.options.At.After(own.NotAfter) {
		a.checkCertificateDates(own, a.hostRenewal())
		return
	}
	remedy := a.hostRenewal()
	if _, isShared := a.sharingServer(); !isShared { // a server would go on showing the old one
		run := a.dir.onItsHost(a.m, finding.Do("run the agent, which asks the CA to renew the certificate").
			By(a.dir.config.Command(a.m, "agent", "--test")))
		remedy = finding.NeedsPerson.Remedy(run).Then(remedy.Steps...).WithCaveat("Go on after the first step only " +
			"if the expiry date stays the same, as it does when the CA does not have allow-auto-renewal turned on.")
	}
	a.checkSelfRenewing(own, lead, remedy)
}

// checkSelfRenewing is for a certificate that its agent is to renew. One that was issued for a short time
// shows that renewal works, so its end is no cause for a warning until the agent has missed its turn.
func (a *auditor) checkSelfRenewing(c certificate, lead time.Duration, remedy *finding.Remedy) {
	before := len(a.Findings)
	a.checkCertificateDates(c, remedy)
	isOnTime := c.isShortLived() && c.NotAfter.Sub(a.options.At) > lead-min(day, lead/2)
	if last := len(a.Findings) - 1; isOnTime && last >= before && a.Findings[last].ID == finding.PuppetCertExpiring {
		f := a.Findings[last]
		a.Findings[last] = finding.New(f.ID, f.Subject, f.Message+". Puppet renews it by itself", nil).As(finding.Info)
	}
}

// isShortLived tells a certificate from a CA that renews, which lasts some months, from one of five years.
func (c certificate) isShortLived() bool { return c.NotAfter.Sub(c.NotBefore) < 367*day }
