package ownership_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/pki/ownership"
)

const (
	saltUID, deployUID = 994, 995

	masterKeys  = "/etc/salt/pki/master"
	masterCache = "/var/cache/salt/master"
	sockets     = "/var/run/salt/master"
	masterLog   = "/var/log/salt/master"
)

func (d disk) chownTree(top string, uid, gid int) {
	d.t.Helper()
	machinetest.Must(d.t, filepath.WalkDir(d.host(top), func(path string, _ fs.DirEntry, _ error) error {
		return os.Lchown(path, uid, gid)
	}))
}

// put writes a file of root's.
func (d disk) put(path string, mode machine.Mode, content string) {
	d.t.Helper()
	machinetest.Write(d.t, d.host("/"), machinetest.Files{path: content})
	d.chown(path, 0, 0)
	d.chmod(path, mode)
}

// soundMaster has the owners and modes that a real master leaves when it runs as salt.
func soundMaster(t *testing.T, settings string) disk {
	t.Helper()
	d := aclDisk(t, machinetest.Files{
		"etc/salt/master": "user: salt\n" + settings, masterKeys + "/master.pem": privateKey,
		masterKeys + "/minions/web1": "", masterKeys + "/minions_pre/": "", masterCache + "/jobs/ab/cd/jid": "",
		masterCache + "/minions/web1/data.p": "", masterCache + "/roots/mtime_map": "", sockets + "/": "",
		masterLog: "",
	})
	d.chmod(masterKeys+"/master.pem", 0o400)
	for _, top := range []string{masterKeys, masterCache, sockets, masterLog} {
		d.chownTree(top, saltUID, saltUID)
	}
	d.put(masterCache+"/.root_key", 0o600, "")
	d.checks(fitting)
	return d
}

// isCured requires these faults, and that the operations of their remedies leave none.
func (d disk) isCured(want ...string) (remarks finding.List) {
	d.t.Helper()
	for _, f := range d.checks(fitting, want...).Causes() {
		if f.Remedy.Needs != finding.NeedsNothing {
			d.t.Fatalf("%s needs more than repair has: %s", f.Subject, f.Fix)
		}
		more, err := plan.CarryOut(d.t.Context(), f.Remedy, plan.Mode{})
		machinetest.Must(d.t, err)
		remarks = append(remarks, more.Findings...)
	}
	d.checks(fitting)
	return remarks
}

func TestAMasterMustWriteItsOwnFiles(t *testing.T) {
	for _, path := range []string{
		masterKeys, masterKeys + "/minions", masterKeys + "/minions_pre", masterCache, masterCache + "/jobs",
		masterCache + "/jobs/ab/cd", masterCache + "/minions/web1", masterCache + "/roots/mtime_map", sockets,
		masterLog,
	} {
		d := soundMaster(t, "verify_env: False")
		d.chown(path, 0, 0)
		restart := d.isCured("ownership.unwritable " + path).With(finding.Restart)
		same(t, []string{"systemctl", "restart", "salt-master"}, restart[0].Remedy.Argv)
		if info, err := d.Stat(path); err != nil || info.UID != saltUID {
			t.Errorf("%s was not handed over: %+v, %v", path, info, err)
		}
	}
}

func TestAMountedDiskPassesWithWhatTheMasterTakesBackAtItsStart(t *testing.T) {
	d := soundMaster(t, "")
	d.chown(masterCache+"/minions/web1", 0, 0)
	d.checks(fitting)
	d.chown(masterCache+"/minions", 0, 0)
	d.chown(masterCache+"/jobs/ab", 0, 0)
	d.isCured("ownership.unwritable "+masterCache+"/jobs/ab", "ownership.unwritable "+masterCache+"/minions")
	d.is(masterCache+"/minions/web1", "salt:root 0755")
}

func TestTheCachesOwnFilesAreHandedOverWithTheirModes(t *testing.T) {
	d := soundMaster(t, "")
	d.put(masterCache+"/.dfn", 0o400, "")
	d.put(masterCache+"/.salt_key", 0o600, "")
	d.isCured("ownership.unreadable "+masterCache+"/.dfn", "ownership.unreadable "+masterCache+"/.salt_key")
	d.is(masterCache+"/.root_key", "root:root 0600")
	d.is(masterCache+"/.dfn", "salt:root 0400")
}

