package pki

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

// advice is what a script acts on. In command, the disk's own place is left out.
type advice struct {
	Subject       string
	Needs         finding.Need
	Host, Command string
}

func adviceFor(t *testing.T, root string, options AuditOptions, id finding.ID) advice {
	t.Helper()
	found := auditDisk(t, root, options).With(id)
	if len(found) == 0 || found[0].Remedy == nil {
		t.Fatalf("no remedy for %s in %v", id, found)
	}
	argv := slices.Clone(found[0].Remedy.Argv)
	if i := slices.Index(argv, "--root"); i >= 0 {
		argv = slices.Delete(argv, i, i+2)
	}
	command := strings.ReplaceAll(strings.ReplaceAll(strings.Join(argv, " "), root, ""), `\`, "/")
	return advice{found[0].Subject, found[0].Remedy.Needs, found[0].Remedy.Host, command}
}

func TestSaltsRemedies(t *testing.T) {
	const minion, master, unused = "/etc/salt/pki/minion/", "/etc/salt/pki/master/", "/usr/local/etc/salt/pki/minion/"
	for _, tt := range []struct {
		id    finding.ID
		files files
		want  advice
	}{
		{finding.SaltKeyUnreadable, files{"/etc/salt/pki/master/minions_rejected/web1": ""},
			advice{"web1", finding.NeedsDecision, "", "rm /etc/salt/pki/master/minions_rejected/web1"}},
		{finding.SaltKeyUnreadable, files{"/etc/salt/pki/master/minions/web1": ""},
			advice{"web1", finding.NeedsDecision, "", "rm /etc/salt/pki/master/minions/web1"}},
		{finding.SaltPairIncomplete, files{minion + "minion.pem": privateA},
			advice{minion + "minion.pub", finding.NeedsNothing, "",
				"nodetrust pki seed --key-file " + minion + "minion.pem"}},
		{finding.SaltPairIncomplete, files{minion + "minion.pub": plainA},
			advice{minion + "minion.pem", finding.NeedsDecision, "", "nodetrust pki seed --key-file FILE"}},
		{
			finding.SaltKeyUnreadable,
			files{minion + "minion.pem": "@a-private-pkcs1-utf8-bom.pem", minion + "minion.pub": plainA},
			advice{minion + "minion.pem", finding.NeedsNothing, "",
				"nodetrust key normalize " + minion + "minion.pem"}},
		{finding.SaltKeyText, files{minion + "minion.pem": privateA, minion + "minion.pub": "@a-crlf.pub"},
			advice{minion + "minion.pub", finding.NeedsDecision, "",
				"nodetrust key normalize " + minion + "minion.pub"}},
		{finding.SaltMasterKeyInvalid, files{minion + "minion_master.pub": ""},
			advice{minion + "minion_master.pub", finding.NeedsFingerprint, "",
				"nodetrust pki trust --master-pub FILE --fingerprint FINGERPRINT"}},
		{finding.SaltSplit, files{"/etc/salt/minion": "", "/usr/bin/salt-minion": "", unused + "minion.pem": privateA},
			advice{strings.TrimSuffix(unused, "/"), finding.NeedsFingerprint, "",
				"nodetrust pki reconcile --fingerprint " + fingerprintA}},
		{finding.SaltDeniedOtherKey, files{master + "minions/--x": plainA, master + "minions_denied/--x": "@b-lf.pub"},
			advice{"--x", finding.NeedsFingerprint, "", "nodetrust pki reconcile --id=--x --fingerprint FINGERPRINT"}},
		{finding.SaltIDRenamed, files{master + "minions/-rf": plainA, master + "minions_pre/new": plainA},
			advice{"new", finding.NeedsDecision, "", "salt [-]rf test.ping"}},
	} {
		got := adviceFor(t, machinetest.Disk(t, under(t, "", tt.files)), AuditOptions{}, tt.id)
		if diff := cmp.Diff(tt.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", tt.id, diff)
		}
	}
}

func TestPuppetsRemedies(t *testing.T) {
	const ssl, ca = "/etc/puppetlabs/puppet/ssl", "ca.example.test"
	for _, tt := range []struct {
		id         finding.ID
		tree, name string
		want       advice
	}{
		{finding.PuppetCertExpired, "expired", "web1",
			advice{ssl + "/certs/web1.example.test.pem", finding.NeedsPerson, ca,
				"nodetrust pki renew --certname web1.example.test"}},
		{finding.PuppetCertRevoked, "revoked", "web1",
			advice{ssl + "/certs/web1.example.test.pem", finding.NeedsDecision, ca,
				"puppetserver ca clean --certname web1.example.test"}},
		{finding.PuppetCertMissing, "csr-pending", "new1",
			advice{ssl + "/certs/new1.example.test.pem", finding.NeedsPerson, ca,
				"puppetserver ca sign --certname new1.example.test"}},
		{finding.PuppetCertName, "healthy", "renamed", advice{ssl, finding.NeedsDecision, "", ""}},
	} {
		settings := "server = " + ca + "\ncertname = " + tt.name + ".example.test\n"
		root := machinetest.Disk(t, files{"etc/puppetlabs/puppet/puppet.conf": settings})
		tree(t, root, ssl, "ssldir/"+tt.tree, nil)
		if diff := cmp.Diff(tt.want, adviceFor(t, root, AuditOptions{At: observedAt}, tt.id)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", tt.id, diff)
		}
	}
}

func TestAMasterShowsTheKeyThatMinionsSee(t *testing.T) {
	const salt3008, salt3007 = "/opt/saltstack/salt/lib/python3.10/site-packages/salt-3008.2.dist-info/",
		"/opt/saltstack/salt/lib/python3.10/site-packages/salt-3007.1.dist-info/"
	for want, more := range map[string]files{
		"master.pub":  {"/etc/salt/master": "id: hub", salt3007: ""},
		"hub.pub":     {"/etc/salt/master": "id: hub", salt3008: ""},
		"cluster.pub": {"/etc/salt/master": "id: hub\ncluster_id: ring", salt3008: ""},
	} {
		for _, name := range []string{"master", "hub", "cluster"} {
			more[name+".pem"], more[name+".pub"] = privateB, "@b-lf.pub"
		}
		more[want] = plainA
		dirs, _, err := Locate(machinetest.Linux(t, under(t, "etc/salt/pki/master", more)), Scope{Role: Master})
		if err != nil || dirs[0].Fingerprint != fingerprintA || dirs[0].PublicKey != "/etc/salt/pki/master/"+want {
			t.Errorf("want %s: %+v, %v", want, dirs, err)
		}
	}
}
