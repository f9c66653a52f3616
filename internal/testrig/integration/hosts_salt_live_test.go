//go:build integration

package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/testrig"
	"github.com/nodetrust/nodetrust/internal/testrig/hosts"
)

// patient keeps a master on a busy machine from passing for a silent one.
const patient = "--timeout 60s"

// askMasters runs doctor with --live or --sign-in.
func askMasters(host *hosts.Host, flag string) testrig.Result { return host.Doctor(flag, patient) }

// namesOnly fails the test unless the report's only error has that id and subject, and says each part.
func namesOnly(t *testing.T, report testrig.Result, id finding.ID, subject string, parts ...string) finding.Finding {
	t.Helper()
	f := report.Exits(1).FindsErrors(string(id)).Finding(id)
	isMissing := func(part string) bool { return !strings.Contains(f.Message+"\n"+f.Fix, part) }
	if f.Subject != subject || slices.ContainsFunc(parts, isMissing) {
		t.Errorf("want the subject %s and %q from %s", subject, parts, report)
	}
	findings, _ := testrig.Findings(report.Stdout)
	testrig.CheckRemedies(t, findings)
	return f
}

func requestPort(hub *hosts.Host) string { return hub.FQDN + ":4506" }

// runArgv runs a remedy's command as it is, and says yes if it asks.
func runArgv(host *hosts.Host, remedy *finding.Remedy) testrig.Result {
	return host.RunWithInput("y\n", shellWords(remedy.Argv))
}

func shellWords(argv []string) string { return "'" + strings.Join(argv, "' '") + "'" }

// minionWithKey has a pair as on its first start, and no daemon that would sign in behind the test's back.
func minionWithKey(hub *hosts.Host, name, release string, settings ...string) *hosts.Host {
	minion := hub.SaltMinion(name, release, settings...)
	minion.Run("nodetrust key generate --dir /etc/salt/pki/minion").Exits(0)
	return minion
}

// saltFiles lists each file under the directories with its owner, mode and digest.
func saltFiles(host *hosts.Host, dirs string) string {
	return host.Run("find " + dirs + ` -printf '%p %u %m\n' -type f -exec sha256sum {} + | sort`).Exits(0).Stdout
}

// checkSoundLive asks a working master from a minion that it has accepted.
func checkSoundLive(t *testing.T, hub, client *hosts.Host) {
	t.Helper()
	for flag, served := range map[string]string{"--live": "not-asked", "--sign-in": "proven", "": "proven"} {
		askMasters(client, flag).Exits(0).Finds().Has(servedLink, served)
		askMasters(hub, flag).Exits(0).Finds().Has(servedLink, "proven")
	}
	hub.Pings(client.Name)
}

// checkLiveLeavesNoTrace asks from a minion that the master does not know, and returns that minion.
func checkLiveLeavesNoTrace(t *testing.T, hub *hosts.Host, release string, settings ...string) *hosts.Host {
	t.Helper()
	const kept = "/etc/salt /var/log/salt/master /var/cache/salt/master/jobs"
	stranger := minionWithKey(hub, "stranger", release, settings...)
	before := saltFiles(hub, kept)
	askMasters(stranger, "--live").Exits(0).Finds()
	hub.WaitForLog("salt-master", "invalid id nodetrust/probe")
	if diff := cmp.Diff(before, saltFiles(hub, kept)); diff != "" {
		t.Errorf("--live changed the master's files:\n%s", diff)
	}
	hub.Run("! find /var/cache/salt /run/salt | grep -e stranger -e nodetrust").Exits(0)
	return stranger
}

func TestSoundSaltHostsOnTCPRaiseNoAlarm(t *testing.T) {
	t.Parallel()
	const tcp = "transport: tcp"
	for release, settings := range map[string][]string{
		hosts.NewestSalt: {tcp, "signing_algorithm: PKCS1v15-SHA224", "encryption_algorithm: OAEP-SHA224"},
		"3006.0":         {tcp},
	} {
		t.Run(release, func(t *testing.T) {
			t.Parallel()
			forMaster := []string{tcp, "auto_accept: True"}
			if len(settings) > 1 {
				forMaster = append(forMaster, "publish_signing_algorithm: PKCS1v15-SHA224")
			}
			hub := hosts.NewNetwork(t).SaltMaster("hub", release, forMaster...)
			web1 := hub.SaltMinion("web1", release, settings...)
			web1.Start("salt-minion")
			web1.WaitForSaltMinion()
			checkSoundLive(t, hub, web1)

			stranger := checkLiveLeavesNoTrace(t, hub, release, tcp)
			stranger.Write("/etc/salt/minion.d/test.conf", "transport: zeromq\n")
			namesOnly(t, askMasters(stranger, "--sign-in"), finding.SaltMasterUnreachable, requestPort(hub),
				"set transport: tcp")
			hub.Pings("web1")
		})
	}
}

