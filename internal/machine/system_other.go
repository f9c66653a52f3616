//go:build !linux

package machine

import "errors"

func attributesAt(string) []Attribute { return nil }

// readACL reads none: the ACLs of macOS and FreeBSD are reached through libc alone.
func readACL(string) ([]byte, error) { return nil, ErrNoACLs }

func (dirHandle) exchange(_, _ string) error { return errors.ErrUnsupported }

func systemIsFull(string, bool) bool { return false }
