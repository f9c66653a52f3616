package ownership_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/pki/ownership"
)

const (
	hieraYAML = "/etc/puppetlabs/puppet/hiera.yaml"
	eyamlKey  = "/etc/puppetlabs/puppet/keys/private_key.pkcs7.pem"
)

func eyamlConfig(key string) string {
	return "version: 5\nhierarchy:\n- {name: secrets, lookup_key: eyaml_lookup_key, options: {pkcs7_private_key: '" +
		key + "'}}\n"
}

var (
	fitting    ownership.Request
	enterprise = machinetest.Files{
		"opt/puppetlabs/server/pe_version": "2023.8.0",
		hieraYAML:                          eyamlConfig(eyamlKey),
		eyamlKey:                           privateKey,
	}
)

func TestEnterpriseWantsTwoOwners(t *testing.T) {
	machinetest.NeedRoot(t)
	d := newDisk(t, enterprise)
	d.chmod(eyamlKey, 0o600)
	for _, path := range []string{hieraYAML, eyamlKey} {
		d.chown(path, 999, 990)
	}
	d.checks(fitting, "ownership.group "+hieraYAML, "ownership.owner "+hieraYAML)
	for _, path := range []string{hieraYAML, eyamlKey} {
		d.chown(path, 0, 0)
	}
	d.checks(fitting, "ownership.unreadable "+eyamlKey)
	same(t, []string{"set-owner " + eyamlKey + " from root to pe-puppet"}, d.fixes(fitting))
	d.checks(fitting)
	d.is(hieraYAML, "root:root 0644")
}

func TestTheBlockingDirectoryIsNamed(t *testing.T) {
	machinetest.NeedRoot(t)
	d := newDisk(t, enterprise)
	d.chmod(eyamlKey, 0o600)
	d.chown(eyamlKey, 999, 990)
	d.chmod(d.Dir(eyamlKey), 0o700)
	if f := d.checks(fitting, "ownership.unreadable "+eyamlKey); !strings.Contains(f[0].Message,
		"/etc/puppetlabs/puppet/keys is root:root 0700") {
		t.Error(f[0].Message)
	}
	d.fixes(ownership.Request{Paths: []string{eyamlKey}})
	d.checks(fitting)
}

func TestTheServerCannotNameAnyFileAsItsKey(t *testing.T) {
	machinetest.NeedRoot(t)
	const config = "/etc/puppetlabs/code/environments/production/hiera.yaml"
	d := newDisk(t, enterprise, machinetest.Files{hieraYAML: "", config: eyamlConfig("/etc/shadow"), "etc/shadow": ""})
	d.chmod("/etc/shadow", 0o600)
	d.chown(d.Dir(config), 999, 990)
	same(t, nil, d.fixes(fitting, "change.refused /etc/shadow"))
}

func TestProfilesAllowWhatTheDaemonsSet(t *testing.T) {
	machinetest.NeedRoot(t)
	const ssl = "/etc/puppetlabs/puppet/ssl"
	for name, c := range map[string]struct {
		files machinetest.Files
		owner machine.Owner
		modes map[string][]machine.Mode
	}{
		"puppet": {
			machinetest.Files{
				"etc/puppetlabs/puppet/puppet.conf": "certname = a\nuser = deploy\n",
				"etc/default/puppetserver":          `USER="deploy"`,
				ssl + "/private_keys/a.pem":         privateKey, ssl + "/certs/a.pem": "",
				"etc/puppetlabs/puppetserver/ca/ca_key.pem": privateKey,
			},
			machine.Owner{UID: 995, GID: 995},
			map[string][]machine.Mode{
				ssl: {0o771, 0o770, 0o750}, ssl + "/private_keys": {0o750, 0o770}, ssl + "/certs": {0o755, 0o770},
				ssl + "/private_keys/a.pem": {0o640}, "/etc/puppetlabs/puppetserver/ca": {0o750, 0o755},
				"/etc/puppetlabs/puppetserver/ca/ca_key.pem": {0o640},
			},
		},
		"salt-master": {
			machinetest.Files{
				"etc/salt/master": "user: salt\n", "etc/salt/pki/master/master.pem": privateKey,
				"etc/salt/pki/master/minions/a": "",
			},
			machine.Owner{UID: 994},
			map[string][]machine.Mode{
				"/etc/salt/pki/master": {0o700, 0o750}, "/etc/salt/pki/master/master.pem": {0o400},
				"/etc/salt/pki/master/minions": {0o755},
			},
		},
	} {
		d := newDisk(t, c.files)
		for round := range 3 {
			for path, modes := range c.modes {
				machinetest.Must(t, d.SetOwnerAndMode(path, c.owner, modes[round%len(modes)]))
			}
			coverage, findings, err := ownership.Check(d.Machine, fitting)
			if err != nil || len(findings) > 0 || len(coverage.Profiles) != 1 || string(coverage.Profiles[0]) != name {
				t.Errorf("%s: %v, %v, %v", name, coverage, findings, err)
			}
		}
	}
}

