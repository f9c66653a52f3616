package hosts

import (
	"crypto/rand"
	_ "embed" // for the scripts
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig"
)

var (
	//go:embed scripts/boot.sh
	bootScript string
	//go:embed scripts/keep.sh
	keepScript string
)

// patience bounds every command and every wait. It is long because a busy machine must not fail a test,
// and Puppet Server can take minutes to start on one.
const patience = 5 * time.Minute

var environment = []string{"HOME=/root", "LANG=C.UTF-8", "PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}

// Host is one machine on a Network.
type Host struct {
	// Name is the short name, such as "web1", and FQDN is "web1.example.test". Both resolve to Address.
	Name, FQDN, Address string
	// Network is where the host is, and where its peers are made.
	Network      *Network
	namespaces   *keeper
	tree, cgroup string
}

// Host makes a Debian 13 host with neither Salt nor Puppet. If the test fails, the ends of the host's logs are shown.
func (n *Network) Host(name string) *Host {
	n.t.Helper()
	return n.boot(name, debian13(), withoutPuppet).endWithTest()
}

// debian13 is the tree that scripts/install-test-tools.sh makes.
func debian13() string { return testrig.Checkout("build/debian13") }

// boot makes a host that is a copy of tree, without the paths in purge.
func (n *Network) boot(name, tree, purge string) *Host {
	n.t.Helper()
	h := &Host{
		Name: name, FQDN: name + domain, Address: n.address(name), Network: n, tree: tree, cgroup: newCgroup(n.t),
	}
	command := exec.Command("sh", "-c", keepScript)
	command.Env = slices.Concat(environment, []string{
		"BOOT=" + bootScript, "CGROUP=" + h.cgroup, "NETWORK=--net=/proc/" + n.namespace.pid + "/ns/net",
		"NAME=" + name, "TREE=" + tree, "PURGE=" + purge, "NODETRUST=" + testrig.Binary(n.t),
		"PYTHON=" + testrig.Checkout("build/python"), "SALT=" + testrig.Checkout("build/salt"),
	})
	h.namespaces = startKeeper(n.t, command)
	h.Run("until [ -S /run/systemd/private ]; do sleep 0.02; done; systemctl start multi-user.target").Exits(0)
	h.Run(testrig.BlockCloudFacts).Exits(0)
	n.join(h)
	return h
}

// newCgroup names a cgroup below the test's own, so that whatever limits the test also limits its hosts.
func newCgroup(t testing.TB) string {
	t.Helper()
	own := testrig.Run(t, exec.Command("sh", "-ec",
		`echo "$(findmnt -nf -t cgroup2 -o TARGET)$(sed -n 's/^0:://p' /proc/self/cgroup)"`)).Exits(0).Stdout
	return filepath.Join(strings.TrimSpace(own), "nodetrust-host-"+rand.Text())
}

func (h *Host) endWithTest() *Host {
	h.Network.t.Cleanup(h.Destroy)
	return h
}

// Destroy pulls the plug and discards the disk. A new host of the same name is then this one, rebuilt.
func (h *Host) Destroy() {
	if i := slices.Index(h.Network.hosts, h); i >= 0 {
		h.showLogsIfFailed()
		h.Network.hosts = slices.Delete(h.Network.hosts, i, i+1)
		h.namespaces.end()
	}
}

func (h *Host) showLogsIfFailed() {
	if t := h.Network.t; t.Failed() {
		logs := h.Run("journalctl --no-hostname --lines 60; tail -v -n 40 /var/log/puppet*/puppet[ds]*[br].log || true")
		t.Logf("the logs of %s:\n%s", h.Name, logs.Stdout)
	}
}

// Run runs a script on the host as root, with sh -e.
func (h *Host) Run(script string) testrig.Result {
	h.Network.t.Helper()
	return h.RunWithInput("", script)
}

// RunWithInput is Run with a standard input, such as another host's report.
func (h *Host) RunWithInput(stdin, script string) testrig.Result {
	h.Network.t.Helper()
	// In the host's cgroup, whatever the script leaves running ends with the host.
	command := exec.Command("sh", "-ec", `echo 0 >"$0/shell/cgroup.procs"; exec "$@"`, h.cgroup,
		"nsenter", "--target", h.namespaces.pid, "--net", "--mount", "--uts", "--ipc", "--pid", "--cgroup",
		"timeout", "--signal=KILL", fmt.Sprint(patience.Seconds()), "sh", "-ec", "umask 022; cd; "+script)
	command.Env, command.Stdin = environment, strings.NewReader(stdin)
	return testrig.Run(h.Network.t, command).Labelled(h.Name + "# " + script)
}

// Doctor runs nodetrust doctor --json with further flags. On a machine that runs many hosts, a server that has just
// started may take longer over its first answer than doctor's default allows.
func (h *Host) Doctor(flags ...string) testrig.Result {
	h.Network.t.Helper()
	return h.Run(strings.Join(append([]string{"nodetrust doctor --json --timeout 20s"}, flags...), " "))
}

// Unexplained runs a doctor whose checks name no cause, so that only the proof can fail it.
func (h *Host) Unexplained() testrig.Result {
	t := h.Network.t
	t.Helper()
	const path = "/usr/local/bin/unexplained"
	if h.Run("test -x "+path).Code != 0 {
		program, err := os.ReadFile(testrig.Unexplained(t))
		machinetest.Must(t, err)
		h.RunWithInput(string(program), "install /dev/stdin "+path).Exits(0)
	}
	return h.Run(path)
}

// Read returns the contents of a file.
func (h *Host) Read(path string) string {
	h.Network.t.Helper()
	return h.Run("cat " + quote(path)).Exits(0).Stdout
}

// Write writes a file, and makes its directory. A file that exists keeps its owner and mode.
func (h *Host) Write(path, contents string) {
	h.Network.t.Helper()
	h.RunWithInput(contents, "file="+quote(path)+`; mkdir -p "${file%/*}"; cat >"$file"`).Exits(0)
}

// Start starts a service. A minion counts as started before it has signed in.
func (h *Host) Start(service string) {
	h.Network.t.Helper()
	h.Run("systemctl start " + service).Exits(0)
}

// Reboot stops every service and boots the host again, with the kernel that it has. Its file systems stay mounted.
func (h *Host) Reboot() {
	h.Network.t.Helper()
	h.Write("/etc/systemd/system/mount.d/keep.conf", "[Unit]\nDefaultDependencies=no\n")
	h.Run("systemctl daemon-reload; systemctl soft-reboot") // The reboot may end the shell too.
	h.WaitUntil("systemctl show --value -p SoftRebootsCount | grep -x 1 && systemctl is-active multi-user.target")
}

// WaitUntil repeats a script until it succeeds, and ends the test if it never does.
func (h *Host) WaitUntil(script string) {
	h.Network.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(250 * time.Millisecond) {
		result := h.Run(script)
		if result.Code == 0 {
			return
		}
		if time.Now().After(deadline) {
			h.Network.t.Fatalf("gave up after %s on %s", patience, result)
		}
	}
}

// WaitForLog waits until a service has printed text since it last started. It ends the test if the service
// stops without having done so.
func (h *Host) WaitForLog(service, text string) {
	h.Network.t.Helper()
	printed := logOf(service) + " | grep -qF -- " + quote(text)
	h.WaitUntil(printed + " || ! systemctl is-active " + service)
	h.Run("journalctl --sync; " + printed).Exits(0)
}

// Log returns what a service has printed since it last started.
func (h *Host) Log(service string) string {
	h.Network.t.Helper()
	return h.Run("journalctl --sync; " + logOf(service)).Exits(0).Stdout
}

func logOf(service string) string {
	return "journalctl --all -o cat _SYSTEMD_INVOCATION_ID=$(systemctl show --value -p InvocationID " + service + ")"
}

// quote makes text one word for sh.
func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
