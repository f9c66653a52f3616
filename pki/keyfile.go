package pki

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"

	"github.com/nodetrust/nodetrust/internal/limit"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/keys"
)

// keyFile is a file of the machine that should hold a key. Exactly one of key, damage
// and unread is set, or none if it is absent.
type keyFile struct {
	path string
	data []byte
	key  *keys.Key
	// damage is why the file holds no key, as a clause: "it is empty".
	damage error
	// unread is why nothing is known of the file.
	unread error
}

func readKeyFile(m *machine.Machine, path string) keyFile {
	data, err := m.ReadFile(path, limit.Key)
	return newKeyFile(path, data, err)
}

func newKeyFile(path string, data []byte, err error) keyFile {
	f := keyFile{path: path, data: data}
	switch {
	case err == nil:
		f.key, f.damage = keys.Parse(data, nil)
	case machine.IsAbsent(err):
	case errors.Is(err, limit.ErrExceeded):
		f.damage = fmt.Errorf("it is %w of 1 MiB for a key file", limit.ErrExceeded)
	case errors.Is(err, machine.ErrNotFile), errors.Is(err, machine.ErrLinkLoop):
		f.damage = errors.Unwrap(err)
	default:
		f.unread = err
	}
	return f
}

func (f keyFile) exists() bool { return f.key != nil || f.damage != nil || f.unread != nil }

func (f keyFile) holds(key *keys.Key) bool { return f.key != nil && key != nil && f.key.Same(key) }

func (f keyFile) isPrivate() bool { return f.key != nil && f.key.Kind == keys.Private }

// isCanonical reports whether the file is that public key as Salt writes it, with or without a final newline.
func (f keyFile) isCanonical(key *keys.Key) bool {
	return bytes.Equal(bytes.TrimSuffix(f.data, []byte("\n")), key.PublicPEM())
}

// puppetFingerprint is empty unless the file holds a certificate or request.
func (f keyFile) puppetFingerprint() string {
	if f.key == nil {
		return ""
	}
	fingerprint, _ := f.key.Fingerprint(keys.PuppetStyle, keys.SHA256) // a bare key has none
	return fingerprint
}

// unloadable returns why one of the versions cannot use the file as that kind of key, or nil.
func (f keyFile) unloadable(as keys.Kind, versions ...keys.SaltVersion) error {
	if f.key == nil {
		return f.damage
	}
	for _, version := range versions {
		if err := f.key.SaltLoads(as, version); err != nil {
			return err
		}
	}
	return nil
}

// pair is the two files of a Salt daemon's own key.
type pair struct{ private, public keyFile }

func readPair(m *machine.Machine, dir, name string) pair {
	return pair{readKeyFile(m, m.Join(dir, name+".pem")), readKeyFile(m, m.Join(dir, name+".pub"))}
}

func (p pair) files() []keyFile { return []keyFile{p.private, p.public} }

func (p pair) exists() bool { return p.private.exists() || p.public.exists() }

func (p pair) unread() error { return cmp.Or(p.private.unread, p.public.unread) }

// sent is the key that the pair presents: the text of the .pub, if there is one.
func (p pair) sent() *keys.Key {
	if p.public.key != nil {
		return p.public.key
	}
	return p.private.key
}
