package command

import (
	"path"
	"slices"
	"strings"
)

// harmlessPrograms programs set no owner, group or mode on a file that exists.
var harmlessPrograms = []string{
	":", "[", "awk", "basename", "cat", "cmp", "cut", "date", "diff", "dirname", "echo", "egrep", "exit", "false",
	"getent", "grep",
	"head", "hostname", "id", "kill", "killall", "ln", "logger", "ls", "mkdir", "pgrep", "pkill", "printf", "pwd",
	"readlink",
	"rm", "rmdir", "sed", "service", "set", "sleep", "sort", "stat", "systemctl", "tail", "tee", "test", "touch", "tr",
	"true",
	"umask", "uniq", "wc", "which", "whoami",
}

// wrappers run the rest of their arguments. The value lists their options that take one.
var wrappers = map[string]string{
	"sudo": "ugChpUrt", "env": "u", "nice": "n", "ionice": "cn", "nohup": "", "command": "", "exec": "",
	"timeout": "sk", "busybox": "",
}

// run reads one program with its arguments. It returns the paths that it prints, if they are known.
func (s *scope) run(args, input []word) []word {
	defer s.leave()
	if len(args) == 0 || !s.enter() {
		return nil
	}
	name, rest := path.Base(args[0].text), args[1:]
	optionsWithValue, isWrapper := wrappers[name]
	switch {
	case !args[0].isPlain():
		s.markUnknown("the name of its program is not known until it runs", "", false)
	case name == "chown" || name == "chgrp" || name == "chmod":
		s.readSetter(name, rest)
	case name == "find":
		return s.find(rest)
	case name == "xargs":
		s.xargs(rest, input)
	case name == "cd":
		s.changeDirectory(rest)
	case name == "read":
		s.read(rest, input)
	case name == "sh" || name == "bash" || name == "dash" || name == "ksh":
		s.shell(name, rest)
	case isWrapper:
		return s.run(unwrap(name, optionsWithValue, rest), input)
	case name == "echo" || name == "ls" && len(rest) > 0 && rest[0].text == "-d":
		return skipOptions(rest, "")
	case name == "nodetrust" && !slices.ContainsFunc(rest, func(w word) bool { return w.text == "--force" }):
		// It refuses a change that the catalog would undo.
	case !slices.Contains(harmlessPrograms, name):
		s.markUnknown("it runs a program whose effect is not known", name,
			slices.ContainsFunc(rest, func(w word) bool { return mentionsSetter(w.text) }))
	}
	return nil
}

func unwrap(name, optionsWithValue string, args []word) []word {
	args = skipOptions(args, optionsWithValue)
	if name == "timeout" && len(args) > 0 {
		args = args[1:]
	}
	for len(args) > 0 && strings.Contains(args[0].text, "=") {
		args = args[1:]
	}
	return args
}

// skipOptions drops leading options, of which the letters in valued take an argument.
func skipOptions(args []word, optionsWithValue string) []word {
	for len(args) > 0 && strings.HasPrefix(args[0].text, "-") {
		if option := args[0].text; len(option) == 2 && strings.Contains(optionsWithValue, option[1:]) && len(args) > 1 {
			args = args[1:]
		}
		args = args[1:]
	}
	return args
}

func (s *scope) changeDirectory(args []word) {
	if args = skipOptions(args, ""); len(args) == 1 && args[0].isPlain() {
		s.cwd = s.absolute(args[0].text)
	} else {
		s.cwd = ""
	}
}

// absolute returns "" for a relative path in an unknown directory.
func (s *scope) absolute(name string) string {
	switch {
	case path.IsAbs(name):
		return path.Clean(name)
	case s.cwd == "" || name == "":
		return ""
	}
	return path.Join(s.cwd, name)
}

// read serves `find ... | while read f`.
func (s *scope) read(args, input []word) {
	for _, name := range skipOptions(args, "d") {
		s.variables[name.text], input = input, nil
	}
}

func (s *scope) shell(name string, args []word) {
	at := slices.IndexFunc(args, func(w word) bool {
		return strings.HasPrefix(w.text, "-") && !strings.HasPrefix(w.text, "--") && strings.Contains(w.text, "c")
	})
	if at < 0 || at+1 == len(args) || args[at+1].unknown {
		s.markUnknown("it runs a script", name,
			slices.ContainsFunc(args, func(w word) bool { return mentionsSetter(w.text) }))
		return
	}
	inner, positional := s.subshell(), args[at+2:]
	for i, arg := range positional[:min(len(positional), 10)] {
		inner.variables[string(rune('0'+i))] = []word{arg}
	}
	inner.variables["@"] = positional[min(1, len(positional)):]
	inner.line(args[at+1].text)
}

func (s *scope) xargs(args, input []word) {
	command, placeholder := skipOptions(args, "ILnPsdEa"), ""
	for i, option := range args[:len(args)-len(command)] {
		switch {
		case option.text == "-I" && i+1 < len(args):
			placeholder = args[i+1].text
		case option.text == "-i" || option.text == "--replace":
			placeholder = "{}"
		case strings.HasPrefix(option.text, "-I"):
			placeholder = option.text[2:]
		}
	}
	if len(input) == 0 {
		input = []word{{unknown: true}}
	}
	if placeholder != "" {
		s.run(substitute(command, placeholder, input), nil)
	} else if len(command) > 0 {
		s.run(slices.Concat(command, input), nil)
	}
}

// substitute puts files in the place of each placeholder.
func substitute(command []word, placeholder string, files []word) []word {
	var out []word
	for _, w := range command {
		if w.text == placeholder {
			out = append(out, files...)
		} else {
			w.unknown = w.unknown || strings.Contains(w.text, placeholder)
			out = append(out, w)
		}
	}
	return out
}
