package salt_test

import (
	"encoding/base64"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/doctor"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/salt"
	"github.com/nodetrust/nodetrust/internal/testrig"
	"github.com/nodetrust/nodetrust/internal/testrig/salttest"
	"github.com/nodetrust/nodetrust/keys"
)

type (
	files  = machinetest.Files
	fields = salttest.Fields
)

const (
	minionDir  = "etc/salt/pki/minion/"
	cachedFile = minionDir + "minion_master.pub"
	// fingerprintA is what salt-key prints for the fixture a, which the masters here have.
	fingerprintA = "27:1a:a7:39:b4:9e:08:1e:c3:b7:f3:a7:53:5c:f4:cc:1a:d4:b8:d2:ba:ce:d6:de:90:d6:4b:74:30:27:9d:70"
)

func privateKey(t *testing.T, name string) string {
	return machinetest.ReadFixture(t, "keys/"+name+"-private-pkcs1.pem")
}

func publicKey(t *testing.T, name string) string { return salttest.PublicKey(t, privateKey(t, name)) }

func startMaster(t *testing.T, key string, answer fields) *salttest.Master {
	return (&salttest.Master{PrivateKey: privateKey(t, key), Answer: answer}).Start(t)
}

func installed(version string) string {
	return "opt/saltstack/salt/lib/python3.10/site-packages/salt-" + version + ".dist-info/METADATA"
}

// minionOf is a minion with the key b, which has cached the key a. A file that is given as "absent" is left out.
func minionOf(t *testing.T, master *salttest.Master, settings string, changes files) *machine.Machine {
	disk := files{
		"etc/salt/minion": fmt.Sprintf("master: 127.0.0.1\nmaster_port: %d\npublish_port: %d\n",
			master.Port, master.PublishPort),
		"etc/salt/minion.d/test.conf": settings, "etc/salt/minion_id": "web1", "etc/hostname": "web1\n",
		minionDir + "minion.pem": privateKey(t, "b"), minionDir + "minion.pub": publicKey(t, "b"),
		cachedFile: publicKey(t, "a"),
	}
	maps.Copy(disk, changes)
	maps.DeleteFunc(disk, func(_, content string) bool { return content == "absent" })
	return machinetest.Linux(t, disk)
}

func asking(t *testing.T, asked inquiry.Asked, fingerprints ...string) inquiry.Inquiry {
	q := inquiry.Inquiry{Asked: asked, Timeout: time.Minute}
	for _, text := range fingerprints {
		pin, err := keys.ParsePin(text)
		machinetest.Must(t, err)
		q.Fingerprints = append(q.Fingerprints, inquiry.Fingerprint{Pin: pin, Text: text})
	}
	return q
}

// examine returns the errors and warnings of Salt's offline and live checks together.
func examine(t *testing.T, m *machine.Machine, q inquiry.Inquiry) finding.List {
	t.Helper()
	options := doctor.Options{Checks: doctor.Choose([]string{"pki.salt"}, nil), Inquiry: q}
	_, findings, err := doctor.Examine(t.Context(), m, options)
	machinetest.Must(t, err)
	testrig.CheckRemedies(t, findings)
	return slices.DeleteFunc(findings, func(f finding.Finding) bool { return f.Severity == finding.Info })
}

// only fails the test unless there is one finding, which has the id and says words, or none if id is empty.
func only(t *testing.T, findings finding.List, id finding.ID, words string) finding.Finding {
	t.Helper()
	if id == "" && len(findings) == 0 {
		return finding.Finding{}
	}
	if len(findings) != 1 || findings[0].ID != id ||
		!strings.Contains(findings[0].Subject+"\n"+findings[0].Message+"\n"+findings[0].Fix, words) {
		t.Fatalf("want only %q with %q, found %+v", id, words, findings)
	}
	return findings[0]
}

// signIns returns the ids under which a master was asked to file a key.
func signIns(master *salttest.Master) []string {
	var ids []string
	for _, request := range master.Requests() {
		load, _ := request["load"].(fields)
		if id, _ := load["id"].(string); id != "" && !strings.Contains(id, "/") {
			ids = append(ids, id)
		}
	}
	return ids
}

