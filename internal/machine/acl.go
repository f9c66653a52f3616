package machine

import (
	"encoding/binary"
	"errors"
	"fmt"
	"runtime"
	"slices"
)

// ACLTag says whom an entry of a POSIX ACL is for. The values are Linux's, and give the order of entries.
type ACLTag uint16

// The tags.
const (
	ACLOwner ACLTag = 1 << iota
	ACLUser
	ACLOwningGroup
	ACLGroup
	ACLMask
	ACLOther
)

// ACLEntry is one line of getfacl. ID is zero but for ACLUser and ACLGroup.
type ACLEntry struct {
	Tag ACLTag `json:"tag"`
	ID  uint32 `json:"id,omitempty"`
	// Rights are three bits, as in one digit of a mode.
	Rights Mode `json:"rights"`
}

// IsNamed reports whether the entry is for a user or a group that it names.
func (e ACLEntry) IsNamed() bool { return e.Tag == ACLUser || e.Tag == ACLGroup }

// ACL is a file's access ACL. It is nil for a file that has its mode alone.
type ACL []ACLEntry

// WithMode returns the ACL as a chmod to mode leaves it.
func (acl ACL) WithMode(mode Mode) ACL {
	acl = slices.Clone(acl)
	for i, entry := range acl {
		switch entry.Tag {
		case ACLOwner:
			acl[i].Rights = mode >> 6 & 7
		case ACLMask:
			acl[i].Rights = mode >> 3 & 7
		case ACLOther:
			acl[i].Rights = mode & 7
		default:
		}
	}
	return acl
}

// ModeOnlyACL returns the ACL that says no more than mode. Setting it removes a file's ACL.
func ModeOnlyACL(mode Mode) ACL {
	return ACL{{Tag: ACLOwner}, {Tag: ACLOwningGroup, Rights: mode >> 3 & 7}, {Tag: ACLOther}}.WithMode(mode)
}

// ErrNoACLs says that a file system, or this build, has no POSIX ACLs.
var ErrNoACLs = errors.New("POSIX ACLs are not supported there")

// ACL reads the ACL at a path without links, or fails with ErrNoACLs.
func (m *Machine) ACL(resolved string) (ACL, error) {
	data, err := readACL(m.hostPath(resolved))
	if err != nil || data == nil {
		return nil, pathError(resolved, err)
	}
	acl, err := decodeACL(data)
	return acl, pathError(resolved, err)
}

// HasModes reports whether Info's owner and mode are the ones that the machine goes by.
func (m *Machine) HasModes() bool { return !m.IsWindows() && runtime.GOOS != "windows" }

const aclVersion, aclHeaderSize, aclEntrySize = 2, 4, 8

func decodeACL(data []byte) (ACL, error) {
	order := binary.LittleEndian
	if len(data)%aclEntrySize != aclHeaderSize || order.Uint32(data) != aclVersion {
		return nil, fmt.Errorf("its ACL of %d bytes is in an unknown format", len(data))
	}
	var acl ACL
	for data = data[aclHeaderSize:]; len(data) > 0; data = data[aclEntrySize:] {
		entry := ACLEntry{Tag: ACLTag(order.Uint16(data)), Rights: Mode(order.Uint16(data[2:]))}
		if entry.IsNamed() {
			entry.ID = order.Uint32(data[4:])
		}
		acl = append(acl, entry)
	}
	return acl, nil
}

func (acl ACL) encode() []byte {
	order := binary.LittleEndian
	data := order.AppendUint32(nil, aclVersion)
	for _, entry := range acl {
		if !entry.IsNamed() {
			entry.ID = ^uint32(0)
		}
		data = order.AppendUint16(data, uint16(entry.Tag))
		data = order.AppendUint16(data, uint16(entry.Rights))
		data = order.AppendUint32(data, entry.ID)
	}
	return data
}
