package puppet_test

import (
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/puppet"
	"github.com/nodetrust/nodetrust/internal/testrig/puppettest"
	"github.com/nodetrust/nodetrust/internal/text/pemfile"
)

func signedFile(certname string) string { return caDir + "/signed/" + certname + ".pem" }

// sign gives the CA a record of another host.
func (s *site) sign(certname string, days puppettest.Days) puppettest.Pair {
	pair := s.ca.Redated(s.ca.Issue(certname), days)
	s.disk[signedFile(certname)] = pair.PEM()
	return pair
}

func (s *site) renewHosts(renewal puppet.HostRenewal) keydir.Repair {
	s.t.Helper()
	done, err := puppet.RenewHosts(s.m, keydir.Scope{}, renewal, keydir.Mode{})
	machinetest.Must(s.t, err)
	return done
}

func (s *site) certificateIn(path string) *x509.Certificate {
	s.t.Helper()
	certs, err := pemfile.Certificates([]byte(s.read()[path]))
	machinetest.Must(s.t, err)
	return certs[0]
}

func inventoryLine(c *x509.Certificate) string {
	const date = "2006-01-02T15:04:05UTC"
	return fmt.Sprintf("0x%04X %s %s /%s\n",
		c.SerialNumber, c.NotBefore.Format(date), c.NotAfter.Format(date), c.Subject)
}

func TestTheServersRenewedCertificateReachesEveryCopy(t *testing.T) {
	s := newCASite(t)
	old, other := s.ca.Redated(s.own, puppettest.Expired), inventoryLine(s.sign("web2", puppettest.Valid).Certificate)
	s.disk[certPath], s.disk[signedPath], s.disk[dbCA] = old.PEM(), old.PEM(), s.ca.Bundle()
	s.disk[dbCert], s.disk[dbKey] = old.PEM()+s.ca.Bundle(), old.KeyPEM()
	s.disk[inventoryPath] = inventoryLine(old.Certificate) + other
	done := s.start().renewHosts(puppet.HostRenewal{Server: true})

	renewed, file := s.certificateIn(certPath), s.read()[certPath]
	s.wantDisk(files{
		certPath: file, signedPath: file, dbCert: file + s.ca.Bundle(), inventoryPath: inventoryLine(renewed) + other,
	})
	machinetest.Must(t, renewed.CheckSignatureFrom(s.ca.Signing.Certificate))
	contents := func(c *x509.Certificate) []any {
		return []any{c.RawSubject, c.RawSubjectPublicKeyInfo, c.SerialNumber.String(), c.Extensions, c.NotBefore}
	}
	if diff := cmp.Diff(contents(old.Certificate), contents(renewed)); diff != "" {
		t.Errorf("the certificate (-want +got):\n%s", diff)
	}
	if got := done.Findings.With(finding.Restart); len(got) != 2 {
		t.Errorf("want advice for Puppet Server and PuppetDB, got %v", got)
	}
	s.finds()
	if again := s.renewHosts(puppet.HostRenewal{Server: true}); len(again.Changes) > 0 {
		t.Errorf("a second run made %v", again.Changes)
	}
}

func TestARenewalSetsTheServersNames(t *testing.T) {
	s := newCASite(t)
	s.put(s.ca.Issue(name, name, "old"), certPath, keyPath)
	s.disk[signedPath] = s.disk[certPath]
	done := s.start().renewHosts(puppet.HostRenewal{Server: true, AltNames: []string{"lb", "DNS:lb", "IP:10.0.0.5"}})

	renewed := s.certificateIn(certPath)
	if got, want := fmt.Sprint(renewed.DNSNames, renewed.IPAddresses), "["+name+" lb] [10.0.0.5]"; got != want {
		t.Errorf("the names are %s, want %s", got, want)
	}
	if lost := done.Findings.With(finding.PuppetServerName); len(lost) != 1 {
		t.Errorf("want a warning of the name that is lost, got %v", done.Findings)
	}
}

