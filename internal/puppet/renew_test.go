package puppet_test

import (
	"bytes"
	"crypto/x509"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nodetrust/nodetrust/internal/change/journal"
	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/puppet"
	"github.com/nodetrust/nodetrust/internal/repair"
	"github.com/nodetrust/nodetrust/internal/testrig/puppettest"
	"github.com/nodetrust/nodetrust/internal/text/pemfile"
)

const year = 365 * 24 * time.Hour

func (s *site) renew(renewal puppet.Renewal) keydir.Repair {
	s.t.Helper()
	done, err := puppet.Renew(s.m, keydir.Scope{}, renewal, keydir.Mode{})
	machinetest.Must(s.t, err)
	return done
}

func (s *site) setCRLs(crls string) { s.disk[caCRLs], s.disk[crlPath] = crls, crls }

// wantRevoked requires that the CA's list and the server's copy revoke exactly these.
func (s *site) wantRevoked(revoked ...puppettest.Pair) {
	s.t.Helper()
	var want, got []string
	for _, p := range revoked {
		want = append(want, p.SerialNumber.String())
	}
	now := s.read()
	for _, entry := range puppettest.ParseCRLs(s.t, now[caCRLs])[0].RevokedCertificateEntries {
		got = append(got, entry.SerialNumber.String())
	}
	if diff := cmp.Diff(want, got) + cmp.Diff(now[caCRLs], now[crlPath]); diff != "" {
		s.t.Errorf("the revocations, or the server's copy (-want +got):\n%s", diff)
	}
}

func TestARenewedCRLHasTheSameContents(t *testing.T) {
	s := newCASite(t)
	revoked := []puppettest.Pair{s.ca.Issue("a"), s.ca.Issue("b")}
	s.setCRLs(s.ca.CRLs(puppettest.Expired, revoked...))
	s.start().finds(fault(finding.PuppetCRLExpired, caCRLs, nothing, "nodetrust pki renew --crl")...)
	renewal := puppet.Renewal{CRLs: true, ValidFor: 6 * year}
	s.renew(renewal)

	s.finds()
	s.wantRevoked(revoked...)
	before, after := puppettest.ParseCRLs(t, s.disk[caCRLs]), puppettest.ParseCRLs(t, s.read()[caCRLs])
	for i, issuer := range []puppettest.Pair{s.ca.Signing, s.ca.Root} {
		machinetest.Must(t, after[i].CheckSignatureFrom(issuer.Certificate))
		before[i].Number.Add(before[i].Number, big.NewInt(1))
		contents := func(l *x509.RevocationList) []any {
			return []any{l.RawIssuer, l.AuthorityKeyId, l.Number, l.RevokedCertificateEntries, len(l.Extensions)}
		}
		sameNumber := cmp.Comparer(func(a, b *big.Int) bool { return a.Cmp(b) == 0 })
		if diff := cmp.Diff(contents(before[i]), contents(after[i]), sameNumber); diff != "" {
			t.Errorf("list %d (-want +got):\n%s", i, diff)
		}
		if left := time.Until(after[i].NextUpdate); (left - 6*year).Abs() > time.Hour {
			t.Errorf("list %d has %s left", i, left)
		}
	}
	if again := s.renew(renewal); len(again.Changes) > 0 {
		t.Errorf("a second run made %v", again.Changes)
	}
}

func TestARenewedCAHasTheSameContents(t *testing.T) {
	s := newCASite(t)
	expired := s.ca.Redated(s.ca.Signing, puppettest.Expired).PEM() + s.ca.Root.PEM()
	s.disk[caBundle], s.disk[bundlePath] = expired, expired
	s.start().finds(fault(finding.PuppetCertExpired, caBundle, decision, "nodetrust pki renew --ca")...)
	s.renew(puppet.Renewal{Certificates: true})

	s.finds()
	renewed := s.read()[caBundle]
	s.wantDisk(files{caBundle: renewed, bundlePath: renewed})
	after, err := pemfile.Certificates([]byte(renewed))
	machinetest.Must(t, err)
	contents := func(c *x509.Certificate) []any {
		return []any{c.RawSubject, c.RawIssuer, c.RawSubjectPublicKeyInfo, c.SerialNumber.String(), c.Extensions}
	}
	for i, before := range []puppettest.Pair{s.ca.Signing, s.ca.Root} {
		machinetest.Must(t, after[i].CheckSignatureFrom(s.ca.Root.Certificate))
		if diff := cmp.Diff(contents(before.Certificate), contents(after[i])); diff != "" {
			t.Errorf("certificate %d (-want +got):\n%s", i, diff)
		}
		if left := time.Until(after[i].NotAfter); (left - 15*year).Abs() > time.Hour {
			t.Errorf("certificate %d has %s left", i, left)
		}
	}
	if again := s.renew(puppet.Renewal{Certificates: true}); len(again.Changes) > 0 {
		t.Errorf("a second run made %v", again.Changes)
	}
}

