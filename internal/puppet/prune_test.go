package puppet_test

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/puppet"
	"github.com/nodetrust/nodetrust/internal/testrig/puppettest"
)

func (s *site) prune() (fates map[string]keydir.Fate, done keydir.Repair) {
	s.t.Helper()
	suspects, done, err := puppet.Prune(s.m, keydir.Scope{}, keydir.Mode{})
	machinetest.Must(s.t, err)
	fates = map[string]keydir.Fate{}
	for _, suspect := range suspects {
		fates[suspect.ID] = suspect.Fate
	}
	return fates, done
}

func TestOnlyWhatIsProvenToHaveExpiredIsPruned(t *testing.T) {
	s := newCASite(t)
	own := s.ca.Redated(s.own, puppettest.Expired)
	s.disk[certPath], s.disk[signedPath] = own.PEM(), own.PEM()
	s.sign("dead", puppettest.Expired)
	revokedAndDead, revoked := s.sign("revoked-dead", puppettest.Expired), s.sign("revoked", puppettest.Valid)
	// These were cleaned, so only the inventory can tell of them.
	cleaned, unlisted, reused, garbled := s.expired("a"), s.expired("b"), s.expired("c"), s.expired("d")
	s.disk[inventoryPath] = inventoryLine(cleaned.Certificate) +
		inventoryLine(s.ca.Redated(reused, puppettest.Valid).Certificate) + inventoryLine(reused.Certificate) +
		strings.ReplaceAll(inventoryLine(garbled.Certificate), "UTC", "") +
		inventoryLine(s.ca.Redated(revoked, puppettest.Expired).Certificate) // It was renewed by hand.
	s.setCRLs(s.ca.CRLs(puppettest.Valid, revokedAndDead, revoked, cleaned, unlisted, reused, garbled))

	fates, _ := s.start().prune()
	want := map[string]keydir.Fate{"dead": keydir.Pruned, "revoked-dead": keydir.Pruned, name: keydir.OwnHost}
	if diff := cmp.Diff(want, fates); diff != "" {
		t.Errorf("the fates (-want +got):\n%s", diff)
	}
	for _, certname := range []string{"dead", "revoked-dead", "revoked", name} {
		if isThere := s.m.Exists(signedFile(certname)); isThere == (want[certname] == keydir.Pruned) {
			t.Errorf("the certificate of %s is there: %v", certname, isThere)
		}
	}
	s.wantRevoked(revoked, unlisted, reused, garbled)
	if _, again := s.prune(); len(again.Changes) > 0 {
		t.Errorf("a second run made %v", again.Changes)
	}
}

func TestAPruneWithoutTheCAsKeyLeavesTheCRL(t *testing.T) {
	s := newCASite(t)
	dead := s.sign("dead", puppettest.Expired)
	s.setCRLs(s.ca.CRLs(puppettest.Valid, dead))
	s.remove(caDir + "/ca_key.pem")
	fates, done := s.start().prune()
	if fates["dead"] != keydir.Pruned || !done.Findings.Has(finding.PuppetKeyMissing) ||
		done.Findings.Proves(finding.Error) {
		t.Errorf("got %v and %v", fates, done.Findings)
	}
	s.wantRevoked(dead)
}

func TestAClockFarAheadPrunesNothing(t *testing.T) {
	s := newCASite(t)
	s.setCRLs(s.ca.CRLs(puppettest.Valid, s.sign("revoked", puppettest.Valid)))
	s.start().m.Now = func() time.Time { return time.Now().AddDate(20, 0, 0) }
	_, _, err := puppet.Prune(s.m, keydir.Scope{}, keydir.Mode{})
	if _, isRefusal := finding.Refusal(err); !isRefusal {
		t.Errorf("got %v", err)
	}
	s.wantDisk(nil)
}
