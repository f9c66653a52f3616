package machine

import (
	"errors"

	"golang.org/x/sys/unix"
)

func readACL(path string) ([]byte, error) {
	return getAttribute(func(buffer []byte) (int, error) {
		size, err := unix.Lgetxattr(path, aclAttribute, buffer)
		if errors.Is(err, unix.ENOTSUP) {
			err = ErrNoACLs
		}
		return size, err
	})
}

func writeACL(fd int, data []byte) error { return unix.Fsetxattr(fd, aclAttribute, data, 0) }
