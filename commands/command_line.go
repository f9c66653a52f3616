package commands

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"
)

// commandLine is a call's words, sorted for urfave/cli. That reads flags only between a command's name
// and its first argument, and stops at the first mistake, where --json may be still to come.
type commandLine struct {
	app *cli.App
	// path is the command's name as far as it was given, and command is the command or group that it names.
	path    []string
	command *cli.Command
	// flagWords each have the form --name=value.
	flagWords, argumentWords []string
	wantsHelp                bool
	// mistake is the first one in the call. The words at fault are left out, so that the rest still parse.
	mistake error
}

func sortWords(app *cli.App, words []string) commandLine {
	l := commandLine{app: app, command: &cli.Command{Flags: app.Flags, Subcommands: app.Commands}}
	for len(words) > 0 {
		word := words[0]
		words = words[1:]
		switch {
		case word == "--":
			l.argumentWords, words = append(l.argumentWords, words...), nil
		case word == "--version" && len(l.path) == 0:
			l.enterCommand("version")
		case isFlag(word):
			words = l.takeFlag(word, words)
		case !l.isAtGroup():
			l.argumentWords = append(l.argumentWords, word)
		case word == "help":
			l.wantsHelp = true
		case l.mistake == nil:
			l.enterCommand(word)
		}
	}
	return l
}

// argv is the line in the order that urfave/cli reads.
func (l *commandLine) argv() []string {
	argv := slices.Concat([]string{"nodetrust"}, l.path, l.flagWords)
	switch {
	case l.wantsHelp && l.mistake == nil:
		return append(argv, "--help")
	case l.isAtGroup():
		return argv
	}
	return slices.Concat(argv, []string{"--"}, l.argumentWords)
}

func (l *commandLine) name() string { return strings.Join(l.path, " ") }

func (l *commandLine) isAtGroup() bool { return len(l.command.Subcommands) > 0 }

func (l *commandLine) noteMistake(err error) { l.mistake = cmp.Or(l.mistake, err) }

// isFlag takes "-" for standard input and "-1" for a number.
func isFlag(word string) bool {
	return len(word) > 1 && word[0] == '-' && (word[1] < '0' || word[1] > '9')
}

func (l *commandLine) enterCommand(word string) {
	if command := l.command.Command(word); command != nil {
		l.path, l.command = append(l.path, word), command
	} else {
		l.noteMistake(l.unknownCommandError(word))
	}
}

// takeFlag sets a flag aside with its value, and returns the words that are left.
func (l *commandLine) takeFlag(word string, rest []string) []string {
	name, value, hasValue := strings.Cut(strings.TrimPrefix(word[1:], "-"), "=")
	f := findFlag(l.command, name)
	switch {
	case f == nil:
		l.noteMistake(l.unknownFlagError(name))
		return rest
	case hasValue:
	case !takesValue(f):
		value = "true"
	case len(rest) == 0 || strings.HasPrefix(rest[0], "--"):
		l.noteMistake(l.missingValueError(f, rest))
		return rest
	default:
		value, rest = rest[0], rest[1:]
	}
	switch err := l.checkValue(f, value); {
	case err != nil:
		l.noteMistake(err)
	case f == cli.HelpFlag:
		l.wantsHelp, _ = strconv.ParseBool(value) // checkValue has tried it
	default:
		l.flagWords = append(l.flagWords, "--"+flagName(f)+"="+value)
	}
	return rest
}

func (l *commandLine) timesGiven(f cli.Flag) int {
	return len(l.flagWords) - len(l.flagWordsWithout(flagName(f)))
}

func (l *commandLine) flagWordsWithout(name string) []string {
	isThatFlag := func(word string) bool { return strings.HasPrefix(word, "--"+name+"=") }
	return slices.DeleteFunc(slices.Clone(l.flagWords), isThatFlag)
}
