// Package puppetconf finds Puppet on a machine and resolves its settings as Puppet does.
package puppetconf

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/machine"
)

// Install is one set of Puppet's directories, as the service that runs as root sees them.
type Install struct {
	ConfDir string
	// Active is false for what another packaging has left behind.
	Active bool
	// Reason says why it is active or not.
	Reason string
	// IsEnterprise marks a server or database of Puppet Enterprise. Its agents look like any other.
	IsEnterprise bool
	// HasServer reports whether Puppet Server is installed.
	HasServer bool
	// Unseen is the failure to look at a file that would decide one of the above, which is then a guess.
	Unseen error

	layout layout
	// agent is nil where the agent's service does not read this install. isMovedByAgent means that ConfDir is
	// the agent's alone.
	agent          *agentStart
	isMovedByAgent bool
}

// layout is one packager's defaults.
type layout struct {
	name                                            string
	confDir, codeDir, varDir, sslDir, caDir, logDir string
	runDir, publicDir                               string
	// serverDir holds Puppet Server's conf.d, and marker is a file that only the package leaves.
	serverDir, marker string
}

var (
	allInOne = layout{
		name:    "Puppet's own packages, Puppet Enterprise and OpenVox",
		confDir: "/etc/puppetlabs/puppet", codeDir: "/etc/puppetlabs/code", varDir: "/opt/puppetlabs/puppet/cache",
		sslDir: "$confdir/ssl", caDir: "/etc/puppetlabs/puppetserver/ca", logDir: "/var/log/puppetlabs/puppet",
		serverDir: "/etc/puppetlabs/puppetserver", marker: "/opt/puppetlabs/puppet/VERSION",
		runDir: "/var/run/puppetlabs", publicDir: "/opt/puppetlabs/puppet/public",
	}
	debian = layout{
		name: "Debian's packages", confDir: "/etc/puppet", codeDir: "/etc/puppet/code",
		varDir: "/var/cache/puppet", sslDir: "/var/lib/puppet/ssl", caDir: "/etc/puppet/puppetserver/ca",
		logDir: "/var/log/puppet", serverDir: "/etc/puppet/puppetserver", marker: "/usr/lib/ruby/vendor_ruby/puppet.rb",
		runDir: "/run/puppet", publicDir: "/var/cache/puppet/public",
	}
	fedora = layout{
		name: "Fedora's and EPEL's packages", confDir: "/etc/puppet", codeDir: "/etc/puppet/code",
		varDir: "/var/lib/puppet", sslDir: "$confdir/ssl", caDir: "/etc/puppet/puppetserver/ca",
		logDir: "/var/log/puppet", serverDir: "/etc/puppet/puppetserver",
		marker: "/usr/share/ruby/vendor_ruby/puppet.rb",
		runDir: "/run/puppet", publicDir: "/var/lib/puppet/public",
	}
	freeBSD = layout{
		name: "FreeBSD's port", confDir: "/usr/local/etc/puppet", codeDir: "/usr/local/etc/puppet",
		varDir: "/var/puppet", sslDir: "/var/puppet/ssl", caDir: "/var/puppetserver/ca",
		logDir: "/var/log/puppet", serverDir: "/usr/local/etc/puppetserver", marker: "/usr/local/etc/rc.d/puppet",
		runDir: "/var/run/puppet", publicDir: "/var/puppet/public",
	}
)

