package puppet_test

import (
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/puppet"
	"github.com/nodetrust/nodetrust/internal/repair"
	"github.com/nodetrust/nodetrust/internal/testrig/puppettest"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// beyond makes PEM text larger than a limit, with lines that OpenSSL passes over.
func beyond(size limit.Size, pem string) string {
	return pem + strings.Repeat(strings.Repeat("#", 1023)+"\n", int(size.Bytes/1024))
}

func TestACRLThatIsAuditedIsAlsoRepairedAndPutBack(t *testing.T) {
	s := newCASite(t)
	revoked := s.ca.Issue("old")
	large := beyond(limit.Settings, s.ca.CRLs(puppettest.Expired, revoked))
	s.setCRLs(large)
	s.start().repair()
	s.finds()
	s.wantRevoked(revoked)

	_, err := repair.Undo(s.m, repair.UndoOptions{})
	machinetest.Must(t, err)
	if now := s.read(); now[caCRLs] != large || now[crlPath] != large {
		t.Errorf("undo left CRLs of %d and %d bytes, want %d", len(now[caCRLs]), len(now[crlPath]), len(large))
	}
}

func TestACRLOverItsLimitIsCalledOneAndLeftAlone(t *testing.T) {
	s := newCASite(t)
	s.setCRLs(beyond(limit.Bundle, s.ca.CRLs(puppettest.Expired)))
	outcome := s.start().repair()
	unread := outcome.Findings.With(finding.Incomplete)
	if len(outcome.Changes) > 0 || len(unread) == 0 || !strings.Contains(unread[0].Message, limit.Bundle.Kind) {
		t.Errorf("the changes are %v, and the findings %v", outcome.Changes, outcome.Findings)
	}
}

func TestACRLFromTheServerHasTheLimitOfOneOnDisk(t *testing.T) {
	s := newSite(t)
	s.server.Documents[puppettest.CRLPath] = beyond(limit.LongAnswer, s.disk[crlPath])
	s.disk[crlPath] = s.ca.CRLs(puppettest.Expired)
	s.start().repair()
	s.finds()
}

func TestABundleLargerThanAKeyFileHasItsFingerprint(t *testing.T) {
	s := newCASite(t)
	s.start()
	want := s.renew(puppet.Renewal{CRLs: true}).Fingerprint
	machinetest.Write(t, machinetest.Root(s.m), files{caBundle: beyond(limit.Key, s.ca.Bundle())})
	got, err := puppet.Renew(s.m, keydir.Scope{}, puppet.Renewal{CRLs: true}, keydir.Mode{})
	if err != nil || want == "" || got.Fingerprint != want {
		t.Errorf("got %q and %v, want %q", got.Fingerprint, err, want)
	}
}
