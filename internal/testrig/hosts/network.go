// Package hosts gives a test small Debian hosts that run the real Salt and Puppet, so that it can read like an
// outage: make hosts, break one, see the real tool fail, run nodetrust and what it prints, see the real tool work.
//
// The hosts of a Network share one private loopback, and can reach nothing else. Each has its own name, address,
// files and processes, nodetrust on its PATH, and a real systemd as process 1. All that runs on a host ends with the
// test, even if the test is killed. It needs root, and what scripts/install-test-tools.sh installs.
package hosts

import (
	"bufio"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

const domain = ".example.test"

// Network is a private loopback, on which each host has an address of its own. It belongs to one test at a time.
type Network struct {
	t         testing.TB
	namespace *keeper
	// names holds every name that was ever used. A name's place gives its address, so a rebuilt host keeps it.
	names []string
	hosts []*Host
}

// NewNetwork makes a network that lasts until the test ends.
func NewNetwork(t testing.TB) *Network {
	t.Helper()
	n := newNetwork(t)
	t.Cleanup(n.namespace.end)
	return n
}

func newNetwork(t testing.TB) *Network {
	t.Helper()
	command := exec.Command("unshare", "--net", "sh", "-ec", "ip link set lo up; echo $$; exec cat")
	return &Network{t: t, namespace: startKeeper(t, command)}
}

// address returns the address for a name, and gives it one if it is new.
func (n *Network) address(name string) string {
	if !slices.Contains(n.names, name) {
		n.names = append(n.names, name)
	}
	return fmt.Sprintf("127.0.1.%d", slices.Index(n.names, name)+1)
}

// join makes a new host and the others known to each other.
func (n *Network) join(host *Host) {
	n.t.Helper()
	line := func(name string) string { return fmt.Sprintf("%s %s%s %s\n", n.address(name), name, domain, name) }
	known := "127.0.0.1 localhost\n"
	for _, name := range n.names {
		known += line(name)
	}
	host.Write("/etc/hosts", known)
	for _, other := range n.hosts {
		if file := other.Read("/etc/hosts"); !strings.Contains(file, " "+host.FQDN+" ") {
			other.Write("/etc/hosts", file+line(host.Name))
		}
	}
	n.hosts = append(n.hosts, host)
}

// keeper is a process that keeps namespaces alive. It ends when its standard input closes, which the kernel
// sees to if the test process dies.
type keeper struct {
	command *exec.Cmd
	stdin   io.Closer
	// pid is a process that is in the namespaces.
	pid string
}

// startKeeper starts a command, and waits until it prints the id of a process in the namespaces.
func startKeeper(t testing.TB, command *exec.Cmd) *keeper {
	t.Helper()
	stdin, err := command.StdinPipe()
	machinetest.Must(t, err)
	stdout, err := command.StdoutPipe()
	machinetest.Must(t, err)
	var stderr strings.Builder
	command.Stderr = &stderr
	machinetest.Must(t, command.Start())
	line, err := bufio.NewReader(stdout).ReadString('\n')
	k := &keeper{command: command, stdin: stdin, pid: strings.TrimSpace(line)}
	if err != nil {
		k.end()
		t.Fatalf("could not set up namespaces, which needs root and scripts/install-test-tools.sh: %s", &stderr)
	}
	return k
}

func (k *keeper) end() {
	_ = k.stdin.Close()
	_ = k.command.Wait() // Its exit code says nothing about the test.
}
