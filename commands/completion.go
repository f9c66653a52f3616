package commands

import (
	"embed"
	"io"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/internal/lists"
)

//go:embed completions
var completionScripts embed.FS

var shells = []string{"bash", "zsh", "fish", "powershell"}

func completionCommand() *cli.Command {
	return &cli.Command{
		Name:  "completion",
		Usage: "Print a script that completes commands and flags",
		Description: describe(
			"SHELL is bash, zsh, fish or powershell. The .deb and .rpm install the first three.",
			example{"bash (for zsh, do the same after compinit)", "source <(nodetrust completion bash)"},
			example{"fish", "nodetrust completion fish | source"},
			example{"PowerShell", "nodetrust completion powershell | Out-String | Invoke-Expression"},
		),
		ArgsUsage: "SHELL",
		Action: action(func(c *call) (outcome, error) {
			if !slices.Contains(shells, c.args[0]) {
				return outcome{}, c.usageError("SHELL must be one of %s%s",
					strings.Join(shells, ", "), suggest(c.args[0], shells, ""))
			}
			script, err := completionScripts.ReadFile("completions/" + c.args[0])
			return documentOutcome(string(script)), err
		}),
	}
}

// completeWord is how those scripts ask what may come next. It is no part of the interface.
const completeWord = "__complete"

// complete prints what can follow the words typed so far. kind is "flag" if the word
// being typed starts with a dash. When it prints nothing, the shell offers files.
func complete(app *cli.App, kind string, typed []string, out io.Writer) exitCode {
	line := parseLine(app, typed) // its mistake is of no account, since a half-typed line is seldom valid
	var last cli.Flag
	if len(typed) > 0 && isFlag(typed[len(typed)-1]) {
		last = findFlag(line.command, strings.TrimLeft(typed[len(typed)-1], "-"))
	}
	var candidates []string
	switch {
	case last != nil && takesValue(last):
		candidates = choicesOf(last)
	case kind == "flag":
		candidates = lists.Map(flagNames(line.command), func(name string) string { return "--" + name })
	case line.name() == "completion":
		candidates = shells
	default:
		candidates = subcommandNames(line.command)
	}
	for _, candidate := range candidates {
		if _, err := io.WriteString(out, candidate+"\n"); err != nil {
			return exitUnknown
		}
	}
	return exitYes
}
