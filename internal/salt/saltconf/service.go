package saltconf

import (
	"cmp"
	"path"
	"regexp"
	"strings"

	"github.com/nodetrust/nodetrust/internal/daemon"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/shell"
)

// serviceConfigDir returns the -c that a service is started with, if any, and where that is set.
func serviceConfigDir(m *machine.Machine, service string) (dir, source string, err error) {
	if m.IsWindows() {
		registered, err := m.WindowsService(service)
		dir := configDirIn(registered.Arguments)
		if dir != "" && registered.Directory != "" {
			dir = m.From(registered.Directory, dir)
		}
		return dir, "the service's -c", err
	}
	unit, err := m.Unit(service)
	start := unit.Setting("ExecStart")
	return configDirIn(start.Value), "the -c in " + start.File, err
}

// getenv reads the daemon's environment, to which a Windows service can add.
func (i Install) getenv(m *machine.Machine, name string) string {
	service, _ := m.WindowsService(i.Service) // Installs has reported any failure
	return cmp.Or(service.Variables.Get(name), m.Getenv(name))
}

func configDirIn(commandLine string) string {
	if commandLine == "" {
		return ""
	}
	option := regexp.MustCompile(`(?:^|\s)(?:-c\s*|--config-dir[=\s]\s*)(?:"+([^"]+)"|'([^']+)'|(\S+))`)
	if match := option.FindStringSubmatch(commandLine); match != nil {
		return match[1] + match[2] + match[3]
	}
	return ""
}

// RestartCommand is how an operator restarts the daemon.
func (i Install) RestartCommand(m *machine.Machine) shell.Call {
	switch sh := m.Shell(); {
	case m.IsWindows():
		return sh.Call("Restart-Service", i.Service)
	case m.OS == machine.Darwin:
		return sh.Call("launchctl", "kickstart", "-k", "system/com.saltstack.salt."+string(i.Role))
	case strings.Contains(i.Service, "_"):
		return sh.Call("service", i.Service, "restart")
	default:
		return sh.Call("systemctl", "restart", i.Service)
	}
}

// Daemon describes the install's service.
func (i Install) Daemon() daemon.Service {
	return daemon.Service{Name: i.Service, IsCommand: func(words []string) bool { return isCommandOf(i.Role, words) }}
}

// Running says whether the daemon that reads these settings runs now, enabled or not, and since when.
// Nothing runs on a mounted disk. An error means that it cannot be told.
func (i Install) Running(m *machine.Machine) (machine.Run, error) { return i.Daemon().Running(m) }

func isCommandOf(role Role, words []string) bool {
	name, arguments := daemon.Script(words)
	// The packages of 3004 and 3005 have one program, which takes the role as its first argument.
	isBundled := name == "run" && path.Base(path.Dir(words[0])) == "run" && len(arguments) > 0 &&
		arguments[0] == string(role)
	return name == "salt-"+string(role) || isBundled
}
