package testrig

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

// Sandbox is this machine as a test may change it: /etc, /opt, /root, /run, /srv, /usr and /var
// are private overlays that last from one script to the next, and the only network is
// loopback. It has nodetrust on its PATH, and a Puppet agent and Facter that call no one. It needs root.
type Sandbox struct {
	// Dir is the scripts' working directory, which the test can read and write too.
	Dir    string
	t      testing.TB
	layers string
}

// PuppetServerFiles are the paths that Debian's puppetserver adds to those of an agent.
const PuppetServerFiles = "/etc/puppet/puppetserver /etc/default/puppetserver /etc/cron.daily/puppetserver " +
	"/lib/systemd/system/puppetserver.service /usr/bin/puppetserver /usr/share/puppetserver " +
	"/var/lib/puppetserver /var/log/puppetserver"

// BlockCloudFacts is a script that keeps Facter from asking a cloud's metadata service.
const BlockCloudFacts = `mkdir -p /etc/facter /etc/puppetlabs/facter
	echo 'facts : { blocklist : ["EC2", "ec2_metadata", "ec2_userdata", "gce", "az_metadata", "cloud"] }' |
		tee /etc/facter/facter.conf >/etc/puppetlabs/facter/facter.conf`

// NewSandbox makes a sandbox.
func NewSandbox(t testing.TB) *Sandbox {
	t.Helper()
	s := &Sandbox{Dir: t.TempDir(), t: t, layers: t.TempDir()}
	machinetest.Must(t, os.Chmod(filepath.Dir(s.Dir), 0o755)) // for scripts that change user
	binary, err := os.ReadFile(Binary(t))
	machinetest.Must(t, err)
	machinetest.Must(t, os.WriteFile(filepath.Join(s.layers, "nodetrust"), binary, 0o755))
	s.Run(`
		mv "$LAYERS/nodetrust" /usr/local/bin/
		rm -rf ` + PuppetServerFiles + `
		` + BlockCloudFacts + `
		printf '[main]\nserver = 127.0.0.1\ncertname = node1.example.test\n' >/etc/puppet/puppet.conf
	`).Exits(0)
	return s
}

const enterSandbox = `
ip link set lo up
for dir in etc opt root run srv usr var; do
	mkdir -p "$LAYERS/$dir/upper" "$LAYERS/$dir/work"
	mount -t overlay overlay -o "lowerdir=/$dir,upperdir=$LAYERS/$dir/upper,workdir=$LAYERS/$dir/work" "/$dir"
done
exec sh -ec "$1"`

// Run runs a script with sh -e, in mount and network namespaces of its own.
func (s *Sandbox) Run(script string) Result {
	s.t.Helper()
	command := exec.Command("unshare", "--mount", "--net", "sh", "-ec", enterSandbox, "sandbox", script)
	command.Dir = s.Dir
	command.Env = []string{"LAYERS=" + s.layers, "HOME=/root", "LANG=C.UTF-8",
		"PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
	return Run(s.t, command)
}
