package puppet

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/text"
)

// isBesideCA reports whether the agent's bundle and CRLs are the copies of a CA on this machine,
// which the audit has held against their originals.
func (j *judge) isBesideCA() bool {
	isCopy := func(path string) bool { return j.m.SamePath(path, j.setting("hostcrl")) }
	return slices.ContainsFunc(j.copies.crls, isCopy) &&
		slices.ContainsFunc(j.own.trusted.cas.items, j.localCA.cas[0].hasKeyOf)
}

// judgeOffer holds the agent's bundle and lists against those that the CA hands out.
func (j *judge) judgeOffer(ca *server) {
	if ca.offer.failure == nil {
		j.judgeCAFingerprint(ca)
	}
	switch failure := ca.offer.failure; {
	case failure != nil && len(j.own.trusted.cas.items) > 0 && !j.isSigned(ca):
	case j.isAdmitted && (errors.Is(failure, errNoCA) || errors.Is(failure, errNeedsCertificate)):
		j.Findings.Add(finding.KeyNote, ca.Address(),
			fmt.Sprintf("no fresh CRL was fetched from %s: %v. If the CA is a different host, name it in the setting "+
				"ca_server", ca.Address(),
				failure), nil)
	case errors.Is(failure, errNeedsCertificate) && len(j.own.certs) > 0: // the refusal of that certificate is reported
	case failure != nil:
		severity := finding.Warning // An agent that has all its files goes on without a refresh.
		if j.needsCA() || !j.isAdmitted {
			severity = finding.Error
		}
		j.Findings.AddAs(severity, finding.PuppetServerUnreachable, ca.Address(),
			fmt.Sprintf("the Puppet CA %s cannot be used: %s", ca.Address(), clip(failure.Error())),
			finding.Manual("check the settings ca_server and ca_port in "+j.dir.config.File+
				", and puppetserver.log on that server"))
	case len(j.own.trusted.cas.items) == 0 || j.own.trusted.cas.damage != nil:
		if remedy, _ := j.trustRemedy(ca); j.dir.hasKeys(j.m) {
			remedy = cmp.Or(j.pinnedBundleRemedy(ca), remedy)
			j.amend(j.setting("localcacert"), remedy, finding.PuppetCertMissing)
		}
	case j.isBesideCA():
	case j.hasHalfOf(ca.offer.cas.items):
		remedy, _ := j.trustRemedy(ca)
		j.amend(j.setting("localcacert"), remedy, finding.PuppetCertUntrusted)
		j.amend(j.setting("hostcert"), remedy, finding.PuppetCertUntrusted)
		j.judgeOfferedCRLs(ca)
	default:
		j.judgeOfferedBundle(ca)
		j.judgeOfferedCRLs(ca)
	}
}

// hasHalfOf reports whether the agent's bundle is a part of the CA's, and lacks an issuer that the agent needs.
func (j *judge) hasHalfOf(offered []certificate) bool {
	held := j.own.trusted
	isOffered := func(c certificate) bool { return slices.ContainsFunc(offered, c.hasKeyOf) }
	lacksIssuer := func(c certificate) bool {
		_, isHeld := held.issuerOf(c)
		return !isHeld && slices.ContainsFunc(offered, func(ca certificate) bool { return ca.signed(c) })
	}
	return slices.ContainsFunc(held.cas.items, isOffered) &&
		slices.ContainsFunc(slices.Concat(held.cas.items, j.own.certs), lacksIssuer)
}

func (j *judge) judgeOfferedBundle(ca *server) {
	path, held := j.setting("localcacert"), j.own.trusted.cas.items
	renewed := withRenewals(held, ca.offer.cas.items)
	remedy := finding.NeedsDecision.Remedy(j.dir.onCA(
		finding.Do("if the CA is to stay in use, sign its certificates again").
			By(nodetrustElsewhere("pki", "renew").Switch("ca", true))),
	).Then(finding.Do("fetch the renewed CA bundle").By(j.inquiry.RepairCommand(j.m, inquiry.Live)))
	isUsable := func(c certificate) bool { return c.period().holds(j.options.At) }
	isKnown := slices.ContainsFunc(held, ca.offer.cas.items[0].hasKeyOf)
	switch {
	case !isKnown:
		return
	case hasRenewal(held, ca.offer.cas.items) && !slices.ContainsFunc(renewed, not(isUsable)):
		remedy = finding.ByRepair(j.inquiry.RepairCommand(j.m, inquiry.Live),
			j.dir.op(j.m, func(e editor) error { return e.updateBundle(path, ca.offer.cas.items) }))
	}
	j.amend(path, remedy, finding.PuppetCertExpired, finding.PuppetCertExpiring)
}

func not[T any](is func(T) bool) func(T) bool { return func(item T) bool { return !is(item) } }

