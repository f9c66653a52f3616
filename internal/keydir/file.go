package keydir

import (
	"errors"
	"fmt"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text/limit"
	"github.com/nodetrust/nodetrust/internal/text/shell"
	"github.com/nodetrust/nodetrust/keys"
)

// File is a file of the machine that should hold a key. Exactly one of Key, Damage
// and Unread is set, or none if it is absent.
type File struct {
	Path string
	Data []byte
	Key  *keys.Key
	// Damage is why the file holds no key, as a clause: "it is empty".
	Damage error
	// Unread is why nothing is known of the file.
	Unread error
}

// Read reads and parses a key file.
func Read(m *machine.Machine, path string) File {
	data, err := m.ReadFile(path, limit.Key)
	return NewFile(path, data, err)
}

// NewFile makes a File of what a read returned.
func NewFile(path string, data []byte, err error) File {
	f := File{Path: path, Data: data}
	switch {
	case err == nil:
		f.Key, f.Damage = keys.Parse(data, nil)
	case machine.IsAbsent(err):
	case errors.Is(err, limit.ErrExceeded):
		f.Damage = fmt.Errorf("it is %w of 1 MiB for a key file", limit.ErrExceeded)
	case errors.Is(err, machine.ErrNotFile), errors.Is(err, machine.ErrLinkLoop):
		f.Damage = errors.Unwrap(err)
	default:
		f.Unread = err
	}
	return f
}

// Exists reports whether the file is not known to be absent.
func (f File) Exists() bool { return f.Key != nil || f.Damage != nil || f.Unread != nil }

// Holds reports whether the file has that key, or its other half.
func (f File) Holds(key *keys.Key) bool { return f.Key != nil && key != nil && f.Key.Same(key) }

// IsPrivate reports whether the file holds a private key that is not encrypted.
func (f File) IsPrivate() bool { return f.Key != nil && f.Key.Kind == keys.Private }

// NormalizeCommand rewrites the file in the text that every tool reads.
func (f File) NormalizeCommand(m *machine.Machine) shell.Call {
	// Its arguments are the caller's files, so it takes no --root.
	return shell.Local().Call("nodetrust", "key", "normalize").Args(m.CallerPath(f.Path))
}
