package commands

import (
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"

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

// checkValue sees every value of a flag, where urfave/cli keeps only the last.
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
	return nil
}

// askForCommand is the Action of a call that names no command, or only a group.
func askForCommand(ctx *cli.Context) error {
	c := callOf(ctx)
	return c.usageError("name a command: %s", strings.Join(subcommandNames(c.command), ", "))
}

// checkArguments is every command's Before. ArgsUsage says how many arguments there may be:
// one for each word, where [WORD] may be left out and WORD... may repeat.
func checkArguments(ctx *cli.Context) error {
	c, usage := callOf(ctx), ctx.Command.ArgsUsage
	most := len(strings.Fields(usage))
	least := most - strings.Count(usage, "[")
	switch {
	case c.mistake != nil:
		return c.mistake
	case len(c.args) < least:
		return c.usageError("%s needs %s", c.name(), usage)
	case len(c.args) > 0 && most == 0:
		return c.usageError("%s takes flags but no arguments", c.name())
	case len(c.args) > most && !strings.Contains(usage, "..."):
		return c.usageError("%s takes %s, not %s", c.name(), usage, text.Count(len(c.args), "argument"))
	}
	return c.refusePasted()
}

// nameMissingFlag is every command's After, the only hook that urfave/cli runs when a required flag is missing.
func nameMissingFlag(ctx *cli.Context) error {
	c := callOf(ctx)
	for _, f := range ctx.Command.Flags {
		if isRequired(f) && !c.has(f) {
			c.noteMistake(c.usageError("%s needs --%s", c.name(), flagName(f)))
		}
	}
	return nil
}

// nameBadValue is every command's OnUsageError, for a value that is not of its flag's type. urfave/cli has
// dropped all the flags by then, so the call starts again without that one, to be reported as the others ask.
func nameBadValue(ctx *cli.Context, err error, _ bool) error {
	c := ctx.Context.Value(callKey{}).(*call)
	// The error ends as in "for flag -timeout: parse error". It also quotes the value, which may be a secret.
	match := regexp.MustCompile(` -([a-z0-9-]+): [a-z ]+$`).FindStringSubmatch(err.Error())
	if match == nil {
		return finding.Invalid(err)
	}
	f := findFlag(c.command, match[1])
	wanted := "a valid " + valueName(f)
	if _, ok := f.(*cli.DurationFlag); ok {
		wanted = "a time such as 10s or 5m"
	}
	c.noteMistake(c.usageError("--%s takes %s", flagName(f), wanted))
	c.flagWords = c.flagWordsWithout(flagName(f))
	return ctx.App.RunContext(ctx.Context, c.argv())
}
