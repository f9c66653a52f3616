package commands

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"
)

// commandLine is a call's words, parsed. urfave/cli declares the commands and prints their help, but does not parse:
// it reads flags only before the first argument, and stops at the first mistake, where --json may be still to come.
type commandLine struct {
	app *cli.App
	// path is the command's name as far as it was given, and command is the command or group that it names.
	path    []string
	command *cli.Command
	// values holds every sound value of each flag that was given, by the flag's name.
	values    map[string][]string
	args      []string
	wantsHelp bool
	// mistake is the first one in the call. The words after it are still read.
	mistake error
}

func parseLine(app *cli.App, words []string) commandLine {
	l := commandLine{
		app: app, command: &cli.Command{Flags: app.Flags, Subcommands: app.Commands}, values: map[string][]string{},
	}
	for len(words) > 0 {
		word := words[0]
		words = words[1:]
		switch {
		case word == "--":
			l.args, words = append(l.args, words...), nil
		case word == "--version" && len(l.path) == 0:
			l.enterCommand("version")
		case isFlag(word):
			words = l.takeFlag(word, words)
		case !l.isAtGroup():
			l.args = append(l.args, word)
		case word == "help":
			l.wantsHelp = true
		case l.mistake == nil:
			l.enterCommand(word)
		}
	}
	l.wantsHelp = l.wantsHelp || l.has(cli.HelpFlag)
	return l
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

// takeFlag reads a flag with its value, and returns the words that are left.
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
	if err := l.checkValue(f, value); err != nil {
		l.noteMistake(err)
	} else {
		l.values[flagName(f)] = append(l.values[flagName(f)], value)
	}
	return rest
}

func (l *commandLine) timesGiven(f cli.Flag) int { return len(l.values[flagName(f)]) }

// has reports whether a flag was given, and for a switch whether it is on.
// Any flag may be asked for: one that the command does not take is absent and empty.
func (l *commandLine) has(f cli.Flag) bool {
	if f == nil || l.timesGiven(f) == 0 {
		return false
	}
	isOn, _ := strconv.ParseBool(l.text(f))
	return isOn || takesValue(f)
}

// text is the flag's last value, or its default.
func (l *commandLine) text(f cli.Flag) string {
	if values := l.values[flagName(f)]; len(values) > 0 {
		return values[len(values)-1]
	}
	if own, ok := findFlag(l.command, flagName(f)).(cli.DocGenerationFlag); ok {
		return own.GetValue()
	}
	return ""
}

// list is every value of a flag that repeats, or the given value of any other.
func (l *commandLine) list(f cli.Flag) []string {
	if !repeats(f) && l.has(f) {
		return []string{l.text(f)}
	}
	return slices.Clone(l.values[flagName(f)])
}

func (l *commandLine) duration(f *cli.DurationFlag) time.Duration {
	duration, _ := time.ParseDuration(l.text(f)) // checkValue has tried it
	return duration
}

func (l *commandLine) number(f *cli.UintFlag) uint {
	number, _ := strconv.ParseUint(l.text(f), 0, 0) // checkValue has tried it
	return uint(number)
}
