//go:build unix && !linux

package machine

// protectSocket refuses, since only Linux can hold a socket's file in place while it is changed.
func (dirHandle) protectSocket(string, FileID, Protection) error { return ErrNotFile }
