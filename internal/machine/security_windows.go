package machine

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/nodetrust/nodetrust/internal/machine/windows/sddl"
)

type windowsSecurity struct{}

func systemSecurity() Security { return windowsSecurity{} }

func (dirHandle) protect(string, FileID, Protection) error { return errNotKept }

func (windowsSecurity) Descriptor(path string) (sddl.Descriptor, error) {
	d, err := readDescriptor(path)
	// SDDL abbreviates some accounts of this machine, such as LA, which only Windows can spell out.
	spell := func(sid *sddl.SID) {
		if len(*sid) == 2 {
			if full, err := windows.StringToSid(string(*sid)); err == nil {
				*sid = sddl.SID(full.String())
			}
		}
	}
	spell(&d.Owner)
	spell(&d.Group)
	for i := range d.ACEs {
		spell(&d.ACEs[i].Trustee)
	}
	return d, pathError(path, err)
}

func (windowsSecurity) SetDescriptor(path string, d sddl.Descriptor) error {
	descriptor, err := windows.SecurityDescriptorFromString(d.String())
	if err != nil {
		return err
	}
	enableRestorePrivilege()
	handle, err := pinForSecurity(path)
	if errors.Is(err, errHardLinks) {
		return RefuseHardLinks(path)
	} else if err != nil {
		return pathError(path, err)
	}
	defer func() { _ = windows.CloseHandle(handle) }()
	owner, _, _ := descriptor.Owner()
	group, _, _ := descriptor.Group()
	dacl, _, _ := descriptor.DACL()
	return pathError(path, windows.SetSecurityInfo(handle, windows.SE_FILE_OBJECT, partsOf(d), owner, group, dacl, nil))
}

// partsOf says what SetSecurityInfo is to set. Unless it is told to turn inheritance on, it leaves it off.
func partsOf(d sddl.Descriptor) (parts windows.SECURITY_INFORMATION) {
	for part, given := range map[windows.SECURITY_INFORMATION]bool{
		windows.OWNER_SECURITY_INFORMATION: d.Owner != "", windows.GROUP_SECURITY_INFORMATION: d.Group != "",
		windows.DACL_SECURITY_INFORMATION: !d.NoDACL, windows.PROTECTED_DACL_SECURITY_INFORMATION: d.Protected,
		windows.UNPROTECTED_DACL_SECURITY_INFORMATION: !d.NoDACL && !d.Protected,
	} {
		if given {
			parts |= part
		}
	}
	return parts
}

// openItself opens a file, directory or link, and tells whether it has several hard links.
func openItself(path string, access uint32) (handle windows.Handle, hasOtherNames bool, err error) {
	name, err := windows.UTF16PtrFromString(path)
	if err != nil {
		return 0, false, err
	}
	handle, err = windows.CreateFile(name, access|windows.FILE_READ_ATTRIBUTES,
		windows.FILE_SHARE_READ|windows.FILE_SHARE_WRITE,
		nil, windows.OPEN_EXISTING, windows.FILE_FLAG_BACKUP_SEMANTICS|windows.FILE_FLAG_OPEN_REPARSE_POINT, 0)
	if err != nil {
		return 0, false, err
	}
	var info windows.ByHandleFileInformation
	if err := windows.GetFileInformationByHandle(handle, &info); err != nil {
		return 0, false, errors.Join(err, windows.CloseHandle(handle))
	}
	return handle, info.NumberOfLinks > 1, nil
}

func (windowsSecurity) HasOtherNames(path string) bool {
	handle, hasOtherNames, err := openItself(path, 0)
	if err == nil {
		_ = windows.CloseHandle(handle)
	}
	return hasOtherNames
}

// pinForSecurity opens the very file at path, which must have no other name.
func pinForSecurity(path string) (windows.Handle, error) {
	handle, hasOtherNames, err := openItself(path, windows.READ_CONTROL|windows.WRITE_DAC|windows.WRITE_OWNER)
	if err != nil {
		return 0, err
	}
	if hasOtherNames {
		err = errHardLinks
	}
	// The path had no links when it was examined, and must have none now that it is open.
	for at := path; err == nil && filepath.Dir(at) != at; at = filepath.Dir(at) {
		if _, notLink := os.Readlink(at); notLink == nil {
			err = errSwapped
		}
	}
	if err != nil {
		return 0, errors.Join(err, windows.CloseHandle(handle))
	}
	return handle, nil
}

func (windowsSecurity) SID(name string) (sddl.SID, error) {
	sid, _, _, err := windows.LookupSID("", strings.TrimPrefix(name, `.\`))
	if errors.Is(err, windows.ERROR_NONE_MAPPED) {
		return "", unknownAccountError{table: passwdTable, key: name}
	} else if err != nil {
		return "", fmt.Errorf("looking up the account %s: %w", name, err)
	}
	return sddl.SID(sid.String()), nil
}

func accountOf(sid sddl.SID) (name string, kind uint32) {
	if parsed, err := windows.StringToSid(string(sid)); err == nil {
		if name, domain, kind, err := parsed.LookupAccount(""); err == nil {
			return strings.TrimPrefix(domain+`\`+name, `\`), kind
		}
	}
	return string(sid), windows.SidTypeUnknown
}

func (windowsSecurity) Name(sid sddl.SID) string {
	name, _ := accountOf(sid)
	return name
}

func (s windowsSecurity) Groups(sid sddl.SID) ([]sddl.SID, error) {
	name, kind := accountOf(sid)
	if kind != windows.SidTypeUser || !strings.HasPrefix(string(sid), "S-1-5-21-") {
		return nil, nil
	}
	if computer, _ := windows.ComputerName(); strings.HasPrefix(strings.ToUpper(name), strings.ToUpper(computer)+`\`) {
		name = name[len(computer)+1:]
	}
	const includeIndirect, anyLength = 1, 0xffffffff
	var names **uint16
	var read, total uint32
	status, _, _ := windows.NewLazySystemDLL("netapi32.dll").NewProc("NetUserGetLocalGroups").Call(
		0, uintptr(unsafe.Pointer(windows.StringToUTF16Ptr(name))), 0, includeIndirect,
		uintptr(unsafe.Pointer(&names)), anyLength, uintptr(unsafe.Pointer(&read)), uintptr(unsafe.Pointer(&total)))
	if status != 0 {
		return nil, fmt.Errorf("listing the groups of %s: %w", name, windows.Errno(status))
	}
	defer func() { _ = windows.NetApiBufferFree((*byte)(unsafe.Pointer(names))) }()
	var groups []sddl.SID
	for _, name := range unsafe.Slice(names, read) {
		group, err := s.SID(windows.UTF16PtrToString(name))
		if err != nil {
			return nil, err
		}
		groups = append(groups, group)
	}
	return groups, nil
}
