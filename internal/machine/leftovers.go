package machine

import (
	"errors"
	"fmt"
	"hash/crc32"
	"strings"

	"github.com/nodetrust/nodetrust/internal/machine/parallel"
)

const tempPrefix = ".nodetrust-tmp-"

// SpareNamePrefix starts a hard link that keeps hold of a replaced file, so that it can rejoin its other names.
const SpareNamePrefix = ".nodetrust-link-"

// IsScratch reports whether name is a lock, a spare name, or a half-written file that a killed run left behind.
func IsScratch(name string) bool {
	return strings.HasPrefix(name, tempPrefix) || strings.HasPrefix(name, SpareNamePrefix) ||
		strings.HasPrefix(name, LockName)
}

func tempStem(name string) string {
	return fmt.Sprintf("%s%08x-", tempPrefix, crc32.ChecksumIEEE([]byte(name)))
}

// ForManyWrites returns the same machine, on which Sweep lists each directory only once and not for every file.
// Take one for a single job, since it does not see what a run that is killed later leaves.
func (m *Machine) ForManyWrites() *Machine {
	if m.tempFiles != nil {
		return m
	}
	batch := *m
	batch.tempFiles = new(parallel.Memo[string, []string])
	return &batch
}

// Sweep removes what killed runs left of their writes to path. The caller holds a lock.
func (m *Machine) Sweep(path string) error {
	dir, name, err := m.OpenParent(path)
	if err != nil {
		return ignoreAbsent(err)
	}
	defer dir.Close()
	temps, err := dir.tempFiles()
	stem := tempStem(name)
	for _, temp := range temps {
		if strings.HasPrefix(temp, stem) {
			err = errors.Join(err, ignoreAbsent(dir.fail(temp, dir.handle.remove(temp, File))))
		}
	}
	return err
}

// tempFiles returns the names of the directory's half-written files.
func (d *Dir) tempFiles() ([]string, error) {
	if d.m.tempFiles == nil {
		return d.listTempFiles()
	}
	return d.m.tempFiles.Get(d.Path, d.listTempFiles)
}

func (d *Dir) listTempFiles() (names []string, err error) {
	entries, err := d.Entries()
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name, tempPrefix) {
			names = append(names, entry.Name)
		}
	}
	return names, err
}
