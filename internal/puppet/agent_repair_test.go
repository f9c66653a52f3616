package puppet_test

import (
	"crypto/sha1"
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/puppet"
	"github.com/nodetrust/nodetrust/internal/repair"
	"github.com/nodetrust/nodetrust/internal/testrig/puppettest"
)

func TestRepairsOnAnAgent(t *testing.T) {
	const request = "puppet ssl submit_request"
	const formerCert, formerKey = sslDir + ".old/certs/" + name + ".pem", sslDir + ".old/private_keys/" + name + ".pem"
	freshCRLs := func(s *site) files { return files{crlPath: s.server.Documents[puppettest.CRLPath]} }
	for title, tt := range map[string]struct {
		// breaks returns what the repair is to change.
		breaks func(*site) files
		left   []want
	}{
		"an expired CRL": {func(s *site) files {
			s.disk[crlPath] = s.ca.CRLs(puppettest.Expired)
			return freshCRLs(s)
		}, nil},
		"an expired CRL on a compiler": {func(s *site) files {
			s.disk[crlPath], s.disk[servicesPath], s.disk[caConfPath] = s.ca.CRLs(puppettest.Expired), caDisabled, ""
			return freshCRLs(s)
		}, nil},
		"an empty CRL": {func(s *site) files { s.disk[crlPath] = ""; return freshCRLs(s) }, nil},
		"no CRL":       {func(s *site) files { delete(s.disk, crlPath); return freshCRLs(s) }, nil},
		"an expired CA that was renewed, beside a stranger's": {func(s *site) files {
			s.disk[bundlePath] = s.ca.Redated(s.ca.Signing, puppettest.Expired).PEM() + s.ca.Root.PEM()
			s.server.Documents[puppettest.BundlePath] += puppettest.NewCA(t).Bundle()
			return files{bundlePath: s.ca.Bundle()}
		}, nil},
		"an expired certificate that the CA has renewed": {func(s *site) files {
			s.disk[certPath] = s.ca.Redated(s.own, puppettest.Expired).PEM()
			return files{certPath: s.own.PEM()}
		}, nil},
		"a valid certificate that the CA has renewed": {func(s *site) files {
			s.disk[certPath] = s.ca.Redated(s.own, endsSoon).PEM()
			return files{certPath: s.own.PEM()}
		}, nil},
		"an expired certificate that the CA no longer has": {func(s *site) files {
			s.unenrol()
			s.disk[certPath] = s.ca.Redated(s.own, puppettest.Expired).PEM()
			return files{certPath: ""}
		}, fault(finding.PuppetCertMissing, certPath, person, request)},
		"half a bundle, by fingerprint": {func(s *site) files {
			s.disk[bundlePath] = s.ca.Signing.PEM()
			s.pin(s.ca.Signing.Fingerprint())
			return files{bundlePath: s.ca.Bundle()}
		}, nil},
		"half a bundle and an expired CRL": {func(s *site) files {
			root := s.ca.CRL(s.ca.Root, puppettest.Valid)
			s.disk[bundlePath], s.disk[crlPath] = s.ca.Signing.PEM(), s.ca.CRL(s.ca.Signing, puppettest.Expired)+root
			fresh := s.ca.CRL(s.ca.Signing, puppettest.Valid)
			s.server.Documents[puppettest.CRLPath] = fresh + root
			return files{crlPath: fresh + root}
		}, fault(finding.PuppetCertUntrusted, bundlePath, fingerprint, "--fingerprint FINGERPRINT")},
		"a moved ssldir": {func(s *site) files {
			s.disk[formerCert], s.disk[formerKey] = s.own.PEM(), s.own.KeyPEM()
			s.remove(certPath)
			s.disk[keyPath] = s.ca.Issue(name).KeyPEM()
			return files{certPath: s.own.PEM(), keyPath: s.own.KeyPEM()}
		}, nil},
		"a former ssldir whose certificate was cleaned": {func(s *site) files {
			s.disk[formerCert], s.disk[formerKey] = s.own.PEM(), s.own.KeyPEM()
			s.unenrol()
			s.disk[keyPath] = s.ca.Issue(name).KeyPEM()
			return nil
		}, fault(finding.PuppetCertMissing, certPath, person, request)},
		"a new CA, by the fingerprint of its root": {func(s *site) files {
			other := s.replaceCA()
			s.pin(other.Root.Fingerprint())
			return files{bundlePath: other.Bundle(), crlPath: s.server.Documents[puppettest.CRLPath], certPath: ""}
		}, fault(finding.PuppetCertMissing, certPath, person, request)},
		"a lost bundle, by fingerprint": {func(s *site) files {
			delete(s.disk, bundlePath)
			s.pin(s.ca.Signing.Fingerprint())
			return files{bundlePath: s.ca.Bundle()}
		}, nil},
	} {
		t.Run(title, func(t *testing.T) {
			s := newSite(t)
			changes := tt.breaks(s)
			s.start().repair()
			s.wantDisk(changes)
			s.finds(tt.left...)
			if again := s.repair(); len(again.Changes) > 0 {
				t.Errorf("a second repair made %v", again.Changes)
			}
			_, err := repair.Undo(s.m, repair.UndoOptions{})
			machinetest.Must(t, err)
			s.wantDisk(nil)
		})
	}
}

