package commands

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/internal/lists"
)

// allowedValues are the only values that a flag allows. urfave/cli has no such flag of its own.
type allowedValues []string

func (v allowedValues) allowed() []string { return v }

type choiceFlag struct {
	*cli.StringFlag
	allowedValues
}

type choiceListFlag struct {
	*cli.StringSliceFlag
	allowedValues
}

// oneOf limits a flag to the given values, and adds them to its usage.
func oneOf[S ~string](f *cli.StringFlag, values ...S) *choiceFlag {
	allowed := choices(values...)
	f.Usage += ": " + strings.Join(allowed, ", ")
	return &choiceFlag{f, allowed}
}

// anyOf is oneOf for a flag that repeats.
func anyOf[S ~string](f *cli.StringSliceFlag, values ...S) *choiceListFlag {
	allowed := choices(values...)
	f.Usage += ": " + strings.Join(allowed, ", ")
	return &choiceListFlag{f, allowed}
}

// choices spells the values of a named type.
func choices[S ~string](values ...S) []string { return lists.Convert[string](values) }

func choicesOf(f cli.Flag) []string {
	if limited, ok := f.(interface{ allowed() []string }); ok {
		return limited.allowed()
	}
	return nil
}

func flagName(f cli.Flag) string { return f.Names()[0] }

func flagNames(command *cli.Command) []string { return lists.Map(command.Flags, flagName) }

// findFlag returns nil if the command has no flag of that name or alias.
func findFlag(command *cli.Command, name string) cli.Flag {
	found, _ := lists.Find(command.Flags, func(f cli.Flag) bool { return slices.Contains(f.Names(), name) })
	return found
}

func takesValue(f cli.Flag) bool { return f.(cli.DocGenerationFlag).TakesValue() }

// valueName is the word in backquotes in a flag's usage, such as FILE.
func valueName(f cli.Flag) string {
	_, rest, _ := strings.Cut(f.(cli.DocGenerationFlag).GetUsage(), "`")
	name, _, _ := strings.Cut(rest, "`")
	return name
}

func takesPath(f cli.Flag) bool { return valueName(f) == "FILE" || valueName(f) == "DIR" }

func repeats(f cli.Flag) bool {
	list, ok := f.(cli.DocGenerationSliceFlag)
	return ok && list.IsSliceFlag()
}

func isRequired(f cli.Flag) bool { return f.(cli.RequiredFlag).IsRequired() }
