package commands

import (
	"embed"
	"io"
	"slices"
	"strings"
)

//go:embed completions
var completionScripts embed.FS

var shells = []string{"bash", "zsh", "fish", "powershell"}

func completionCommand() *command {
	return &command{
		name: "completion", summary: "Print a script that completes commands and flags",
		about: "SHELL is bash, zsh, fish or powershell. The .deb and .rpm install the first three.",
		examples: []example{
			{"bash; zsh alike, after compinit", "source <(nodetrust completion bash)"},
			{"fish", "nodetrust completion fish | source"},
			{"PowerShell", "nodetrust completion powershell | Out-String | Invoke-Expression"},
		},
		args: "SHELL", minArgs: 1, maxArgs: 1,
		run: func(c *call) (outcome, error) {
			if !slices.Contains(shells, c.args[0]) {
				return outcome{}, c.usageError("SHELL is one of %s%s", strings.Join(shells, ", "), suggest(c.args[0], shells, ""))
			}
			script, err := completionScripts.ReadFile("completions/" + c.args[0])
			return document(string(script)), err
		},
	}
}

// completeWord is how those scripts ask what may come next. It is no part of the interface.
const completeWord = "__complete"

// complete prints what can follow the words typed so far. kind is "flag" if the word
// being typed starts with a dash. When it prints nothing, the shell offers files.
func complete(kind string, typed []string, out io.Writer) exitCode {
	line, _ := parseLine(typed) // a line that is half typed is seldom valid
	var last flag
	if len(typed) > 0 && isFlag(typed[len(typed)-1]) {
		last, _ = findFlag(line.flags(), strings.TrimLeft(typed[len(typed)-1], "-"))
	}
	var candidates []string
	switch {
	case last.takesValue():
		candidates = last.choices
	case kind == "flag":
		for _, f := range line.flags() {
			candidates = append(candidates, "--"+f.name)
		}
	case line.command == nil:
		candidates = line.nextWords()
	case line.name() == "completion":
		candidates = shells
	}
	for _, candidate := range candidates {
		if _, err := io.WriteString(out, candidate+"\n"); err != nil {
			return exitUnknown
		}
	}
	return exitYes
}
