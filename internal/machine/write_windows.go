package machine

import (
	"errors"
	"os"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/nodetrust/nodetrust/internal/machine/windows/sddl"
)

func readDescriptor(path string) (sddl.Descriptor, error) {
	descriptor, err := windows.GetNamedSecurityInfo(path, windows.SE_FILE_OBJECT,
		windows.OWNER_SECURITY_INFORMATION|windows.GROUP_SECURITY_INFORMATION|windows.DACL_SECURITY_INFORMATION)
	if err != nil {
		return sddl.Descriptor{}, err
	}
	if descriptor == nil {
		return sddl.Descriptor{NoDACL: true}, nil
	}
	return sddl.Parse(descriptor.String())
}

func attributesOf(d sddl.Descriptor) (*windows.SecurityAttributes, error) {
	descriptor, err := windows.SecurityDescriptorFromString(d.String())
	attributes := &windows.SecurityAttributes{SecurityDescriptor: descriptor}
	attributes.Length = uint32(unsafe.Sizeof(*attributes))
	return attributes, err
}

// enableRestorePrivilege lets an administrator name any account as a file's owner.
// Without the privilege, the call that needs it reports the failure.
func enableRestorePrivilege() {
	var token windows.Token
	if windows.OpenProcessToken(windows.CurrentProcess(), windows.TOKEN_ADJUST_PRIVILEGES, &token) != nil {
		return
	}
	defer func() { _ = token.Close() }()
	privileges := windows.Tokenprivileges{PrivilegeCount: 1}
	privileges.Privileges[0].Attributes = windows.SE_PRIVILEGE_ENABLED
	if windows.LookupPrivilegeValue(nil, windows.StringToUTF16Ptr("SeRestorePrivilege"),
		&privileges.Privileges[0].Luid) == nil {
		_ = windows.AdjustTokenPrivileges(token, false, &privileges, 0, nil, nil)
	}
}

func (h dirHandle) attributesFor(content Content, aclFrom string) (*windows.SecurityAttributes, error) {
	if content.IsAdministrative {
		return attributesOf(sddl.Administrative(false))
	} else if aclFrom == "" && !content.Secret {
		return nil, nil
	}
	caller, err := callerSID()
	if err != nil {
		return nil, err
	}
	descriptor := sddl.Only(sddl.SID(caller.String()), false)
	if aclFrom != "" {
		if descriptor, err = readDescriptor(h.pathOf(aclFrom)); err != nil {
			return nil, err
		}
		enableRestorePrivilege()
	}
	if content.Secret {
		descriptor = descriptor.Private(sddl.SID(caller.String()))
	}
	return attributesOf(descriptor)
}

// create writes a new file, which has its final DACL from the start.
func (h dirHandle) create(name string, content Content, aclFrom string) error {
	attributes, err := h.attributesFor(content, aclFrom)
	if err != nil {
		return err
	}
	file, err := h.createFile(name, attributes, windows.CREATE_NEW, windows.FILE_ATTRIBUTE_NORMAL)
	if err != nil {
		return err
	}
	if err = content.Send(file); err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

// createFile opens a file for writing, shared with no one.
func (h dirHandle) createFile(
	name string, attributes *windows.SecurityAttributes, disposition, flags uint32,
) (*os.File, error) {
	path, err := windows.UTF16PtrFromString(h.pathOf(name))
	if err != nil {
		return nil, err
	}
	handle, err := windows.CreateFile(path, windows.GENERIC_WRITE, 0, attributes, disposition, flags, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(handle), h.pathOf(name)), nil
}

// retryBriefly outlasts a reader or virus scanner that holds a file open, and a pending delete.
func retryBriefly(try func() error, passing ...error) error {
	for attempt := 0; ; attempt++ {
		err := try()
		again := slices.ContainsFunc(passing, func(target error) bool { return errors.Is(err, target) })
		if !again || attempt == 40 {
			return err
		}
		time.Sleep(25 * time.Millisecond)
	}
}

func (h dirHandle) rename(from, to string) error {
	// Salt makes its private key read-only, and Windows will not replace such a file.
	if info, err := os.Lstat(h.pathOf(to)); err == nil && info.Mode()&0o200 == 0 {
		if err := errors.Join(os.Chmod(h.pathOf(from), 0o400), os.Chmod(h.pathOf(to), 0o600)); err != nil {
			return err
		}
	}
	return retryBriefly(func() error { return os.Rename(h.pathOf(from), h.pathOf(to)) },
		windows.ERROR_SHARING_VIOLATION, windows.ERROR_ACCESS_DENIED)
}

func (h dirHandle) moveTo(name string, to dirHandle, newName string) error {
	return os.Rename(h.pathOf(name), to.pathOf(newName))
}

func (h dirHandle) remove(name string, _ Kind) error {
	return retryBriefly(func() error { return os.Remove(h.pathOf(name)) }, windows.ERROR_SHARING_VIOLATION)
}

func (h dirHandle) makeLink(name, target string) error { return os.Symlink(target, h.pathOf(name)) }

func (h dirHandle) addName(name string, from dirHandle, existing string) error {
	return os.Link(from.pathOf(existing), h.pathOf(name))
}

func (h dirHandle) makeDir(name string, access Content) error {
	attributes, err := h.privateDirAttributes(access)
	if err != nil {
		return err
	}
	path, err := windows.UTF16PtrFromString(h.pathOf(name))
	if err != nil {
		return err
	}
	return windows.CreateDirectory(path, attributes)
}

func (dirHandle) privateDirAttributes(access Content) (*windows.SecurityAttributes, error) {
	if access.IsAdministrative {
		return attributesOf(sddl.Administrative(true))
	} else if access.Mode&0o007 != 0 {
		return nil, nil
	}
	caller, err := callerSID()
	if err != nil {
		return nil, err
	}
	descriptor := sddl.Only(sddl.SID(caller.String()), true)
	// Salt's installer sets aside a directory that any other account owns.
	if IsPrivileged() {
		descriptor.Owner = sddl.Administrators
	}
	return attributesOf(descriptor)
}

// sync has nothing to do: NTFS journals a change of names.
func (dirHandle) sync() error { return nil }

// tryLock returns a nil release while another process holds the lock.
func (h dirHandle) tryLock(name string) (release func(), err error) {
	var file *os.File
	err = retryBriefly(func() (err error) {
		file, err = h.createFile(name, nil, windows.OPEN_ALWAYS, windows.FILE_FLAG_DELETE_ON_CLOSE)
		return err
	}, windows.ERROR_ACCESS_DENIED, windows.ERROR_DELETE_PENDING)
	if errors.Is(err, windows.ERROR_SHARING_VIOLATION) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return func() { _ = file.Close() }, nil
}

// IsPrivileged reports whether nodetrust runs elevated, as an administrator or as LocalSystem.
func IsPrivileged() bool { return windows.GetCurrentProcessToken().IsElevated() }
