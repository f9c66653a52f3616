package machine

import (
	"errors"

	"golang.org/x/sys/unix"
)

// exchange makes two files swap names in one step.
func (h dirHandle) exchange(a, b string) error {
	err := unix.Renameat2(h.fd, a, h.fd, b, unix.RENAME_EXCHANGE)
	if errors.Is(err, unix.EINVAL) { // as on NFS
		return errors.ErrUnsupported
	}
	return err
}
