package machine

import "github.com/nodetrust/nodetrust/internal/text/shell"

// Shell is the shell that an operator of this system types into.
func (o OS) Shell() shell.Shell {
	if o.IsWindows() {
		return shell.PowerShell
	}
	return shell.POSIX
}

// Nodetrust starts a nodetrust command that examines this machine, for the caller's shell.
// It keeps --root, so that a suggestion about a disk never changes the caller's own system,
// and --as-system, so that one about LocalSystem's vault never changes the administrator's.
func (m *Machine) Nodetrust(subcommand ...string) shell.Call {
	call := shell.Local().Call(append([]string{"nodetrust"}, subcommand...)...).LastFlag("root", m.root)
	call = call.Switch(asSystemFlag, m.Invoker != nil && usesVault(subcommand))
	if m.namedOS {
		return call.LastFlag("os", string(m.OS))
	}
	return call
}
