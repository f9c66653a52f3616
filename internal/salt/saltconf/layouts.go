package saltconf

import (
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt/saltversion"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// layout is one packager's choice of directories.
type layout struct {
	name, configDir, cacheRoot string
	// service is put in front of the role to name the service.
	service string
	// programs is a pattern for what only an installed package leaves, with ROLE for the role.
	programs string
	// hasUnit marks the packagers that ship a systemd unit. The others' services have the
	// same names, so an enabled unit is no sign of them.
	hasUnit bool
}

var (
	upstream = layout{"upstream's", "/etc/salt", "/var/cache/salt", "salt-", "/usr/bin/salt-ROLE", true}
	bundle   = layout{"SUSE's venv-salt-minion", "/etc/venv-salt-minion", "/var/cache/venv-salt-minion", "venv-salt-",
		"/usr/*/venv-salt-ROLE", true}
	freeBSD = layout{"FreeBSD's", "/usr/local/etc/salt", "/var/cache/salt", "salt_", "/usr/local/etc/rc.d/salt_ROLE",
		false}
	netBSD = layout{"NetBSD's", "/usr/pkg/etc/salt", "/var/cache/salt", "salt_", "/usr/pkg/bin/salt-ROLE", false}
	sunOS  = layout{"SunOS's", "/opt/local/etc/salt", "/var/cache/salt", "salt-", "/opt/local/bin/salt-ROLE", false}
)

const debianPKIRoot = "/var/lib/salt/pki"

// evidence grades the signs that a layout is the one in use.
type evidence int

const (
	absent evidence = iota
	hasKeys
	configured
	installed
	enabled
)

var evidenceText = map[evidence]string{
	absent:     "nothing is set up yet",
	hasKeys:    "its key directory exists",
	configured: "its configuration exists",
	installed:  "its package is installed",
	enabled:    "its service is enabled",
}

func (l layout) install(role Role) Install {
	return Install{
		Role: role, ConfigDir: l.configDir, Service: l.service + string(role),
		builtinRoot: "/", builtinConfigDir: l.configDir, builtinPKIRoot: l.configDir +
			"/pki", builtinCacheRoot: l.cacheRoot,
	}
}

func (l layout) evidence(m *machine.Machine, install Install) (evidence, error) {
	if l.hasUnit {
		if unit, err := m.Unit(install.Service); unit.Enabled || err != nil {
			return enabled, err
		}
	}
	programs, _ := m.Glob(strings.ReplaceAll(l.programs, "ROLE", string(install.Role))) // the lesser signs below remain
	switch {
	case slices.ContainsFunc(programs, m.Exists), l == freeBSD && m.OS == machine.FreeBSD:
		return installed, nil
	case install.isConfigured(m):
		return configured, nil
	case install.Present(m):
		return hasKeys, nil
	}
	return absent, nil
}

func unixInstalls(m *machine.Machine, role Role) ([]Install, error) {
	layouts := []layout{upstream, freeBSD, netBSD, sunOS}
	if role == Minion {
		// Moving to the bundle leaves /etc/salt behind, so it wins a tie.
		layouts = slices.Insert(layouts, 0, bundle)
	}
	installs, grades := make([]Install, len(layouts)), make([]evidence, len(layouts))
	for i, l := range layouts {
		installs[i] = l.install(role)
		var err error
		if grades[i], err = l.evidence(m, installs[i]); err != nil {
			return nil, err
		}
	}
	best := slices.Max(grades)
	chosen := slices.Index(grades, best)
	for i := range layouts {
		if grades[i] == best && installs[i].Present(m) && !installs[chosen].Present(m) {
			chosen = i
		}
	}
	if best == absent {
		chosen = slices.Index(layouts, upstream)
	}
	rivals := len(slices.DeleteFunc(slices.Clone(grades), func(g evidence) bool { return g == absent })) > 1
	var found []Install
	for i, install := range installs {
		// Two packages can both run, but not one that has never been set up.
		install.Active = i == chosen || best >= installed && grades[i] == best &&
			(best == enabled || install.Present(m))
		install.Reason = "the layout is " + layouts[i].name + ", and " + evidenceText[grades[i]]
		if !install.Active {
			install.Reason = "unused: this layout is " + layouts[i].name + ", and the service uses " +
				layouts[chosen].name
		} else if rivals && best < installed {
			install.explain(install.Reason, true)
		}
		if layouts[i] == upstream {
			found = append(found, upstreamOrDebian(m, install)...)
		} else {
			found = append(found, install)
		}
	}
	return found, nil
}

// upstreamOrDebian splits /etc/salt in two: Debian's and Ubuntu's own packages keep
// the keys in /var/lib/salt/pki, with nothing in the settings to say so.
func upstreamOrDebian(m *machine.Machine, install Install) []Install {
	other := install
	other.Active = false
	debian := install
	debian.builtinPKIRoot = debianPKIRoot
	build := recogniseBuild(m, install.DefaultPKIDir(m), debian.DefaultPKIDir(m))
	if build.isDebian {
		install = debian
	} else {
		other.builtinPKIRoot = debianPKIRoot
	}
	if install.Active && build.reason != "" {
		install.explain(build.reason, build.isGuess)
	}
	if install.Active {
		other.Reason = "unused: the service's default is " + install.DefaultPKIDir(m)
	}
	return []Install{install, other}
}

// build is whose package the Salt in /etc/salt is from. The reason is empty if nothing hints at Debian's.
type build struct {
	isDebian, isGuess bool
	reason            string
}

func recogniseBuild(m *machine.Machine, upstreamDir, debianDir string) build {
	const debianReason = "Debian's and Ubuntu's own packages keep their keys in " + debianPKIRoot
	if m.Exists("/opt/saltstack/salt") {
		return build{reason: "upstream's package is installed, in /opt/saltstack/salt"}
	}
	for _, path := range saltversion.PackageFiles(m, "salt/*syspaths.py") {
		if data, _ := m.ReadFile(path, limit.Settings); strings.Contains(string(data), "/var/lib/salt") {
			return build{isDebian: true, reason: path + " sets /var/lib/salt as the default: " + debianReason}
		}
	}
	version := saltversion.DebianPackage(m)
	hasUpstream, hasDebian := m.HasEntries(upstreamDir), m.HasEntries(debianDir)
	switch {
	case strings.Contains(version, "dfsg") || strings.Contains(version, "ubuntu"):
		return build{isDebian: true, reason: "Salt " + version + " is installed: " + debianReason}
	case version != "":
		return build{reason: "upstream's package " + version + " is installed"}
	case hasDebian && (!hasUpstream || m.Exists("/usr/lib/python3/dist-packages/salt")),
		!m.MayExist(upstreamDir) && m.Exists(debianDir):
		return build{isDebian: true, isGuess: true, reason: debianDir + " exists, and " + debianReason}
	case hasDebian:
		return build{isGuess: true, reason: "no package of Debian's or Ubuntu's own is installed, " +
			"so upstream's default applies"}
	}
	return build{}
}

func (i Install) isBundle() bool { return i.builtinConfigDir == bundle.configDir }

// DefaultLogFile is where the daemon logs unless log_file is set.
func (i Install) DefaultLogFile() string {
	if i.isBundle() {
		return "/var/log/venv-salt-minion.log"
	}
	return "/var/log/salt/" + string(i.Role)
}

// DefaultSocketDir is where its sockets are unless sock_dir is set.
func (i Install) DefaultSocketDir() string {
	if i.isBundle() {
		return "/var/run/venv-salt-minion/minion"
	}
	return "/var/run/salt/" + string(i.Role)
}

// DefaultPIDFile is its pid file unless pidfile is set.
func (i Install) DefaultPIDFile() string {
	if i.isBundle() {
		return "/var/run/venv-salt-minion.pid"
	}
	return "/var/run/salt-" + string(i.Role) + ".pid"
}
