package puppet

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/text/pemfile"
	"github.com/nodetrust/nodetrust/keys"
)

// CASource is where a CA's bundle is to come from: a file that the caller has read, or else the agent's CA server.
type CASource struct {
	// Name is the name of the file, and is empty for the server. Data holds its certificates, and may hold CRLs too.
	Name string
	Data []byte
	// Timeout is how long the server has to answer. Zero means five seconds.
	Timeout time.Duration
}

// Trust installs a CA's bundle and CRLs on an agent, provided that the pin is the fingerprint of a certificate
// in the bundle and that the agent already trusts any other chain in it, or is that of the whole bundle.
// A certificate of the agent from another CA goes to a backup.
func Trust(
	ctx context.Context, m *machine.Machine, scope keydir.Scope, from CASource, pin keys.Pin, mode keydir.Mode,
) (keydir.Repair, error) {
	d, err := directoryToRepair(m, scope, keydir.Agent)
	if err != nil {
		return keydir.Repair{}, err
	}
	var offered chain
	if from.Name == "" {
		offered, err = d.fetchChain(ctx, m, from.Timeout)
	} else {
		offered, err = parseChainFile(from)
	}
	if err != nil {
		return keydir.Repair{}, err
	}
	if err := offered.checkPinned([]keys.Pin{pin}, m.Now(), d.readTrusted(m).cas.items...); err != nil {
		return keydir.Repair{}, finding.Refuse(finding.PuppetServerUntrusted, offered.cas.path,
			fmt.Sprintf("the CA bundle from %s was not installed, because %v", offered.cas.path, err),
			finding.NeedsFingerprint.Remedy(d.readFingerprintAfter(err)))
	}
	repair, err := d.edit(m, mode, func(e editor) error { return e.trust(offered) })
	repair.Fingerprint = offered.cas.items[0].fingerprint()
	return repair, err
}

func parseChainFile(from CASource) (chain, error) {
	// The file is only carried here, so its encoding is no fault.
	data := text.Decode(from.Data)
	if !bytes.Contains(data, []byte("\n")) {
		data = []byte(text.ToLF(string(data)))
	}
	cas, crls := parseCertificates(from.Name, data), parseCRLs(from.Name, data)
	if cas.damage != nil {
		return chain{}, finding.Invalidf("%s is not a CA bundle such as ca_crt.pem: %w", from.Name, cas.damage)
	}
	if crls.damage != nil && !errors.Is(crls.damage, pemfile.ErrNoBlock) {
		return chain{}, finding.Invalidf("%s has a damaged CRL: %w", from.Name, crls.damage)
	}
	if err := checkSizeLimits(cas.items, crls.items); err != nil {
		return chain{}, finding.Invalidf("%s: %w", from.Name, err)
	}
	return newChain(cas, crls), nil
}

var errNotPinned = errors.New("neither its signing CA nor its root has the fingerprint that you gave")

var errSecondChain = errors.New("which is not in the chain of the CA with that fingerprint")

// readFingerprintAfter is the step that gets the fingerprint for a bundle which was refused for that reason.
func (d directory) readFingerprintAfter(refusal error) finding.Step {
	read := d.readFingerprintOnCA()
	if errors.Is(refusal, errSecondChain) {
		read.Text = "read the line ca_fingerprint, which covers both chains, and give that as the fingerprint"
	}
	return read
}

// checkPinned says why an offered bundle and its lists may not be trusted on these fingerprints.
// held are the CAs that are trusted already, and may stay beside the new one while both are in use.
func (c chain) checkPinned(pins []keys.Pin, now time.Time, held ...certificate) error {
	// A fingerprint of a key is not enough, since anyone can put that key into a certificate under a root of their own.
	isPinned := func(data []byte) bool {
		return slices.ContainsFunc(pins, func(pin keys.Pin) bool { return pin.IsOf(data) })
	}
	pinned := slices.DeleteFunc(slices.Clone(c.cas.items), func(ca certificate) bool { return !isPinned(ca.Raw) })
	// Puppet's ca_fingerprint is that of the whole text.
	if isPinned(c.cas.file.Data) || isPinned(encodeCertificates(c.cas.items)) {
		pinned = c.cas.items
	}
	if len(pinned) == 0 {
		return errNotPinned
	}
	for _, ca := range c.cas.items {
		if slices.ContainsFunc(held, func(old certificate) bool { return old.Equal(ca.Certificate) }) {
			pinned = append(slices.Clip(pinned), ca)
		}
	}
	for _, ca := range c.cas.items {
		isRelated := func(anchor certificate) bool {
			return ca == anchor || slices.Contains(c.issuersOf(ca), anchor) || slices.Contains(c.issuersOf(anchor), ca)
		}
		switch _, hasIssuer := c.issuerOf(ca); {
		case !ca.IsCA && ca.Version > 1:
			return fmt.Errorf("its certificate %s is not a CA certificate", ca.name())
		case !hasIssuer:
			return fmt.Errorf("its chain is broken: %s %s", ca.name(), c.whyUntrusted(ca.Issuer.String()))
		case !slices.ContainsFunc(pinned, isRelated):
			return fmt.Errorf("it also contains %s, %w", ca.name(), errSecondChain)
		case !ca.period().holds(now):
			return fmt.Errorf("its certificate %s is valid from %s to %s, and this machine's clock says %s", ca.name(),
				text.Timestamp(ca.NotBefore), text.Timestamp(ca.NotAfter), text.Timestamp(now))
		case c.isRevoked(ca):
			return fmt.Errorf("its certificate %s is revoked", ca.name())
		}
	}
	for _, list := range c.crls.items {
		if _, isSigned := list.signerAmong(c.cas.items); !isSigned {
			return fmt.Errorf("the CRL of %s that came with it is not signed by that CA", list.issuer())
		}
	}
	return nil
}

