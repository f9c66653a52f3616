package commands

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/xrash/smetrics"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/text"
)

// commandLine is a parsed call. urfave/cli does not get to parse it:
// it stops at the first argument, splits values at commas, takes an argument "h" for
// help, and reports mistakes on standard output with exit codes that mean something else here.
type commandLine struct {
	// words are the command's name as far as it was given; command is nil until it is whole.
	words   []string
	command *command
	values  map[string][]string
	args    []string
}

func (l commandLine) name() string { return strings.Join(l.words, " ") }

func (l commandLine) has(f flag) bool { return len(l.values[f.name]) > 0 }

// text is the flag's last value, or its fallback.
func (l commandLine) text(f flag) string {
	if values := l.values[f.name]; len(values) > 0 {
		return values[len(values)-1]
	}
	return f.fallback
}

func (l commandLine) list(f flag) []string { return l.values[f.name] }

func (l commandLine) wantsHelp() bool { return l.has(helpFlag) }

func (l commandLine) usageError(format string, args ...any) error {
	return finding.Invalidf("%s; see %s --help", fmt.Sprintf(format, args...), strings.TrimSpace("nodetrust "+l.name()))
}

// exclusive refuses a call that gives more than one of the flags.
func (l commandLine) exclusive(flags ...flag) error {
	var given []string
	for _, f := range flags {
		if l.has(f) {
			given = append(given, "--"+f.name)
		}
	}
	if len(given) > 1 {
		return l.usageError("%s do not go together", text.Join(given))
	}
	return nil
}

func (l commandLine) flags() []flag {
	if l.command == nil {
		return commonFlags
	}
	return slices.Concat(l.command.flags, commonFlags)
}

// parseLine reads on after a mistake, so that --json also holds for the report of it.
func parseLine(args []string) (commandLine, error) {
	l := commandLine{values: map[string][]string{}}
	var first error
	for len(args) > 0 {
		word := args[0]
		args = args[1:]
		var err error
		switch {
		case word == "--":
			l.args, args = append(l.args, args...), nil
		case word == "--version" && len(l.words) == 0:
			err = l.addWord("version")
		case isFlag(word):
			args, err = l.addFlag(word, args)
		case l.command != nil:
			l.args = append(l.args, word)
		case word == "help":
			l.values[helpFlag.name] = []string{""}
		case first == nil:
			err = l.addWord(word)
		}
		first = cmp.Or(first, err)
	}
	if first != nil || l.wantsHelp() {
		return l, first
	}
	return l, l.validate()
}

// isFlag takes "-" for standard input and "-1" for a number.
func isFlag(word string) bool {
	return len(word) > 1 && word[0] == '-' && (word[1] < '0' || word[1] > '9')
}

// nextWords returns the words that can follow the ones given so far.
func (l commandLine) nextWords() []string {
	var words []string
	for _, g := range groups() {
		if g.name == l.name() {
			for _, c := range g.commands {
				words = append(words, strings.TrimPrefix(c.name, g.name+" "))
			}
		} else if len(l.words) == 0 {
			words = append(words, g.name)
		}
	}
	return words
}

func (l *commandLine) addWord(word string) error {
	candidates := l.nextWords()
	known := slices.Contains(candidates, word)
	if known {
		l.words = append(l.words, word)
	}
	for _, g := range groups() {
		for _, c := range g.commands {
			if c.name == l.name() {
				l.command = c
			} else if !known && strings.HasSuffix(c.name, " "+word) {
				return l.usageError("there is no command %q (did you mean %q?)", strings.TrimSpace(l.name()+" "+word), c.name)
			}
		}
	}
	if !known {
		return l.usageError("there is no command %q%s", strings.TrimSpace(l.name()+" "+word), suggest(word, candidates, ""))
	}
	return nil
}

// suggest names the candidate that word is a likely slip for.
func suggest(word string, candidates []string, prefix string) string {
	best, likeness := "", 0.8
	for _, candidate := range candidates {
		if score := smetrics.JaroWinkler(strings.ToLower(word), candidate, 0.7, 4); score > likeness {
			best, likeness = candidate, score
		}
	}
	if best == "" {
		return ""
	}
	return fmt.Sprintf(" (did you mean %q?)", prefix+best)
}

// addFlag records one flag, and returns the arguments that are left.
func (l *commandLine) addFlag(word string, rest []string) ([]string, error) {
	name, value, inline := strings.Cut(strings.TrimPrefix(word[1:], "-"), "=")
	f, ok := findFlag(l.flags(), name)
	switch {
	case !ok && isPasted(name):
		return rest, finding.Invalid(pastedError("an argument"))
	case !ok:
		var names []string
		for _, f := range l.flags() {
			names = append(names, f.name)
		}
		// The value is not repeated: it may be a secret.
		return rest, l.usageError("there is no flag --%s%s", name, suggest(name, names, "--"))
	case !f.takesValue():
		on, err := strconv.ParseBool(value)
		if inline && err != nil {
			return rest, l.usageError("--%s takes no value", f.name)
		}
		if l.values[f.name] = nil; on || !inline {
			l.values[f.name] = []string{""}
		}
		return rest, nil
	case !inline && len(rest) > 0 && strings.HasPrefix(rest[0], "-----") && f.takesPath():
		return rest[1:], finding.Invalid(pastedError("the value of --" + f.name))
	case !inline && (len(rest) == 0 || strings.HasPrefix(rest[0], "--")):
		return rest, l.usageError("--%s needs a value (an unset PowerShell variable vanishes from the command line)", f.name)
	case !inline:
		value, rest = rest[0], rest[1:]
	}
	if err := l.checkValue(f, value); err != nil {
		return rest, err
	}
	l.values[f.name] = append(l.values[f.name], value)
	return rest, nil
}

func (l commandLine) checkValue(f flag, value string) error {
	switch {
	case value == "" && !f.mayBeEmpty:
		return l.usageError("the value of --%s is empty", f.name)
	case len(f.choices) > 0 && !slices.Contains(f.choices, value):
		return l.usageError("--%s is one of %s, not %q%s", f.name, strings.Join(f.choices, ", "), value, suggest(value, f.choices, ""))
	case runtime.GOOS == "windows" && f.takesPath() && strings.Contains(value, `"`):
		return l.usageError("the path after --%s holds a quote: Windows PowerShell turns a final backslash into one, so leave that backslash out", f.name)
	}
	return nil
}

func (l commandLine) validate() error {
	c := l.command
	switch {
	case c == nil:
		return l.usageError("name a command: %s", strings.Join(l.nextWords(), ", "))
	case len(l.args) < c.minArgs:
		return l.usageError("%s needs %s", c.name, c.args)
	case c.maxArgs == 0 && len(l.args) > 0:
		return l.usageError("%s takes flags but no arguments", c.name)
	case c.maxArgs != manyArgs && len(l.args) > c.maxArgs:
		return l.usageError("%s takes %s, not %s", c.name, c.args, text.Count(len(l.args), "argument"))
	}
	for _, f := range c.flags {
		if f.required && !l.has(f) {
			return l.usageError("%s needs --%s", c.name, f.name)
		}
	}
	return l.refusePasted()
}
