//go:build integration

package integration

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig"
	"github.com/nodetrust/nodetrust/internal/testrig/hosts"
)

// requireCauses requires that doctor finds these errors, as "id subject", and none that does not follow from them.
func requireCauses(t *testing.T, h *hosts.Host, want ...string) {
	t.Helper()
	findings, err := testrig.Findings(h.Doctor().Exits(1).Stdout)
	machinetest.Must(t, err)
	var got []string
	for _, f := range findings.Causes().Sorted() {
		if f.Severity == finding.Error {
			got = append(got, string(f.ID)+" "+f.Subject)
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// repairAndUndo runs repair, shows that undo gives back each owner, mode and ACL of the paths, and repairs again.
func repairAndUndo(t *testing.T, h *hosts.Host, paths string) {
	t.Helper()
	access := func() string { return h.Run("getfacl --absolute-names " + paths).Exits(0).Stdout }
	before := access()
	h.Run("nodetrust repair").Exits(0)
	if access() == before {
		t.Errorf("repair left %s as they were", paths)
	}
	h.Run("nodetrust undo").Exits(0)
	if after := access(); after != before {
		t.Errorf("undo gave back\n%s\nin place of\n%s", after, before)
	}
	h.Run("nodetrust repair").Exits(0)
}

func TestFilesThatRootHasTakenFromASaltMasterAreCured(t *testing.T) {
	t.Parallel()
	hub := hosts.NewNetwork(t).SaltMaster("hub", hosts.NewestSalt)
	hub.Doctor().Exits(0).Finds()

	// A master that is running files no new key, and then publishes no job.
	const jobs, pending = "/var/cache/salt/master/jobs", "/etc/salt/pki/master/minions_pre"
	hub.Run("chown root: " + pending).Exits(0)
	web1 := hub.SaltMinion("web1", hosts.NewestSalt)
	web1.Start("salt-minion")
	hub.WaitForLog("salt-master", "Permission denied")
	manualLeadsTo(t, hub, "though it works under sudo", finding.OwnershipUnwritable)
	requireCauses(t, hub, "ownership.unwritable "+pending)
	repairAndUndo(t, hub, pending)
	// As it starts, Salt also sets the group, which is no obstacle to undo.
	const owners = "stat -c %U:%G " + pending
	hub.Run(owners).Says("salt:root")
	hub.Run("systemctl restart salt-master").Exits(0)
	hub.WaitForSaltMaster()
	hub.Run(owners).Says("salt:salt")
	hub.Run("nodetrust undo && " + owners).Exits(0).Says("root:root")
	hub.Run("nodetrust repair").Exits(0)
	web1.Run("systemctl restart salt-minion").Exits(0)
	hub.AcceptKey("web1")
	web1.WaitForSaltMinion()
	hub.Run("rm -rf " + jobs + "/*; chown root: " + jobs).Exits(0)
	hub.Run("! timeout 30 salt --timeout 2 web1 test.ping | grep True").Exits(0)
	requireCauses(t, hub, "ownership.unwritable "+jobs)
	repairAndUndo(t, hub, jobs)
	hub.Pings("web1")

	// A master that systemd starts as salt cannot take its files back, and stops.
	const key = "/etc/salt/pki/master/hub.example.test.pem"
	const dropIns = "/etc/salt/master.d/test.conf /etc/salt/minion.d/a.conf"
	hub.Write("/etc/salt/minion.d/a.conf", "log_level: info\n")
	hub.Run(`systemctl stop salt-master
		sed -i '/^ExecStart/i User=salt' /lib/systemd/system/salt-master.service
		systemctl daemon-reload
		chown root: ` + key + " " + dropIns + ` /run/salt/master
		chmod 600 ` + dropIns).Exits(0)
	hub.Run("systemctl start salt-master").Exits(1)
	requireCauses(t, hub, "ownership.unreadable /etc/salt/master.d/test.conf",
		"ownership.unreadable /etc/salt/minion.d/a.conf", "ownership.unreadable "+key,
		"ownership.unwritable /var/run/salt/master")
	hub.Run("nodetrust repair --json").Exits(1).FindsErrors("service.failing") // It has yet to be started.
	hub.Run("nodetrust undo").Exits(0)
	hub.Run("nodetrust repair --restart").Exits(0)
	web1.Run("nodetrust repair --restart " + patient).Exits(0)
	answersAtOnce(hub)
	hub.Doctor().Exits(0).Finds()
}

func TestAnIgnoredAutosignFileAndAShutOutPublisherAreCured(t *testing.T) {
	t.Parallel()
	const (
		socket = "/run/salt/master/master_event_pub.ipc"
		dirs   = "/run/salt/master /var/cache/salt/master"
		ping   = "runuser -u deployer -- salt --timeout 2 --out txt web1 test.ping"
	)
	hub := hosts.NewNetwork(t).Host("hub")
	hub.Run("useradd --create-home deployer; echo web1 >/srv/autosign; chmod 664 /srv/autosign").Exits(0)
	hub.StartSaltMaster(hosts.NewestSalt, "publisher_acl: {deployer: ['test.ping$']}", "autosign_file: /srv/autosign")
	web1 := hub.SaltMinion("web1", hosts.NewestSalt)
	web1.Start("salt-minion")
	hub.WaitForLog("salt-master", "Wrong permissions for /srv/autosign")
	hub.Run(hub.Doctor().Exits(1).Command("ownership.mode", "nodetrust ownership fix")).Exits(0)
	web1.WaitForSaltMinion()
	hub.Pings("web1")

	// As Salt leaves it, the socket is closed to the user, who never hears an answer.
	hub.Run(ping).Exits(1).Says("Minion did not return")
	hub.Doctor().Exits(1).Finds("ownership.unreadable").Says("master_event_pub.ipc cannot be opened by deployer")
	hub.Run("nodetrust access check --json --user deployer --target web1 test.ping").Exits(0).
		Has("result.decision", "allow").Finds("ownership.unreadable")
	hub.Run("chmod 750 " + dirs).Exits(0)
	hub.Run(ping).Says("Is master running?")
	requireCauses(t, hub, "ownership.unreadable /var/cache/salt/master", "ownership.unreadable /var/run/salt/master")

	repairAndUndo(t, hub, socket+" "+dirs)
	hub.Run(ping).Exits(0).Says("web1: True")
	hub.Doctor().Exits(0).Finds()
}

func TestFilesThatRootHasTakenFromAPuppetCAAreCured(t *testing.T) {
	t.Parallel()
	ca := hosts.PuppetServer(t)
	web1 := ca.PuppetAgent("web1")
	web1.RunPuppet().Exits(1).Says("has not been signed yet")
	const caDir, crlCopy = "/etc/puppet/puppetserver/ca/", "/var/lib/puppet/ssl/crl.pem"
	const records = caDir + "serial " + caDir + "inventory.txt " + caDir + "ca_crl.pem"
	sign := "puppetserver ca sign --certname " + web1.FQDN

	ca.Run("chown root: " + records + "; chmod 644 " + records).Exits(0)
	ca.Run(sign).Exits(1)
	ca.Run("cat /var/log/puppetserver/puppetserver.log").Says("Operation not permitted")
	requireCauses(t, ca, "ownership.unwritable "+caDir+"ca_crl.pem", "ownership.unwritable "+caDir+"inventory.txt",
		"ownership.unwritable "+caDir+"serial")
	repairAndUndo(t, ca, records)
	ca.Run(sign).Exits(0)
	web1.RunPuppet().Exits(0)
	ca.Doctor().Exits(0).Finds()

	// The server cannot bring its own copy of the CRL up to date, so it goes on serving a revoked node.
	ca.Run("chown root: " + crlCopy + "; puppetserver ca revoke --certname " + web1.FQDN).Exits(0)
	web1.RunPuppet().Exits(0)
	manualLeadsTo(t, ca, "A revoked node still gets its catalog", finding.PuppetCRLStale)
	requireCauses(t, ca, "ownership.unwritable "+crlCopy, "puppet.crl.stale "+crlCopy)
	repairAndUndo(t, ca, crlCopy)
	ca.WaitUntil("cmp " + caDir + "ca_crl.pem " + crlCopy)
	web1.WaitUntil("! puppet agent --test")
	ca.Doctor().Exits(0).Finds()
}