func TestAnExpiredCertificateStaysUntilItIsRenewed(t *testing.T) {
	s := newSite(t)
	s.q.Asked, s.disk[certPath] = inquiry.Files, s.ca.Redated(s.own, puppettest.Expired).PEM()
	s.start().finds(fault(finding.PuppetCertExpired, certPath, person, renewAgent)...)
	s.repair()
	s.wantDisk(nil)
}

func TestAnAgentTakesOnlyASoundCertificateForItsKey(t *testing.T) {
	const signed = puppettest.CertificatePath + name
	for title, offer := range map[string]func(*site) puppettest.Pair{
		"another key": func(s *site) puppettest.Pair { return s.ca.Issue(name) },
		"another CA":  func(s *site) puppettest.Pair { return puppettest.NewCA(s.t).Redated(s.own, puppettest.Valid) },
		"not yet valid": func(s *site) puppettest.Pair {
			return s.ca.Redated(s.own, puppettest.Days{From: 5, To: 900})
		},
		"one that the agent knows to be revoked": func(s *site) puppettest.Pair {
			s.disk[crlPath] = s.ca.CRLs(puppettest.Valid, s.own)
			return s.own
		},
		"one without the agent's names": func(s *site) puppettest.Pair {
			named := puppettest.Pair{Certificate: s.ca.Issue(name, name, "shop").Certificate, Key: s.own.Key}
			s.disk[certPath] = s.ca.Redated(named, endsSoon).PEM()
			return s.own
		},
	} {
		t.Run(title, func(t *testing.T) {
			s := newSite(t)
			s.disk[certPath] = s.ca.Redated(s.own, endsSoon).PEM()
			s.server.Documents[signed] = offer(s).PEM()
			s.start().repair()
			s.wantDisk(nil)
		})
	}
}

func TestTheSettingCAFingerprint(t *testing.T) {
	ofBundle := func(s *site) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(s.ca.Bundle()))) }
	ofCertificate := func(s *site) string { return strings.ReplaceAll(s.ca.Signing.Fingerprint(), ":", "") }
	isNew := func(s *site) { s.remove(bundlePath, crlPath, certPath, keyPath); s.unenrol() }
	runLiveCases(t, map[string]liveCase{
		"right":          {func(s *site) { isNew(s); s.set("ca_fingerprint = " + ofBundle(s)) }, nil, false},
		"no longer read": {func(s *site) { s.set("ca_fingerprint = " + strings.Repeat("A", 64)) }, nil, true},
		"a certificate's, on an agent that works": {func(s *site) { s.set("ca_fingerprint = " + ofCertificate(s)) },
			warning(finding.PuppetCAFingerprint, confPath, person, "does no harm until"), true},
		"another CA's": {func(s *site) { isNew(s); s.set("ca_fingerprint = " + strings.Repeat("A", 64)) },
			fault(finding.PuppetCAFingerprint, confPath, person, "ca_fingerprint = FINGERPRINT"), false},
	})

	s := newSite(t)
	isNew(s)
	s.set("ca_fingerprint='" + ofCertificate(s) + "' \r")
	s.start().finds(fault(finding.PuppetCAFingerprint, confPath, finding.NeedsNothing, "It does identify this CA")...)
	s.repair()
	corrected := strings.Replace(s.disk[confPath], ofCertificate(s), strings.ToUpper(ofBundle(s)), 1)
	s.wantDisk(files{confPath: corrected})
}

