package fleet_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/fleet"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/testrig/puppettest"
)

func TestMinionsAreComparedWithTheirOwnMasters(t *testing.T) {
	hub, web1 := master("hub", "hub", "web1", "web2"), minion("web1", "hub", "hub")
	rebuilt := with(minion("web2", "hub", ""), keyed("new"))
	twoMasters := func(cached, more string) files { return minion("web1", "[hub, spare]\n"+more, cached) }
	syndic := with(master("relay", "relay", "db1"), keyed("relay's"), files{
		"etc/salt/master":               "syndic_master: hub\nminion_data_cache: False",
		"etc/salt/minion":               "id: relay\nmaster: relay",
		minionDir + "syndic_master.pub": public("hub"), minionDir + "minion_master.pub": public("relay"),
		masterDir + "minions/relay": public("relay's"),
	})
	top := with(hub, files{masterDir + "minions/relay": public("relay's")})
	for title, tt := range map[string]struct {
		disks []files
		want  []string
		fix   string
	}{
		"sound": {disks: []files{hub, web1, minion("web2", "hub", "hub")}},
		"rebuilt": {[]files{hub, web1, rebuilt}, []string{"salt.denied.other-key web2"},
			"on hub, accept the minion's new key: nodetrust repair --live --fingerprint "},
		"rebuilt and denied": {
			disks: []files{with(hub, files{masterDir + "minions_denied/web2": public("new")}), rebuilt},
			want:  []string{"salt.denied.other-key web2"}},
		"rebuilt, with its master's address": {disks: []files{hub, with(minion("web2", "192.0.2.1", ""), keyed("new"))},
			want: []string{"salt.denied.other-key web2"}},
		"one id and two keys": {
			[]files{hub, minion("web2", "hub", "hub"), with(rebuilt, files{"etc/hostname": "other"})},
			[]string{"salt.denied.other-key other"}, "give this host its own id"},
		"pending": {
			[]files{with(hub, files{masterDir + "minions_pre/web3": public("web3")}), minion("web3", "hub", "")},
			[]string{"salt.signin.pending web3"}, "salt-key --accept web3"},
		"stale master key": {[]files{hub, web1, minion("web2", "hub", "old")}, []string{"salt.master-key.changed web2"},
			"on web2, trust the master's key: nodetrust repair --restart --sign-in --fingerprint "},
		"stale under the default name": {disks: []files{hub, minion("web2", "salt", "old")},
			want: []string{"salt.master-key.changed web2"}},
		"stale under an alias that a sound minion has too": {
			disks: []files{hub, minion("web1", "cm.example.test", "hub"), minion("web2", "cm.example.test", "old")},
			want:  []string{"salt.master-key.changed web2"}},
		"stale, or moved to a master whose report is missing": {disks: []files{hub, minion("web2", "spare", "spare")},
			want: []string{"check.incomplete web2"}},
		"moved, with the old master's key": {
			disks: []files{hub, master("spare", "spare", "web1"), minion("web1", "spare", "hub")},
			want:  []string{"salt.master-key.changed web1"}},
		"moved, and left behind on the old master": {
			disks: []files{hub, master("spare", "spare", "web1"), minion("web1", "192.0.2.2", "spare")}},
		"unrelated masters with one name and one minion id": {disks: []files{
			with(master("salt", "hub", "web1"), files{"etc/machine-id": "1"}), minion("web1", "salt", "hub"),
			with(master("salt", "spare"), files{masterDir + "minions/web1": public("new"), "etc/machine-id": "2"}),
			with(minion("web1", "salt", "spare"), keyed("new"), files{"etc/hostname": "east1"}),
		}},
		"another site's master is missing": {disks: []files{
			master("salt", "hub", "web1"), minion("web1", "salt", "hub"), minion("db1", "salt", "spare"),
			with(minion("web1", "salt", "spare"), keyed("new"), files{"etc/hostname": "east1"}),
		}},
		"another domain's master is missing": {disks: []files{
			master("hub.west.test", "hub"), minion("db1.east.test", "hub", "spare"),
			minion("db2", "hub.east.test", "spare"),
		}},
		"no master's report":       {disks: []files{web1, minion("web2", "hub", "old")}},
		"two masters with one key": {disks: []files{hub, master("spare", "hub", "web1"), twoMasters("hub", "")}},
		"two masters that sign their keys": {disks: []files{
			hub, master("spare", "spare", "web1"),
			with(twoMasters("hub", "verify_master_pubkey_sign: True"),
				files{minionDir + "master_sign.pub": public("old")}),
		}},
		"two masters with two keys": {[]files{hub, master("spare", "spare", "web1"), twoMasters("hub", "")},
			[]string{"salt.master-key.changed web1"}, "they must all have the same key"},
		"a master that is its own minion": {disks: []files{
			with(minion("hub1", "localhost", "hub"), master("hub", "hub", "hub1", "web1")), web1,
		}},
		"a syndic": {disks: []files{top, web1, syndic, minion("db1", "relay", "relay")}},
		"a syndic with a stale key": {
			disks: []files{top, with(syndic, files{minionDir + "syndic_master.pub": public("old")})},
			want:  []string{"salt.master-key.changed relay"}},
		"masterless": {disks: []files{hub, with(minion("web2", "hub\nfile_client: local", "old"), keyed("new"))}},
		"one key under two ids": {disks: []files{web1, with(minion("web2", "hub", "hub"), keyed("web1"))},
			want: []string{"fleet.clone web1 web2"}},
		"a clone": {[]files{hub, web1, with(web1, files{"etc/hostname": "copy"})}, []string{"fleet.clone copy web1"},
			"nodetrust pki rotate --role minion --new-id ID"},
	} {
		t.Run(title, func(t *testing.T) {
			summary := mergeDisks(t, tt.disks...)
			if hasCauses(t, summary, tt.want...); tt.fix != "" && !t.Failed() {
				says(t, summary.Causes[0].Fix, tt.fix)
			}
		})
	}
}

