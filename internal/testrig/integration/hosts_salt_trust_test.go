//go:build integration

package integration

import (
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/testrig/hosts"
)

const (
	masterKeys = "/etc/salt/pki/master"
	minionKeys = "/etc/salt/pki/minion"
	// masterKeyRefused is what a minion prints when it does not trust the key that its master sends.
	masterKeyRefused = "The Salt Master server's public key did not authenticate"
)

// masterFingerprint reads a master's fingerprint where the advice says to.
func masterFingerprint(hub *hosts.Host) string {
	return hub.Run("nodetrust pki locate --role master --json").At("result.dirs.0.fingerprint")
}

func saltKeysMasterFingerprint(hub *hosts.Host) string {
	return strings.Fields(hub.Run("salt-key --finger-all | grep -m 1 '\\.pub:'").Exits(0).Stdout)[1]
}

func restartMaster(hub *hosts.Host) {
	hub.Run("systemctl restart salt-master").Exits(0)
	hub.WaitForSaltMaster()
}

// replaceMasterKey has the master make a new pair, under either of the names that releases give it.
func replaceMasterKey(hub *hosts.Host) {
	hub.Run("cd " + masterKeys + "; rm -f master.pem master.pub hub*.pem hub*.pub").Exits(0)
	restartMaster(hub)
}

func restartUntil(minion *hosts.Host, logged string) {
	minion.Run("systemctl restart salt-minion").Exits(0)
	minion.WaitForLog("salt-minion", logged)
}

// checkBackAtWork is the end of each cure. The minion must have been restarted.
func checkBackAtWork(hub, minion *hosts.Host) {
	minion.WaitForSaltMinion()
	hub.Pings(minion.Name)
	askMasters(minion, "--sign-in").Exits(0).Finds()
}

func TestAChangedMasterKeyIsCuredOnProofAlone(t *testing.T) {
	t.Parallel()
	hub := hosts.SharedSaltMaster(t)
	byRepair, byReport := hub.AcceptedSaltMinion("web1", hosts.NewestSalt), hub.AcceptedSaltMinion("web2", "3006.30")
	byTrust, old := hub.AcceptedSaltMinion("web3", "3007.17"), masterFingerprint(hub)
	replaceMasterKey(hub)
	fingerprint := masterFingerprint(hub)
	byTrust.Write("/etc/salt/minion.d/test.conf", "master_finger: '"+fingerprint+"'\n")
	minions := []*hosts.Host{byRepair, byReport, byTrust}
	for _, minion := range minions {
		restartUntil(minion, masterKeyRefused)
		manualLeadsTo(t, minion, "public key did not authenticate", finding.SaltMasterKeyChanged)
		for _, flag := range []string{"--live", "--sign-in"} {
			namesOnly(t, askMasters(minion, flag), finding.SaltMasterKeyChanged, requestPort(hub), "has cached")
		}
		checkRepairChangesNothing(t, minion, "--sign-in").Exits(1)
		checkRepairChangesNothing(t, minion, "--sign-in --fingerprint", old).Exits(1).Says("none of the fingerprints")
		checkRepairChangesNothing(t, minion, "--live --fingerprint", fingerprint).Exits(1)
	}

	byTrust.Doctor(patient).Says("nodetrust repair --restart --fingerprint " + fingerprint)

	advice := askMasters(byRepair, "--live").Command(finding.SaltMasterKeyChanged, "nodetrust repair --restart")
	bySaltKey := saltKeysMasterFingerprint(hub)
	byRepair.Run(strings.Replace(advice, "FINGERPRINT", bySaltKey, 1) + " " + patient).Exits(0)
	answersAtOnce(hub)

	byReport.Write("/root/hub.json", hub.Doctor().Stdout)
	repairSalt(byReport, "--sign-in --peer hub.json --restart").Exits(0).Has("changed", "true")

	trust := "nodetrust pki trust --json " + patient + " --fingerprint "
	byTrust.Run(trust+strings.Repeat("ab", 32)).Exits(1).Finds("salt.master-finger.mismatch").Has("changed", "false")
	byOpenSSL := hub.Run("openssl pkey -pubin -in " + masterKeys + "/master.pub -outform der | openssl sha256").Stdout
	trusted := byTrust.Run(trust + shellWords([]string{byOpenSSL})).Exits(0)
	byTrust.Run(trusted.Command(finding.Restart, "systemctl")).Exits(0)

	for _, minion := range minions {
		checkBackAtWork(hub, minion)
	}
}

