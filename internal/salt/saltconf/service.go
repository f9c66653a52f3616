package saltconf

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/service"
	"github.com/nodetrust/nodetrust/internal/text/shell"
)

// started is how a daemon on Unix is started.
type started struct {
	state service.State
	// now are the options of its process if it runs, and next those of its next start.
	now, next options
}

// Daemon describes the install's service.
func (i Install) Daemon() service.Service {
	daemon := service.Service{
		Name: i.Service, Account: "salt", Arguments: i.argumentsOf, IsDaemon: isDaemon,
		Place: func(m *machine.Machine, start service.Start) string {
			o, err := i.optionsOf(m, start)
			if err != nil {
				return ""
			}
			return placeOf(cmp.Or(o.configDir.value, i.builtinConfigDir))
		},
	}
	if i.isNamed {
		daemon.Only = placeOf(i.ConfigDir)
	}
	if i.Role == Proxy && i.Service != AllProxies {
		daemon.IsInstance = func(start service.Start) bool { return proxyIDOption.in(start).value == i.proxyID }
	}
	return daemon
}

func placeOf(configDir string) string { return "the settings in " + configDir }

// Running says whether the daemon that reads these settings runs now, enabled or not, and since when.
// Nothing runs on a mounted disk. An error means that it cannot be told.
func (i Install) Running(m *machine.Machine) (machine.Run, error) {
	daemon := i.Daemon()
	if i.Service == AllProxies {
		daemon.Only = placeOf(i.ConfigDir)
	}
	return daemon.Running(m)
}

// followService applies the arguments and the variables that the service is started with.
func (i *Install) followService(m *machine.Machine) error {
	if m.IsWindows() {
		return i.followWindowsService(m)
	}
	state, err := i.Daemon().Read(m)
	s := &started{state: state}
	if err == nil {
		var nextErr error
		s.now, err = i.optionsOf(m, state.Start)
		s.next, nextErr = i.optionsOf(m, state.Next)
		if err = cmp.Or(err, nextErr); err != nil {
			err = service.UnknownStart(i.Service, err)
		}
	}
	switch {
	case err != nil && i.isNamed:
		// Whoever names the directory has answered for the settings. The account is still the unit's.
		i.started = &started{state: state}
		return nil
	case err != nil:
		return err
	}
	i.started, i.proxyID = s, cmp.Or(s.now.proxyID.value, i.proxyID)
	if !i.isNamed {
		i.moveTo(s.now.configDir)
	}
	return nil
}

func (i *Install) followWindowsService(m *machine.Machine) error {
	if i.isNamed {
		return nil
	}
	registered, err := m.WindowsService(i.Service)
	dir := given{configDirIn(registered.Arguments), "the service's -c"}
	if dir.value == "" {
		dir = given{i.getenv(m, "SALT_CONFIG_DIR"), "SALT_CONFIG_DIR"}
	} else if registered.Directory != "" {
		dir.value = m.From(registered.Directory, dir.value)
	}
	if dir.value != "" {
		i.moveTo(given{m.Abs(dir.value), dir.source})
	}
	return cmp.Or(err, checkExpanded(m, dir.source+" names "+dir.value))
}

func (i *Install) moveTo(configDir given) {
	if configDir.value != "" {
		i.ConfigDir = configDir.value
		i.Reason += "; " + configDir.source + " names " + i.ConfigDir + " for its settings"
	}
}

// getenv reads the caller's environment, to which a Windows service can add.
func (i Install) getenv(m *machine.Machine, name string) string {
	daemon, _ := m.WindowsService(i.Service) // Installs has reported any failure
	return cmp.Or(daemon.Variables.Get(name), m.Getenv(name))
}

// configDirIn finds -c in the arguments of a Windows service, which are one line of text.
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