// trust installs a chain that has passed checkPinned. The bundle goes last, since it is what shows the job as done.
func (e editor) trust(offered chain) error {
	m, bundlePath := e.Machine, e.config.Get("localcacert")
	if err := e.refuseOnOtherCA(offered); err != nil {
		return err
	}
	if err := e.MakeDir(e.Path, sslDirMode, nil); err != nil {
		return err
	}
	if err := e.MakeDir(m.Dir(bundlePath), certDirMode, e.ownerOf(e.Path)); err != nil {
		return err
	}
	if err := e.retireUnlessSignedBy(offered); err != nil {
		return err
	}
	if err := e.installCRLs(offered); err != nil {
		return err
	}
	held := readBundle(m, bundlePath, parseCertificates)
	if data := encodeCertificates(offered.cas.items); held.damage != nil ||
		!bytes.Equal(encodeCertificates(held.items), data) {
		return e.replace(held.file, data, "the CA's bundle")
	}
	return nil
}

// refuseOnOtherCA keeps a CA's machine from turning its back on its own CA, whose server uses the same files.
func (e editor) refuseOnOtherCA(offered chain) error {
	cas, _, err := locate(e.Machine, keydir.Scope{Role: keydir.CA, ConfigDir: e.scope.ConfigDir})
	for _, ca := range cas {
		own := ca.readOwnChain(e.Machine).cas.items
		isShared := ca.Active && e.Machine.SamePath(ca.config.Get("localcacert"), e.config.Get("localcacert"))
		if isShared && len(own) > 0 && !slices.ContainsFunc(offered.cas.items, own[0].hasKeyOf) {
			return finding.Refuse(finding.Refused, e.Path,
				"this machine has a CA of its own in "+ca.Path+", and its server uses "+e.Path+
					" too. Trusting a different CA there would lock out every agent",
				finding.Manual("run this on the agents, and not on the CA"))
		}
	}
	return err
}

func (e editor) retireUnlessSignedBy(offered chain) error {
	own := readBundle(e.Machine, e.config.Get("hostcert"), parseCertificates)
	if len(own.items) == 0 {
		return own.unread
	}
	if _, isSigned := offered.issuerOf(own.items[0]); isSigned {
		return nil
	}
	e.Findings.Add(finding.KeyNote, own.path,
		"the agent's certificate is from a different CA, so the agent needs a new certificate for the same key",
		e.requestRemedy(e.Machine))
	return e.retire(own.file, "the certificate is from another CA")
}

func (e editor) installCRLs(offered chain) error {
	held := readBundle(e.Machine, e.config.Get("hostcrl"), parseCRLs)
	fresh, err := newChain(offered.cas, held).withFreshCRLs(offered.crls.items)
	if err != nil {
		fresh, _ = newChain(offered.cas, held).withFreshCRLs(nil) // the held lists are the newer ones
	}
	for _, ca := range offered.cas.items {
		if len(fresh.crlsOf[ca]) == 0 && len(offered.crls.items) == 0 {
			// An agent with no file of CRLs fetches one, and verifies the server as it does so.
			return e.retire(held.file, "the CRLs are from another CA; the agent fetches new ones")
		}
	}
	if held.damage == nil && slices.EqualFunc(held.items, fresh.crls.items, crl.equal) {
		return held.unread
	}
	return e.replaceCRLs(held.file, fresh.crls.items, "the CA's CRLs")
}