func TestEachWayToMissTheSaltMasterHasItsOwnWords(t *testing.T) {
	t.Parallel()
	hub := hosts.SharedSaltMaster(t)
	web1 := minionWithKey(hub, "web1", hosts.NewestSalt)
	askMasters(web1, "--sign-in").Exits(1)
	hub.AcceptKey("web1")
	for _, tt := range []struct {
		setting      string
		id           finding.ID
		subject, why string
	}{
		{"master: hbu.example.test", finding.SaltMasterUnreachable, "hbu.example.test:4506", "its name"},
		{"master_port: 4507", finding.SaltMasterUnreachable, hub.FQDN + ":4507", "nothing listens on that port"},
		{"master_port: 4505", finding.SaltMasterUnreachable, hub.FQDN + ":4505", "the master's publish port"},
		{"transport: tcp", finding.SaltMasterUnreachable, requestPort(hub), "set transport: zeromq"},
		{"publish_port: 4599", finding.SaltMasterPublish, hub.FQDN + ":4599", "it gets no jobs"},
	} {
		web1.Write("/etc/salt/minion.d/test.conf", tt.setting+"\n")
		for _, flag := range []string{"--live", "--sign-in"} {
			namesOnly(t, askMasters(web1, flag), tt.id, tt.subject, tt.why)
		}
		checkRepairChangesNothing(t, web1, "--sign-in")
	}

	// With its publish port closed, the real minion says that it is ready.
	web1.Start("salt-minion")
	web1.WaitForSaltMinion()
	hub.CannotPing("web1")
	manualLeadsTo(t, web1, "Minion did not return", finding.SaltMasterPublish)
	namesOnly(t, askMasters(web1, "--sign-in"), finding.SaltMasterPublish, hub.FQDN+":4599", "set publish_port: 4505")
	for format, parts := range map[string][]string{
		"prometheus": {`nodetrust_check_ok{check="live.salt"} 0`, `nodetrust_findings{id="salt.master.publish"`},
		"nagios":     {"NODETRUST CRITICAL", "salt.master.publish"},
		"facts":      {"nodetrust_asked=live", "nodetrust_errors=salt.master.publish"},
	} {
		web1.Run("nodetrust doctor --live --format " + format + " " + patient).Says(parts...)
	}

	web1.Write("/etc/salt/minion.d/test.conf", "")
	hub.Run("systemctl stop salt-master").Exits(0)
	manualLeadsTo(t, web1, "failed with timeout error", finding.SaltMasterUnreachable)
	namesOnly(t, askMasters(web1, "--live"), finding.SaltMasterUnreachable, requestPort(hub), "was refused")
}

func TestPendingAndRejectedKeysAreCuredWithSaltKey(t *testing.T) {
	t.Parallel()
	hub := hosts.SharedSaltMaster(t)
	web1, web2 := hub.SaltMinion("web1", "3006.30"), minionWithKey(hub, "web2", hosts.NewestSalt)
	web1.Start("salt-minion")
	web1.WaitForLog("salt-minion", "The Salt Master has cached the public key")
	manualLeadsTo(t, web1, "The Salt Master has cached the public key", finding.SaltSignInPending)
	askMasters(web2, "--sign-in").Exits(1)
	hub.Run("salt-key --yes --reject web2").Exits(0)
	web2.Start("salt-minion")
	web2.WaitForLog("salt-minion", keyRejected)

	hub.Doctor().Exits(0).Finds().Says("This server has 1 pending key and 1 rejected key")
	checkRepairChangesNothing(t, hub, "--live")
	outages := map[*hosts.Host]finding.ID{web1: finding.SaltSignInPending, web2: finding.SaltSignInRefused}
	for minion, id := range outages {
		report := askMasters(minion, "--sign-in")
		remedy := namesOnly(t, report, id, requestPort(hub)).Remedy
		checkRepairChangesNothing(t, minion, "--sign-in")
		if remedy.Host != hub.FQDN {
			t.Errorf("the remedy is for %q", remedy.Host)
		}
		shown := strings.Fields(hub.Run(report.Command(id, "salt-key --finger")).Exits(0).Stdout)
		report.Says(shown[len(shown)-1])
		runArgv(hub, remedy).Exits(0)
	}
	web2.Run("systemctl restart salt-minion").Exits(0)
	for _, minion := range []*hosts.Host{web1, web2} {
		minion.WaitForSaltMinion()
		hub.Pings(minion.Name)
		askMasters(minion, "--sign-in").Exits(0).Finds()
	}
}

