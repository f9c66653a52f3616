//go:build !linux

package machine

// The ACLs of macOS and FreeBSD are reached through libc alone.

func readACL(string) ([]byte, error) { return nil, ErrNoACLs }
