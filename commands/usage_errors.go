package commands

import (
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"
	"github.com/xrash/smetrics"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/text"
)

func (l *commandLine) usageError(format string, args ...any) error {
	command := strings.TrimSpace("nodetrust " + l.name())
	return finding.Invalidf("%s; see %s --help", fmt.Sprintf(format, args...), command)
}

// suggest names the candidate that word is a likely slip for. urfave/cli's own names one however far off it is.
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

func (l *commandLine) unknownCommandError(word string) error {
	given := strings.TrimSpace(l.name() + " " + word)
	for name := range leafCommands(l.app.Commands) {
		if strings.HasSuffix(name, " "+word) {
			return l.usageError("there is no command %q (did you mean %q?)", given, name)
		}
	}
	return l.usageError("there is no command %q%s", given, suggest(word, subcommandNames(l.command), ""))
}

// unknownFlagError does not repeat the flag's value, which may be a secret.
func (l *commandLine) unknownFlagError(name string) error {
	if isPasted(name) {
		return finding.Invalid(pastedError("an argument"))
	}
	return l.usageError("there is no flag --%s%s", name, suggest(name, flagNames(l.command), "--"))
}

func (l *commandLine) missingValueError(f cli.Flag, following []string) error {
	if len(following) > 0 && strings.HasPrefix(following[0], "-----") && takesPath(f) {
		return finding.Invalid(pastedError("the value of --" + flagName(f)))
	}
	return l.usageError("--%s needs a value (an unset PowerShell variable vanishes from the command line)", flagName(f))
}

// checkValue quotes a value only if the flag has choices, since any other may be a secret.
func (l *commandLine) checkValue(f cli.Flag, value string) error {
	name, choices := flagName(f), choicesOf(f)
	switch {
	case !takesValue(f):
		if _, err := strconv.ParseBool(value); err != nil {
			return l.usageError("--%s takes no value", name)
		}
	// An empty value is most often a variable that was never set, but Salt has a meaning for an empty target.
	case value == "" && f != accessTargetFlag:
		return l.usageError("the value of --%s is empty", name)
	case len(choices) > 0 && !slices.Contains(choices, value):
		return l.usageError("--%s must be one of %s, not %q%s",
			name, strings.Join(choices, ", "), value, suggest(value, choices, ""))
	case runtime.GOOS == "windows" && takesPath(f) && strings.Contains(value, `"`):
		return l.usageError("the path after --%s contains a quote. Windows PowerShell turns a final backslash into a "+
			"quote, so leave that backslash out", name)
	}
	switch f.(type) {
	case *cli.DurationFlag:
		if _, err := time.ParseDuration(value); err != nil {
			return l.usageError("--%s takes a time such as 10s or 5m", name)
		}
	case *cli.UintFlag:
		if _, err := strconv.ParseUint(value, 0, 0); err != nil {
			return l.usageError("--%s takes a valid %s", name, valueName(f))
		}
	}
	return nil
}

// checkComplete refuses a line that names no command, lacks a required flag, or has the wrong number of arguments.
// ArgsUsage says how many there may be: one for each word, where [WORD] may be left out and WORD... may repeat.
func (l *commandLine) checkComplete() error {
	for _, f := range l.command.Flags {
		if isRequired(f) && !l.has(f) {
			return l.usageError("%s needs --%s", l.name(), flagName(f))
		}
	}
	usage := l.command.ArgsUsage
	most := len(strings.Fields(usage))
	least := most - strings.Count(usage, "[")
	switch {
	case l.isAtGroup():
		return l.usageError("name a command: %s", strings.Join(subcommandNames(l.command), ", "))
	case len(l.args) < least:
		return l.usageError("%s needs %s", l.name(), usage)
	case len(l.args) > 0 && most == 0:
		return l.usageError("%s takes flags but no arguments", l.name())
	case len(l.args) > most && !strings.Contains(usage, "..."):
		return l.usageError("%s takes %s, not %s", l.name(), usage, text.Count(len(l.args), "argument"))
	}
	return nil
}
