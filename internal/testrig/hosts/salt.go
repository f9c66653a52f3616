package hosts

import (
	_ "embed" // for the script and the releases
	"os/exec"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/testrig"
)

var (
	//go:embed scripts/install-salt.sh
	installSaltScript string
	//go:embed salt-releases.txt
	saltReleases string
)

// SaltReleases are the releases that scripts/install-test-tools.sh installs, the newest first.
var SaltReleases = strings.Fields(saltReleases)

// NewestSalt is the release that every scenario runs on.
var NewestSalt = SaltReleases[0]

// The daemons print at level info so that tests can wait for a line. Their own log files keep the default level.
const commonSaltSettings = `log_level: info
log_level_logfile: warning
enable_fqdns_grains: False
enable_gpu_grains: False
metadata_server_grains: False
`

const masterSettings = commonSaltSettings + `worker_threads: 1
gather_job_timeout: 2
`

const minionSettings = commonSaltSettings + `acceptance_wait_time: 1
random_reauth_delay: 1
recon_default: 100
recon_randomize: False
mine_enabled: False
`

// InstallSalt installs the package for a role (master, minion, syndic or proxy), and enables its unit,
// except for a proxy, whose unit is a template. It neither configures nor starts the daemon.
func (h *Host) InstallSalt(release, role string) {
	h.Network.t.Helper()
	h.Run("RELEASE=" + quote(release) + " ROLE=" + quote(role) + "\n" + installSaltScript).Exits(0)
}

// ReplaceSalt puts another release in the place of the installed one. The daemons must have been stopped.
func (h *Host) ReplaceSalt(release string) {
	h.Network.t.Helper()
	h.Run("mount --bind /host/salt/" + quote(release) + "/lib/python3.10/site-packages " +
		"/opt/saltstack/salt/lib/python3.10/site-packages").Exits(0)
}

// SaltMaster makes a host whose master runs as salt and listens on the host's address, and waits until it is ready.
// Each of settings is a line of YAML for master.d/test.conf.
func (n *Network) SaltMaster(name, release string, settings ...string) *Host {
	n.t.Helper()
	h := n.Host(name)
	h.StartSaltMaster(release, settings...)
	return h
}

// StartSaltMaster is SaltMaster for a host that had to be prepared first.
func (h *Host) StartSaltMaster(release string, settings ...string) {
	h.Network.t.Helper()
	h.installSaltMaster(release, settings)
	h.Start("salt-master")
	h.WaitForSaltMaster()
}

func (h *Host) installSaltMaster(release string, settings []string) {
	h.Network.t.Helper()
	h.InstallSalt(release, "master")
	h.Write("/etc/salt/master.d/base.conf", masterSettings+"interface: "+h.Address+"\n")
	h.Write("/etc/salt/master.d/test.conf", strings.Join(settings, "\n")+"\n")
}

// WaitForSaltMaster waits until the master that was just started takes requests.
func (h *Host) WaitForSaltMaster() {
	h.Network.t.Helper()
	// The master of a cluster opens the port 4520 for its peers first.
	h.WaitUntil("ss -Hltn src " + h.Address + " | awk '!/:4520 / { n++ } END { exit n < 2 }' || " +
		"! systemctl is-active salt-master")
	h.Run("systemctl is-active salt-master").Exits(0)
	// It opens its ports before its worker has loaded, and until then a request waits.
	h.Run("nodetrust doctor --only live.salt --timeout 60s")
}

// sharedSaltMasters are several, since with one the cores would stand idle while the tests queue for it.
var sharedSaltMasters = newPool(4, func() *sharedServer {
	return &sharedServer{
		service: "salt-master",
		dirs:    []string{"/etc/salt", "/var/cache/salt"},
		install: func(n *Network) *Host {
			h := n.boot("hub", debian13(), withoutPuppet)
			h.installSaltMaster(NewestSalt, nil)
			return h
		},
		waitUntilReady: (*Host).WaitForSaltMaster,
	}
})

