//go:build integration

package integration

import (
	"testing"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/testrig/hosts"
)

func TestAServersOwnFilesShowANameThatItsCertificateLacks(t *testing.T) {
	t.Parallel()
	ca := hosts.PuppetServer(t)
	ca.Run("sed -i 's/^server = .*/server = " + ca.Name + "/' " + puppetConf).Exits(0)
	ca.Run("puppet ssl download_cert").Exits(1).Says("did not match server certificate")
	onlyError(t, ca.Doctor("--live"), finding.PuppetServerName, ca.Name+":8140")
	onlyError(t, ca.Doctor(), finding.PuppetServerName, ca.Name+":8140")
	ca.Doctor().Says("server = " + ca.FQDN)

	ca.Run("sed -i 's/^server = .*/server = " + ca.FQDN + "/' " + puppetConf).Exits(0)
	ca.Run("puppet ssl download_cert").Exits(0)
	ca.Doctor().Exits(0).Finds("service.stale")
}

func TestAnEyamlKeyOfAnotherPairIsFound(t *testing.T) {
	t.Parallel()
	ca := hosts.PuppetServer(t)
	const private, public = "/etc/puppet/keys/private_key.pkcs7.pem", "/etc/puppet/keys/public_key.pkcs7.pem"
	ca.Write("/etc/puppet/hiera.yaml", "version: 5\nhierarchy:\n- name: sealed\n  lookup_key: eyaml_lookup_key\n"+
		"  path: sealed.yaml\n  options: {pkcs7_private_key: "+private+", pkcs7_public_key: "+public+"}\n")
	const roundTrip = `cd /etc/puppet; eyaml decrypt -s "$(eyaml encrypt -o string -s hello)"`
	ca.Run("cd /etc/puppet; eyaml createkeys; chown -R puppet: keys; " + roundTrip).Exits(0).Says("hello")
	ca.Doctor().Exits(0).Finds()

	// What eyaml says depends on its release and on OpenSSL's, and now and then it prints garbage instead.
	ca.Run("openssl genrsa 2048 >" + private + "; ! { " + roundTrip + "; } | grep -x hello").Exits(0)
	onlyError(t, ca.Doctor(), finding.PuppetKeyMismatch, private)
	ca.Run("rm " + private).Exits(0)
	onlyError(t, ca.Doctor(), finding.PuppetKeyMissing, private)
}
