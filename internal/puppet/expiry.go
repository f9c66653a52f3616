package puppet

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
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
	call := q.RepairCommand(m, inquiry.Files)
	if !d.isSeenByRepair() {
		call = d.renewCommand(m, Renewal{CRLs: true})
	}
	return finding.Automatic(call).Doing(d.renewOp(m, Renewal{}))
}

// fetchRemedy is for an agent's copy of something that its CA hands out. With --live it gets its Op.
func (a *auditor) fetchRemedy(byHand *finding.Remedy) *finding.Remedy {
	if !a.dir.isSeenByRepair() {
		return byHand
	}
	return finding.Automatic(a.inquiry.RepairCommand(a.m, inquiry.Live))
}

// crlRenewal is the remedy for one of a CA's own lists.
func (a *auditor) crlRenewal(own chain, list crl) *finding.Remedy {
	ca, isSigned := list.signerAmong(own.cas.items)
	if !isSigned {
		return restoreCA
	}
	if remedy := a.keyElsewhereRemedy(own, ca); remedy != nil {
		return remedy
	}
	renewal := Renewal{CRLs: true}
	return finding.Automatic(a.dir.renewCommand(a.m, renewal)).Doing(a.dir.renewOp(a.m, renewal))
}

// caRenewal is the remedy for one of a CA's own certificates. How long a CA lives is for its owner to say.
func (a *auditor) caRenewal(own chain, ca certificate) *finding.Remedy {
	issuer, found := own.issuerOf(ca)
	if !found {
		return restoreCA
	}
	if remedy := a.keyElsewhereRemedy(own, issuer); remedy != nil {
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
func (a *auditor) keyElsewhereRemedy(own chain, signer certificate) *finding.Remedy {
	if _, err := a.dir.signingKey(a.m, signer); !errors.Is(err, errKeyElsewhere) {
		return nil
	}
	path := a.dir.keyPathOf(signer, own.cas.items)
	return bringKey(path).
		WithCaveat(fmt.Sprintf("Renewing needs the private key of %s, which is not in %s.", signer.name(), path))
}

// checkHostCertificateDates checks the dates of the agent's own certificate.
func (a *auditor) checkHostCertificateDates(trusted chain, own certificate) {
	d := a.dir
	lead, isKnown := d.config.RenewalLead()
	if lead > 0 && (isKnown || own.isShortLived()) && !a.options.At.After(own.NotAfter) {
		run := d.onItsHost(a.m, finding.Do("run the agent, which asks the CA to renew the certificate").
			By(a.m.Shell().Call("puppet", "agent", "--test")))
		a.checkSelfRenewing(own, lead, finding.NeedsPerson.Remedy(run).
			WithCaveat("If the expiry date stays the same, the CA does not have allow-auto-renewal turned on."))
		return
	}
	remedy := d.enrolAgain(a.m, finding.NeedsPerson)
	// If the CA has ended too, the clock is the likelier fault.
	now := a.m.Now()
	isDead := now.After(own.NotAfter) &&
		!slices.ContainsFunc(trusted.issuersOf(own), func(ca certificate) bool { return now.After(ca.NotAfter) })
	if isDead && d.isSeenByRepair() && !a.isServer() && own.path == a.setting("hostcert") {
		remedy = finding.Automatic(a.inquiry.RepairCommand(a.m, inquiry.Files)).
			Doing(d.op(a.m, editor.retireExpired)).
			WithCaveat("The repair moves the certificate to a backup and keeps the key. Before the agent can get a " +
				"new one, " + d.onCA(finding.Do("clean the old one").By(caCommand("clean", d.ID))).String())
	}
	a.checkCertificateDates(own, remedy)
}

// checkSignedCertificateDates checks the dates of a certificate that the CA has issued.
func (a *auditor) checkSignedCertificateDates(c certificate, clean *finding.Remedy) {
	// A setting that cannot be told is reported with the CA's other settings.
	allows, _ := a.dir.config.ServerSettings(a.m).Get(puppetconf.CASection, "allow-auto-renewal")
	if allows.Text != "true" || a.options.At.After(c.NotAfter) {
		a.checkCertificateDates(c, clean)
		return
	}
	a.checkSelfRenewing(c, puppetconf.DefaultRenewalLead,
		finding.Manual("make sure that this agent still runs, since an agent of Puppet 8 or later renews its "+
			"certificate by itself"))
}

// checkSelfRenewing is for a certificate that its agent is to renew. One that was issued for a short time
// shows that renewal works, so its end is no cause for a warning until the agent has missed its turn.
func (a *auditor) checkSelfRenewing(c certificate, lead time.Duration, remedy *finding.Remedy) {
	before := len(a.Findings)
	a.checkCertificateDates(c, remedy)
	isOnTime := c.isShortLived() && c.NotAfter.Sub(a.options.At) > lead-min(day, lead/2)
	if last := len(a.Findings) - 1; isOnTime && last >= before && a.Findings[last].ID == finding.PuppetCertExpiring {
		f := a.Findings[last]
		a.Findings[last] = finding.New(finding.Info, f.ID, f.Subject, f.Message+". Puppet renews it by itself", nil)
	}
}

// isShortLived tells a certificate from a CA that renews, which lasts some months, from one of five years.
func (c certificate) isShortLived() bool { return c.NotAfter.Sub(c.NotBefore) < 367*day }
