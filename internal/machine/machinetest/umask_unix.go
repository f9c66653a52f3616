//go:build unix

package machinetest

import "syscall"

// Tests judge the modes of the files that they make, so the caller's umask must not shape them.
func init() { syscall.Umask(0o022) }