func TestASignInIsJudgedAsTheMinionWould(t *testing.T) {
	a, b := publicKey(t, "a"), publicKey(t, "b")
	signed := func(text string) fields {
		return fields{"pub_sig": base64.StdEncoding.EncodeToString(salttest.Sign(t, privateKey(t, "b"), text)) + "\n"}
	}
	var (
		verify, always = "verify_master_pubkey_sign: True\n", "always_verify_signature: True\n"
		verifier       = minionDir + "master_sign.pub"
		signature      = finding.SaltMasterKeySignature
	)
	wrongPin := "master_finger: '" + strings.Repeat("ab:", 31) + "ab'"
	for name, tt := range map[string]struct {
		answer   fields
		settings string
		files    files
		id       finding.ID
		words    string
	}{
		"sound":         {},
		"first sign-in": {files: files{cachedFile: "absent"}, settings: "master_finger: '" + fingerprintA + "'"},
		"pending":       {answer: fields{"ret": true}, id: finding.SaltSignInPending, words: "salt-key --accept web1"},
		"pending, and an id that is a pattern": {answer: fields{"ret": true}, settings: "id: '-w*'",
			id: finding.SaltSignInPending, words: "salt-key --accept '[-]w[*]'"},
		"refused": {answer: fields{"ret": false}, id: finding.SaltSignInRefused, words: "--include-rejected"},
		"full":    {answer: fields{"ret": "full"}, id: finding.SaltSignInFull, words: "raise max_minions"},
		"no session": {answer: fields{"session": nil}, files: files{installed("3006.30"): ""},
			id: finding.SaltSession, words: "upgrade the master"},
		"no session, and none needed": {answer: fields{"session": nil}, files: files{installed("3006.0"): ""}},
		"a stale source_address": {settings: "source_address: 192.0.2.1",
			id: finding.SaltMasterUnreachable, words: "in /etc/salt/minion.d/test.conf:1, correct source_address"},
		"changed key": {files: files{cachedFile: b},
			id: finding.SaltMasterKeyChanged, words: "--sign-in --fingerprint FINGERPRINT"},
		"changed key, in open mode": {files: files{cachedFile: b}, settings: "open_mode: True"},
		"changed key, pin already new": {files: files{cachedFile: b}, settings: "master_finger: '" + fingerprintA + "'",
			id: finding.SaltMasterKeyChanged, words: "master_finger setting does not match the cached key either"},
		"wrong pin": {settings: wrongPin,
			id: finding.SaltMasterFingerMismatch, words: "repair --fingerprint FINGERPRINT"},
		"wrong pin, nothing cached": {settings: wrongPin, files: files{cachedFile: "absent"},
			id: finding.SaltMasterFingerMismatch, words: "has not cached"},
		"empty cached key": {files: files{cachedFile: ""},
			id: finding.SaltMasterKeyInvalid, words: "repair --sign-in"},
		"final newline, forgiven": {answer: fields{"pub_key": a + "\n"}},
		"final newline, not forgiven": {answer: fields{"pub_key": a + "\n"}, files: files{installed("3007.1"): ""},
			id: finding.SaltMasterKeyInvalid, words: "final newline"},
		"a master that ignores the algorithm": {settings: "signing_algorithm: PKCS1v15-SHA224",
			id: finding.SaltSignInRefused, words: "too old to sign with PKCS1v15-SHA224"},
		"signed, not verified":     {answer: signed(a), id: signature, words: "is not configured to verify"},
		"verified, not signed":     {settings: verify, id: signature, words: "does not sign its key"},
		"another key, well signed": {answer: signed(a), settings: verify, files: files{cachedFile: b, verifier: b}},
		"another key, stale signature": {answer: signed(b), settings: verify, files: files{cachedFile: b, verifier: b},
			id: signature, words: "renew the stored signature if it is out of date: nodetrust repair"},
		"stale signature, not looked at": {answer: signed(b), settings: verify, files: files{verifier: b}},
		"stale signature, always looked at": {answer: signed(b), settings: verify + always, files: files{verifier: b},
			id: signature, words: "cannot be verified with"},
		"no verifier, not needed": {answer: signed(a), settings: verify},
		"no verifier, needed": {answer: signed(a), settings: verify + always,
			id: signature, words: "/master_sign.pub to verify"},
	} {
		t.Run(name, func(t *testing.T) {
			m := minionOf(t, startMaster(t, "a", tt.answer), tt.settings, tt.files)
			found := only(t, examine(t, m, asking(t, inquiry.SignIn)), tt.id, tt.words)
			if found.Remedy != nil && found.Remedy.Op != nil {
				t.Errorf("without proof, repair would act on %+v", found)
			}
		})
	}
}

