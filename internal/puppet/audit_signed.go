package puppet

import (
	"cmp"
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
	"github.com/nodetrust/nodetrust/internal/text"
)

// signedAudit examines what a CA has issued. No remedy here cleans a certname: that revokes the serial number in
// the file, which is the wrong one when the file is at fault.
type signedAudit struct {
	*auditor
	own       chain
	local     localHost
	lifetimes puppetconf.Lifetimes
	// serials are those that the CA has used, and bySerial the certificates that have them.
	serials  []*big.Int
	bySerial map[string]certificate
	// dead are the certificates of other hosts that have expired.
	dead []certificate
	// fromOtherIssuers are those that are good, and from a CA of the bundle which no longer signs.
	fromOtherIssuers []certificate
}

// checkSignedCertificates checks what the CA has issued, and returns the serials that it has used.
func (a *auditor) checkSignedCertificates(own chain) []*big.Int {
	s := signedAudit{auditor: a, own: own, bySerial: map[string]certificate{}}
	s.local, _ = a.dir.readLocalHost(a.m)     // the audit of the agent and the server reports what cannot be read
	s.lifetimes, _ = a.dir.config.Lifetimes() // a setting that cannot be told is reported with the CA's other settings
	first := len(a.Findings)
	a.eachPEM(a.setting("signeddir"), s.check)
	s.foldExpiring(first)
	s.reportDeadNodes()
	s.reportEarlierCA()
	return s.serials
}

func (s *signedAudit) check(id, path string) {
	restore := finding.Manual("if that agent still exists, replace the file with the agent's own copy of its " +
		"certificate. Otherwise move the file out of that directory")
	signed := readBundle(s.m, path, parseCertificates)
	if !checkLoads(s.auditor, signed, finding.PuppetCertMissing, "a signed certificate", restore) {
		return
	}
	c := signed.items[0]
	issuer, found := s.own.issuerOf(c)
	if found {
		s.serials = append(s.serials, c.SerialNumber)
	}
	_, isLocal := s.local.certificateOf(id)
	isRevoked := found && s.own.isRevokedBy(issuer, c)
	isDead := !isRevoked && !isLocal && id != s.local.serverName && s.options.At.After(c.NotAfter)
	if found {
		s.checkSerial(c)
	}
	switch {
	case isRevoked: // revoking leaves the file, and is no fault of the CA's
		s.Counts.Certificates++
		s.listSigned(id, keydir.Revoked, finding.RevokedCertificate, c)
		s.Findings.AddAs(finding.Info, finding.PuppetCertRevoked, path,
			fmt.Sprintf("the certificate %s is revoked", c.name()), nil)
		return
	case isDead:
		s.Counts.Certificates++
		s.listSigned(id, keydir.Signed, finding.SignedCertificate, c)
		s.dead = append(s.dead, c)
		return
	case !found:
		s.checkIssuer(s.own, c, finding.NeedsPerson.Remedy(s.dir.moveAside(s.m,
			"move the file aside, so that its agent can ask this CA for a certificate", path)))
	case !issuer.hasKeyOf(s.own.cas.items[0]):
		s.fromOtherIssuers = append(s.fromOtherIssuers, c)
	}
	s.checkDatesOfSigned(id, c)
	s.listSigned(id, keydir.Signed, finding.SignedCertificate, c)
	if c.Subject.CommonName != id {
		s.Findings.Add(finding.PuppetCertName, path,
			fmt.Sprintf("the file %s contains the certificate of a different certname, %s", path,
				c.Subject.CommonName), restore)
	}
}

func (s *signedAudit) checkSerial(c certificate) {
	issuerAndSerial := c.Issuer.String() + c.SerialNumber.String()
	other, isRepeated := s.bySerial[issuerAndSerial]
	if !isRepeated || other.Equal(c.Certificate) {
		s.bySerial[issuerAndSerial] = c
		return
	}
	// The server's own certificate is the last that should be replaced.
	if c.Subject.CommonName == s.local.serverName {
		c, other = other, c
	}
	s.Findings.Add(finding.PuppetCASerial, c.path,
		fmt.Sprintf("the certificate %s has the same serial number (%#x) as %s. Revoking one revokes both",
			c.name(), c.SerialNumber, other.name()),
		finding.NeedsPerson.Remedy(
			s.dir.moveAside(s.m, "move the file aside, which leaves its agent working", c.path),
			finding.Do("if the agent still exists, ask for a new certificate for the same key").
				By(sslElsewhere("submit_request")).On(c.Subject.CommonName),
			s.dir.onItsHost(s.m, finding.Do("sign the request").By(caCommand("sign", c.Subject.CommonName))),
			finding.Do("download the certificate").By(sslElsewhere("download_cert")).On(c.Subject.CommonName),
		).WithCaveat("Do not clean or revoke either name until then. "+keepTrustedFacts))
}