func TestWhichCertificatesAreRenewed(t *testing.T) {
	all := []string{"ended", "lasting", "revoked", "soon", "stranger"}
	for title, tt := range map[string]struct {
		renewal puppet.HostRenewal
		renewed []string
		errors  int
	}{
		"expiring": {puppet.HostRenewal{ExpiringWithin: 30 * 24 * time.Hour}, []string{"soon"}, 0},
		"by name":  {puppet.HostRenewal{Certnames: append(all, "absent")}, []string{"ended", "soon"}, 3},
	} {
		t.Run(title, func(t *testing.T) {
			s := newCASite(t)
			s.sign("ended", puppettest.Expired)
			s.sign("lasting", puppettest.Days{From: -1, To: 3000})
			s.sign("soon", endsSoon)
			s.setCRLs(s.ca.CRLs(puppettest.Valid, s.sign("revoked", endsSoon)))
			s.disk[signedFile("stranger")] = puppettest.NewCA(t).Issue("stranger").PEM()
			done := s.start().renewHosts(tt.renewal)

			now := s.read()
			isSame := func(certname string) bool { return now[signedFile(certname)] == s.disk[signedFile(certname)] }
			if diff := cmp.Diff(tt.renewed, slices.DeleteFunc(slices.Clone(all), isSame)); diff != "" {
				t.Errorf("renewed (-want +got):\n%s", diff)
			}
			isMild := func(f finding.Finding) bool { return f.Severity != finding.Error }
			if errors := slices.DeleteFunc(done.Findings, isMild); len(errors) != tt.errors {
				t.Errorf("want %d errors, got %v", tt.errors, errors)
			}
		})
	}
}

func TestARenewalLastsAsLongAsTheCAWouldMakeIt(t *testing.T) {
	const day = 24 * time.Hour
	for _, tt := range []struct {
		puppetConf, caConf string
		want               time.Duration
	}{
		{"", "", 5 * year},
		{"ca_ttl = 2y", "", 2 * year},
		{"ca_ttl = 2y", `certificate-authority.ca-ttl: "400d"`, 400 * day},
		{"", "certificate-authority.allow-auto-renewal: true", 90 * day},
	} {
		s := newCASite(t)
		s.set(tt.puppetConf)
		s.disk[caConfPath] = tt.caConf
		s.sign("web2", puppettest.Expired)
		s.start().renewHosts(puppet.HostRenewal{Certnames: []string{"web2"}})
		if left := time.Until(s.certificateIn(signedFile("web2")).NotAfter); (left - tt.want).Abs() > time.Hour {
			t.Errorf("%+v: it has %s left", tt, left)
		}
	}
}

func TestARenewalThatCannotBeDoneChangesNothing(t *testing.T) {
	for says, renewal := range map[string]puppet.HostRenewal{
		"is not a certname":      {Certnames: []string{"../ca_crt"}},
		"is neither a host name": {Server: true, AltNames: []string{"a b"}},
		"is for one certificate": {Server: true, Certnames: []string{"web2"}, AltNames: []string{"lb"}},
		"never shortens":         {Server: true, ValidFor: 12 * time.Minute},
	} {
		s := newCASite(t).start()
		_, err := puppet.RenewHosts(s.m, keydir.Scope{}, renewal, keydir.Mode{})
		if err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("want an error that says %q, got %v", says, err)
		}
		s.wantDisk(nil)
	}

	s := newCASite(t)
	s.remove(caDir + "/ca_key.pem")
	done := s.start().renewHosts(puppet.HostRenewal{Server: true})
	if len(done.Findings.With(finding.PuppetKeyMissing)) != 1 {
		t.Errorf("without the CA's key it found %v", done.Findings)
	}
	s.wantDisk(nil)
}

func TestOtherHostsCertificatesDoNotHideTheServers(t *testing.T) {
	s := newCASite(t)
	for i := range 250 {
		s.sign(fmt.Sprint("gone", i), puppettest.Expired)
	}
	dead := warning(finding.PuppetCADeadNodes, caDir+"/signed", decision, "250 expired certificates")
	s.start().finds(dead...)

	for i := range 20 {
		s.sign(fmt.Sprint("agent", i), puppettest.Days{From: -1800, To: 20})
	}
	s.disk[certPath] = s.ca.Redated(s.own, endsSoon).PEM()
	s.disk[signedPath] = s.disk[certPath]
	s.start().finds(slices.Concat(
		dead, warning(finding.PuppetCertExpiring, certPath, person, "nodetrust pki renew --server"),
		warning(finding.PuppetCertExpiring, "agents", decision, "nodetrust pki renew --expiring"))...)
}

func TestACAsOwnCertificateIsKeptWhenItsBundleIsWrong(t *testing.T) {
	s := newCASite(t)
	other := puppettest.NewCA(t)
	s.disk[bundlePath], s.disk[crlPath] = other.Bundle(), other.CRLs(puppettest.Valid)
	s.start().finds(fault(finding.PuppetCertUntrusted, certPath, person, "replace the CA bundle")...)
}

func TestResetRemovesAKeyThatAdviceHasMovedAside(t *testing.T) {
	s, aside := newSite(t), keyPath+".0a1b2c3d.old"
	s.disk[aside] = s.own.KeyPEM()
	_, err := puppet.Reset(s.start().m, keydir.Scope{}, keydir.Mode{})
	machinetest.Must(t, err)
	s.wantDisk(files{aside: "", keyPath: "", certPath: ""})
}