func TestAMinionsOwnSignInIsNewerThanItsMastersReport(t *testing.T) {
	hub := examine(t, with(master("hub", "hub"), files{masterDir + "minions_pre/web1": public("web1")}))
	web1 := examine(t, minion("web1", "hub", "hub"))
	web1.Result.Asked = inquiry.SignIn
	hasCauses(t, merge(t, encode(hub), encode(web1)))
	web1.Result.Time = now.Add(-time.Hour)
	hasCauses(t, merge(t, encode(hub), encode(web1)), "salt.signin.pending web1")
}

func TestAListOutlivesANewerReportWithoutOneForAnHour(t *testing.T) {
	disk := master("hub", "hub", "web1", "web2")
	listed, plain := examine(t, disk), encode(examineWith(t, disk, false))
	rebuilt := encode(examine(t, with(minion("web2", "hub", ""), keyed("new"))))

	listed.Result.Time = now.Add(-time.Minute)
	summary := merge(t, encode(listed), plain, rebuilt)
	hasCauses(t, summary, "salt.denied.other-key web2")
	want := []fleet.Unreported{{Tool: finding.Salt, ID: "web1", Server: "hub"}}
	if diff := cmp.Diff(want, summary.Unreported); diff != "" {
		t.Error(diff)
	}

	listed.Result.Time = now.Add(-2 * time.Hour)
	summary = merge(t, encode(listed), plain, rebuilt)
	hasCauses(t, summary)
	says(t, summary.Verdict, "add --list to doctor")
}

const (
	sslDir = "etc/puppetlabs/puppet/ssl/"
	caDir  = "etc/puppetlabs/puppetserver/ca/"
)

func agent(ca *puppettest.CA, own puppettest.Pair, server string) files {
	name := own.Subject.CommonName
	return files{
		"etc/hostname": name, "etc/puppetlabs/puppet/puppet.conf": "server = " + server + "\ncertname = " + name,
		sslDir + "certs/ca.pem": ca.Bundle(), sslDir + "crl.pem": ca.CRLs(puppettest.Valid),
		sslDir + "certs/" + name + ".pem": own.PEM(), sslDir + "private_keys/" + name + ".pem": own.KeyPEM(),
	}
}

func authority(ca *puppettest.CA, name string, signed ...puppettest.Pair) files {
	own := ca.Issue(name)
	disk := with(agent(ca, own, name), files{
		caDir + "ca_crt.pem": ca.Bundle(), caDir + "ca_crl.pem": ca.CRLs(puppettest.Valid), caDir + "serial": "1000",
		caDir + "ca_key.pem": ca.Signing.KeyPEM(), caDir + "inventory.txt": "",
		"etc/puppetlabs/puppetserver/conf.d/ca.conf": "",
	})
	disk[sslDir+"crl.pem"] = disk[caDir+"ca_crl.pem"]
	for _, pair := range append(signed, own) {
		disk[caDir+"signed/"+pair.Subject.CommonName+".pem"] = pair.PEM()
	}
	return disk
}

