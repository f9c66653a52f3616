// Package salt finds, audits and repairs the keys of a Salt minion, proxy minion, syndic or master.
//
// Locate and Audit only read. Each repair works out what must change from what is on the disk,
// so a second run changes nothing, and a run after a crash finishes the job. No repair loses a key:
// what it replaces goes to a private backup first. Only Reset, whose job that is, destroys one.
package salt

import (
	"cmp"
	"strings"

	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt/python"
	"github.com/nodetrust/nodetrust/internal/salt/saltconf"
	"github.com/nodetrust/nodetrust/internal/salt/saltversion"
	"github.com/nodetrust/nodetrust/keys"
)

// daemon is a key directory, with the settings of the daemon that uses it or once did.
type daemon struct {
	keydir.Dir
	config *saltconf.Config
	// isNamed marks a directory that the caller gave with --pki-dir.
	isNamed bool
	// proxyIDs are the known ids of the proxy minions that share the directory.
	proxyIDs []string
}

// hash is the daemon's hash_type, or the default if it names none that is known.
func (d daemon) hash() keys.Hash {
	if hash, err := keys.ParseHash(d.config.HashType); err == nil {
		return hash
	}
	return keys.SHA256
}

// fingerprint is what this daemon's Salt prints for a key.
func (d daemon) fingerprint(key *keys.Key) string { return key.SaltFingerprint(d.hash()) }

// masterName is the first master that a minion or syndic is set to use.
func (d daemon) masterName() string {
	if name, isSet := lists.Find(d.config.Settings.Get("master").Members(), python.Value.IsTrue); isSet {
		return name.String()
	}
	return "salt"
}

// pair is the two files of a Salt daemon's own key.
type pair struct{ private, public keydir.File }

// pairName is the stem of a role's own two key files.
func pairName(role keydir.Role) string {
	if role == keydir.Master {
		return "master"
	}
	return "minion"
}

// ownPair reads the pair that the daemon signs and decrypts with. From 3008 a master's is named
// after its id, and master.pem is only a link to it, or is left over.
func (d daemon) ownPair(m *machine.Machine) pair {
	if d.Role == keydir.Master && d.config.ID != "" {
		version, _ := saltversion.Choose(m, "") // only a version that is given can be invalid
		info, err := m.Lstat(m.Join(d.Path, d.bareID()+".pem"))
		if err == nil && info.Kind == machine.File && version.AtLeast(3008, 0) {
			return readPair(m, d.Path, d.bareID())
		}
	}
	return readPair(m, d.Path, pairName(d.Role))
}

// bareID is a master's id without the _master that Salt adds to a host's name.
func (d daemon) bareID() string { return strings.TrimSuffix(d.config.ID, "_master") }

func readPair(m *machine.Machine, dir, name string) pair {
	return pair{keydir.Read(m, m.Join(dir, name+".pem")), keydir.Read(m, m.Join(dir, name+".pub"))}
}

func (p pair) files() []keydir.File { return []keydir.File{p.private, p.public} }

func (p pair) exists() bool { return p.private.Exists() || p.public.Exists() }

func (p pair) readError() error { return cmp.Or(p.private.Unread, p.public.Unread) }

// presented is the key that the pair shows to the other side: that of the .pub, if there is one.
func (p pair) presented() *keys.Key { return cmp.Or(p.public.Key, p.private.Key) }
