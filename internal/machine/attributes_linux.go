package machine

import (
	"errors"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

func attributesAt(path string) []Attribute {
	return readAttributes(func(b []byte) (int, error) { return unix.Llistxattr(path, b) },
		func(name string, b []byte) (int, error) { return unix.Lgetxattr(path, name, b) })
}

func attributesOf(file *os.File) []Attribute {
	return readAttributes(func(b []byte) (int, error) { return unix.Flistxattr(int(file.Fd()), b) },
		func(name string, b []byte) (int, error) { return unix.Fgetxattr(int(file.Fd()), name, b) })
}

// readAttributes leaves out the rest of security.*, such as capabilities and IMA's hash, which vouch for the old bytes.
func readAttributes(list func([]byte) (int, error), get func(string, []byte) (int, error)) (attributes []Attribute) {
	names, _ := getAttribute(list)
	for _, name := range slices.Sorted(strings.SplitSeq(string(names), "\x00")) {
		if name != labelAttribute && !strings.HasPrefix(name, "user.") {
			continue
		}
		if value, err := getAttribute(func(b []byte) (int, error) { return get(name, b) }); err == nil && value != nil {
			attributes = append(attributes, Attribute{ExactName(name), value})
		}
	}
	return attributes
}

// setAttributes passes over a label that the caller may not set. The policy's own label for the directory then holds.
func setAttributes(file *os.File, attributes []Attribute) error {
	for _, a := range attributes {
		err := unix.Fsetxattr(int(file.Fd()), string(a.Name), a.Value, 0)
		isForbidden := errors.Is(err, unix.EPERM) || errors.Is(err, unix.EACCES) || errors.Is(err, unix.EINVAL)
		if err != nil && !errors.Is(err, unix.ENOTSUP) && (a.Name != labelAttribute || !isForbidden) {
			return err
		}
	}
	return nil
}
