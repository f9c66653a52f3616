package hosts

import (
	"testing"

	"github.com/nodetrust/nodetrust/internal/testrig"
)

const (
	// puppetAgentFiles are the paths by which Debian's puppet-agent shows that it is installed.
	puppetAgentFiles = "/etc/puppet /usr/bin/puppet /usr/lib/ruby/vendor_ruby/puppet.rb " +
		"/lib/systemd/system/puppet.service /var/cache/puppet /var/lib/puppet /var/log/puppet"
	// puppetDBFiles are the paths by which PuppetDB shows that it is installed.
	puppetDBFiles = "/etc/puppetdb /etc/default/puppetdb /lib/systemd/system/puppetdb.service " +
		"/usr/share/puppetdb /var/lib/puppetdb /var/log/puppetdb"
	withoutPuppet = puppetAgentFiles + " " + testrig.PuppetServerFiles + " " + puppetDBFiles
	// puppetState is what a Puppet that has run on the machine of the tests would have left.
	puppetState = "/etc/puppet/code/* /etc/puppet/puppetserver/ca /var/lib/puppet/ssl/* /var/cache/puppet/*/*"
)

// setUpPuppetServer makes the CA, and changes four things in Debian's settings:
//   - The server neither looks for updates nor reports on its use.
//   - One JRuby, a small heap and the quick compiler alone make the server start soonest.
//   - With Debian's Jetty, a PUT to the CA often hangs until the idle timeout, which would be 30 seconds.
//   - Debian's eyaml goes on the server's load path, in place of "puppetserver gem install".
const setUpPuppetServer = `
	sed -i 's/-Xms1g -Xmx1g/-Xms512m -Xmx512m -XX:+UseSerialGC -XX:TieredStopAtLevel=1/' /etc/default/puppetserver
	cd /etc/puppet/puppetserver/conf.d
	sed -i 's/^jruby-puppet: {/&\n    max-active-instances: 1/' puppetserver.conf
	sed -i "s/ssl-host: .*/ssl-host: $(hostname -i)/" webserver.conf
	sed -i 's/^webserver: {/&\n    idle-timeout-milliseconds: 3000/' webserver.conf
	eyaml=$(dpkg -L hiera-eyaml ruby-highline ruby-optimist |
		sed -En 's,/(hiera/backend/eyaml|highline|optimist).rb$,,p')
	sed -i "s|ruby-load-path: \[[^]]*|&, $(echo "$eyaml" | paste -sd,)|" puppetserver.conf
	printf 'product: { check-for-updates: false }\ndropsonde: { enabled: false }\n' >offline.conf
	mkdir -p /etc/puppet/code/environments/production/manifests
	puppetserver ca setup
	systemctl enable puppetserver`

// PuppetRelease is a major version of Puppet and Puppet Server.
type PuppetRelease string

// Puppet 8 is Debian 13's. Puppet 7 is Debian 12's, which the machine that runs the tests has.
const (
	Puppet8 PuppetRelease = "8"
	Puppet7 PuppetRelease = "7"
)

var sharedPuppetServers = map[PuppetRelease]*sharedServer{
	Puppet8: sharedPuppetServer(debian13),
	Puppet7: sharedPuppetServer(func() string { return "/" }),
}

func sharedPuppetServer(tree func() string) *sharedServer {
	return &sharedServer{
		service: "puppetserver",
		dirs:    []string{"/etc/puppet", "/var/lib/puppet"},
		install: func(n *Network) *Host {
			h := n.boot("ca", tree(), puppetState+" "+puppetDBFiles)
			h.configurePuppet(h)
			h.Run(setUpPuppetServer).Exits(0)
			return h
		},
		// Debian's unit does not count as started until the server answers.
		waitUntilReady: func(h *Host) { h.Run("touch /host/loaded").Exits(0) },
		forget: `
			if [ /run/puppetserver/restart -nt /host/loaded ]; then systemctl reload puppetserver; fi
			touch /host/loaded
			: >/var/log/puppetserver/puppetserver.log`,
	}
}

// PuppetServer lends the test the running Puppet Server 8, named ca, whose CA knows no agent yet. The test may
// damage /etc/puppet and /var/lib/puppet, which are put back afterwards. It may reload, stop or restart the server
// too, but then the next test waits for another start.
func PuppetServer(t testing.TB) *Host {
	t.Helper()
	return sharedPuppetServers[Puppet8].borrow(t)
}

