package service

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// unitReader works out what systemd makes of a unit. It keeps its first failure.
type unitReader struct {
	m     *machine.Machine
	name  string
	unit  machine.Unit
	start Start
	err   error
}

// startOfUnit returns how systemd will start the daemon. With an error, it holds what is known even so.
func (s Service) startOfUnit(m *machine.Machine, unit machine.Unit) (Start, error) {
	r := unitReader{m: m, name: s.Name, unit: unit, start: Start{
		Dir: "/", Source: unit.Path, variables: map[string]Variable{}, wordSources: map[string]string{},
	}}
	r.readAccount()
	r.readVariables()
	commands := unit.Settings("ExecStart")
	if len(commands) > 1 && unit.Setting("Type").Value != "oneshot" {
		r.fail(commands[1], errors.New("systemd refuses a second ExecStart, unless an empty one comes before it"))
	}
	var failure error
	for _, command := range commands {
		start, words := r.command(command)
		if r.err != nil {
			break
		}
		start, err := (&follower{m: m, service: s}).follow(start, words)
		if err == nil {
			return start, nil
		}
		failure = fmt.Errorf("%s: %w", command.File, err)
	}
	return r.start, cmp.Or(r.err, failure)
}

// checkSeesOurFiles fails if the unit shows the daemon other files than the machine has under the same names.
func (s Service) checkSeesOurFiles(unit machine.Unit) error {
	for _, name := range []string{"RootDirectory", "RootImage"} {
		if root := unit.Setting(name); root.Value != "" {
			return fmt.Errorf("%s: %s gives it files of its own", root.File, name)
		}
	}
	for _, name := range []string{"BindPaths", "BindReadOnlyPaths"} {
		for _, setting := range unit.Settings(name) {
			for bind := range strings.FieldsSeq(setting.Value) {
				paths := strings.Split(strings.TrimPrefix(bind, "-"), ":")
				// Each of a tool's default directories has the tool's name in its path, as its account does.
				if len(paths) > 1 && paths[0] != paths[1] && strings.Contains(paths[1], s.Account) {
					return fmt.Errorf("%s: %s gives it files of its own in %s", setting.File, name, paths[1])
				}
			}
		}
	}
	return nil
}

func (r *unitReader) fail(setting machine.UnitSetting, err error) {
	if err != nil && r.err == nil {
		r.err = fmt.Errorf("%s: %w", setting.File, err)
	}
}

// text returns a setting that is one value.
func (r *unitReader) text(setting machine.UnitSetting) string {
	value, err := fillSpecifiers(r.m, r.name, setting.Value)
	r.fail(setting, err)
	return value
}

// words returns a setting that is a list.
func (r *unitReader) words(setting machine.UnitSetting) []string {
	words, err := splitWords(setting.Value, cEscapes)
	r.fail(setting, err)
	for i, word := range words {
		words[i] = r.text(machine.UnitSetting{Value: word, File: setting.File})
	}
	return words
}

func (r *unitReader) readAccount() {
	r.start.User = accountName(r.m, r.text(r.unit.Setting("User")))
	r.start.Group = r.text(r.unit.Setting("Group"))
	for _, groups := range r.unit.Settings("SupplementaryGroups") {
		r.start.Groups = append(r.start.Groups, r.words(groups)...)
	}
	account, err := r.m.User(cmp.Or(r.start.User, "root"))
	dynamic := r.unit.Setting("DynamicUser")
	if slices.Contains([]string{"yes", "true", "on", "1"}, dynamic.Value) && (r.start.User == "" || err != nil) {
		r.fail(dynamic, errors.New("DynamicUser gives it a new account at each start"))
	}
	if r.start.User != "" {
		source := r.unit.Setting("User").File
		r.start.variables["USER"] = Variable{r.start.User, source}
		r.start.variables["HOME"] = Variable{account.Home, source}
	}
	dir := r.unit.Setting("WorkingDirectory")
	if r.start.Dir = cmp.Or(strings.TrimPrefix(r.text(dir), "-"), "/"); r.start.Dir == "~" {
		r.start.Dir = account.Home
		r.fail(dir, err)
	}
}

// madeDirs are the settings by which systemd makes a directory for a service, each with its variable and its parent.
var madeDirs = [][3]string{
	{"RuntimeDirectory", "RUNTIME_DIRECTORY", "/run"}, {"StateDirectory", "STATE_DIRECTORY", "/var/lib"},
	{"CacheDirectory", "CACHE_DIRECTORY", "/var/cache"}, {"LogsDirectory", "LOGS_DIRECTORY", "/var/log"},
	{"ConfigurationDirectory", "CONFIGURATION_DIRECTORY", "/etc"},
}