func (j *judge) judgeOfferedCRLs(ca *server) {
	path, held := j.setting("hostcrl"), j.own.trusted
	offered := slices.DeleteFunc(slices.Clone(ca.offer.crls.items), func(list crl) bool {
		_, isSigned := list.signerAmong(held.cas.items)
		return !isSigned
	})
	if len(offered) == 0 {
		if j.isSigned(ca) {
			j.Findings.Add(finding.PuppetCRLUntrusted, ca.Address(),
				fmt.Sprintf("the CRLs that %s serves are not signed by any CA that the agent trusts", ca.Address()),
				j.dir.examineCA())
		}
		return
	}
	renew := finding.NeedsPerson.Remedy(j.dir.onCA(finding.Do("sign the CRLs again").
		By(nodetrustElsewhere("pki", "renew").Switch("crl", true))))
	fresh, err := held.withFreshCRLs(ca.offer.crls.items)
	if i := slices.IndexFunc(offered, func(l crl) bool { return !l.period().holds(j.options.At) }); i >= 0 {
		j.reportOfferedCRLOutOfDate(ca, offered[i], renew)
		return
	}
	switch {
	case err != nil:
		j.amend(path, j.dir.examineCA().WithCaveat("The agent's CRL file was not replaced, because "+err.Error()+
			"."), crlFaults...)
	case j.wouldCure(fresh):
		j.amend(path, finding.ByRepair(j.inquiry.RepairCommand(j.m, inquiry.Live),
			j.dir.op(j.m, func(e editor) error { return e.updateCRLs(ca.offer.crls.items) })), crlFaults...)
	default:
		j.amend(path, renew.Then(finding.Do("fetch the new CRLs").By(j.inquiry.RepairCommand(j.m, inquiry.Live))),
			finding.PuppetCRLExpired, finding.PuppetCRLExpiring)
		j.amend(path, j.dir.examineCA(),
			finding.PuppetCRLMissing, finding.PuppetCRLUntrusted, finding.PuppetCRLNotYetValid)
	}
}

// wouldCure reports whether the agent would be better off with the fresh lists.
func (j *judge) wouldCure(fresh chain) bool {
	held := j.own.trusted.crls
	isDifferent := held.damage != nil || !slices.EqualFunc(fresh.crls.items, held.items, crl.equal)
	return isDifferent && held.unread == nil &&
		!slices.ContainsFunc(fresh.crls.items, func(l crl) bool { return !l.period().holds(j.options.At) })
}

func (j *judge) reportOfferedCRLOutOfDate(ca *server, list crl, renew *finding.Remedy) {
	id, dates := finding.PuppetCRLExpired, list.period()
	message := fmt.Sprintf("the CRL of %s that the CA %s serves expired on %s, so its server refuses every agent",
		list.issuer(), ca.Address(), text.Timestamp(dates.End))
	if j.options.At.Before(dates.Start) {
		if dates.Start.Sub(j.options.At) < toleratedSkew {
			return
		}
		id, renew = finding.PuppetCRLNotYetValid, checkClocks
		message = fmt.Sprintf("the CRL of %s that the CA %s serves is not valid until %s", list.issuer(),
			ca.Address(), text.Timestamp(dates.Start))
	}
	if j.Findings.FoldUnder(id, func(f finding.Finding) bool { return f.Subject == j.setting("hostcrl") }) {
		renew = finding.NeedsPerson.Remedy(renew.Steps[0]).
			Then(finding.Do("fetch the new CRLs").By(j.inquiry.RepairCommand(j.m, inquiry.Live)))
	}
	j.Findings.Add(id, ca.Address(), message, renew)
}

// hasHadCertificate is false for a new agent, which downloads its first certificate by itself.
func (j *judge) hasHadCertificate() bool {
	return !j.own.trusted.cas.isAbsent && j.own.key != nil &&
		(j.m.MayExist(j.setting("hostcert")) || len(j.dir.retiredCertificates(j.m, j.own.key)) > 0)
}

// judgeOwnRecord holds the agent against what the CA has under its name.
func (j *judge) judgeOwnRecord(ca *server) {
	o := ca.offer
	cas := j.own.trusted.cas
	if cas.isAbsent { // the agent will trust whoever answers its first run
		cas = o.cas
	}
	current := newChain(cas, o.crls)
	if o.signed != nil && j.hasHadCertificate() {
		// A server's word does not take back a revocation that the agent knows of.
		lists := bundle[crl]{items: slices.Concat(o.crls.items, j.own.trusted.crls.items)}
		offered := offeredCertificate{*o.signed, newChain(cas, lists), "the CA " + ca.Address(), inquiry.Live}
		if j.checkOfferedCertificate(j.own, offered) {
			return
		}
	}
	record := nodeRecord{source: "the CA " + ca.Address(), isComplete: o.recordUnknown == nil}
	if o.signed != nil {
		record.signed = entryOf(keydir.NewFile(o.signed.path, o.signed.Raw, nil))
		record.isRevoked, record.isExpired = current.isRevoked(*o.signed), j.options.At.After(o.signed.NotAfter)
	}
	if o.recordUnknown == nil {
		record.request = entryOf(o.request)
	} else if len(j.own.certs) == 0 {
		j.Findings.CouldNotCheck(ca.Address(),
			fmt.Errorf("the CA %s did not say whether it has a certificate or request for %s: %s",
				ca.Address(), j.dir.ID, clip(o.recordUnknown.Error())))
	}
	record.isIssuer = len(j.own.certs) > 0 && o.cas.items[0].signed(j.own.certs[0])
	record.revokesOwn = len(j.own.certs) > 0 && current.isRevoked(j.own.certs[0])
	if record.revokesOwn && j.isAdmitted {
		record.remark = ". The server still accepts it, so the server's copy of the CRL may be out of date"
	}
	j.judgeRecord(j.own, record)
}
