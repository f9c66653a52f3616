//go:build integration

package integration

import (
	"testing"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig"
	"github.com/nodetrust/nodetrust/internal/testrig/hosts"
)

const stopped, failing = "service.stopped", "service.failing"

func wantCause(t *testing.T, report testrig.Result, cause string) {
	t.Helper()
	if got := report.Finding(failing).CausedBy; string(got) != cause {
		t.Errorf("%s is caused by %q, want %q, in %s", failing, got, cause, report)
	}
}

func TestSaltsServicesAreFollowedThroughAnOutage(t *testing.T) {
	t.Parallel()
	for _, release := range []string{hosts.NewestSalt, hosts.SaltReleases[len(hosts.SaltReleases)-1]} {
		t.Run(release, func(t *testing.T) {
			t.Parallel()
			const isPending = "The Salt Master has cached the public key"
			hub := hosts.NewNetwork(t).SaltMaster("hub", release)
			web1 := hub.SaltMinion("web1", release)
			web1.Doctor("--root /").Exits(0).FindsAll()
			report := web1.Doctor().Exits(0).FindsAll(stopped).Says("salt-minion is enabled but is not running")
			web1.Run(report.Command(stopped, "systemctl start")).Exits(0)

			web1.WaitUntil("grep -q '" + isPending + "' /var/log/salt/minion")
			web1.Doctor("--offline").Exits(1).FindsAll(failing).Says(isPending)
			web1.Doctor("--live", patient).Exits(1).FindsAll(failing).Says("nodetrust doctor --sign-in")
			wantCause(t, web1.Doctor(patient).Exits(1), "salt.signin.pending")

			// The master's word settles it, although the minion has not tried again.
			web1.Run("systemctl stop salt-minion").Exits(0)
			hub.AcceptKey("web1")
			web1.Doctor("--offline").Exits(0).FindsAll(failing, stopped)
			web1.Doctor(patient).Exits(0).FindsAll(stopped)
			// A job that needs no master shows nothing.
			web1.Run("salt-call --local cmd.run 'nodetrust doctor --offline'").Says(failing)
			web1.Start("salt-minion")
			web1.WaitForSaltMinion()
			web1.Doctor("--offline").Exits(0).FindsAll()

			// A minion that is let in again while it runs shows that only by its jobs.
			hub.Run("salt-key --yes --delete web1").Exits(0)
			web1.Run("salt-call test.ping").Says(isPending)
			web1.Doctor("--offline").Exits(1).FindsAll(failing)
			hub.AcceptKey("web1")
			hub.Pings("web1")
			web1.Doctor("--offline").Exits(0).FindsAll()

			hub.Run("systemctl stop salt-master").Exits(0)
			hub.Doctor("--only service").Exits(0).FindsAll(stopped).Says("salt-master is enabled but is not running")
			hub.Run("systemctl disable salt-master").Exits(0)
			hub.Doctor("--only service").Exits(0).FindsAll(stopped).Has("result.services.0.state", "stopped")
		})
	}
}

func TestAMasterThatCannotReadItsKeyIsQuotedUntilItStarts(t *testing.T) {
	t.Parallel()
	hub := hosts.NewNetwork(t).SaltMaster("hub", hosts.NewestSalt)
	hub.Run("systemctl stop salt-master; chown root /etc/salt/pki/master/*.pem").Exits(0)
	hub.Run("systemctl start salt-master") // It may die before or after it has told systemd that it is ready.
	hub.WaitUntil("! systemctl is-active salt-master")
	hub.Doctor().Exits(1).FindsAll("ownership.unreadable", failing).Says("Permission denied")

	hub.Run("chown salt /etc/salt/pki/master/*.pem; systemctl start salt-master").Exits(0)
	hub.WaitForSaltMaster()
	hub.Doctor(patient).Exits(0).FindsAll()
}

func TestPuppetsLastRunIsQuotedUntilOneSucceeds(t *testing.T) {
	t.Parallel()
	ca := hosts.PuppetServer(t)
	web1 := ca.SignedPuppetAgent("web1")
	web1.Run("systemctl stop puppet").Exits(0)
	report := web1.Doctor().Exits(0).FindsAll(stopped).Says("puppet is enabled but is not running")
	if command := report.Command(stopped, "systemctl"); command != "systemctl start puppet" {
		t.Errorf("the remedy is %q", command)
	}
	web1.Run("systemctl disable puppet").Exits(0)

	web1.Run("puppet agent --test --serverport 8141").Exits(1)
	web1.Doctor("--offline").Exits(1).FindsAll(failing).Says("Connection refused")
	// That the port of the settings answers says nothing of the one that the run was given.
	web1.Doctor(patient).Exits(1).FindsAll(failing)
	web1.RunPuppet().Exits(0)
	web1.Doctor().Exits(0).FindsAll()

	ca.Run("puppetserver ca revoke --certname " + web1.FQDN).Exits(0)
	web1.WaitUntil("! puppet agent --test")
	web1.Doctor("--offline").Exits(1).FindsAll(failing).Says("alert certificate")
	wantCause(t, web1.Doctor(patient).Exits(1), "puppet.cert.revoked")
}

func TestAStoppedServiceUnderWine(t *testing.T) {
	wine := testrig.NewWine(t)
	machinetest.Write(t, wine.DriveC, machinetest.Files{"salt/conf/minion": "master: 127.0.0.1\n"})
	doctor := func() testrig.Result { return wine.Nodetrust("", "doctor", "--only", "service", "--json").Exits(0) }
	create := func(start string) {
		testrig.Run(t, wine.Command("sc", "create", "salt-minion", "binpath=", `C:\salt\ssm.exe`, "start=", start)).
			Exits(0)
	}
	doctor().FindsAll()
	create("demand")
	doctor().FindsAll()
	testrig.Run(t, wine.Command("sc", "delete", "salt-minion")).Exits(0)
	create("auto")
	doctor().FindsAll(stopped).Says("Restart-Service salt-minion")
}
