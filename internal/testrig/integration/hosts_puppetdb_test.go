//go:build integration

package integration

import (
	"testing"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/testrig/hosts"
	"github.com/nodetrust/nodetrust/internal/testrig/puppettest"
)

func TestOutagesOfPuppetDBAreCured(t *testing.T) {
	t.Parallel()
	ca := hosts.PuppetServer(t)
	db1 := ca.PuppetDB("db1")
	// This is the request, and the certificate, with which Puppet Server would look for nodes.
	query := "curl -fsS --cacert " + sslDir + "certs/ca.pem --cert " + certPathOf(ca) + " --key " + sslDir +
		"private_keys/" + ca.FQDN + ".pem https://" + db1.FQDN + ":8081/pdb/query/v4/nodes"
	hasState(t, db1.Doctor().Exits(0).Finds("service.stopped"), "puppetdb", finding.Stopped)

	t.Log("P27: it is stopped, and Puppet Server stores its facts there.")
	web1 := workingAgent(ca, "web1")
	ca.Write("/etc/puppet/puppetdb.conf", "[main]\nserver_urls = https://"+db1.FQDN+":8081\n")
	ca.Write("/etc/puppet/routes.yaml", "master:\n  facts:\n    terminus: puppetdb\n    cache: yaml\n")
	ca.Run(reloadServer).Exits(0)
	isDown(t, ca, "puppetserver", finding.PuppetServerUnreachable, db1.FQDN+":8081")
	web1.RunPuppet().Exits(1).Says("Error 500")
	says(t, isDown(t, web1, "puppet", finding.ServiceFailing, "puppet"), "/pdb/")

	t.Log("P27: it cannot read its key.")
	key := sslDir + "private_keys/" + db1.FQDN + ".pem"
	db1.Run("chown root: " + key + "; systemctl start --no-block puppetdb").Exits(0)
	db1.WaitUntil("journalctl --unit puppetdb | grep -q 'Main process exited' || " +
		"grep -q 'Error during service' /var/log/puppetdb/puppetdb.log && ! pgrep -u puppetdb java")
	failsUnexplained(t, db1)
	unreadable := hasState(t, db1.Doctor().Exits(1), "puppetdb", finding.Down).Finding(finding.OwnershipUnreadable)
	followSteps(t, says(t, unreadable, key).Remedy.Steps, db1)

	t.Log("It trusts an earlier CA.")
	const bundle = "/etc/puppetdb/ssl/ca.pem"
	db1.Write(bundle, puppettest.NewCA(t).Bundle())
	db1.Run("systemctl stop puppetdb; systemctl start puppetdb").Exits(0)
	ca.Run(query).Exits(56).Says("alert")

	report := db1.Doctor().Says("copy the current key, certificate and CA bundle")
	isDown(t, db1, "puppetdb", finding.PuppetCertStale, bundle)
	db1.Run("cp " + sslDir + "certs/ca.pem " + bundle).Exits(0)
	hasState(t, db1.Doctor().Exits(1), "puppetdb", finding.Down)
	db1.Run(report.Command(finding.PuppetCertStale, "systemctl")).Exits(0)
	ca.Run(query).Exits(0).Says("[]")
	hasState(t, db1.Doctor().Exits(0).FindsAll(), "puppetdb", finding.Working)
	isCured(web1, ca)
}
