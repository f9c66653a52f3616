package machine

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/machine/parallel"
	"github.com/nodetrust/nodetrust/internal/machine/windows/hive"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// hiveName is a key of HKEY_LOCAL_MACHINE, and the name of the file that holds it.
type hiveName string

const (
	softwareHive hiveName = "SOFTWARE"
	systemHive   hiveName = "SYSTEM"
)

func (n hiveName) path() string { return systemDrive + `\Windows\System32\config\` + string(n) }

// currentControlSet is a link that Windows makes as it starts. A hive has only numbered sets.
const currentControlSet = `SYSTEM\CurrentControlSet`

// HiveError is a hive of a mounted disk that cannot be read. It never counts as an absent key.
type HiveError struct {
	Path  string
	cause error
}

func (e *HiveError) Error() string {
	return "the registry file " + e.Path + " cannot be read: " + e.cause.Error()
}

// Advice is the next step.
func (e *HiveError) Advice() string {
	if errors.Is(e.cause, fs.ErrPermission) {
		return finding.Advice(e.cause)
	}
	return "use a complete copy of the disk, with the hive's .LOG1 and .LOG2 files, or run nodetrust on that " +
		"machine. If the command takes --pki-dir or --ssldir, you can give it the key directory instead"
}

// IsHiveError reports whether err comes from a hive that cannot be read.
func IsHiveError(err error) bool {
	_, is := errors.AsType[*HiveError](err)
	return is
}

// diskRegistry is the registry of a mounted disk. It reads each key once, and leaves no file open.
type diskRegistry struct {
	m *Machine
	// variables is the machine's environment.
	variables func() (Variables, error)

	hives parallel.Memo[hiveName, *hive.Hive]
	keys  parallel.Memo[string, []hive.Value]
}

// findHives returns nil for a disk that has no hive files.
func (m *Machine) findHives() *diskRegistry {
	signs := []string{softwareHive.path(), systemHive.path(), softwareHive.path() + ".LOG1"}
	if !m.IsWindows() || !slices.ContainsFunc(signs, m.MayExist) {
		return nil
	}
	r := &diskRegistry{m: m}
	r.variables = sync.OnceValues(r.readVariables)
	return r
}

// LacksSystemHive reports whether a copy of a disk has its SOFTWARE hive alone. It then records
// no services, environment or host name, as one without any hive does not.
func (m *Machine) LacksSystemHive() bool { return m.hives != nil && !m.MayExist(systemHive.path()) }

// Values is that of a Registry.
func (r *diskRegistry) Values(key string) ([]RegistryValue, error) {
	all, err := r.read(key)
	var values []RegistryValue
	for _, v := range all {
		if v.Kind != hive.MultiString {
			values = append(values, RegistryValue{Name: v.Name, Text: v.Text, IsDWORD: v.Kind == hive.DWORD})
		}
	}
	return values, err
}

// Strings is that of a Registry.
func (r *diskRegistry) Strings(key, name string) ([]string, error) {
	values, err := r.read(key)
	return valueNamed(values, name).Strings, err
}

func valueNamed(values []hive.Value, name string) hive.Value {
	value, _ := lists.Find(values, func(v hive.Value) bool { return strings.EqualFold(v.Name, name) })
	return value
}

func (r *diskRegistry) read(key string) ([]hive.Value, error) {
	key = strings.ToUpper(key)
	if rest, isLinked := strings.CutPrefix(key, strings.ToUpper(currentControlSet)); isLinked {
		set, err := r.controlSet()
		if err != nil {
			return nil, err
		}
		key = strings.ToUpper(set) + rest
	}
	name, path, _ := strings.Cut(key, `\`)
	return r.keys.Get(key, func() ([]hive.Value, error) { return r.lookUp(hiveName(name), path) })
}

// controlSet is the key that CurrentControlSet stands for.
func (r *diskRegistry) controlSet() (string, error) {
	if r.m.LacksSystemHive() {
		return "", fs.ErrNotExist
	}
	values, err := r.read(`SYSTEM\Select`)
	if ignoreAbsent(err) != nil {
		return "", err
	}
	number, _ := strconv.Atoi(valueNamed(values, "Current").Text) // no set has the number 0
	set := fmt.Sprintf(`SYSTEM\ControlSet%03d`, number)
	if _, err = r.read(set); IsAbsent(err) {
		err = &HiveError{systemHive.path(), errors.New(`its Select\Current names no control set that it has`)}
	}
	return set, err
}

func (r *diskRegistry) lookUp(name hiveName, path string) ([]hive.Value, error) {
	file, err := r.m.Open(name.path())
	if IsAbsent(err) {
		return nil, &HiveError{name.path(), errors.New("it is missing, though the disk has other registry files")}
	} else if err != nil {
		return nil, &HiveError{name.path(), errors.Unwrap(err)}
	}
	defer func() { _ = file.Close() }()
	loaded, err := r.hives.Get(name, func() (*hive.Hive, error) { return r.load(name, file) })
	if err != nil {
		return nil, &HiveError{name.path(), err}
	}
	values, err := loaded.Values(file, path)
	if errors.Is(err, hive.ErrNoKey) {
		return nil, fs.ErrNotExist
	} else if err != nil {
		return nil, &HiveError{name.path(), err}
	}
	return values, nil
}

func (r *diskRegistry) load(name hiveName, file *os.File) (*hive.Hive, error) {
	length, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}
	return hive.Load(file, length, func() (logs []hive.Log, err error) {
		for _, suffix := range []string{".LOG1", ".LOG2", ".LOG"} {
			data, err := r.m.ReadFile(name.path()+suffix, limit.HiveLog)
			if ignoreAbsent(err) != nil {
				return nil, fmt.Errorf("one of them cannot be read: %w", err)
			}
			logs = append(logs, hive.Log{Name: string(name) + suffix, Data: data})
		}
		return logs, nil
	})
}