func TestASaltServiceAccountMustReadItsFiles(t *testing.T) {
	machinetest.NeedRoot(t)
	d := newDisk(t, machinetest.Files{
		"etc/salt/master":                  "user: salt\n",
		"etc/salt/master.d/a.conf":         "",
		"etc/salt/pki/master/minions/web1": "",
		"var/cache/salt/master/":           "",
	})
	for _, path := range []string{
		"/etc/salt/master.d/a.conf", "/etc/salt/pki/master/minions/web1", "/var/cache/salt/master",
	} {
		d.chmod(path, 0o700)
	}
	d.chown("/etc/salt/pki/master", 994, 994)
	d.chown("/etc/salt/pki/master/minions", 994, 994)
	d.checks(fitting, "ownership.unreadable /etc/salt/master.d/a.conf",
		"ownership.unreadable /etc/salt/pki/master/minions/web1", "ownership.unreadable /var/cache/salt/master")
	d.fixes(fitting)
	d.checks(fitting)
	d.is("/var/cache/salt/master", "salt:root 0700") // it must write there too
}

func TestASyndicsAccountMayOwnTheMinionsKeys(t *testing.T) {
	machinetest.NeedRoot(t)
	const key = "/etc/salt/pki/minion/minion.pem"
	for master, want := range map[string][]string{
		"user: salt\nsyndic_master: top\n":                    nil,
		"syndic_user: salt\nsyndic_master: top\n":             nil,
		"user: salt\nsyndic_user: root\nsyndic_master: top\n": {"ownership.owner " + key},
		"user: salt\n": {"ownership.owner " + key},
	} {
		d := newDisk(t, machinetest.Files{"etc/salt/master": master, "etc/salt/minion": "id: a\n", key: privateKey})
		d.chmod(key, 0o400)
		salt, err := d.User("salt")
		machinetest.Must(t, err)
		d.chown(key, int(salt.UID), 0)
		d.checks(fitting, want...)
	}
}

func TestTheFilesOfAnUnknownServiceAccountAreNotTakenFromIt(t *testing.T) {
	machinetest.NeedRoot(t)
	for key, settings := range map[string]machinetest.Files{
		"/etc/salt/pki/master/master.pem":            {"etc/salt/master": "user: in-ldap\n"},
		"/etc/puppetlabs/puppetserver/ca/ca_key.pem": {"etc/default/puppetserver": "USER=in-ldap\n"},
	} {
		d := newDisk(t, settings, machinetest.Files{key: privateKey})
		d.chmod(key, 0o600)
		d.chown(key, 5000, 5000)
		same(t, nil, d.fixes(fitting, "check.incomplete in-ldap"))
	}
}