func TestAgentsAreComparedWithTheirOwnCA(t *testing.T) {
	ca, other := puppettest.NewCA(t), puppettest.NewCA(t)
	own1, own2, stranger := ca.Issue("web1"), ca.Issue("web2"), other.Issue("web2")
	ca1, web1 := authority(ca, "ca1", own1, own2), agent(ca, own1, "ca1")
	rebuilt := agent(ca, ca.Issue("web2"), "ca1")
	delete(rebuilt, sslDir+"certs/web2.pem")
	for title, tt := range map[string]struct {
		disks []files
		want  []string
		fix   string
	}{
		"sound": {disks: []files{ca1, web1, agent(ca, own2, "puppet")}},
		"an earlier CA": {[]files{ca1, web1, agent(other, stranger, "ca1")}, []string{"puppet.server.untrusted web2"},
			"nodetrust repair --live --fingerprint " + ca.Signing.Fingerprint()},
		"an earlier CA, under an alias": {
			disks: []files{ca1, agent(ca, own1, "cm.example.test"), agent(other, stranger, "cm.example.test")},
			want:  []string{"puppet.server.untrusted web2"}},
		"two unrelated CAs": {disks: []files{
			ca1, web1, agent(ca, own2, "puppet"), authority(other, "ca2", stranger),
			with(agent(other, stranger, "puppet"), files{"etc/hostname": "east2"}),
		}},
		"another CA's report is missing": {disks: []files{ca1, web1, agent(other, stranger, "ca2")}},
		"rebuilt": {[]files{ca1, rebuilt}, []string{"puppet.cert.taken web2"},
			"on ca1, clean the certname from the CA: puppetserver ca clean --certname web2"},
		"two hosts with one name": {[]files{ca1, agent(ca, own2, "ca1"), with(rebuilt, files{"etc/hostname": "other"})},
			[]string{"puppet.cert.taken other"}, "give this host its own id"},
		"a clone": {[]files{ca1, web1, with(web1, files{"etc/hostname": "copy"})}, []string{"fleet.clone copy web1"},
			"nodetrust pki reset --tool puppet --check"},
	} {
		t.Run(title, func(t *testing.T) {
			summary := mergeDisks(t, tt.disks...)
			if hasCauses(t, summary, tt.want...); tt.fix != "" && !t.Failed() {
				says(t, summary.Causes[0].Fix, tt.fix)
			}
		})
	}
}

func TestWhatExpiresIsListedOnceWithItsHosts(t *testing.T) {
	ca := puppettest.NewCA(t)
	soon := ca.Redated(ca.Issue("web1"), puppettest.Days{From: -1, To: 80})
	later := ca.Redated(ca.Issue("web2"), puppettest.Days{From: -1, To: 100})
	summary := mergeDisks(t, authority(ca, "ca1", soon, later), agent(ca, soon, "ca1"))
	if len(summary.Expiries) != 1 || summary.Expiries[0].Name != "CN=web1" || len(summary.Expiries[0].Hosts) != 2 {
		t.Errorf("the expiries are %s", encode(summary.Expiries))
	}
	want := []fleet.Unreported{{Tool: finding.Puppet, ID: "web2", Server: "ca1"}}
	if diff := cmp.Diff(want, summary.Unreported); diff != "" {
		t.Error(diff)
	}
}

func TestOneConjurLoginOnTwoHosts(t *testing.T) {
	host := func(name, url, account, login string) files {
		return files{
			"etc/hostname": name, "etc/conjur.conf": "appliance_url: " + url + "\nversion: 5\naccount: " + account,
			"etc/conjur.identity": "machine " + url + "/authn\nlogin " + login + "\npassword key-of-" + name + "\n",
		}
	}
	const url = "https://conjur.example.test"
	hasCauses(t, mergeDisks(t,
		host("a", url, "acme", "host/a"), host("b", url+":443", "acme", "host/a"), host("c", url, "acme", "host/c"),
		host("d", url, "other", "host/a"), host("e", "https://other.example.test", "acme", "host/a"),
		host("f", url, "acme", "alice"), host("g", url, "acme", "alice"),
	), "fleet.clone a b")
}

func TestAMinionThatAnswersIsNotBlamedOnAnOldReportOfItsMaster(t *testing.T) {
	hub, web1 := examine(t, master("hub", "old", "web1")), encode(examine(t, minion("web1", "hub", "hub")))
	bySalt := `{"web1":` + web1 + `}`
	hub.Result.Time = now.Add(-2 * time.Hour)
	hasCauses(t, merge(t, encode(hub), bySalt), "check.incomplete web1")
	hasCauses(t, merge(t, encode(hub), web1), "salt.master-key.changed web1")
	hub.Result.Time = now.Add(-time.Minute)
	says(t, merge(t, encode(hub), bySalt).Causes[0].Example.Remedy.Caveat, "make that report again")
}
