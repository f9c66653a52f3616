package machine

import (
	"errors"
	"fmt"

	"github.com/nodetrust/nodetrust/internal/finding"
)

// Protection is who may do what with a Unix file.
type Protection struct {
	Owner
	// Mode is as stat shows it: with an ACL, its group bits are the mask.
	Mode Mode
	// ACL agrees with Mode. Nil leaves the named entries of the file, if it has any, as they are.
	ACL ACL
}

var (
	errSwapped   = errors.New("it was replaced after it was examined")
	errHardLinks = errors.New("it has several hard links")
	errNotKept   = errors.New("its file system does not keep owners and modes")
)

// SetOwnerAndMode is chown and chmod for the file or directory that path leads to, made
// as Protect makes them. On Windows it does nothing.
func (m *Machine) SetOwnerAndMode(path string, owner Owner, mode Mode) error {
	if !m.HasModes() {
		return nil
	}
	info, err := m.Stat(path)
	if err != nil {
		return err
	}
	return m.Protect(path, info.ID, Protection{Owner: owner, Mode: mode})
}

// Protect changes the file, directory or, on Linux, socket that was seen at path with that id. It works through
// a descriptor, and refuses a planted link and a file with several hard links. What the
// change takes away goes first, so the new owner and group never hold the old rights.
func (m *Machine) Protect(path string, id FileID, to Protection) error {
	dir, name, err := m.OpenParent(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	err = dir.handle.protect(name, id, to)
	if errors.Is(err, errHardLinks) {
		return RefuseHardLinks(path)
	}
	if err != nil {
		return fmt.Errorf("could not change %w", pathError(path, err))
	}
	return nil
}

// HasOtherNames reports whether a change to the file would also show under another name.
func (i Info) HasOtherNames() bool { return i.Kind != Directory && i.HardLinks > 1 }

// RefuseHardLinks is the refusal to change a file that HasOtherNames.
func RefuseHardLinks(path string) error {
	return finding.Refuse(finding.Refused, path,
		path+" has several hard links, so it is skipped. Changing it would also change the file under its other names",
		finding.Manual("find its other names with find -samefile, and either replace it with a copy of itself or "+
			"change it by hand"))
}

// IsCallers reports whether the file belongs to the account that nodetrust runs as.
func (i Info) IsCallers() bool { return i.UID == callerOwner().UID }
