//go:build !linux

package machine

import "os"

// The ACLs of macOS and FreeBSD are reached through libc alone.

func readACL(string) ([]byte, error) { return nil, ErrNoACLs }

func writeACL(*os.File, []byte) error { return ErrNoACLs }
