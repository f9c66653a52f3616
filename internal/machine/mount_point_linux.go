package machine

import "golang.org/x/sys/unix"

// isMountPoint is false before Linux 5.8, where only the rename shows it.
func isMountPoint(path string) bool {
	var stat unix.Statx_t
	return unix.Statx(unix.AT_FDCWD, path, 0, 0, &stat) == nil && stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
}