func TestARenewalThatNoTrustedKeySignedIsNotTaken(t *testing.T) {
	s := newSite(t)
	s.disk[bundlePath] = s.ca.Redated(s.ca.Signing, puppettest.Expired).PEM() + s.ca.Root.PEM()
	stranger := puppettest.NewCA(t)
	forged := stranger.Redated(s.ca.Signing, puppettest.Valid)
	s.server.Documents[puppettest.BundlePath] = forged.PEM() + stranger.Root.PEM()
	s.start().finds(fault(finding.PuppetCertExpired, bundlePath, decision, "nodetrust pki renew --ca")...)
	s.repair()
	s.wantDisk(nil)
}

// agreeable is an operator who says yes to every question.
type agreeable struct{}

func (agreeable) Confirms(finding.Finding) bool { return true }

func (agreeable) Fingerprint(finding.Finding) (inquiry.Fingerprint, bool) {
	return inquiry.Fingerprint{}, false
}

func TestARevokedKeyIsRetiredOnAYes(t *testing.T) {
	s := newSite(t)
	s.server.Documents[puppettest.CRLPath] = s.ca.CRLs(puppettest.Valid, s.own)
	_, err := repair.Run(t.Context(), s.start().m, repair.Options{Options: s.options(), Operator: agreeable{}})
	machinetest.Must(t, err)
	s.wantDisk(files{certPath: "", keyPath: ""})
}

func (s *site) trust(from puppet.CASource, fingerprint string) (keydir.Repair, error) {
	return puppet.Trust(s.t.Context(), s.m, keydir.Scope{}, from, s.pin(fingerprint), keydir.Mode{})
}

func TestTrustTakesAFingerprintAsToolsPrintIt(t *testing.T) {
	other := puppettest.NewCA(t)
	sum := other.Signing.Fingerprint()
	for _, fingerprint := range []string{
		sum, strings.ToLower(sum), strings.ReplaceAll(sum, ":", ""), "(SHA256) " + sum,
		"sha256 Fingerprint=" + sum + "\r\n",
		"SHA256 Fingerprint=" + sum, "Verified CA certificate 'CN=Puppet CA' fingerprint (SHA256) " + sum,
		fmt.Sprintf("SHA1 Fingerprint=%X", sha1.Sum(other.Root.Raw)),
		fmt.Sprintf("%x", sha256.Sum256([]byte(other.Bundle()))),
	} {
		s := newSite(t).start()
		from := puppet.CASource{Name: "ca_crt.pem", Data: []byte(other.Bundle())}
		_, err := s.trust(from, fingerprint)
		machinetest.Must(t, err)
		s.wantDisk(files{bundlePath: other.Bundle(), crlPath: "", certPath: ""})
		if again, err := s.trust(from, fingerprint); err != nil || len(again.Changes) > 0 {
			t.Errorf("a second run made %v, %v", again.Changes, err)
		}
	}
}

func TestTrustRefusesWhatTheFingerprintDoesNotProve(t *testing.T) {
	ca, stranger := puppettest.NewCA(t), puppettest.NewCA(t)
	expired, host := ca.Redated(ca.Signing, puppettest.Expired), ca.Issue("web2")
	rewrapped := stranger.Redated(ca.Signing, puppettest.Valid)
	ofKey := fmt.Sprintf("%x", sha256.Sum256(ca.Signing.RawSubjectPublicKeyInfo))
	for _, tt := range []struct{ file, fingerprint, says string }{
		{stranger.Bundle(), ca.Signing.Fingerprint(), "neither its signing CA nor its root"},
		{rewrapped.PEM() + stranger.Root.PEM(), ofKey, "neither its signing CA nor its root"},
		{stranger.Signing.PEM() + ca.Root.PEM(), ca.Root.Fingerprint(), "chain is broken"},
		{ca.Signing.PEM(), ca.Signing.Fingerprint(), "chain is broken"},
		{ca.Bundle() + stranger.Bundle(), ca.Root.Fingerprint(), "not in the chain"},
		{host.PEM() + ca.Bundle(), ca.Root.Fingerprint(), "not a CA certificate"},
		{expired.PEM() + ca.Root.PEM(), ca.Root.Fingerprint(), "this machine's clock"},
		{ca.Bundle() + stranger.CRLs(puppettest.Valid), ca.Root.Fingerprint(), "not signed by that CA"},
		{ca.Bundle() + ca.CRL(ca.Root, puppettest.Valid, ca.Signing), ca.Root.Fingerprint(), "is revoked"},
	} {
		s := newSite(t).start()
		_, err := s.trust(puppet.CASource{Name: "ca_crt.pem", Data: []byte(tt.file)}, tt.fingerprint)
		if _, isRefusal := finding.Refusal(err); !isRefusal || !strings.Contains(err.Error(), tt.says) {
			t.Errorf("want a refusal that says %q, got %v", tt.says, err)
		}
		s.wantDisk(nil)
	}
}