func layouts(m *machine.Machine) []layout {
	switch m.OS {
	case machine.Windows:
		base := m.Expand(`%ALLUSERSPROFILE%\PuppetLabs\`)
		return []layout{{
			name: "Puppet for Windows", confDir: base + `puppet\etc`, codeDir: base + "code",
			varDir: base + `puppet\cache`, sslDir: "$confdir/ssl", logDir: base + `puppet\var\log`,
			runDir: base + `puppet\var\run`, publicDir: base + `puppet\public`,
		}}
	case machine.FreeBSD:
		return []layout{freeBSD, allInOne, debian}
	}
	return []layout{allInOne, distribution(m), freeBSD}
}

// distribution chooses between the two layouts that have their settings in /etc/puppet. Where neither
// package is installed, the keys decide.
func distribution(m *machine.Machine) layout {
	hasOnlyFedorasKeys := m.HasEntries("/etc/puppet/ssl/private_keys") && !m.HasEntries(debian.sslDir+"/private_keys")
	if !m.Exists(debian.marker) && (m.Exists(fedora.marker) || hasOnlyFedorasKeys) {
		return fedora
	}
	return debian
}

// DefaultSSLDirs returns where each packager keeps an agent's keys on this kind of machine.
func DefaultSSLDirs(m *machine.Machine) []string {
	var dirs []string
	for _, l := range append(layouts(m), debian, fedora) {
		dir := strings.Replace(l.sslDir, "$confdir", l.confDir, 1)
		if m.IsAbs(dir) && !slices.Contains(dirs, m.Clean(dir)) {
			dirs = append(dirs, m.Clean(dir))
		}
	}
	return dirs
}

const enterpriseMarker = "/opt/puppetlabs/server/pe_version"

func isEnterprise(m *machine.Machine) bool {
	return m.Exists(enterpriseMarker) || slices.ContainsFunc(defaultsFiles(enterpriseService), m.Exists)
}

// hasEnterpriseServer tells a primary or a compiler from a database node, which has pe_version too.
func hasEnterpriseServer(m *machine.Machine) bool {
	hasAccount := func(name string) bool { _, err := m.User(name); return !machine.IsAbsent(err) }
	if unit, _ := m.Unit(enterpriseService); unit.Path != "" || m.Exists("/opt/puppetlabs/server/apps/puppetserver") {
		return true
	}
	// A copy of some files has no packages to go by.
	isDatabase := hasAccount("pe-postgres") || hasAccount("pe-puppetdb") ||
		m.Exists("/opt/puppetlabs/server/data/postgresql")
	return !isDatabase && (hasAccount("pe-puppet") || !m.MayExist("/etc/passwd"))
}

// presence is the strongest sign that a layout is the one in use.
type presence int

const (
	absent presence = iota
	hasDirectories
	hasSettings
	installed
)

func (l layout) presence(m *machine.Machine) presence {
	switch {
	case l.marker != "" && m.Exists(l.marker), l == allInOne && isEnterprise(m):
		return installed
	case m.Exists(m.Join(l.confDir, "puppet.conf")):
		return hasSettings
	case m.MayExist(l.confDir), m.Exists(l.varDir), l.caDir != "" && m.MayExist(l.caDir),
		!strings.HasPrefix(l.sslDir, "$") && m.MayExist(l.sslDir):
		return hasDirectories
	}
	return absent
}

// Installs returns Puppet's places on the machine, the active one first, or none.
// A confDir that is not empty stands for Puppet's --confdir and is the only answer.
func Installs(m *machine.Machine, confDir string) []Install {
	all := layouts(m)
	grades := map[layout]presence{}
	for _, l := range all {
		grades[l] = l.presence(m)
	}
	slices.SortStableFunc(all, func(a, b layout) int { return cmp.Compare(grades[b], grades[a]) })
	if confDir != "" {
		install := layoutFor(m, all, m.Abs(confDir)).install(m)
		install.ConfDir, install.Active, install.Reason = m.Abs(confDir), true, "--config-dir names "+m.Abs(confDir)
		if m.IsWindows() || !m.SamePath(install.ConfDir, install.layout.confDir) {
			install.Unseen = nil // no server of the machine's own reads that directory
		}
		if active := Installs(m, ""); len(active) > 0 && m.SamePath(active[0].ConfDir, install.ConfDir) &&
			active[0].agent != nil && active[0].agent.err == nil {
			active[0].Reason, active[0].Unseen = install.Reason, install.Unseen
			install = active[0]
		}
		return []Install{install}
	}
	all = slices.DeleteFunc(all, func(l layout) bool { return grades[l] == absent })
	var installs []Install
	for i, l := range all {
		install := l.install(m)
		install.Active, install.Reason = i == 0, "this is the layout of "+l.name
		if i > 0 {
			install.Reason = "unused: this is the layout of " + l.name + ", and the service reads " + all[0].confDir
		} else if len(all) > 1 && (grades[l] < installed || grades[all[1]] == installed) {
			install.Reason = "a guess: " + install.Reason
		}
		if i == 0 && len(all) > 1 {
			install.Unseen = cmp.Or(install.Unseen, unseenChoice(m, all))
		}
		if i == 0 {
			install.followAgent(m)
		}
		installs = append(installs, install)
	}
	return installs
}

// unseenChoice is the failure to look at a sign by which one of several layouts is chosen.
func unseenChoice(m *machine.Machine, present []layout) error {
	var signs []string
	for _, l := range present {
		signs = append(signs, l.marker, m.Join(l.confDir, "puppet.conf"))
	}
	return unseen(m, "which of several Puppet installations is in use", signs...)
}

// unseen returns the failure for the first path of which the caller may not learn whether it exists.
func unseen(m *machine.Machine, question string, paths ...string) error {
	for _, path := range paths {
		if _, err := m.Stat(path); errors.Is(err, fs.ErrPermission) {
			return fmt.Errorf("could not tell %s: %w", question, err)
		}
	}
	return nil
}

// Default is where Puppet would look on a machine that does not have it yet.
func Default(m *machine.Machine) Install {
	if installs := Installs(m, ""); len(installs) > 0 {
		return installs[0]
	}
	return Installs(m, layouts(m)[0].confDir)[0]
}

// Packagings returns what each packager would install on this kind of machine.
func Packagings(m *machine.Machine) []Install {
	var installs []Install
	for _, l := range layouts(m) {
		installs = append(installs, l.install(m))
	}
	return installs
}

// layoutFor returns the layout that a named directory belongs to, or else the machine's.
func layoutFor(m *machine.Machine, all []layout, confDir string) layout {
	if i := slices.IndexFunc(all, func(l layout) bool { return m.SamePath(l.confDir, confDir) }); i >= 0 {
		return all[i]
	}
	l := all[0]
	// Run by another user than root, Puppet keeps everything in that user's home.
	switch slashed := "/" + strings.Join(m.Names(confDir), "/"); {
	case strings.HasSuffix(slashed, "/.puppetlabs/etc/puppet"):
		l.codeDir, l.varDir, l.sslDir = "$confdir/../code", "$confdir/../../opt/puppet/cache", "$confdir/ssl"
	case strings.HasSuffix(slashed, "/.puppet/etc"):
		l.codeDir, l.varDir, l.sslDir = "$confdir/../code", "$confdir/../cache", "$confdir/ssl"
	}
	return l
}

func (l layout) install(m *machine.Machine) Install {
	install := Install{ConfDir: l.confDir, Unseen: m.EnvironmentErr(), layout: l}
	if l.serverDir != "" {
		install.IsEnterprise = l.marker == allInOne.marker && isEnterprise(m)
		install.HasServer = install.IsEnterprise && hasEnterpriseServer(m) ||
			m.MayExist(m.Join(l.serverDir, "conf.d")) || slices.ContainsFunc(serviceFiles, m.Exists)
	}
	if l.marker == allInOne.marker && !install.IsEnterprise {
		install.Unseen = unseen(m, "whether this is a Puppet Enterprise server", enterpriseMarker)
	}
	if l.serverDir != "" && !install.HasServer {
		install.Unseen = cmp.Or(install.Unseen, unseen(m, "whether Puppet Server is installed", serviceFiles...))
	}
	return install
}

// ServerDir is the directory of Puppet Server's own settings. Windows has none.
func (i Install) ServerDir() string { return i.layout.serverDir }
