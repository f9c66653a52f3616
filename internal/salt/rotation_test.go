package salt_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/salt"
	"github.com/nodetrust/nodetrust/keys"
)

const (
	hubDir       = "etc/salt/pki/master/"
	minionRecord = minionDir + "nodetrust-rotation/minion.json"
	// fingerprintB is what salt-key prints for the fixture b.
	fingerprintB = "de:09:31:73:7f:14:0e:03:4e:31:78:6e:48:cc:2b:e9:9b:9b:58:9f:9d:46:8c:5f:38:45:e6:54:98:3a:5a:7b"
)

// announced is a minion's record as the first release with rotations writes it.
func announced(to string) string {
	return `{"version":1,"rotation":{"master_key":{"from":"` + fingerprintA + `","to":"` + to + `"}}}`
}

func onlyFollower(t *testing.T, m *machine.Machine) salt.Follower {
	t.Helper()
	all, err := salt.Followers(m)
	if err != nil || len(all) != 1 {
		t.Fatalf("found %d daemons: %v", len(all), err)
	}
	return all[0]
}

func TestOnlyAnAnnouncedKeyIsFollowed(t *testing.T) {
	other := strings.Replace(fingerprintB, "de", "00", 1)
	for to, isFollowed := range map[string]bool{fingerprintB: true, other: false} {
		m := minionOf(t, startMaster(t, "b", nil), "", files{minionRecord: announced(to)})
		changed := only(t, examine(t, m, asking(t, inquiry.SignIn)), finding.SaltMasterKeyChanged, "")
		key, err := onlyFollower(t, m).AnnouncedKeyInUse(t.Context())
		if changed.Remedy.IsAutomatic() != isFollowed || (key != nil) != isFollowed || (err == nil) != isFollowed {
			t.Errorf("told of %s: the remedy is %q, and the watcher says %v", to, changed.Remedy, err)
		}
	}
}

func TestFollowingCorrectsThePinAndNothingElse(t *testing.T) {
	const settings = "# ours\r\nmaster_finger: '%'\r\n"
	m := minionOf(t, startMaster(t, "b", nil), strings.Replace(settings, "%", fingerprintA, 1),
		files{minionRecord: announced(fingerprintB)})
	for _, wantsChange := range []bool{true, false} {
		follower := onlyFollower(t, m)
		key, err := follower.AnnouncedKeyInUse(t.Context())
		machinetest.Must(t, err)
		if hasChanged, err := follower.Trust(t.Context(), key, plan.Mode{}); err != nil || hasChanged != wantsChange {
			t.Fatalf("changed: %v, %v", hasChanged, err)
		}
	}
	disk := machinetest.Snapshot(t, machinetest.Root(m))
	want := []string{strings.Replace(settings, "%", fingerprintB, 1), publicKey(t, "b")}
	if diff := cmp.Diff(want, []string{disk["etc/salt/minion.d/test.conf"], disk[cachedFile]}); diff != "" {
		t.Error(diff)
	}
}

func TestARecordThatCannotBeReadIsNotPassedOver(t *testing.T) {
	for record, words := range map[string]string{"": "damaged", "{}": "damaged", `{"version":2}`: "later nodetrust"} {
		m := minionOf(t, startMaster(t, "a", nil), "", files{minionRecord: record})
		only(t, examine(t, m, inquiry.Inquiry{}), finding.Incomplete, words)
	}
}

func TestAnOfferHoldsOnlyForItsIDAndItsKey(t *testing.T) {
	m := minionOf(t, startMaster(t, "a", nil), "", nil)
	minion := onlyFollower(t, m)
	offer, err := minion.OfferNextKey()
	machinetest.Must(t, err)
	if again, err := onlyFollower(t, m).OfferNextKey(); err != nil || again.PublicKey != offer.PublicKey {
		t.Errorf("a second offer is of another key: %v", err)
	}
	if sent, _ := json.Marshal(offer); strings.Contains(string(sent), "PRIVATE") {
		t.Error("the offer holds the private key")
	}
	_, ownErr := offer.Key("web1", minion.OwnKey())
	_, idErr := offer.Key("web2", minion.OwnKey())
	_, keyErr := offer.Key("web1", minion.CachedKey())
	if ownErr != nil || idErr == nil || keyErr == nil {
		t.Errorf("its own: %v; another id: %v; another key: %v", ownErr, idErr, keyErr)
	}

	_, err = salt.Reset(m, keydir.Scope{Tool: finding.Salt, Role: keydir.Minion}, plan.Mode{})
	if err != nil || m.Exists("/"+minionDir+"nodetrust-rotation") {
		t.Errorf("a reset has left the next key: %v", err)
	}
}