// SharedSaltMaster lends the test a running master of the newest release, named hub, which knows no minion yet.
// Afterwards /etc/salt and /var/cache/salt are put back; a test that changes more makes its own with SaltMaster.
func SharedSaltMaster(t testing.TB) *Host {
	t.Helper()
	return sharedSaltMasters.borrow(t)
}

// SaltMinion makes a host with a minion of this master, whose id is name. The minion has not started yet.
// Each of settings is a line of YAML for minion.d/test.conf.
func (h *Host) SaltMinion(name, release string, settings ...string) *Host {
	h.Network.t.Helper()
	minion := h.Network.Host(name)
	minion.InstallSalt(release, "minion")
	minion.Write("/etc/salt/minion_id", name)
	minion.Write("/etc/salt/minion.d/base.conf", minionSettings+"master: "+h.FQDN+"\n")
	minion.Write("/etc/salt/minion.d/test.conf", strings.Join(settings, "\n")+"\n")
	return minion
}

// AcceptedSaltMinion is SaltMinion, started, accepted with salt-key, and ready for jobs.
func (h *Host) AcceptedSaltMinion(name, release string, settings ...string) *Host {
	h.Network.t.Helper()
	minion := h.SaltMinion(name, release, settings...)
	minion.Start("salt-minion")
	h.AcceptKey(name)
	minion.WaitForSaltMinion()
	return minion
}

// AcceptKey waits until this master has a pending key for id, and accepts it.
func (h *Host) AcceptKey(id string) {
	h.Network.t.Helper()
	pending, accept := "/etc/salt/pki/master/minions_pre/"+quote(id), "salt-key --yes --accept "+quote(id)
	h.WaitUntil("test -s " + pending)
	h.Run(accept).Exits(0)
	// A master that is answering the minion at that moment files the key as pending again.
	h.WaitUntil("sleep 0.5; test ! -e " + pending + " || { " + accept + "; false; }")
}

// WaitForSaltMinion waits until the minion has signed in since it last started.
func (h *Host) WaitForSaltMinion() {
	h.Network.t.Helper()
	h.WaitForLog("salt-minion", "Minion is ready to receive requests")
}

// Pings waits until a minion answers this master's test.ping, and ends the test if it never does.
func (h *Host) Pings(id string) {
	h.Network.t.Helper()
	h.WaitUntil("salt --out txt --list " + quote(id) + " test.ping | grep -Fx " + quote(id+": True"))
}

// CannotPing fails the test unless this master sends test.ping to a minion and gets no answer.
func (h *Host) CannotPing(id string) {
	h.Network.t.Helper()
	h.Run("salt --timeout 1 --list " + quote(id) + " test.ping").Exits(1).Says("Minion did not return")
}

// SaltSyndic makes a host with a master of its own and a syndic of this master, which has accepted it as name.
// This master needs the setting order_masters. Each of settings is a line of YAML for the new master.
func (h *Host) SaltSyndic(name, release string, settings ...string) *Host {
	h.Network.t.Helper()
	syndic := h.Network.SaltMaster(name, release, append([]string{"syndic_master: " + h.FQDN}, settings...)...)
	syndic.InstallSalt(release, "syndic")
	syndic.Write("/etc/salt/minion.d/base.conf", minionSettings+"id: "+name+"\nmaster: "+syndic.FQDN+"\n")
	syndic.Start("salt-syndic")
	h.AcceptKey(name)
	syndic.WaitForLog("salt-syndic", "Syndic successfully connected")
	return syndic
}

// ServeSaltFiles puts the project's Salt files in the host's file root until the test ends. A minion has the
// nodetrust module once it has run saltutil.sync_all.
func (h *Host) ServeSaltFiles() {
	t := h.Network.t
	t.Helper()
	files := testrig.Run(t, exec.Command("tar", "-cC", testrig.Checkout("scripts"), "salt")).Exits(0)
	// A master keeps its list of files for 20 seconds, and that may be an earlier test's.
	h.RunWithInput(files.Stdout, "tar -xC /srv --no-same-owner; chmod -R a+rX /srv/salt; "+
		"rm -f /var/cache/salt/master/file_lists/roots/*").Exits(0)
	t.Cleanup(func() { h.Run("rm -r /srv/salt").Exits(0) })
}