// checkDatesOfSigned leaves the machine's own certificates to the audit of the files that its programs read.
func (s *signedAudit) checkDatesOfSigned(id string, c certificate) {
	held, isLocal := s.local.certificateOf(id)
	coversHost := s.options.Role == "" && !s.dir.isNamed
	renew := finding.Do("if that host is still in use, sign its certificate again").
		By(s.dir.renewHostCommand(s.m, id, false))
	remedy := finding.NeedsPerson.Remedy(renew).Then(finding.Do("fetch the new certificate").
		By(nodetrustElsewhere("repair").Switch("live", true)).On(id))
	switch {
	case isLocal && coversHost && held.hasKeyOf(c):
		s.Counts.Certificates++
		s.Expiries = append(s.Expiries, c.expiry())
	case id == s.local.serverName:
		s.checkCertificateDates(c, s.dir.renewServerRemedy(s.m, nil))
	case s.lifetimes.SelfRenewing > 0 && c.isShortLived():
		s.checkSelfRenewing(c, puppetconf.DefaultRenewalLead,
			finding.Manual("make sure that this agent still runs, since an agent of Puppet 8 or later renews its "+
				"certificate by itself"))
	default:
		s.checkCertificateDates(c, remedy)
	}
}

// foldExpiring puts the warnings of many agents' certificates under one, so that they hide no other expiry.
func (s *signedAudit) foldExpiring(first int) {
	const most = 3
	servers := s.dir.signedPath(s.m, s.local.serverName)
	var expiring []*finding.Finding
	for i := first; i < len(s.Findings); i++ {
		f := &s.Findings[i]
		if f.ID == finding.PuppetCertExpiring && f.Severity == finding.Warning && f.Subject != servers {
			expiring = append(expiring, f)
		}
	}
	if len(expiring) <= most {
		return
	}
	for _, f := range expiring {
		*f = f.Following(f.ID)
	}
	within := fmt.Sprintf("%dd", (s.options.ExpiresIn+day-1)/day)
	renew := s.dir.renewCommand(s.m, Renewal{}).Switch("expiring", true).Flag("expires-in", within)
	// This subject sorts behind every path, and so behind the machine's own certificates.
	s.Findings.Add(finding.PuppetCertExpiring, "agents",
		fmt.Sprintf("the certificates of %d agents in %s expire soon. Add --json to see each", len(expiring),
			s.setting("signeddir")),
		finding.NeedsDecision.Remedy(finding.Do("sign them all again").By(renew)).
			Then(finding.Do("on each of those agents, fetch the new certificate").
				By(nodetrustElsewhere("repair").Switch("live", true))).
			WithCaveat("That renews the certificates of hosts that are gone too. To choose, give --certname for each."))
}

// reportDeadNodes gives one warning for all the certificates that have expired. They do not stop the CA, and are
// left out of the expiries, where they would stand in front of all that is still to be renewed.
func (s *signedAudit) reportDeadNodes() {
	if len(s.dead) == 0 {
		return
	}
	slices.SortFunc(s.dead, func(a, b certificate) int {
		return cmp.Or(b.NotAfter.Compare(a.NotAfter), cmp.Compare(a.path, b.path))
	})
	for _, c := range s.dead {
		note := finding.New(finding.KeyNote, c.path,
			fmt.Sprintf("the certificate %s expired on %s", c.name(), text.Timestamp(c.NotAfter)), nil)
		s.Findings = append(s.Findings, note.Following(finding.PuppetCADeadNodes))
	}
	dir, latest := s.setting("signeddir"), s.dead[0]
	name := strings.TrimSuffix(s.m.Base(latest.path), ".pem")
	which := "The last to expire was that of"
	if len(s.dead) == 1 {
		which = "It is that of"
	}
	s.Findings.Add(finding.PuppetCADeadNodes, dir,
		fmt.Sprintf("the CA has %s in %s. %s %s, on %s. Such a host is gone, or gets no catalog; the CA and its "+
			"other agents are not affected", text.Count(len(s.dead), "expired certificate"), dir, which, name,
			text.Timestamp(latest.NotAfter)),
		finding.NeedsDecision.Remedy(
			finding.Do("for a host that is still in use and was never revoked, sign its certificate again").
				By(s.dir.renewHostCommand(s.m, name, false)),
			finding.Do("for the hosts that are gone, see what pruning would remove").
				By(s.m.Nodetrust("pki", "prune").Flag("tool", string(finding.Puppet)).
					Flag("config-dir", s.dir.scope.ConfigDir).Flag("cadir", s.dir.scope.CADir).Switch("check", true))))
}

// listSigned adds a certificate that the CA has issued to the list and to the evidence, if the caller asked for that.
func (a *auditor) listSigned(id string, state keydir.State, kind finding.EvidenceKind, c certificate) {
	if a.options.List {
		a.listCertificate(id, state, c)
		a.record(kind, id, c.fingerprint(), c.path)
		a.record(finding.SignedKey, id, c.keyFingerprint(), c.path)
	}
}
