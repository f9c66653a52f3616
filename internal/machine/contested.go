package machine

import (
	"bytes"
	"errors"
	"strings"
	"time"

	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// OvertakenError says that another program changed a file while it was being replaced. Its change stands.
type OvertakenError struct {
	Path string
	// Displaced holds what that program wrote, if the new file stood in its place for a moment.
	// The program may have read the file just then, and may build its next change on that.
	Displaced [][]byte
}

func (e *OvertakenError) Error() string {
	return e.Path + " was changed by another program at the same moment, so it was left as that program wrote it"
}

// WriteContested is WriteFile for a file that a running service also replaces, under no lock that could be shared.
// It fails with an OvertakenError unless the bytes that it takes the place of pass isExpected.
func (m *Machine) WriteContested(path string, content Content, isExpected func(old []byte) bool) error {
	defer m.letWatcherCatchUp()
	return m.writeFile(path, content, func(dir *Dir, temp, name string) error {
		// In this order a watcher sees the temporary name appear first, so that event cannot hide the file's own.
		exchange := func() error { return dir.handle.exchange(name, temp) }
		m.letWatcherCatchUp()
		isHarmless := func(old []byte) bool { return isExpected(old) || bytes.Equal(old, content.Data) }
		if old, err := dir.ReadFile(name, limit.Changed); err != nil {
			return err
		} else if !isHarmless(old) {
			return &OvertakenError{Path: path}
		}
		// A rename would destroy what the service wrote since that look. An exchange keeps it, to be looked at.
		if err := exchange(); errors.Is(err, errors.ErrUnsupported) {
			return dir.handle.rename(temp, name)
		} else if err != nil {
			return err
		}
		displaced, err := dir.ReadFile(temp, limit.Changed)
		if err == nil && isHarmless(displaced) {
			return dir.handle.remove(temp, File)
		}
		if err := errors.Join(err, exchange()); err != nil {
			return err
		}
		overtaken := &OvertakenError{Path: path, Displaced: [][]byte{displaced}}
		if later, err := dir.ReadFile(temp, limit.Changed); err == nil && !bytes.Equal(later, content.Data) {
			// The service has written once more, and its last word is to stand.
			overtaken.Displaced = append(overtaken.Displaced, later)
			return errors.Join(overtaken, dir.handle.rename(temp, name))
		}
		return overtaken
	})
}

// letWatcherCatchUp keeps two events in a directory apart. Puppet Server 8 gathers events until there has been none
// for 100 ms, and when one name appears twice among them, it forgets what it has seen of all other names.
// An exchange makes the temporary name appear a second time, and so does the next repair with its lock.
func (m *Machine) letWatcherCatchUp() {
	if !m.IsMounted() {
		time.Sleep(250 * time.Millisecond)
	}
}

// Leftovers returns what killed runs left of their writes to path. After WriteContested
// that may be the file which the service wrote last.
func (m *Machine) Leftovers(path string) ([]string, error) {
	resolved, err := m.Resolve(path)
	if err != nil {
		return nil, ignoreAbsent(err)
	}
	entries, err := m.ReadDir(m.Dir(resolved))
	var paths []string
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name, tempStem(m.Base(resolved))) {
			paths = append(paths, m.Join(m.Dir(resolved), entry.Name))
		}
	}
	return paths, err
}
