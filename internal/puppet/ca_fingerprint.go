package puppet

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/keys"
)

// An agent that has no CA bundle takes one only if the setting ca_fingerprint is the SHA-256 of its whole text,
// without colons. That is not the fingerprint of any certificate. An agent that has a bundle ignores the setting.

func caFingerprintOf(bundleText []byte) string { return fmt.Sprintf("%X", sha256.Sum256(bundleText)) }

// bundleFingerprint is what ca_fingerprint must be for the agents of a CA. It is empty for any other directory.
func (d directory) bundleFingerprint(m *machine.Machine) string {
	if d.Role != keydir.CA {
		return ""
	}
	cas := readBundle(m, d.config.Get("cacert"), parseCertificates)
	if len(cas.items) == 0 {
		return ""
	}
	return caFingerprintOf(cas.file.Data)
}

// checkCAFingerprint reports a ca_fingerprint that no bundle can have.
func (a *auditor) checkCAFingerprint() {
	given := a.setting("ca_fingerprint")
	if given == "" {
		return
	}
	held := readBundle(a.m, a.setting("localcacert"), parseCertificates)
	isOfCertificate := func(c certificate) bool { return strings.EqualFold(given, caFingerprintOf(c.Raw)) }
	var flaw string
	switch {
	case len(given) != 2*sha256.Size || strings.Trim(strings.ToLower(given), "0123456789abcdef") != "":
		flaw = "is not 64 hexadecimal digits without colons"
	case slices.ContainsFunc(held.items, isOfCertificate):
		flaw = "is the fingerprint of one certificate"
	default:
		return
	}
	severity, effect := finding.Warning, "That does no harm until the agent has to fetch its CA bundle again"
	if held.isAbsent {
		severity, effect = finding.Error, "The agent refuses every CA"
	}
	a.Findings.AddAs(severity, finding.PuppetCAFingerprint, a.dir.config.File,
		fmt.Sprintf("the setting ca_fingerprint at %s %s, but Puppet wants the SHA-256 of the CA's whole "+
			"ca_crt.pem. %s", a.dir.config.Origin("ca_fingerprint"), flaw, effect), a.dir.caFingerprintRemedy())
}

func (d directory) caFingerprintRemedy() *finding.Remedy {
	read := d.readFingerprintOnCA()
	read.Text = "read the line ca_fingerprint"
	return finding.NeedsPerson.Remedy(read,
		finding.Do(d.config.LineToSet("ca_fingerprint", finding.FingerprintPlaceholder)))
}

// refusesBundleOf reports whether an agent that has no bundle would refuse the one that it is sent.
func (j *judge) refusesBundleOf(ca *server) bool {
	given := j.setting("ca_fingerprint")
	return given != "" && j.own.trusted.cas.isAbsent && ca.offer.failure == nil &&
		!strings.EqualFold(given, caFingerprintOf(ca.offer.cas.file.Data))
}

// judgeCAFingerprint holds the setting against the bundle that an agent which has none would be sent.
func (j *judge) judgeCAFingerprint(ca *server) {
	given, wanted := j.setting("ca_fingerprint"), caFingerprintOf(ca.offer.cas.file.Data)
	if !j.refusesBundleOf(ca) {
		return
	}
	remedy := j.dir.caFingerprintRemedy()
	why := "Either the setting is wrong or out of date, or a different machine is answering in the CA's place"
	pin, err := keys.ParsePin(given)
	offered := newChain(ca.offer.cas, ca.offer.crls)
	isConfirmed := func(q inquiry.Inquiry) bool {
		pins := q.Pins(finding.CACertificate)
		return len(pins) > 0 && offered.checkPinned(pins, j.m.Now()) == nil
	}
	correct := j.dir.settingRemedy(j.m, j.inquiry, inquiry.Live, "ca_fingerprint", wanted)
	if err == nil && offered.checkPinned([]keys.Pin{pin}, j.m.Now()) == nil {
		why = "It does identify this CA, but Puppet wants the SHA-256 of the whole bundle, without colons"
		remedy = correct
	} else if isConfirmed(j.inquiry) {
		why, remedy = "This CA has the fingerprint that you gave", j.inquiry.Weigh(correct, isConfirmed)
	}
	j.drop(j.dir.config.File, finding.PuppetCAFingerprint)
	j.Findings.Add(finding.PuppetCAFingerprint, j.dir.config.File,
		fmt.Sprintf("the agent refuses the CA bundle from %s, which does not match the setting ca_fingerprint at "+
			"%s. %s", ca.Address(), j.dir.config.Origin("ca_fingerprint"), why), remedy)
}

// pinnedBundleRemedy fetches a missing bundle as the agent's next run would. It is nil unless ca_fingerprint names
// the one that is offered, and that has signed the agent's certificate.
func (j *judge) pinnedBundleRemedy(ca *server) *finding.Remedy {
	offered := newChain(ca.offer.cas, ca.offer.crls)
	if j.setting("ca_fingerprint") == "" || !j.own.trusted.cas.isAbsent || j.refusesBundleOf(ca) ||
		len(j.own.certs) == 0 || len(offered.pathOf(j.own.certs)) == 0 {
		return nil
	}
	return finding.ByRepair(j.inquiry.RepairCommand(j.m, inquiry.Live),
		j.dir.op(j.m, func(e editor) error { return e.trust(offered) }))
}
