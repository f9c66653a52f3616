package machine

import "github.com/nodetrust/nodetrust/internal/machine/windows/sddl"

// Security is Windows's accounts and the security descriptors of its files.
// Its paths are the caller's, as CallerPath gives them.
type Security interface {
	Descriptor(path string) (sddl.Descriptor, error)
	// SetDescriptor sets owner, group and DACL. It refuses a link and a file with several hard links.
	SetDescriptor(path string, d sddl.Descriptor) error
	// HasOtherNames reports whether a file is known to have several hard links.
	HasOtherNames(path string) bool
	// SID finds a user or group. One that Windows does not know is an IsAbsent error.
	SID(name string) (sddl.SID, error)
	// Name is DOMAIN\name, or the SID itself if it has no name.
	Name(sid sddl.SID) string
	// Groups lists the groups that a user belongs to. Anything but a user has none.
	Groups(sid sddl.SID) ([]sddl.SID, error)
}
