package journal

import (
	"cmp"
	"slices"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/windows/sddl"
)

// isShared reports whether the journal is that of all administrators and of LocalSystem. On Windows it must then
// name none of them: the others could not tell that an account of Entra ID is an administrator, and would stop
// trusting the journal once any account that it names has ceased to be one.
func isShared() bool { return machine.IsPrivileged() }

// dropCallersEntry takes out the entry that an earlier release gave the caller, from a file or a whole directory.
// Each directory goes last, so that a run which is cut short is finished by the next.
func dropCallersEntry(m *machine.Machine, path string) error {
	if m.Security == nil || !isShared() {
		return nil
	}
	caller, callerErr := m.Caller()
	info, statErr := m.Lstat(path)
	descriptor, err := m.Security.Descriptor(m.CallerPath(path))
	isDir := info.Kind == machine.Directory
	if err := cmp.Or(callerErr, statErr, err); err != nil || caller.SID == sddl.System || info.Kind == machine.Link ||
		!slices.Equal(descriptor.ACEs, sddl.Only(caller.SID, isDir).ACEs) {
		return err
	}
	if isDir {
		entries, err := m.ReadDir(path)
		for _, entry := range entries {
			err = cmp.Or(err, dropCallersEntry(m, m.Join(path, entry.Name)))
		}
		if err != nil {
			return err
		}
	}
	return m.Security.SetDescriptor(m.CallerPath(path), sddl.Administrative(isDir))
}

func privateContent(data []byte) machine.Content {
	return machine.Content{Data: data, Secret: true, IsAdministrative: isShared()}
}