func TestEyamlKeysAreFoundAlongTheEnvironmentPath(t *testing.T) {
	machinetest.NeedRoot(t)
	d := newDisk(t, machinetest.Files{
		"etc/puppet/puppet.conf":   "environmentpath = $codedir/environments:/srv/envs\n",
		"srv/envs/live/hiera.yaml": eyamlConfig("/srv/key.pem"), "srv/key.pem": privateKey,
	})
	d.checks(fitting, "ownership.exposed /srv/key.pem")
}

func TestASparseTreeShowsOnlyWhatIsExposed(t *testing.T) {
	machinetest.NeedUnix(t)
	secrets := []string{"/etc/conjur.identity", eyamlKey, "/etc/salt/pki/minion/minion.pem"}
	files := machinetest.Files{
		"etc/salt/minion": "user: salt\nid: a\n",
		"etc/conjur.conf": "account: a\nnetrc_path: /etc/conjur.identity\n",
		secrets[0]:        "",
		secrets[2]:        "",
	}
	d := disk{machinetest.Linux(t, files), t}
	machinetest.Write(t, d.host("/"), enterprise)
	const unchecked = "check.incomplete " + eyamlKey
	d.checks(fitting, unchecked, "ownership.exposed "+secrets[0], "ownership.exposed "+secrets[1],
		"ownership.exposed "+secrets[2])
	d.fixes(fitting, unchecked)
	d.checks(fitting, unchecked)
	machinetest.Write(t, d.host("/"), machinetest.Files{hieraYAML: "version: 5\n"})
	d.checks(fitting)
}

func TestAnEmptyMachineIsNotCalledHealthy(t *testing.T) {
	for _, m := range []*machine.Machine{machinetest.Linux(t, accounts), machinetest.Windows(t, nil)} {
		_, _, checkErr := ownership.Check(m, fitting)
		_, _, conflictsErr := ownership.Conflicts(m, ownership.Evidence{})
		if !errors.Is(checkErr, finding.ErrNotApplicable) || !errors.Is(conflictsErr, finding.ErrNotApplicable) {
			t.Errorf("%s: got %v and %v", m.OS, checkErr, conflictsErr)
		}
	}
}

func TestKeysBelongToTheAccountOfTheUnit(t *testing.T) {
	machinetest.NeedRoot(t)
	const key = "/etc/salt/pki/minion/minion.pem"
	d := newDisk(t, machinetest.Files{
		"etc/salt/minion": "", key: privateKey,
		"etc/systemd/system/salt-minion.service": "[Service]\nUser=salt\nExecStart=/usr/bin/salt-minion\n",
	})
	d.chmod(key, 0o400)
	d.chown(d.Dir(key), 994, 994)
	same(t, []string{"set-owner " + key + " from root to salt"}, d.fixes(fitting))
	d.checks(fitting)
}

func TestEverySecretOfSaltIsClosed(t *testing.T) {
	machinetest.NeedRoot(t)
	for key, settings := range map[string]machinetest.Files{
		"/srv/ring/cluster.pem":                 {"etc/salt/master": "cluster_id: ring\ncluster_pki_dir: /srv/ring\n"},
		"/srv/ring/.aes":                        {"etc/salt/master": "cluster_id: ring\ncluster_pki_dir: /srv/ring\n"},
		"/etc/salt/pki/master/ssh/salt-ssh.rsa": {"etc/salt/master": ""},
		"/etc/salt/pki/proxy/minion.pem":        {"etc/salt/proxy": "master: hub.example.test\n"},
		"/etc/salt/pki/proxy/sw2/minion.pem":    {"etc/salt/proxy": "master: hub.example.test\n"},
		"/srv/sw1/minion.pem": {
			"etc/salt/proxy": "", "etc/salt/proxy.d/sw1/a.conf": "pki_dir: /srv/sw1\n",
			"etc/systemd/system/multi-user.target.wants/salt-proxy@sw1.service": "",
		},
	} {
		d := newDisk(t, settings, machinetest.Files{key: privateKey})
		same(t, []string{"set-mode " + key + " from 0644 to 0640"}, d.fixes(fitting))
		d.checks(fitting)
	}
}
