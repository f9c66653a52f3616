//go:build integration

package integration

import (
	"testing"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/testrig/hosts"
)

func TestSoundPuppetHostsRaiseNoAlarm(t *testing.T) {
	t.Parallel()
	ca := hosts.PuppetServer(t)
	web1 := ca.SignedPuppetAgent("web1")
	web1.RunPuppet().Exits(0)

	ca.Doctor().Exits(0).FindsAll()
	web1.Doctor().Exits(0).FindsAll()
	leavesAlone(t, ca, func() {
		ca.Doctor("--live").Exits(0).FindsAll()
		web1.Doctor("--live").Exits(0).FindsAll().Has("result.services.0.links.7.status", "proven")
	})
	web1.RunWithInput(ca.Doctor("--list").Stdout, "nodetrust doctor --json --peer -").Exits(0).FindsAll()
	ca.RunWithInput(web1.Doctor().Stdout, "nodetrust doctor --json --peer -").Exits(0).FindsAll()
	web1.Run("nodetrust doctor --live --format prometheus").Exits(0).Says(`nodetrust_check_ok{check="live.puppet"} 1`)
}

const eyamlHierarchy = `version: 5
hierarchy:
- name: secrets
  lookup_key: eyaml_lookup_key
  path: secrets.eyaml
  options:
    pkcs7_private_key: /etc/puppet/keys/private_key.pkcs7.pem
    pkcs7_public_key: /etc/puppet/keys/public_key.pkcs7.pem
`

func TestAnEyamlKeyThatTheServerCannotReadIsCured(t *testing.T) {
	t.Parallel()
	ca := hosts.PuppetServer(t)
	web1 := ca.SignedPuppetAgent("web1")
	const production = "/etc/puppet/code/environments/production"
	ca.Write(production+"/hiera.yaml", eyamlHierarchy)
	ca.Write(production+"/manifests/site.pp", "file { '/srv/password': content => lookup('password') }\n")
	// eyaml gives the private key to whoever makes it, which is root.
	ca.Run(`
		cd /etc/puppet
		eyaml createkeys
		mkdir ` + production + `/data
		eyaml encrypt --output string --label password --string open-sesame >` + production + `/data/secrets.eyaml`,
	).Exits(0)
	web1.RunPuppet().Exits(1).Says("Error 500", "Permission denied", "private_key.pkcs7.pem")
	manualLeadsTo(t, ca, "for an eyaml key", finding.OwnershipUnreadable)

	ca.Doctor("--live").Exits(1).Finds("ownership.unreadable").Says("private_key.pkcs7.pem")
	ca.Run("nodetrust repair").Exits(0)

	web1.RunPuppet().Exits(2)
	web1.Run("cat /srv/password").Says("open-sesame")
	ca.Doctor().Exits(0).Finds()
	ca.Run("runuser -u nobody cat /etc/puppet/keys/private_key.pkcs7.pem").Exits(1).Says("Permission denied")

	t.Log("The whole environment is closed to the server.")
	ca.Run("chmod 700 " + production).Exits(0)
	web1.RunPuppet().Exits(1).Says("Permission denied")
	ca.Doctor().Exits(1).Finds("ownership.unreadable").Says(production + " cannot be read by puppet")
	ca.Run("nodetrust repair " + patient).Exits(0)
	isCured(web1, ca)
}

func TestAHostKeyThatTheServerCannotReadIsCured(t *testing.T) {
	t.Parallel()
	ca := hosts.PuppetServer(t)
	key := sslDir + "private_keys/" + ca.FQDN + ".pem"
	// The server reads its key when it starts, so its account stands in for a restart.
	readAsServer := "runuser -u puppet -- head -c 1 " + key
	ca.Run("chown root: " + key + "; chmod 600 " + key + "; " + readAsServer).Exits(1).Says("Permission denied")

	onlyError(t, ca.Doctor("--live"), "ownership.unreadable", key)
	ca.Run("nodetrust repair").Exits(0)

	ca.Run(readAsServer).Exits(0)
	ca.Doctor("--live").Exits(0).Finds()
}