func TestAConfiguredMinionDropsAnImagesMasterKeyAndTrustsOnlyTheGivenOne(t *testing.T) {
	t.Parallel()
	hub := hosts.SharedSaltMaster(t)
	minion := hub.AcceptedSaltMinion("web1", hosts.NewestSalt)
	configure := "nodetrust pki configure --master " + hub.Name + " --id web1 --fingerprint "
	minion.Run(configure + saltFingerprintA).Exits(0).Says("does not have the master's fingerprint")
	restartUntil(minion, "Does not match the authenticating master")

	// Without the key, nothing tells this from the fingerprint that Salt wants. The first contact brings the key.
	bySaltKey := saltKeysMasterFingerprint(hub)
	minion.Run("rm " + minionKeys + "/minion_master.pub; " + configure + bySaltKey).Exits(0)
	restartUntil(minion, "Does not match the authenticating master")
	runsOneCommand(minion, finding.SaltMasterFingerMismatch, "")
	answersAtOnce(hub)
	minion.Run(configure + bySaltKey + " --check").Exits(0)
}

func TestAWrongMasterFingerIsCorrectedOnProof(t *testing.T) {
	t.Parallel()
	hub := hosts.SharedSaltMaster(t)
	web1 := hub.SaltMinion("web1", hosts.NewestSalt, "master_finger: '"+strings.Repeat("ab:", 31)+"ab'")
	web1.Start("salt-minion")
	hub.AcceptKey("web1")
	web1.WaitForLog("salt-minion", "Does not match the authenticating master's key")
	manualLeadsTo(t, web1, "Does not match the authenticating", finding.SaltMasterFingerMismatch)

	const setting = "/etc/salt/minion.d/test.conf"
	web1.Doctor().Exits(1).FindsErrors("salt.master-finger.mismatch")
	namesOnly(t, askMasters(web1, "--live"), finding.SaltMasterFingerMismatch, setting+":1",
		"Either the setting is wrong")
	checkRepairChangesNothing(t, web1, "--sign-in").Exits(1)
	runsOneCommand(web1, finding.SaltMasterFingerMismatch, masterFingerprint(hub))
	answersAtOnce(hub)
}

func TestTheKeyOfAMinionThatStillAnswersIsNotReplaced(t *testing.T) {
	t.Parallel()
	for _, release := range []string{hosts.NewestSalt, "3006.0"} {
		t.Run(release, func(t *testing.T) {
			t.Parallel()
			hub := hosts.NewNetwork(t).SaltMaster("hub", release)
			first, second := hub.AcceptedSaltMinion("web1", release), hub.SaltMinion("twin", release, "id: web1")
			hub.Pings("web1")
			restartUntil(second, keyRejected)
			namesOnly(t, askMasters(second, "--sign-in"), finding.SaltSignInRefused, requestPort(hub))
			namesOnly(t, askMasters(hub, "--live"), finding.SaltDeniedOtherKey, "web1",
				"the accepted key still answers")

			proof := "--fingerprint " + minionFingerprint(second)
			checkRepairChangesNothing(t, hub, proof).Exits(1).Says("still answers test.ping")
			repairWithReport(hub, second, patient).Exits(1).Has("changed", "false").Says("still answers test.ping")
			hub.Run("nodetrust pki reconcile --id web1 " + patient + " " + proof).
				Exits(1).Says("still answers test.ping")
			hub.Pings("web1")

			// Without the salt command there is no telling, so the key stays even though the first host is gone.
			first.Destroy()
			hub.Run("mv /usr/bin/salt /root/").Exits(0)
			checkRepairChangesNothing(t, hub, proof).Exits(1).
				Says("could not find out whether that minion still answers")
			hub.Run("mv /root/salt /usr/bin/").Exits(0)

			hub.Run(askMasters(second, "--sign-in").Command(finding.SaltSignInRefused, "nodetrust repair")).Exits(0)
			restartUntil(second, "Minion is ready")
			hub.Pings("web1")
			askMasters(hub, "--live").Exits(0).Finds()
		})
	}
}

func TestTwoMastersWithTwoKeysNeedAPerson(t *testing.T) {
	t.Parallel()
	hub := hosts.SharedSaltMaster(t)
	web1 := hub.AcceptedSaltMinion("web1", hosts.NewestSalt)
	spare := hub.Network.SaltMaster("spare", "3006.30", "auto_accept: True")
	web1.Write("/etc/salt/minion.d/test.conf", "master: ["+hub.FQDN+", "+spare.FQDN+"]\n")
	restartUntil(web1, masterKeyRefused)

	for _, flag := range []string{"--live", "--sign-in"} {
		namesOnly(t, askMasters(web1, flag), finding.SaltMasterKeyChanged, requestPort(spare), "the same master.pem")
	}
	checkRepairChangesNothing(t, web1, "--sign-in --fingerprint", masterFingerprint(spare)).Exits(1)
	hub.Pings("web1")
}