func TestWhatRootLeavesOnAWorkingMasterIsNoFault(t *testing.T) {
	d := soundMaster(t, "")
	d.put(masterKeys+"/minions/seeded", 0o644, "")
	d.put(masterCache+"/thin/thin.tgz", 0o600, "")
	d.put(masterCache+"/minions/web1/data.p", 0o644, "")
	d.put(masterCache+"/roots/__pycache__/a.pyc", 0o644, "")
	d.put("/var/log/salt/minion", 0o640, "")
	d.chmod(masterCache+"/jobs/ab/cd/jid", 0o444)
	d.checks(fitting)
	// A group may stand in for the owner.
	d.chown(masterCache+"/jobs", 0, 500)
	d.chmod(masterCache+"/jobs", 0o770)
	d.checks(fitting)
}

func TestFaultsInOneTreeFoldAndShareACommand(t *testing.T) {
	d := soundMaster(t, "")
	d.chownTree(masterCache+"/jobs", 0, 0)
	causes := d.checks(fitting, "ownership.unwritable "+masterCache+"/jobs",
		"ownership.unwritable "+masterCache+"/jobs/ab", "ownership.unwritable "+masterCache+"/jobs/ab/cd",
		"ownership.unwritable "+masterCache+"/jobs/ab/cd/jid").Causes()
	same(t, []string{"ownership.unwritable " + masterCache + "/jobs"}, faults(causes))

	d = soundMaster(t, "")
	var want []string
	for i := range 20 {
		key := fmt.Sprintf("%s/minions/db%02d", masterKeys, i)
		d.put(key, 0o600, "")
		want = append(want, "ownership.unreadable "+key+": nothing: nodetrust ownership fix "+masterKeys)
	}
	d.advises(fitting, want...)
}

func TestALinkToTheKeyDoesNotStopItsRepair(t *testing.T) {
	d := soundMaster(t, "")
	d.put(masterKeys+"/hub.pem", 0o400, privateKey)
	machinetest.Must(t, os.Remove(d.host(masterKeys+"/master.pem")))
	machinetest.Must(t, os.Symlink("hub.pem", d.host(masterKeys+"/master.pem")))
	d.isCured("ownership.unreadable " + masterKeys + "/hub.pem")
}

func TestTheLogDirectoryMattersOnlyIfTheAccountMakesFilesThere(t *testing.T) {
	d := soundMaster(t, "")
	machinetest.Must(t, os.Remove(d.host(masterLog)))
	d.checks(fitting)
	d.put("/lib/systemd/system/salt-master.service", 0o644, "[Service]\nUser=salt\nExecStart=/usr/bin/salt-master\n")
	d.isCured("ownership.unwritable /var/log/salt")
}

func TestAMasterReadsTheMinionsDropInsIfItCanListThem(t *testing.T) {
	const dropIn = "/etc/salt/minion.d/site.conf"
	d := soundMaster(t, "")
	d.put("/etc/salt/minion", 0o600, "")
	d.put(dropIn, 0o600, "")
	d.chmod("/etc/salt/minion.d", 0o700)
	d.checks(fitting)
	d.chmod("/etc/salt/minion.d", 0o755)
	d.isCured("ownership.unreadable " + dropIn)
	d.is(dropIn, "root:root 0640")
}

func TestAMasterNeedsItsGPGKeys(t *testing.T) {
	for settings, dir := range map[string]string{"": "/etc/salt/gpgkeys", "gpg_keydir: /srv/gpg\n": "/srv/gpg"} {
		d := soundMaster(t, settings)
		d.put(dir+"/private-keys-v1.d/a.key", 0o600, "")
		d.put(dir+"/pubring.kbx~", 0o600, "")
		d.isCured("ownership.unreadable "+dir+"/private-keys-v1.d/a.key", "ownership.unwritable "+dir)
		d.is(dir+"/private-keys-v1.d/a.key", "salt:root 0600")
	}
}

func TestASyndicReadsTheMinionsKeys(t *testing.T) {
	const key = "/etc/salt/pki/minion/minion.pem"
	d := soundMaster(t, "syndic_master: top\nsyndic_user: deploy\n")
	d.put("/etc/salt/minion", 0o644, "id: a\n")
	d.put(key, 0o400, privateKey)
	restart := d.isCured("ownership.unreadable " + key).With(finding.Restart)
	same(t, []string{"systemctl", "restart", "salt-syndic"}, restart[0].Remedy.Argv)
	d.is(key, "deploy:root 0400")
}