func TestARenewalNeverShortens(t *testing.T) {
	for _, renewal := range []puppet.Renewal{{Certificates: true}, {CRLs: true}, {Certificates: true, CRLs: true}} {
		s := newCASite(t).start()
		renewal.ValidFor = 12 * time.Minute
		_, err := puppet.Renew(s.m, keydir.Scope{}, renewal, keydir.Mode{})
		if refusal, _ := finding.Refusal(err); refusal.ID != finding.Refused {
			t.Errorf("%+v gave %v", renewal, err)
		}
		s.wantDisk(nil)
	}

	s := newCASite(t)
	root := s.ca.CRL(s.ca.Root, puppettest.Valid)
	s.setCRLs(s.ca.CRL(s.ca.Signing, puppettest.Expired) + root)
	s.start().renew(puppet.Renewal{CRLs: true, ValidFor: year})
	s.finds()
	before, after := puppettest.ParseCRLs(t, root)[0], puppettest.ParseCRLs(t, s.read()[caCRLs])[1]
	if !after.NextUpdate.Equal(before.NextUpdate) {
		t.Errorf("the end of the root's CRL moved from %s to %s", before.NextUpdate, after.NextUpdate)
	}
}

func TestARootKeyThatIsKeptOffline(t *testing.T) {
	s := newCASite(t)
	delete(s.disk, rootKeyPath)
	s.setCRLs(s.ca.CRLs(puppettest.Expired))
	if done := s.start().renew(puppet.Renewal{CRLs: true}); done.Findings.Proves(finding.Warning) {
		t.Errorf("the root's CRL is not due, and renewing found %v", done.Findings)
	}
	s.finds()

	s.setCRLs(s.ca.CRL(s.ca.Signing, puppettest.Valid) + s.ca.CRL(s.ca.Root, puppettest.Expired))
	s.start().finds(fault(finding.PuppetCRLExpired, caCRLs, person,
		"CN=Puppet Root CA, which is not in "+rootKeyPath)...)
	for _, renewal := range []puppet.Renewal{{CRLs: true}, {Certificates: true}} {
		lacking := s.renew(renewal).Findings.With(finding.PuppetKeyMissing)
		if !lacking.Proves(finding.Error) || lacking[0].Subject != rootKeyPath {
			t.Errorf("%+v found %v", renewal, lacking)
		}
	}
}

func TestAListThatTheCADidNotSignIsNotSignedAgain(t *testing.T) {
	s := newCASite(t)
	s.setCRLs(puppettest.NewCA(t).CRLs(puppettest.Expired, s.own))
	if done := s.start().renew(puppet.Renewal{CRLs: true}); len(done.Findings.With(finding.PuppetCRLUntrusted)) == 0 {
		t.Errorf("found %v", done.Findings)
	}
	s.wantDisk(nil)
}

func TestTheServersCopiesAreBroughtIntoStep(t *testing.T) {
	const otherCopy = "/srv/crl.pem"
	for title, breaks := range map[string]func(*site) ([]want, files){
		"it lacks a revocation": func(s *site) ([]want, files) {
			s.disk[caCRLs] = s.ca.CRLs(puppettest.Valid, s.ca.Issue("old"))
			return fault(finding.PuppetCRLStale, crlPath, nothing, "lacks 1 revocation"), files{crlPath: s.disk[caCRLs]}
		},
		"it has expired": func(s *site) ([]want, files) {
			s.disk[crlPath] = s.ca.CRLs(puppettest.Expired)
			return fault(finding.PuppetCRLStale, crlPath, nothing, "refuse every agent"), files{crlPath: s.disk[caCRLs]}
		},
		"the web server names its own": func(s *site) ([]want, files) {
			s.disk[caConfPath], s.disk[otherCopy] = `webserver.ssl-crl-path: "`+otherCopy+`"`, s.disk[crlPath]
			s.setCRLs(s.ca.CRLs(puppettest.Valid, s.ca.Issue("old")))
			return fault(finding.PuppetCRLStale, otherCopy, nothing, "nodetrust repair"),
				files{otherCopy: s.disk[caCRLs]}
		},
		"the bundle is from before a renewal": func(s *site) ([]want, files) {
			s.disk[bundlePath] = s.ca.Redated(s.ca.Signing, puppettest.Expired).PEM() + s.ca.Root.PEM()
			return fault(finding.PuppetCertExpired, bundlePath, nothing, "nodetrust repair"),
				files{bundlePath: s.ca.Bundle()}
		},
	} {
		t.Run(title, func(t *testing.T) {
			s := newCASite(t)
			wanted, changes := breaks(s)
			s.start().finds(wanted...)
			s.repair()
			s.wantDisk(changes)
			s.finds()
		})
	}
}