func TestNothingIsSentThatWasNotAllowedOrIsAGuess(t *testing.T) {
	for name, tt := range map[string]struct {
		asked    inquiry.Asked
		settings string
		files    files
		requests int
		// unknown is what the check.incomplete says, if there is one.
		unknown string
	}{
		"no flag":    {asked: inquiry.Files},
		"--live":     {asked: inquiry.Live, requests: 2},
		"masterless": {asked: inquiry.SignIn, settings: "file_client: local"},
		"disabled":   {asked: inquiry.SignIn, settings: "master_type: disable"},
		"ws":         {asked: inquiry.SignIn, settings: "transport: ws", unknown: "transport is ws"},
		"ssl":        {asked: inquiry.SignIn, settings: "transport: tcp\nssl: True", unknown: "sets ssl"},
		"func":       {asked: inquiry.SignIn, settings: "master_type: func", unknown: "master_type is func"},
		"a bad port": {asked: inquiry.SignIn, settings: "master_port: many", unknown: "not a port number"},
		"a bad algorithm": {asked: inquiry.SignIn, settings: "signing_algorithm: x",
			unknown: "not one of Salt's algorithms"},
		"broken settings": {asked: inquiry.SignIn, settings: "master: [", unknown: "not known which master"},
		"an invalid id":   {asked: inquiry.SignIn, settings: "id: a/b", requests: 2, unknown: "not a valid file name"},
		"a guessed id": {asked: inquiry.SignIn, files: files{"etc/salt/minion_id": "absent"}, requests: 2,
			unknown: "only a guess"},
		"an empty key": {asked: inquiry.SignIn, files: files{minionDir + "minion.pem": ""}, requests: 2,
			unknown: "not a valid key pair"},
	} {
		t.Run(name, func(t *testing.T) {
			master := startMaster(t, "a", nil)
			findings := examine(t, minionOf(t, master, tt.settings, tt.files), asking(t, tt.asked))
			if len(master.Requests()) != tt.requests || len(signIns(master)) > 0 {
				t.Errorf("the master got %v", master.Requests())
			}
			if tt.unknown == "" {
				only(t, findings, "", "")
			} else {
				only(t, findings.With(finding.Incomplete), finding.Incomplete, tt.unknown)
			}
		})
	}
}

func TestTheSignInIsThatOfTheInstalledVersion(t *testing.T) {
	key := publicKey(t, "b")
	for version, want := range map[string]string{
		"3006.0": "2 " + key + "\n", "3006.9": "2 " + key, "3006.12": "3 " + key,
		"3007.1": "2 " + key, "3008.0": "3 " + key,
	} {
		master := startMaster(t, "a", nil)
		m := minionOf(t, master, "", files{installed(version): "", minionDir + "minion.pub": key + "\n"})
		examine(t, m, asking(t, inquiry.SignIn))
		last := master.Requests()[2]
		if got := fmt.Sprint(last["version"], " ", last["load"].(fields)["pub"]); got != want {
			t.Errorf("%s sends %q, want %q", version, got, want)
		}
	}
}