func TestAListOfMinionsThatSaltIgnores(t *testing.T) {
	const list, permissive = "/etc/salt/lists/uuid", "permissive_pki_access: True\n"
	for _, c := range []struct {
		settings  string
		mode      machine.Mode
		isIgnored bool
	}{
		{"autosign_file: " + list, 0o644, false},
		{"autosign_file: " + list, 0o664, true},
		{"autoreject_file: " + list, 0o646, true},
		{"autosign_grains_dir: /etc/salt/lists", 0o664, true},
		{permissive + "autosign_file: " + list, 0o664, false},
		{permissive + "autosign_file: " + list, 0o666, true},
	} {
		d := soundMaster(t, c.settings)
		if d.put(list, c.mode, "web*\n"); !c.isIgnored {
			d.checks(fitting)
			continue
		}
		d.advises(fitting, "ownership.mode "+list+": decision: read the file, "+
			"and if every line belongs there, correct its mode: nodetrust ownership fix "+list)
		same(t, nil, d.fixes(fitting, "change.refused "+list))
		d.fixes(ownership.Request{Paths: []string{list}})
		d.checks(fitting)
	}
}

func TestAUserOfPublisherACLMustReachTheMaster(t *testing.T) {
	const socket, key = sockets + "/master_event_pub.ipc", masterCache + "/.deploy_key"
	const acl = "publisher_acl: {deploy: [test.ping], 'web.*': [test.ping], gone: [test.ping], root: ['.*']}\n"
	d := soundMaster(t, acl)
	machinetest.Must(t, syscall.Mknod(d.host(socket), syscall.S_IFSOCK|0o600, 0))
	d.chown(socket, saltUID, saltUID)
	d.chmod(socket, 0o660)
	d.put(key, 0o600, "")
	d.chown(key, deployUID, 0)
	for user, want := range map[string][]string{"deploy": {"ownership.unreadable " + socket}, "pe-puppet": nil} {
		findings, err := ownership.CheckPublisher(d.Machine, user)
		machinetest.Must(t, err)
		same(t, want, faults(findings))
	}
	remarks := d.isCured("ownership.unreadable " + socket)
	if len(remarks) != 1 || !strings.Contains(remarks[0].Message, "add deploy to the group salt") {
		t.Errorf("want to hear how to make it last, and of no restart, which would undo it: %v", remarks)
	}

	// The salt command lists each directory down to the cache, and only enters the others.
	for _, dir := range []string{"/var/cache/salt", masterCache, masterCache + "/jobs", sockets} {
		d.chmod(dir, 0o751)
	}
	d.isCured("ownership.unreadable /var/cache/salt", "ownership.unreadable "+masterCache)
	d.chmod(sockets, 0o750)
	d.isCured("ownership.unreadable "+sockets, "ownership.unreadable "+socket)
	d.is(sockets, "salt:salt 0750")

	d = soundMaster(t, acl+"sudo_acl: True\n")
	d.chmod(sockets, 0o750)
	d.checks(fitting)
}

const caDir, serverSSL = "/etc/puppetlabs/puppetserver/ca", "/etc/puppetlabs/puppet/ssl"

const puppetVersion = "/opt/puppetlabs/puppet/VERSION"

func soundCA(t *testing.T) disk {
	t.Helper()
	d := aclDisk(t, machinetest.Files{
		"etc/puppetlabs/puppet/puppet.conf": "certname = ca\n", "etc/default/puppetserver": "USER=deploy\n",
		caDir + "/ca_key.pem": privateKey, caDir + "/serial": "", caDir + "/inventory.txt": "", caDir + "/signed/": "",
		caDir + "/ca_crl.pem": "", caDir + "/infra_crl.pem": "", caDir + "/requests/": "", serverSSL + "/crl.pem": "",
		puppetVersion: "7.23.0\n",
	})
	d.chmod(caDir+"/ca_key.pem", 0o640)
	d.chownTree(caDir, deployUID, deployUID)
	d.chownTree(serverSSL, deployUID, deployUID)
	d.checks(fitting)
	return d
}

// The answers are those of Puppet Server 7.9.5, asked to sign and to revoke.
func TestACAMustOwnWhatItReplaces(t *testing.T) {
	for _, c := range []struct {
		path     string
		uid, gid int
		mode     machine.Mode
		works    bool
	}{
		{caDir + "/serial", 0, deployUID, 0o664, false},
		{caDir + "/serial", deployUID, 0, 0o644, false},
		{caDir + "/serial", deployUID, deployUID, 0o444, true},
		{caDir + "/ca_crl.pem", 0, 0, 0o644, false},
		{caDir + "/inventory.txt", 0, deployUID, 0o664, true},
		{caDir + "/inventory.txt", 0, 0, 0o644, false},
		{caDir + "/inventory.txt", deployUID, deployUID, 0o444, false},
		{caDir + "/infra_crl.pem", 0, 0, 0o644, true},
		{caDir + "/signed", 0, deployUID, 0o775, true},
		{caDir + "/signed", 0, deployUID, 0o755, false},
		{caDir + "/requests", 0, deployUID, 0o755, false},
		{caDir, 0, deployUID, 0o755, false},
		{serverSSL + "/crl.pem", 0, deployUID, 0o664, false},
		{serverSSL + "/crl.pem", deployUID, 0, 0o644, false},
		{serverSSL, 0, deployUID, 0o755, false},
	} {
		d := soundCA(t)
		d.chown(c.path, c.uid, c.gid)
		if d.chmod(c.path, c.mode); c.works {
			d.checks(fitting)
		} else {
			d.isCured("ownership.unwritable " + c.path)
		}
	}
}

