package saltconf

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/service"
	"github.com/nodetrust/nodetrust/internal/salt/python"
)

// argumentsOf returns the arguments of a command line that runs the install's program.
func (i Install) argumentsOf(words []string) (arguments []string, isProgram bool) {
	name, arguments := service.Script(words)
	// The packages of 3004 and 3005 have one program, which takes the role as its first argument.
	if name == "run" && path.Base(path.Dir(words[0])) == "run" && len(arguments) > 0 {
		name, arguments = "salt-"+arguments[0], arguments[1:]
	}
	// SUSE's bundle is started by a name of its own, and runs as salt-minion in a directory of that name.
	inBundle := strings.Contains(words[0], bundle.service)
	return arguments, strings.TrimPrefix(name, "venv-") == "salt-"+string(i.Role) &&
		inBundle == strings.HasPrefix(i.Service, bundle.service)
}

// isDaemon passes over the process of a job, which can outlive its minion.
func isDaemon(arguments []string) bool {
	return !slices.ContainsFunc(arguments, func(word string) bool {
		return strings.Contains(word, "._thread_") || strings.Contains(word, "(jid=")
	})
}

// option is one of a daemon's that bears on its keys.
type option struct {
	short, long string
	// shortest is how far Python lets the long name be cut.
	shortest string
}

var (
	configDirOption = option{"c", "--config-dir", "--c"}
	userOption      = option{"u", "--user", "--u"}
	proxyIDOption   = option{"", "--proxyid", "--pr"}
	saltfileOption  = option{"", "--saltfile", "--s"}
)

// given is the value of an option or a variable, and says where that is set.
type given struct{ value, source string }

// in returns the last value that a daemon's arguments give the option.
func (o option) in(start service.Start) (found given) {
	for n, word := range start.Arguments {
		name, value, isAttached := strings.Cut(word, "=")
		if !strings.HasPrefix(name, o.shortest) || !strings.HasPrefix(o.long, name) {
			// -d, the only switch with a short name, can share its dash with the option.
			rest, isShort := strings.CutPrefix(strings.TrimLeft(strings.TrimPrefix(word, "-"), "d"), o.short)
			if !isShort || o.short == "" || word[0] != '-' {
				continue
			}
			name, value, isAttached = "-"+o.short, rest, rest != ""
		}
		if !isAttached && n+1 < len(start.Arguments) {
			value = start.Arguments[n+1]
		}
		found = given{value, "the " + name + " in " + start.SourceOf(word)}
	}
	return found
}

func variableOf(start service.Start, name string) (given, error) {
	variable, err := start.Getenv(name)
	if variable.Source != "" {
		name += " in " + variable.Source
	}
	return given{variable.Value, name}, err
}

// options are what a daemon's start decides.
type options struct {
	// configDir and mainFile are absolute. Each is empty for the default.
	configDir     given
	mainFile      string
	user, proxyID given
}

func (i Install) optionsOf(m *machine.Machine, start service.Start) (o options, err error) {
	o.proxyID = proxyIDOption.in(start)
	saltfile, saltfilePath, err := readSaltfile(m, start)
	if err != nil {
		return o, err
	}
	inSaltfile := func(name string) given {
		if value := saltfile.Get("salt-" + string(i.Role)).Get(name); value.IsTrue() {
			return given{value.String(), name + " in " + saltfilePath}
		}
		return given{}
	}
	o.user = cmp.Or(userOption.in(start), inSaltfile("user"))
	if o.configDir = cmp.Or(configDirOption.in(start), inSaltfile("config_dir")); o.configDir.value == "" {
		if o.configDir, err = variableOf(start, "SALT_CONFIG_DIR"); err != nil {
			return o, err
		}
	}
	if o.configDir.value != "" {
		if o.configDir.value, err = start.Path(m, o.configDir.value); err != nil {
			return o, err
		}
		if start.IsTitle && !m.MayExist(o.configDir.value) {
			return o, fmt.Errorf("%s seems to name %s, which does not exist", o.configDir.source, o.configDir.value)
		}
		if !m.SamePath(o.configDir.value, i.builtinConfigDir) {
			return o, nil // Salt lets a variable swap only its default file.
		}
	}
	swapped, err := variableOf(start, i.mainFileVariable())
	if swapped.value != "" && err == nil {
		o.mainFile, err = start.Path(m, swapped.value)
	}
	return o, err
}

func (i Install) mainFileVariable() string {
	return "SALT_" + strings.ToUpper(i.Role.base()) + "_CONFIG"
}

// readSaltfile returns the file in which a daemon finds defaults for its options. Few have one.
func readSaltfile(m *machine.Machine, start service.Start) (settings python.Value, path string, err error) {
	variable, _ := start.Getenv("SALT_SALTFILE") // the variables that matter more report what cannot be told
	for _, name := range []string{saltfileOption.in(start).value, variable.Value, "Saltfile", "~/.salt/Saltfile"} {
		if path, err := start.Path(m, name); name != "" && err == nil && m.Exists(path) {
			file, err := parseFile(m, path)
			return file.settings, path, cmp.Or(err, file.damage)
		}
	}
	return python.Value{}, "", nil
}