func TestAChangedMasterKeyIsTrustedOnlyOnProof(t *testing.T) {
	m := minionOf(t, startMaster(t, "a", nil), "", files{cachedFile: publicKey(t, "b")})
	peer := func(kind finding.EvidenceKind) inquiry.Inquiry {
		q := asking(t, inquiry.SignIn)
		q.Peers = []inquiry.Peer{{Host: "hub", Evidence: []finding.Evidence{{Kind: kind, Fingerprint: fingerprintA}}}}
		return q
	}
	for name, q := range map[string]inquiry.Inquiry{
		"another fingerprint":   asking(t, inquiry.SignIn, strings.Repeat("ab", 32)),
		"no sign-in":            asking(t, inquiry.Live, fingerprintA),
		"another minion's copy": peer(finding.CachedMasterKey),
	} {
		if remedy := only(t, examine(t, m, q), finding.SaltMasterKeyChanged, "").Remedy; remedy.Op != nil {
			t.Errorf("%s counts as proof", name)
		}
	}
	only(t, examine(t, m, asking(t, inquiry.SignIn, fingerprintA)), finding.SaltMasterKeyChanged, fingerprintA)
	remedy := only(t, examine(t, m, peer(finding.MasterKey)), finding.SaltMasterKeyChanged, "").Remedy
	restarts, err := plan.CarryOut(t.Context(), remedy, plan.Mode{})
	machinetest.Must(t, err)
	only(t, restarts.Findings, finding.Restart, "salt-minion")
	only(t, examine(t, m, asking(t, inquiry.SignIn)), "", "")
}

func TestTrustTakesOnlyThePinnedKeyFromASignIn(t *testing.T) {
	for name, tt := range map[string]struct {
		answer      fields
		fingerprint string
		refusal     finding.ID
	}{
		"the right key": {fingerprint: fingerprintA},
		"another key":   {fingerprint: strings.Repeat("ab", 32), refusal: finding.SaltMasterFingerMismatch},
		"pending":       {fingerprint: fingerprintA, answer: fields{"ret": true}, refusal: finding.SaltSignInPending},
	} {
		t.Run(name, func(t *testing.T) {
			master, want := startMaster(t, "a", tt.answer), publicKey(t, "b")
			m := minionOf(t, master, "", files{cachedFile: want})
			pin := asking(t, inquiry.SignIn, tt.fingerprint).Fingerprints[0].Pin
			_, err := salt.TrustBySignIn(t.Context(), m, keydir.Scope{}, pin, time.Minute, keydir.Mode{})
			if refusal, _ := finding.Refusal(err); refusal.ID != tt.refusal || tt.refusal == "" && err != nil {
				t.Errorf("got %v, want %q", err, tt.refusal)
			}
			if tt.refusal == "" {
				want = publicKey(t, "a")
				again, err := salt.TrustBySignIn(t.Context(), m, keydir.Scope{}, pin, time.Minute, keydir.Mode{})
				if err != nil || len(again.Changes) > 0 || len(signIns(master)) != 1 {
					t.Errorf("a second run gives %+v and %v, after %v", again, err, signIns(master))
				}
			}
			if diff := cmp.Diff(want, string(keydir.Read(m, "/"+cachedFile).Data)); diff != "" {
				t.Errorf("the cached key (-want +got):\n%s", diff)
			}
		})
	}
}

func TestOneOfTwoMastersKeysIsNotTrustedAtTheOthersCost(t *testing.T) {
	first, second := startMaster(t, "a", nil), startMaster(t, "b", nil)
	settings := fmt.Sprintf("master: ['127.0.0.1:%d', '127.0.0.1:%d']", second.Port, first.Port)
	m := minionOf(t, first, settings, files{cachedFile: publicKey(t, "b")})
	found := only(t, examine(t, m, asking(t, inquiry.SignIn, fingerprintA)), finding.SaltMasterKeyChanged, "lock out")
	if found.Subject != fmt.Sprint("127.0.0.1:", first.Port) || found.Remedy.Needs != finding.NeedsPerson {
		t.Errorf("found %+v", found)
	}
}

func TestMastersAreAskedAtOnce(t *testing.T) {
	// Each server hangs up only when the other has been reached too.
	meeting := make(chan bool)
	first := salttest.Listen(t, func(net.Conn) { <-meeting })
	second := salttest.Listen(t, func(net.Conn) { meeting <- true })
	settings := fmt.Sprintf("master: ['127.0.0.1:%d', '127.0.0.1:%d']\ntransport: tcp", first, second)
	findings := examine(t, minionOf(t, startMaster(t, "a", nil), settings, nil), asking(t, inquiry.Live))
	if len(findings) != 2 {
		t.Fatalf("found %+v", findings)
	}
	only(t, findings[:1], finding.SaltMasterUnreachable, "closed it without an answer")
	only(t, findings[1:], finding.SaltMasterUnreachable, "closed it without an answer")
}

