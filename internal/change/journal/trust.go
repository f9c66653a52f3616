package journal

import (
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/windows/sddl"
)

// openTrusted opens a directory, and then each name below it in turn. The journal says which files
// root is to overwrite, so it fails if another account could have written any of them.
func openTrusted(m *machine.Machine, path string, names ...string) (*machine.Dir, error) {
	resolved, err := m.ResolveSafely(path)
	if err != nil {
		return nil, err
	}
	dir, err := m.OpenDir(resolved)
	for err == nil {
		if err = checkTrusted(m, dir, "."); err != nil {
			dir.Close()
		} else if len(names) == 0 {
			return dir, nil
		} else {
			parent := dir
			dir, err = parent.OpenDir(names[0])
			names = names[1:]
			parent.Close()
		}
	}
	return nil, err
}

func checkTrusted(m *machine.Machine, dir *machine.Dir, name string) error {
	path := m.Join(dir.Path, name)
	info, err := dir.Lstat(name)
	var why string
	switch {
	case err != nil:
		return err
	case info.Kind == machine.Link:
		why = "it is a link"
	case m.Security != nil:
		why, err = ForeignWriter(m, path)
	case info.UID != 0 && !info.IsCallers():
		why = "it belongs to " + m.UserName(info.UID)
	case info.Mode&0o022 != 0:
		why = "its mode is " + info.Mode.String()
	}
	if err != nil || why == "" {
		return err
	}
	return fmt.Errorf("the journal cannot be trusted, because an account other than root or an administrator "+
		"could have written %s (%s). Move %s away to start a new journal", path, why, StateDir(m))
}

// ForeignWriter names an account that may change a file on Windows and is no administrator, if there is one.
func ForeignWriter(m *machine.Machine, path string) (string, error) {
	descriptor, err := m.Security.Descriptor(m.CallerPath(path))
	if err != nil {
		return "", err
	}
	writers, err := descriptor.Writers()
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	caller, err := m.Caller()
	for _, writer := range writers {
		if slices.Contains([]sddl.SID{sddl.System, sddl.Administrators, sddl.OwnerRights, caller.SID}, writer) {
			continue
		}
		// An account whose groups cannot be listed is not taken for an administrator.
		if groups, _ := m.Security.Groups(writer); !slices.Contains(groups, sddl.Administrators) {
			return m.Security.Name(writer) + " may change it", err
		}
	}
	return "", err
}
