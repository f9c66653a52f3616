//go:build integration && linux

package integration

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig/conjurtest"
	"github.com/nodetrust/nodetrust/internal/testrig/puppettest"
	"github.com/nodetrust/nodetrust/internal/text/pemfile"
)

// writer is a command that changes a disk, with a disk on which it has work to do.
type writer struct {
	// changesServer means that two trials at once would replace each other's key.
	changesServer bool
	// line gets --root added, and DISK in it stands for the disk.
	line, stdin  string
	disk         machinetest.Files
	needsNoSpace bool
	// skipsUndo is for a command that cannot be undone, or not on a copy of the disk, or not without keeping a new key.
	skipsUndo bool
	// generalise hides what differs from run to run.
	generalise func(content string) string
}

func hide(pattern, with string) func(string) string {
	return func(content string) string { return regexp.MustCompile(pattern).ReplaceAllString(content, with) }
}

func writers(t *testing.T) map[string]writer {
	const (
		minion, unused, master = "etc/salt/pki/minion/", "usr/local/etc/salt/pki/minion/", "etc/salt/pki/master/"
		passwd                 = "salt:x:700:700::/:/bin/false\n"
		appliance              = " --url https://conjur.example.test:8443"
		others                 = "machine git.example.test\n  login dev\n  password other\n"
		misnamed               = others +
			"machine conjur.example.test:8443\n  login host/web1\n  password 1inventedkey\n"
	)
	privateA, publicA := keyFixture(t, "a-private-pkcs1.pem"), keyFixture(t, "a-lf.pub")
	privateB, publicB := keyFixture(t, "b-private-pkcs1.pem"), keyFixture(t, "b-lf.pub")
	pairB := machinetest.Files{
		"etc/salt/minion": "user: salt", "etc/passwd": passwd, "etc/salt/minion_id": "old",
		minion + "minion.pem": privateB, minion + "minion.pub": publicB,
	}
	ca, earlier := puppettest.NewCA(t), puppettest.NewCA(t)
	const puppetCA, agent = "etc/puppetlabs/puppetserver/ca/", "etc/puppetlabs/puppet/ssl/"
	expiredCRLs := ca.CRLs(puppettest.Expired, ca.Issue("old"))
	server := ca.Redated(ca.Issue("hub"), puppettest.Expired)
	web1 := ca.Redated(ca.Issue("web1"), puppettest.Expired)
	renewal := func(flags string) writer {
		disk := machinetest.Files{
			"etc/puppetlabs/puppet/puppet.conf": "[main]\ncertname = hub\nserver = localhost\n",
			puppetCA + "ca_crt.pem":             ca.Bundle(), puppetCA + "ca_key.pem": ca.Signing.KeyPEM(),
			puppetCA + "ca_crl.pem": ca.CRLs(puppettest.Valid), puppetCA + "inventory.txt": "",
			puppetCA + "signed/hub.pem": server.PEM(), puppetCA + "signed/web1.pem": web1.PEM(),
			agent + "certs/ca.pem": ca.Bundle(), agent + "certs/hub.pem": server.PEM(),
			agent + "private_keys/hub.pem": server.KeyPEM(), puppetCA + "root_key.pem": ca.Root.KeyPEM(),
			"etc/puppetlabs/puppetserver/conf.d/ca.conf": "",
		}
		hideDates := hide(`\d{4}-\S+UTC`, "DATE")
		return writer{line: "pki renew " + flags, disk: disk, generalise: func(content string) string {
			isOld := slices.Contains(slices.Collect(maps.Values(disk)), content)
			if certs, err := pemfile.Certificates([]byte(content)); !isOld && err == nil && len(certs) > 0 {
				return fmt.Sprint(len(certs), " with the renewed ", certs[0].Subject)
			}
			return hideDates(content)
		}}
	}
	return map[string]writer{
		"renew the server": renewal("--server"),
		"renew a host":     renewal("--certname web1"),
		"renew the CA":     renewal("--ca --valid-for 9000d"),
		"renew": {line: "pki renew --crl", disk: machinetest.Files{
			puppetCA + "ca_crt.pem": ca.Bundle(), puppetCA + "ca_key.pem": ca.Signing.KeyPEM(),
			puppetCA + "ca_crl.pem": expiredCRLs, agent + "crl.pem": expiredCRLs,
		}, generalise: func(content string) string {
			if content != expiredCRLs && strings.Count(content, "-----END X509 CRL-----") == 2 {
				return "the renewed CRLs"
			}
			return content
		}},
		"prune a CA": {line: "pki prune", disk: renewal("").disk, needsNoSpace: true},
		"trust a CA": {
			line:  "pki trust --tool puppet --certname web1 --ca-file - --fingerprint " + ca.Root.Fingerprint(),
			stdin: ca.Bundle() + ca.CRLs(puppettest.Valid), disk: machinetest.Files{
				agent + "certs/ca.pem": earlier.Bundle(), agent + "crl.pem": earlier.CRLs(puppettest.Valid),
				agent + "certs/web1.pem": earlier.Issue("web1").PEM(),
			}},
		"key normalize": {
			skipsUndo: true, line: "key normalize DISK/k.pem DISK/k.pub", disk: machinetest.Files{"k.pem": keyFixture(t,
				"a-private-pkcs1-crlf.pem"), "k.pub": keyFixture(t, "a-crlf.pub")},
		},
		"key generate": {skipsUndo: true, line: "key generate --dir /keys/new",
			generalise: hide(`(?m)^[A-Za-z0-9+/=]+\n`, "")},
		"seed afresh": {
			line: "pki seed --key-file - --id web1", stdin: privateA,
			disk: machinetest.Files{"etc/salt/minion": "user: salt", "etc/passwd": passwd},
		},
		"configure a minion": {
			line: "pki configure --master hub.example.test --id web1 --fingerprint " + saltFingerprintA,
			disk: machinetest.Files{minion + "minion_master.pub": publicB},
		},
		"seed over": {line: "pki seed --key-file - --id web1 --force", stdin: privateA, disk: pairB},
		"trust": {
			line: "pki trust --master-pub - --fingerprint " + saltFingerprintA, stdin: publicA,
			disk: machinetest.Files{minion + "minion_master.pub": publicB},
		},
		"reconcile a minion": {line: "pki reconcile --fingerprint " + saltFingerprintA, disk: machinetest.Files{
			"etc/salt/minion": "", minion + "minion.pem": privateB, minion + "minion.pub": publicB,
			unused + "minion.pem": privateA, unused + "minion.pub": publicA,
			"usr/pkg/etc/salt/pki/minion/minion.pub": keyFixture(t, "c-rsa4096.pub"),
		}},
		"reconcile a master": {
			line: "pki reconcile --id web1 --fingerprint " + saltFingerprintA,
			disk: machinetest.Files{master + "minions/web1": publicB, master + "minions_denied/web1": publicA},
		},
		"accept": {
			line: "pki accept --from -", stdin: "web1 " + saltFingerprintA + "\nweb2 " + saltFingerprintA,
			disk: machinetest.Files{
				master + "minions/web1": publicB, master + "minions_denied/web1": publicA,
				master + "minions_pre/web2": publicA,
			},
		},
		"prune a master": {line: "pki prune --unseen-for 1ns", needsNoSpace: true, disk: machinetest.Files{
			master + "minions/web1": publicA, "var/cache/salt/master/minions/web1/data.p": "grains",
		}},
		"reset": {skipsUndo: true, line: "pki reset --tool salt --yes", disk: pairB, needsNoSpace: true},
		"identity store": {
			line: "identity store --login host/web1 --key-file -" + appliance, stdin: "1inventedkey",
			disk: machinetest.Files{"etc/conjur.identity": others},
		},
		"identity migrate": {
			line: "identity migrate" + appliance, disk: machinetest.Files{"etc/conjur.identity": misnamed},
		},
		"identity delete": {
			skipsUndo: true, line: "identity delete" + appliance,
			disk: machinetest.Files{"etc/conjur.identity": misnamed},
		},
		"identity configure": {
			line: "identity configure --account acme" + appliance,
			disk: machinetest.Files{"etc/conjur.conf": "# kept\nversion: 5\n"},
		},
		"identity enroll": {skipsUndo: true, changesServer: true,
			line: "identity enroll --host-id web1 --token-file - --account acme --url " +
				conjurtest.NewPlain(t).URL, stdin: conjurtest.Token,
			disk:       machinetest.Files{"etc/conjur.identity": others},
			generalise: hide(`password [a-z0-9]{40,}`, "password NEW")},
		"ownership fix": {line: "ownership fix /keys --recurse --owner salt --mode 0640", needsNoSpace: true,
			disk: machinetest.Files{"etc/passwd": passwd, "keys/private.pem": privateA, "keys/public.pem": publicA}},
	}
}
