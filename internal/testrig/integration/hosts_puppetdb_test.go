//go:build integration

package integration

import (
	"testing"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/testrig/hosts"
	"github.com/nodetrust/nodetrust/internal/testrig/puppettest"
)

func TestAPuppetDBThatTrustsAnEarlierCAIsCured(t *testing.T) {
	t.Parallel()
	ca := hosts.PuppetServer(t)
	db1 := ca.PuppetDB("db1")
	// This is the request, and the certificate, with which Puppet Server would look for nodes.
	query := "curl -fsS --cacert " + sslDir + "certs/ca.pem --cert " + certPathOf(ca) + " --key " + sslDir +
		"private_keys/" + ca.FQDN + ".pem https://" + db1.FQDN + ":8081/pdb/query/v4/nodes"
	db1.Doctor().Exits(0).Finds()

	const bundle = "/etc/puppetdb/ssl/ca.pem"
	db1.Write(bundle, puppettest.NewCA(t).Bundle())
	db1.Start("puppetdb")
	ca.Run(query).Exits(56).Says("alert")

	report := db1.Doctor().Says("copy the current key, certificate and CA bundle")
	onlyError(t, report, finding.PuppetCertStale, bundle)
	db1.Run("cp " + sslDir + "certs/ca.pem " + bundle).Exits(0)
	db1.Run(report.Command(finding.PuppetCertStale, "systemctl")).Exits(0)
	ca.Run(query).Exits(0).Says("[]")
	db1.Doctor().Exits(0).FindsAll()
}