func TestACAOfPuppet8MustOwnItsInventoryToo(t *testing.T) {
	for _, version := range []string{"8.10.0\n", ""} {
		d := soundCA(t)
		d.put(puppetVersion, 0o644, version)
		d.chown(caDir+"/inventory.txt", deployUID, 0)
		d.isCured("ownership.unwritable " + caDir + "/inventory.txt")
	}
}

func TestACAsSettingsSayWhatItWrites(t *testing.T) {
	d := soundCA(t)
	d.chown(caDir+"/infra_crl.pem", 0, 0)
	d.put("/etc/puppetlabs/puppetserver/conf.d/ca.conf", 0o644, "certificate-authority.enable-infra-crl: true\n")
	d.checks(fitting, "ownership.unwritable "+caDir+"/infra_crl.pem")
	d.chown(serverSSL+"/crl.pem", 0, 0)
	d.put("/etc/puppetlabs/puppetserver/services.d/ca.cfg", 0o644,
		"puppetlabs.services.ca.certificate-authority-disabled-service/certificate-authority-disabled-service\n")
	d.checks(fitting)
}

func TestAForcedRepairIsFollowedByAWarningOfTheRelapse(t *testing.T) {
	const serial = caDir + "/serial"
	d := soundCA(t)
	manage := func(parameters string) {
		d.put("/opt/puppetlabs/puppet/cache/client_data/catalog/ca.json", 0o640, `{"name": "ca", "resources": [
			{"type": "File", "title": "`+serial+`", "file": "site.pp", "line": 7, "parameters": {`+parameters+`}}]}`)
	}
	manage(`"owner": "root"`)
	d.chown(serial, 0, 0)
	if f := d.checks(fitting, "ownership.unwritable "+serial)[0]; f.Remedy.Op != nil ||
		!strings.Contains(f.Fix, "site.pp:7") {
		t.Errorf("want the manifest line, and nothing for repair to run: %+v", f)
	}
	same(t, nil, d.fixes(fitting, "ownership.conflict "+serial))

	_, _, err := ownership.Fix(d.Machine, fitting, ownership.FixOptions{Force: true})
	machinetest.Must(t, err)
	d.advises(fitting, "ownership.conflict "+serial+": person: change File["+serial+"] (site.pp:7) "+
		"before the next Puppet run")
	if f := d.checks(fitting, "ownership.conflict "+serial)[0]; f.Severity != finding.Warning ||
		!strings.Contains(f.Message, "lock deploy out") {
		t.Errorf("want a warning that names the harm: %+v", f)
	}
	same(t, nil, d.fixes(fitting, "ownership.conflict "+serial))

	manage(`"owner": "deploy", "mode": "0600"`)
	d.checks(fitting)
}

func TestFixWithNothingToChangePointsToAConflict(t *testing.T) {
	d := newDisk(t, machinetest.Files{
		"etc/puppetlabs/puppet/puppet.conf": "", "app/key": "", "other": "",
		cachedCatalog: `{"resources": [{"type": "File", "title": "/app/key", "parameters": {"mode": "0644"}},
			{"type": "Exec", "title": "lock", "parameters": {"command": "chmod 600 /app/key"}}]}`,
	})
	const rules = "- {path: /app, recurse: true, max_mode: 755}\n- {path: /other, max_mode: 755}"
	request := policy(rules)
	_, findings, err := ownership.Fix(d.Machine, request, ownership.FixOptions{})
	machinetest.Must(t, err)
	same(t, []string{"ownership.conflict /app/key: person: make Exec[lock] leave this path alone, " +
		"or agree with File[/app/key] on the mode"}, d.advice(findings))
	if findings.Proves(finding.Error) {
		t.Errorf("as a guard, fix --check must still pass: %v", findings)
	}
	request.Paths = []string{"/other"}
	same(t, nil, d.fixes(request))
}