func TestEachFaultOfASignedMasterKeyIsNamed(t *testing.T) {
	t.Parallel()
	const settings, verify = "/etc/salt/minion.d/test.conf", "verify_master_pubkey_sign: True\n"
	for _, release := range []string{hosts.NewestSalt, "3006.0"} {
		t.Run(release, func(t *testing.T) {
			t.Parallel()
			hub := hosts.NewNetwork(t).SaltMaster("hub", release, "auto_accept: True")
			web1 := hub.SaltMinion("web1", release, verify)
			isNamed := func(subject, words string) {
				t.Helper()
				restartUntil(web1, masterKeyRefused)
				namesOnly(t, askMasters(web1, "--sign-in"), finding.SaltMasterKeySignature, subject, words)
				checkRepairChangesNothing(t, web1, "--sign-in").Exits(1)
				web1.Run("systemctl stop salt-minion").Exits(0) // It would sign in during the next change.
			}
			hub.Run("salt-key --gen-signature --auto-create").Exits(0)
			verifier := hub.Read(masterKeys + "/master_sign.pub")
			web1.Write(minionKeys+"/master_sign.pub", verifier)
			isNamed(requestPort(hub), "does not sign its key")

			hub.Write("/etc/salt/master.d/sign.conf", "master_sign_pubkey: True\nmaster_use_pubkey_signature: True\n")
			restartMaster(hub)
			web1.Write(settings, "")
			isNamed(requestPort(hub), "is not configured to verify")

			web1.Write(settings, verify)
			web1.Run("rm " + minionKeys + "/master_sign.pub").Exits(0)
			isNamed(minionKeys+"/master_sign.pub", "it is missing")

			web1.Write(minionKeys+"/master_sign.pub", verifier)
			web1.Run("systemctl restart salt-minion").Exits(0)
			checkBackAtWork(hub, web1)
			hub.Doctor().Exits(0).Finds()

			replaceMasterKey(hub)
			isNamed(requestPort(hub), "stored signature is out of date")
			hub.Doctor().Exits(1).FindsErrors("salt.master-key.signature").Says("an earlier key")
			runArgv(hub, askMasters(web1, "--sign-in").Finding(finding.SaltMasterKeySignature).Remedy).Exits(0)
			restartMaster(hub)
			// The minion still has the old key, which is no fault where it trusts the signature.
			askMasters(web1, "--sign-in").FindsErrors()
			web1.Start("salt-minion")
			checkBackAtWork(hub, web1)
		})
	}
}

func TestTheSignatureThatSaltKeyMadeOverANewlineIsCured(t *testing.T) {
	t.Parallel()
	const release = "3008.2"
	hub := hosts.NewNetwork(t).SaltMaster("hub", release, "auto_accept: True")
	hub.Run("salt-key --gen-signature --auto-create").Exits(0)
	hub.Write("/etc/salt/master.d/sign.conf", "master_sign_pubkey: True\nmaster_use_pubkey_signature: True\n")
	restartMaster(hub)
	web1 := hub.SaltMinion("web1", release, "verify_master_pubkey_sign: True")
	web1.Write(minionKeys+"/master_sign.pub", hub.Read(masterKeys+"/master_sign.pub"))
	restartUntil(web1, masterKeyRefused)
	manualLeadsTo(t, hub, "signature verification failed", finding.SaltMasterKeySignature)

	hub.Doctor().Exits(1).FindsErrors("salt.master-key.signature").Says("had a final newline")
	repairSalt(hub, "--restart").Exits(0)
	repairSalt(web1, "--restart").Exits(0)
	answersAtOnce(hub)
}

func TestAMinionOfAClusterIsGivenTheClustersKey(t *testing.T) {
	t.Parallel()
	const release = "3007.17"
	hub := hosts.NewNetwork(t).Host("hub")
	hub.Run("install -d -m 777 /srv/ring /srv/ring/peers").Exits(0)
	hub.StartSaltMaster(release, "auto_accept: True", "id: "+hub.Address,
		"cluster_id: ring", "cluster_pki_dir: /srv/ring")
	web1 := hub.SaltMinion("web1", release)
	web1.Write(minionKeys+"/minion_master.pub", hub.Read(masterKeys+"/master.pub"))
	restartUntil(web1, masterKeyRefused)

	namesOnly(t, askMasters(web1, "--live"), finding.SaltMasterKeyChanged, requestPort(hub))
	web1.Run("nodetrust pki trust " + patient + " --fingerprint " + masterFingerprint(hub)).Exits(0)
	web1.Run("systemctl restart salt-minion").Exits(0)
	checkBackAtWork(hub, web1)
}