func TestARenamedMinionIsNamedOnItsMaster(t *testing.T) {
	t.Parallel()
	hub := hosts.SharedSaltMaster(t)
	web1 := hub.AcceptedSaltMinion("web1", hosts.NewestSalt)
	web1.Run("echo web9 >/etc/salt/minion_id; systemctl restart salt-minion").Exits(0)
	web1.WaitForLog("salt-minion", "The Salt Master has cached the public key")

	renamed := askMasters(hub, "--live").Finds("salt.id.renamed").Finding(finding.SaltIDRenamed)
	if renamed.Subject != "web9" || renamed.Remedy.Needs != finding.NeedsDecision {
		t.Errorf("found %+v", renamed)
	}
	namesOnly(t, askMasters(web1, "--sign-in"), finding.SaltSignInPending, requestPort(hub), "web9")
	checkRepairChangesNothing(t, hub, "--live")
	checkRepairChangesNothing(t, web1, "--sign-in")
}

func TestAMinionThatIsTooOldForItsMasterIsToldSo(t *testing.T) {
	t.Parallel()
	hub := hosts.SharedSaltMaster(t)
	old := minionWithKey(hub, "old", "3006.0")
	namesOnly(t, askMasters(old, "--live"), finding.SaltSignInRefused, requestPort(hub), "minimum_auth_version")
	old.Start("salt-minion")
	old.WaitForLog("salt-minion", "Sign-in attempt failed: bad load")
	manualLeadsTo(t, old, "Sign-in attempt failed: bad load", finding.SaltSignInRefused)
}

func TestAProxyMinionIsAskedForToo(t *testing.T) {
	t.Parallel()
	hub := hosts.SharedSaltMaster(t)
	netbox := hub.Network.Host("netbox")
	netbox.InstallSalt(hosts.NewestSalt, "proxy")
	netbox.Write("/etc/salt/proxy", fmt.Sprintf("master: %s\nlog_level: info\nenable_fqdns_grains: False\n"+
		"metadata_server_grains: False\nacceptance_wait_time: 1\nproxy: {proxytype: dummy}\n", hub.FQDN))
	netbox.Run("systemctl enable --now salt-proxy@switch1").Exits(0)
	netbox.WaitForLog("salt-proxy@switch1", "The Salt Master has cached the public key")

	pending := namesOnly(t, askMasters(netbox, "--sign-in"), finding.SaltSignInPending, requestPort(hub), "switch1")
	runArgv(hub, pending.Remedy).Exits(0)
	// A proxy of 3008.6 at times hangs after it has signed in, so its cached key is the proof here, and not a ping.
	netbox.WaitUntil("test -s /etc/salt/pki/proxy/minion_master.pub")
	askMasters(netbox, "--sign-in").FindsErrors().Has(servedLink, "proven")
	hub.Doctor().Exits(0).FindsErrors()
}

// checkRepairChangesNothing is for an outage that needs a fingerprint, a decision or a person.
func checkRepairChangesNothing(t *testing.T, host *hosts.Host, flags ...string) testrig.Result {
	t.Helper()
	before := saltFiles(host, "/etc/salt")
	result := repairSalt(host, flags...).Has("changed", "false")
	if diff := cmp.Diff(before, saltFiles(host, "/etc/salt")); diff != "" {
		t.Errorf("repair changed the files:\n%s", diff)
	}
	return result
}

func repairSalt(host *hosts.Host, flags ...string) testrig.Result {
	return host.Run("nodetrust repair --json " + patient + " " + strings.Join(flags, " "))
}