// readVariables goes from the weakest source to the strongest: a file beats Environment=, wherever that stands.
func (r *unitReader) readVariables() {
	if r.unit.Path != "" {
		defaults, err := r.m.DefaultEnvironment()
		r.err = cmp.Or(r.err, err)
		r.assign(defaults)
	}
	for _, made := range madeDirs {
		if dir := r.unit.Setting(made[0]); dir.Value != "" {
			r.start.variables[made[1]] = Variable{r.m.Join(made[2], r.text(dir)), dir.File}
		}
	}
	r.assign(r.unit.Settings("Environment"))
	for _, file := range r.unit.Settings("EnvironmentFile") {
		r.fail(file, r.readEnvironmentFiles(r.text(file)))
	}
	for _, unset := range r.unit.Settings("UnsetEnvironment") {
		for _, word := range r.words(unset) {
			if name, value, hasValue := strings.Cut(word, "="); !hasValue || r.start.variables[name].Value == value {
				delete(r.start.variables, name)
			}
		}
	}
}

func (r *unitReader) assign(settings []machine.UnitSetting) {
	for _, setting := range settings {
		for _, word := range r.words(setting) {
			if name, value, isAssignment := strings.Cut(word, "="); isAssignment {
				r.start.variables[name] = Variable{value, setting.File}
			}
		}
	}
}

func (r *unitReader) readEnvironmentFiles(setting string) error {
	pattern, isOptional := strings.CutPrefix(setting, "-")
	if !r.m.IsAbs(pattern) {
		return nil // systemd ignores the line
	}
	paths, err := r.m.Glob(pattern)
	if err != nil {
		return err
	}
	if paths = slices.DeleteFunc(paths, func(path string) bool { return !r.m.MayExist(path) }); len(paths) == 0 &&
		!isOptional {
		return fmt.Errorf("the EnvironmentFile %s does not exist, and systemd will not start it without", pattern)
	}
	for _, path := range paths {
		variables, err := ReadVariables(r.m, path)
		if err != nil {
			return err
		}
		for name, value := range variables {
			r.start.variables[name] = Variable{value, path}
		}
	}
	return nil
}

// command returns the words of an ExecStart with their variables filled in, and the Start that its prefixes leave.
func (r *unitReader) command(setting machine.UnitSetting) (Start, []string) {
	start, words := r.start, r.words(setting)
	if len(words) == 0 {
		return start, nil
	}
	start.Source = setting.File
	program := strings.TrimLeft(words[0], "-@:+!|")
	prefixes, arguments := strings.TrimSuffix(words[0], program), words[1:]
	// The prefix !! counts only on kernels older than any that Salt and Puppet support.
	if strings.Contains(prefixes, "+") || strings.Count(prefixes, "!") == 1 {
		start.User, start.Group, start.Groups = "", "", nil
	}
	if strings.Contains(prefixes, "@") && len(arguments) > 0 {
		arguments = arguments[1:] // the name that the process is given
	}
	if !strings.Contains(prefixes, ":") {
		var err error
		arguments, err = start.fillVariables(arguments)
		r.fail(setting, err)
	}
	if strings.Contains(prefixes, "|") {
		return start, []string{"sh", "-c", program + " " + strings.Join(arguments, " ")}
	}
	return start, append([]string{program}, arguments...)
}

// longestCommand is about what Linux passes to a program. It bounds what variables can multiply.
const longestCommand = 2 << 20

var errTooLong = fmt.Errorf("the length of the command is %w of %d bytes", limit.ErrExceeded, longestCommand)

// fillVariables does as systemd does: $NAME counts only as a whole word and is split, and ${NAME} is never split.
func (s Start) fillVariables(words []string) (filled []string, err error) {
	length := 0
	value := func(name string) Variable {
		variable := s.variables[name]
		if length += len(variable.Value); length > longestCommand {
			err = errTooLong
			return Variable{}
		}
		return variable
	}
	for _, word := range words {
		if len(word) > 1 && word[0] == '$' && word[1] != '{' && word[1] != '$' {
			variable := value(word[1:])
			parts, _ := splitWords(variable.Value, plainEscapes) // here systemd forgives an open quote
			s.noteSource(variable, parts...)
			filled = append(filled, parts...)
			continue
		}
		filled = append(filled, bracedVariable.ReplaceAllStringFunc(word, func(match string) string {
			if match == "$$" {
				return "$"
			}
			variable := value(match[2 : len(match)-1])
			s.noteSource(variable, variable.Value)
			return variable.Value
		}))
	}
	return filled, err
}