func TestTrustTakesABundleWithTwoChains(t *testing.T) {
	next, stranger := puppettest.NewCA(t), puppettest.NewCA(t)
	s := newSite(t).start()
	both := puppet.CASource{Name: "ca_crt.pem", Data: []byte(next.Bundle() + s.ca.Bundle())}
	_, err := s.trust(both, next.Signing.Fingerprint())
	machinetest.Must(t, err)
	s.wantDisk(files{bundlePath: string(both.Data), crlPath: ""})

	t.Log("A chain that the agent does not trust yet needs the fingerprint of the whole bundle.")
	both.Data = []byte(next.Bundle() + stranger.Bundle())
	_, err = s.trust(both, next.Signing.Fingerprint())
	if refusal, _ := finding.Refusal(err); !strings.Contains(refusal.Fix, "ca_fingerprint") {
		t.Errorf("want the advice to read ca_fingerprint, got %+v", refusal)
	}
	whole := fmt.Sprintf("%x", sha256.Sum256(both.Data))
	both.Data = []byte(strings.ReplaceAll(string(both.Data), "\n", "\r")) // However it was saved on the way.
	_, err = s.trust(both, whole)
	machinetest.Must(t, err)
}

func TestTrustBeforeTheFirstRun(t *testing.T) {
	s := newSite(t)
	s.disk = files{confPath: s.disk[confPath]}
	_, err := s.start().trust(puppet.CASource{}, s.ca.Signing.Fingerprint())
	machinetest.Must(t, err)
	s.wantDisk(files{bundlePath: s.ca.Bundle(), crlPath: s.server.Documents[puppettest.CRLPath]})
}

func TestACAsMachineDoesNotTrustAnotherCA(t *testing.T) {
	s := newCASite(t)
	other := s.replaceCA()
	if _, err := s.start().trust(puppet.CASource{}, other.Root.Fingerprint()); err == nil {
		t.Error("it was not refused")
	}
	s.wantDisk(nil)
}

func TestACertificateThatPuppetRenewsIsNotRevoked(t *testing.T) {
	const allows = "certificate-authority.allow-auto-renewal: true"
	for title, tt := range map[string]struct {
		version, setting string
		isCA             bool
		daysLeft         int
		want             []want
	}{
		"on time":            {version: "8.10.0", daysLeft: 30},
		"on time, on the CA": {version: "8.10.0", daysLeft: 30, isCA: true},
		"late": {version: "8.10.0", daysLeft: 9,
			want: warning(finding.PuppetCertExpiring, certPath, person, "puppet agent --test")},
		// Running the agent would leave the server with the old one.
		"late, on the CA": {version: "8.10.0", daysLeft: 9, isCA: true,
			want: warning(finding.PuppetCertExpiring, certPath, person, "nodetrust pki renew --server")},
		"turned off": {version: "8.10.0", setting: "hostcert_renewal_interval = 0", daysLeft: 9,
			want: warning(finding.PuppetCertExpiring, certPath, person, renewAgent)},
		"Puppet 7": {version: "7.23.0", daysLeft: 30,
			want: warning(finding.PuppetCertExpiring, certPath, person, renewAgent)},
	} {
		t.Run(title, func(t *testing.T) {
			s := newSite(t)
			cert := s.ca.Redated(s.own, puppettest.Days{From: tt.daysLeft - 60, To: tt.daysLeft}).PEM()
			if tt.isCA {
				s = newCASite(t)
				cert = s.ca.Redated(s.own, puppettest.Days{From: tt.daysLeft - 60, To: tt.daysLeft}).PEM()
				s.disk[caConfPath], s.disk[signedPath] = allows, cert
			}
			s.holdCertificate(cert)
			s.disk[versionPath] = tt.version
			s.set(tt.setting)
			s.start().finds(tt.want...)
		})
	}
}