func TestThePublishPortIsTheOneThatTheMinionWouldUse(t *testing.T) {
	closed := salttest.ClosedPort(t)
	const unset = "publish_port: 4506"
	only(t, examine(t, minionOf(t, startMaster(t, "a", nil), unset, nil), asking(t, inquiry.SignIn)), "", "")
	m := minionOf(t, startMaster(t, "a", fields{"publish_port": closed}), unset, nil)
	only(t, examine(t, m, asking(t, inquiry.SignIn)), finding.SaltMasterPublish, fmt.Sprint("127.0.0.1:", closed))
}

func TestEachProxyMinionSignsInUnderItsOwnID(t *testing.T) {
	shared, own := startMaster(t, "a", nil), startMaster(t, "a", nil)
	disk := files{
		"etc/salt/proxy":                       fmt.Sprintf("master: 127.0.0.1:%d\n", shared.Port),
		"etc/salt/proxy.d/switch2/master.conf": fmt.Sprintf("master: 127.0.0.1:%d\n", own.Port),
		"etc/salt/pki/proxy/minion.pem":        privateKey(t, "b"),
		"etc/salt/pki/proxy/minion.pub":        publicKey(t, "b"),
		"etc/systemd/system/multi-user.target.wants/salt-proxy@switch1.service": "",
		"etc/systemd/system/multi-user.target.wants/salt-proxy@switch2.service": "",
	}
	only(t, examine(t, machinetest.Linux(t, disk), asking(t, inquiry.SignIn)), "", "")
	if got := fmt.Sprint(signIns(shared), signIns(own)); got != "[switch1] [switch2]" {
		t.Errorf("the masters got %s", got)
	}
}

func TestARebuiltMasterMustAcceptTheMinionBeforeItsKeyCanBeTrusted(t *testing.T) {
	m := minionOf(t, startMaster(t, "a", fields{"ret": true}), "", files{cachedFile: publicKey(t, "b")})
	findings := examine(t, m, asking(t, inquiry.SignIn, fingerprintA))
	changed := only(t, findings[:1], finding.SaltMasterKeyChanged,
		"until the master has accepted the key of this minion")
	only(t, findings[1:], finding.SaltSignInPending, "salt-key --accept web1")
	if changed.Remedy.Op != nil {
		t.Errorf("repair would act on %+v", changed)
	}
}

func TestUnpromptedOnlyAMinionThatHasTriedWithItsKeyIsSignedIn(t *testing.T) {
	const schedule = "etc/salt/minion.d/_schedule.conf"
	for name, tt := range map[string]struct {
		files files
		// older is dated a day back.
		older             string
		requests, signIns int
	}{
		"it has never run":        {requests: 2},
		"it has signed in":        {files: files{schedule: ""}, requests: 4, signIns: 1},
		"with an earlier key":     {files: files{schedule: ""}, older: schedule, requests: 2},
		"a former syndic's files": {files: files{schedule: "", minionDir + "syndic_master.pub": publicKey(t, "a")}},
	} {
		t.Run(name, func(t *testing.T) {
			master := startMaster(t, "a", nil)
			m := minionOf(t, master, "", tt.files)
			for path, age := range map[string]time.Duration{
				minionDir + "minion.pem": time.Hour, "etc/salt/minion_id": time.Hour, tt.older: 24 * time.Hour,
			} {
				machinetest.Must(t, os.Chtimes(m.CallerPath("/"+path), time.Time{}, time.Now().Add(-age)))
			}
			q := asking(t, inquiry.SignIn)
			q.IsUnprompted = true
			only(t, examine(t, m, q), "", "")
			if len(master.Requests()) != tt.requests || len(signIns(master)) != tt.signIns {
				t.Errorf("the master got %v", master.Requests())
			}
		})
	}
}

func TestOneOfTwoMastersThatIsDownIsAWarning(t *testing.T) {
	master := startMaster(t, "a", nil)
	settings := fmt.Sprintf("master: ['127.0.0.1:%d', '127.0.0.1:%d']", salttest.ClosedPort(t), master.Port)
	findings := examine(t, minionOf(t, master, settings, nil), asking(t, inquiry.SignIn))
	if found := only(t, findings, finding.SaltMasterUnreachable, "still has"); found.Severity != finding.Warning {
		t.Errorf("found %+v", found)
	}
}