func TestACopyWithMoreRevocationsIsNotOverwritten(t *testing.T) {
	s := newCASite(t)
	old := s.ca.Issue("old")
	s.disk[crlPath] = s.ca.CRLs(puppettest.Valid, old)
	s.start().finds(fault(finding.PuppetCRLStale, crlPath, decision, "nodetrust pki renew --crl")...)
	s.repair()
	s.wantDisk(nil)
	s.renew(puppet.Renewal{CRLs: true})
	s.wantRevoked(old)
}

// revokingJournal revokes at the worst moment: when a renewal has been planned, and is not yet written.
type revokingJournal struct {
	*journal.Writer
	revoke func()
}

func (j *revokingJournal) Intend(steps []plan.Transition, locks []string) error {
	j.revoke()
	j.revoke = func() {}
	return j.Writer.Intend(steps, locks)
}

func TestARevocationDuringARenewalSurvivesItAndItsUndo(t *testing.T) {
	s := newCASite(t)
	s.setCRLs(s.ca.CRLs(puppettest.Expired))
	plain, old := s.start().m, s.ca.Issue("old")
	revoked := files{caCRLs: s.ca.CRLs(puppettest.Expired, old)}
	revoked[crlPath] = revoked[caCRLs]
	writer := journal.Open(plain, "pki renew", journal.IfPossible)
	revoking := &revokingJournal{writer, func() { machinetest.Write(t, machinetest.Root(plain), revoked) }}
	_, err := puppet.Renew(plain, keydir.Scope{}, puppet.Renewal{CRLs: true}, keydir.Mode{Journal: revoking})
	machinetest.Must(t, err)
	machinetest.Must(t, writer.Close())
	s.wantRevoked(old)
	s.finds()

	_, err = repair.Undo(plain, repair.UndoOptions{})
	machinetest.Must(t, err)
	s.wantDisk(revoked)
}

func TestUndoRefusesACRLWithANewerRevocation(t *testing.T) {
	s := newCASite(t)
	s.setCRLs(s.ca.CRLs(puppettest.Expired))
	s.start().repair()
	renewed, later := s.read()[crlPath], s.ca.CRLs(puppettest.Valid, s.own)
	machinetest.Write(t, machinetest.Root(s.m), files{caCRLs: later})
	undone, err := repair.Undo(s.m, repair.UndoOptions{})
	refused := undone.Findings.With(finding.Refused)
	if err != nil || len(refused) != 1 || refused[0].Subject != caCRLs {
		t.Errorf("got %v, %v", undone.Findings, err)
	}
	s.wantDisk(files{caCRLs: later, crlPath: renewed})
}

func TestARecordedCAIsRenewedWithoutTouchingAnotherServer(t *testing.T) {
	s := newSite(t)
	for _, file := range []string{"ca_crt.pem", "ca_crl.pem", "ca_key.pem", "root_key.pem"} {
		s.disk["/copy/"+file] = machinetest.ReadFixture(t, "puppet/cadir/healthy/"+file)
	}
	s.disk[crlPath] = s.disk["/copy/ca_crl.pem"]
	_, err := puppet.Renew(s.start().m, keydir.Scope{CADir: "/copy"}, puppet.Renewal{CRLs: true}, keydir.Mode{})
	machinetest.Must(t, err)
	renewed := s.read()["/copy/ca_crl.pem"]
	s.wantDisk(files{"/copy/ca_crl.pem": renewed})
	before, after := puppettest.ParseCRLs(t, s.disk[crlPath])[0], puppettest.ParseCRLs(t, renewed)[0]
	if bytes.Equal(before.Raw, after.Raw) || !after.NextUpdate.Equal(before.NextUpdate) ||
		strings.Count(renewed, "BEGIN") != 2 {
		t.Errorf("the end moved from %s to %s in:\n%s", before.NextUpdate, after.NextUpdate, renewed)
	}
}