// OnEachPuppet runs a scenario that depends on the release, with each release's server as PuppetServer lends it.
func OnEachPuppet(t *testing.T, scenario func(t *testing.T, ca *Host, release PuppetRelease)) {
	t.Helper()
	for _, release := range []PuppetRelease{Puppet8, Puppet7} {
		t.Run("puppet"+string(release), func(t *testing.T) {
			scenario(t, sharedPuppetServers[release].borrow(t), release)
		})
	}
}

func (h *Host) configurePuppet(server *Host) {
	h.Network.t.Helper()
	h.Write("/etc/puppet/puppet.conf", "[main]\nserver = "+server.FQDN+"\nkeylength = 2048\ncolor = false\n")
}

// PuppetAgent makes a host with an agent of this server and of its release, whose certname comes from the host's
// name. Its unit is enabled, but the agent has not run yet.
func (h *Host) PuppetAgent(name string) *Host {
	h.Network.t.Helper()
	return h.bootAgent(name, puppetDBFiles)
}

func (h *Host) bootAgent(name, purge string) *Host {
	h.Network.t.Helper()
	agent := h.Network.boot(name, h.tree, puppetState+" "+testrig.PuppetServerFiles+" "+purge).endWithTest()
	agent.configurePuppet(h)
	agent.Run("systemctl enable puppet").Exits(0)
	return agent
}

// setUpPuppetDB does what the package would have done with PostgreSQL running. Debian has no
// "puppetdb ssl-setup", so PuppetDB reads the host's own key and certificate, and a copy of its CA bundle.
const setUpPuppetDB = `
	systemctl start postgresql@17-main
	password=$(sed -n 's/^password = //p' /etc/puppetdb/conf.d/database.ini)
	runuser -u postgres -- psql --quiet -c "create user puppetdb superuser password '$password'" \
		-c 'create database puppetdb owner puppetdb' -c '\connect puppetdb' -c 'create extension pg_trgm'
	printf '[puppetdb]\ndisable-update-checking = true\n' >/etc/puppetdb/conf.d/offline.ini
	sed -i 's/-Xmx192m/& -XX:+UseSerialGC -XX:TieredStopAtLevel=1/' /etc/default/puppetdb
	usermod --append --groups puppet puppetdb
	chgrp -R puppet /var/lib/puppet/ssl
	install -D -m 644 /var/lib/puppet/ssl/certs/ca.pem /etc/puppetdb/ssl/ca.pem
	printf '%s\n' "ssl-host = $(hostname -i)" 'ssl-port = 8081' 'ssl-ca-cert = /etc/puppetdb/ssl/ca.pem' \
		"ssl-key = /var/lib/puppet/ssl/private_keys/$(hostname -f).pem" \
		"ssl-cert = /var/lib/puppet/ssl/certs/$(hostname -f).pem" >>/etc/puppetdb/conf.d/jetty.ini
	systemctl enable puppetdb`

// PuppetDB makes a host with PuppetDB 8 and its PostgreSQL, and with a certificate from this server.
// Neither PuppetDB nor the agent has started yet.
func (h *Host) PuppetDB(name string) *Host {
	h.Network.t.Helper()
	db := h.bootAgent(name, "")
	db.Run("systemctl disable puppet; puppet ssl submit_request").Exits(0)
	h.Run("puppetserver ca sign --certname " + db.FQDN).Exits(0)
	db.Run("puppet ssl download_cert").Exits(0)
	db.Run(setUpPuppetDB).Exits(0)
	return db
}

// SignedPuppetAgent is PuppetAgent with a signed certificate, and a daemon that has finished its first run.
func (h *Host) SignedPuppetAgent(name string) *Host {
	h.Network.t.Helper()
	agent := h.PuppetAgent(name)
	agent.Run("puppet ssl submit_request").Exits(0)
	h.Run("puppetserver ca sign --certname " + agent.FQDN).Exits(0)
	agent.Start("puppet")
	agent.WaitForLog("puppet", "Applied catalog")
	agent.WaitUntil("test ! -e /var/cache/puppet/state/agent_catalog_run.lock")
	return agent
}

// RunPuppet runs the agent once. It exits 0 after a clean run with no change, 2 after one with changes,
// and 1 if it got no certificate or catalog.
func (h *Host) RunPuppet() testrig.Result {
	h.Network.t.Helper()
	return h.Run("puppet agent --test")
}
