package machine

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// createUnnamed makes a private file that vanishes with the process, unless giveName is called.
func (h dirHandle) createUnnamed() (*os.File, error) {
	file, err := h.open(".", unix.O_WRONLY|unix.O_TMPFILE, 0o600)
	if err != nil {
		return nil, errNoUnnamedFiles // any other cause will show again with a named file
	}
	return file, nil
}

func (h dirHandle) giveName(file *os.File, name string) error {
	if unix.Linkat(unix.AT_FDCWD, fmt.Sprint("/proc/self/fd/", file.Fd()), h.fd, name, unix.AT_SYMLINK_FOLLOW) != nil {
		return errNoUnnamedFiles // as in a chroot without /proc
	}
	return nil
}