func hubWith(t *testing.T, settings string) (*machine.Machine, salt.Master) {
	t.Helper()
	m := machinetest.Linux(t, files{
		"etc/salt/master": settings, installed("3006.30"): "", hubDir + "minions/web1": publicKey(t, "b"),
		hubDir + "master.pem": privateKey(t, "a"), hubDir + "master.pub": publicKey(t, "a"),
	})
	hub, err := salt.OpenMaster(m, keydir.Scope{})
	machinetest.Must(t, err)
	return m, hub
}

func TestTheStageIsReadFromTheKeys(t *testing.T) {
	m, hub := hubWith(t, "")
	_, err := hub.PrepareNextKey(salt.NextKeyOptions{Given: []byte(privateKey(t, "b"))}, plan.Mode{})
	machinetest.Must(t, err)
	for halves, want := range map[string]salt.RotationStage{
		"aa": salt.Prepared, "ba": salt.Switching, "ab": salt.Switching, "bb": salt.Switched,
	} {
		machinetest.Must(t, m.Remove("/"+hubDir+"master.pem"))
		machinetest.Write(t, machinetest.Root(m), files{
			hubDir + "master.pem": privateKey(t, halves[:1]), hubDir + "master.pub": publicKey(t, halves[1:]),
		})
		if _, got, err := hub.Rotation(); err != nil || got != want {
			t.Errorf("with the halves %s the stage is %s, and not %s: %v", halves, got, want, err)
		}
		if found := examine(t, m, inquiry.Inquiry{}); found.Proves(finding.Error) {
			t.Errorf("with the halves %s, doctor finds %+v", halves, found)
		}
	}
}

func TestAMasterIsNotGivenAnUnfitKey(t *testing.T) {
	for _, name := range []string{"a-private-pkcs8.pem", "b-lf.pub", "ec-p256-private.pem"} {
		m, hub := hubWith(t, "")
		given := salt.NextKeyOptions{Given: []byte(machinetest.ReadFixture(t, "keys/"+name))}
		if _, err := hub.PrepareNextKey(given, plan.Mode{}); !finding.IsInvalid(err) || m.Exists(hub.NextKeyFile()) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestASwapNeedsASignatureThatMinionsCanVerify(t *testing.T) {
	m, hub := hubWith(t, "master_sign_pubkey: True\nmaster_use_pubkey_signature: True")
	machinetest.Write(t, machinetest.Root(m), files{hubDir + "master_sign.pub": publicKey(t, "b")})
	_, err := hub.PrepareNextKey(salt.NextKeyOptions{}, plan.Mode{})
	machinetest.Must(t, err)
	record, _, err := hub.Rotation()
	machinetest.Must(t, err)
	_, err = hub.Swap(record, plan.Mode{})
	if _, isRefusal := finding.Refusal(err); !isRefusal || hub.Key().SaltFingerprint(keys.SHA256) != fingerprintA {
		t.Errorf("swapped with no signature: %v", err)
	}
}

func TestAMasterNamesAChangeThatNobodyPlanned(t *testing.T) {
	m, hub := hubWith(t, "")
	hub.RememberKey()
	only(t, examine(t, m, inquiry.Inquiry{}), "", "")
	machinetest.Write(t, machinetest.Root(m),
		files{hubDir + "master.pem": privateKey(t, "b"), hubDir + "master.pub": publicKey(t, "b")})
	hub.RememberKey()
	only(t, examine(t, m, inquiry.Inquiry{}), finding.SaltMasterKeyLost, "was "+fingerprintA)

	confirmed := only(t, examine(t, m, asking(t, inquiry.Files, fingerprintB)), finding.SaltMasterKeyLost, "")
	_, err := plan.CarryOut(t.Context(), confirmed.Remedy, plan.Mode{})
	machinetest.Must(t, err)
	only(t, examine(t, m, inquiry.Inquiry{}), "", "")
}
