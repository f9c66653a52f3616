package pki

import (
	"encoding/base64"
	"maps"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/vmihailenco/msgpack/v5"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

const plainB = "@b-lf.pub"

// onSalt is a disk on which that release is installed, with the files of each layer over those before it.
func onSalt(release string, layers ...files) files {
	disk := files{"/opt/saltstack/salt/lib/python3.10/site-packages/salt-" + release + ".dist-info/": ""}
	for _, layer := range layers {
		maps.Copy(disk, layer)
	}
	return disk
}

func TestAMastersOtherPairs(t *testing.T) {
	own := files{"master.pem": privateA, "master.pub": plainA}
	signing := files{"/etc/salt/master": "master_sign_pubkey: True", "master_sign.pem": privateB}
	runAuditCases(t, "etc/salt/pki/master", map[string]auditCase{
		"a signing pair": {files: onSalt("3007.1", own, signing, files{"master_sign.pub": plainB})},
		"a signing pair of two keys": {
			onSalt("3007.1", own, signing, files{"master_sign.pub": plainA}), "", "error salt.pair.mismatch", "verify",
		},
		"an empty signing key": {
			onSalt("3007.1", own, signing, files{"master_sign.pem": ""}), "", "error salt.key.unreadable", "_sign.pem",
		},
		"no master.pub on 3006.8": {files: onSalt("3006.8", files{"master.pem": privateA})},
		"no master.pub on 3006.9": {
			onSalt("3006.9", files{"master.pem": privateA}), "", "error salt.pair.incomplete", "crashes each time",
		},
		"a cluster without peers on 3008": {
			onSalt("3008.2", own, files{"/etc/salt/master": "cluster_id: c"}), "", "error salt.config.invalid", "peers",
		},
		"a signing key that is not used": {files: onSalt("3007.1", own, files{"master_sign.pem": ""})},
		"ID.pem, as 3008 leaves it": {
			files: onSalt("3008.2", files{
				"/etc/salt/master": "id: hub", "hub.pem": privateA, "hub.pub": plainA,
				"master.pem": "-> hub.pem", "master.pub": "-> hub.pub",
			}),
		},
		"ID.pem over a restored master.pem": {
			onSalt("3008.2", own, files{"/etc/salt/master": "id: hub", "hub.pem": privateB, "hub.pub": plainB}),
			"", "warning salt.pair.ignored", "hub.pem",
		},
		"ID.pem before 3008": {
			files: onSalt("3007.1", own, files{"/etc/salt/master": "id: hub", "hub.pem": privateB, "hub.pub": plainB}),
		},
		"a changed id on 3008": {
			onSalt("3008.2", files{
				"/etc/salt/master": "id: new", "hub.pem": privateA, "hub.pub": plainA,
				"master.pem": "-> hub.pem", "master.pub": "-> hub.pub",
			}), "", "error salt.master-key.lost", "id is now new",
		},
	})
}

func TestAClustersFiles(t *testing.T) {
	cluster := func(more files) files {
		return onSalt("3007.1", files{
			"/etc/salt/master": "id: one\ncluster_id: c\ncluster_pki_dir: /c\ncluster_peers: [two]",
			"master.pem":       privateA, "master.pub": plainA, "/c/cluster.pem": privateB, "/c/cluster.pub": plainB,
			"/c/peers/one.pub": plainA, "/c/peers/two.pub": plainB,
			"/c/.aes": base64.StdEncoding.EncodeToString(make([]byte, 56)),
		}, more)
	}
	runAuditCases(t, "etc/salt/pki/master", map[string]auditCase{
		"sound":    {files: cluster(nil)},
		"two keys": {cluster(files{"/c/cluster.pub": plainA}), "", "error salt.pair.mismatch", "cluster.pub"},
		"a rebuilt master": {cluster(files{"/c/peers/one.pub": plainB}), "", "error salt.cluster.peer",
			"a different key"},
		"a final newline": {cluster(files{"/c/peers/one.pub": "@a-lf.pub"}), "", "error salt.cluster.peer",
			"not identical"},
		"an empty peer key": {cluster(files{"/c/peers/two.pub": ""}), "", "error salt.cluster.peer", "peer two"},
		"a missing peer key": {
			cluster(files{"/etc/salt/master.d/a.conf": "cluster_peers: [two, three]"}), "",
			"warning salt.cluster.peer", "peer three",
		},
		"a cut session key":    {cluster(files{"/c/.aes": "AAAA"}), "", "error salt.cluster.secret", ".aes"},
		"an empty session key": {files: cluster(files{"/c/.aes": ""})},
	})
}

func TestLinksThatSaltRefuses(t *testing.T) {
	moved := files{"minions": "-> /srv/minions", "/srv/minions/a": plainA}
	pending := files{"minions/a": plainA, "minions_pre": "-> /srv/pre", "/srv/pre/": ""}
	const refused = "error salt.key.unreadable"
	runAuditCases(t, "etc/salt/pki/master", map[string]auditCase{
		"accepted keys on 3006.11": {moved, "3006.11", "", ""},
		"accepted keys on 3006.12": {moved, "3006.12", refused, "leads out"},
		"accepted keys on 3007.3":  {moved, "3007.3", "", ""},
		"accepted keys on 3007.4":  {moved, "3007.4", refused, "leads out"},
		"one key":                  {files{"minions/a": "-> ../k", "k": plainA}, "3007.4", refused, "Invalid minion"},
		"pending keys on 3007":     {pending, "3007.17", "", ""},
		"pending keys on 3008":     {pending, "3008", refused, "minions_pre"},
		"the whole directory": {
			files{"/etc/salt/pki/master": "-> /srv/pki", "/srv/pki/minions/a": plainA}, "3008", "", "",
		},
	})
}

func TestWhatCachedGrainsShow(t *testing.T) {
	type grains map[string]string
	two := func(keyOfB string, a, b grains) files {
		disk := files{"master.pem": privateB, "master.pub": plainB, "minions/a": plainA, "minions/b": keyOfB}
		for id, own := range map[string]grains{"a": a, "b": b} {
			data, err := msgpack.Marshal(map[string]grains{"grains": own})
			machinetest.Must(t, err)
			disk["/var/cache/salt/master/minions/"+id+"/data.p"] = string(data)
		}
		return disk
	}
	proxy, clone := grains{"os": "junos", "kernel": "proxy", "machine_id": "1"}, grains{"machine_id": "1"}
	old := two(plainA, grains{"saltversion": "3006.11"}, grains{"saltversion": "3006.12"})
	delete(old, "minions/b")
	runAuditCases(t, "etc/salt/pki/master", map[string]auditCase{
		"proxies with one key":   {files: two(plainA, proxy, proxy)},
		"a proxy and a minion":   {two(plainA, proxy, clone), "", "warning salt.key.shared", ""},
		"one machine id and key": {two(plainA, clone, clone), "", "warning salt.key.shared", ""},
		"one machine id": {
			onSalt("3006.0", two(plainA, clone, clone), files{"minions/b": "@issue-c-salt-minion.pub"}), "",
			"warning salt.machine-id.shared", "a and b",
		},
		"an old minion on 3006.16":      {files: onSalt("3006.16", old)},
		"an old minion on 3006.17":      {onSalt("3006.17", old), "", "warning salt.signin.refused", "Salt 3006.11"},
		"an old minion after 3008 came": {onSalt("3008.0", old), "", "warning salt.signin.refused", "Salt 3006.11"},
		"an old minion that is allowed": {
			files: onSalt("3006.17", old, files{"/etc/salt/master": "minimum_auth_version: 2"}),
		},
	})
}

func TestAMinionsOtherFaults(t *testing.T) {
	own := files{"minion.pem": privateA, "minion.pub": plainA}
	beside := func(settings string) files {
		return onSalt("3006.0", own, files{
			"/etc/salt/minion": settings, "minion_master.pub": plainA, "/etc/hosts": "127.0.1.1 hub.example.test",
			"/etc/salt/pki/master/master.pem": privateB, "/etc/salt/pki/master/master.pub": plainB,
		})
	}
	bound := func(address string) files {
		return onSalt("3006.0", beside("master: hub.example.test"), files{"/etc/salt/master": "interface: " + address})
	}
	newline, kernel := files{"minion_master.pub": "@b-lf.pub"}, files{"/proc/sys/crypto/fips_enabled": "1\n"}
	linked := files{"minion.pem": "-> /srv/k", "/srv/k": privateA}
	runAuditCases(t, "etc/salt/pki/minion", map[string]auditCase{
		"a local master": {beside("master: localhost"), "", "error salt.master-key.changed",
			"master on this machine"},
		"a local master by name":      {beside("master: HUB.example.test"), "", "error salt.master-key.changed", ""},
		"a master elsewhere":          {files: beside("master: top.example.test")},
		"a master on another port":    {files: beside("master: localhost\nmaster_port: 4606")},
		"a master on that address":    {bound("127.0.1.1"), "", "error salt.master-key.changed", ""},
		"a master on another address": {files: bound("127.0.1.2")},
		"a cached newline on 3007.9":  {onSalt("3007.9", own, newline), "", "warning salt.key.text", "final newline"},
		"a cached newline on 3007.10": {files: onSalt("3007.10", own, newline)},
		"a linked key on 3007":        {files: onSalt("3007.17", own, linked)},
		"a linked key on 3008":        {onSalt("3008.2", own, linked), "", "error salt.pair.ignored", "link"},
		"SHA-1 under FIPS":            {onSalt("3006.9", own, kernel), "", "warning salt.algorithm.fips", "kernel"},
		"FIPS before 3006.9":          {files: onSalt("3006.8", own, kernel)},
		"SHA-224 under FIPS": {
			files: onSalt("3006.9", own, kernel, files{
				"/etc/salt/minion": "signing_algorithm: PKCS1v15-SHA224\nencryption_algorithm: OAEP-SHA224",
			}),
		},
		"an algorithm in lower case": {
			onSalt("3006.9", own, files{"/etc/salt/minion": "encryption_algorithm: oaep-sha224"}), "",
			"error salt.config.invalid", "does not start",
		},
	})
}

func TestProxyMinionsAreLocatedAndReset(t *testing.T) {
	for name, tt := range map[string]struct {
		disk files
		dirs []string
	}{
		"only the package's settings": {files{"/etc/salt/proxy": "#master: salt"}, nil},
		"one shared pair":             {files{"proxy/minion.pem": privateB}, []string{"/etc/salt/pki/proxy"}},
		"a pair for each": {
			files{
				"/etc/salt/proxy":      "append_minionid_config_dirs: [pki_dir]",
				"proxy/sw1/minion.pem": privateB, "proxy/sw2/minion.pem": privateB,
			},
			[]string{"/etc/salt/pki/proxy/sw1", "/etc/salt/pki/proxy/sw2"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := machinetest.Linux(t, under(t, "etc/salt/pki", onSalt("3007.1", tt.disk, files{
				"minion/minion.pem": privateA, "minion/minion.pub": plainA,
			})))
			proxies, _ := Search(m, Scope{Role: Proxy})
			if diff := cmp.Diff(tt.dirs, proxies.ActivePaths()); diff != "" {
				t.Errorf("the proxies' directories (-want +got):\n%s", diff)
			}
			all, err := Search(m, Scope{Tool: Salt})
			machinetest.Must(t, err)
			if diff := cmp.Diff([]string{"/etc/salt/pki/minion"}, all.ActivePaths()); diff != "" {
				t.Errorf("the one active directory (-want +got):\n%s", diff)
			}
			_, err = Reset(m, Scope{Tool: Salt}, Mode{})
			machinetest.Must(t, err)
			for _, dir := range append(tt.dirs, "/etc/salt/pki/minion") {
				if m.Exists(dir + "/minion.pem") {
					t.Errorf("the reset left the key in %s", dir)
				}
			}
		})
	}
}
