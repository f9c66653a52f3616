package salt

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/text/limit"
	"github.com/nodetrust/nodetrust/keys"
)

const (
	// rotationDirName holds the records and the next keys of a rotation. It lies in the key directory, so only an
	// account that could replace the keys themselves can announce new ones.
	rotationDirName = "nodetrust-rotation"
	// rotationVersion is the format of the records that is written, and the newest that is read.
	rotationVersion = 1
)

// Fingerprint is Salt's SHA-256 fingerprint of a key, whatever the machine's hash_type.
type Fingerprint string

// FingerprintOf is empty for no key.
func FingerprintOf(key *keys.Key) Fingerprint { return Fingerprint(evidenceFingerprint(key)) }

// IsOf reports whether it is the fingerprint of a key, which may be nil.
func (f Fingerprint) IsOf(key *keys.Key) bool { return key != nil && f == FingerprintOf(key) }

// KeyChange names a key and its successor.
type KeyChange struct {
	From Fingerprint `json:"from"`
	To   Fingerprint `json:"to"`
}

// Includes reports whether a key, which may be nil, is either of the two.
func (c KeyChange) Includes(key *keys.Key) bool { return c.From.IsOf(key) || c.To.IsOf(key) }

// recordFile is where one record of a rotation is stored. There is no file while the record is its zero value.
type recordFile[Record any] struct {
	m    *machine.Machine
	d    daemon
	name string
}

type storedRecord[Record any] struct {
	Version  int    `json:"version"`
	Rotation Record `json:"rotation"`
}

func (d daemon) rotationPath(m *machine.Machine, name string) string {
	return m.Join(d.Path, rotationDirName, name)
}

func (f recordFile[Record]) path() string { return f.d.rotationPath(f.m, f.name) }

func (f recordFile[Record]) read() (Record, error) {
	var stored, none storedRecord[Record]
	data, err := f.m.ReadFile(f.path(), limit.Document)
	if machine.IsAbsent(err) {
		return none.Rotation, nil
	} else if err != nil {
		return none.Rotation, err
	}
	switch err = json.Unmarshal(text.Decode(data), &stored); {
	case stored.Version > rotationVersion:
		return none.Rotation, fmt.Errorf("%s was written by a later nodetrust, so upgrade this one", f.path())
	case err != nil || stored.Version < 1:
		return none.Rotation, fmt.Errorf("%s, the record of a key rotation, is damaged. Restore it from a backup, "+
			"or remove it and prepare the rotation again", f.path())
	}
	return stored.Rotation, nil
}

// update changes the record under the directory's lock. The journal is not told: a record says what other machines
// have heard, which no undo takes back.
func (f recordFile[Record]) update(change func(*Record)) error {
	_, err := edit(f.m, f.d.Path, keydir.Mode{}, func(e editor) error {
		record, err := f.read()
		if err != nil {
			return err
		}
		if change(&record); reflect.ValueOf(record).IsZero() {
			return e.removeForRotation(f.d, func(name string) bool { return name == f.name })
		}
		data, err := json.Marshal(storedRecord[Record]{rotationVersion, record})
		if err != nil {
			return err
		}
		return e.writeForRotation(f.d, f.name, append(data, '\n'), "the record of a key rotation")
	})
	return err
}

// removeForRotation plans to remove some files of the rotation's directory, and the directory if it has no others.
func (e editor) removeForRotation(d daemon, isDoomed func(name string) bool) error {
	dir := e.m.Join(d.Path, rotationDirName)
	entries, _ := e.m.ReadDir(dir) // Purge reports a failure.
	isKept := func(entry machine.Entry) bool { return !isDoomed(entry.Name) || entry.Kind == machine.Directory }
	if err := e.Purge(dir, isDoomed); err != nil || slices.ContainsFunc(entries, isKept) {
		return err
	}
	return e.Remove(dir, "")
}

// writeForRotation plans a file that only the daemon's account can read.
func (e editor) writeForRotation(d daemon, name string, data []byte, detail string) error {
	target, err := e.prepareDir(d)
	if err != nil {
		return err
	}
	path := d.rotationPath(e.m, name)
	if err := e.MakeDir(e.m.Dir(path), keyDirMode, target.owner); err != nil {
		return err
	}
	return e.Write(path, machine.Content{Data: data, Secret: true, Owner: target.owner}, detail)
}

// generateSuccessor makes a key that is no smaller than the one that it replaces, which may be nil.
func (d daemon) generateSuccessor(old *keys.Key) (*keys.Key, error) {
	bits := defaultBits
	if _, err := fmt.Sscan(d.config.Text("keysize", ""), &bits); err != nil || bits < defaultBits || bits > mostBits {
		bits = defaultBits
	}
	if old != nil && old.Algorithm == keys.RSA {
		bits = max(bits, min(old.Bits, mostBits))
	}
	return keys.Generate(bits)
}
