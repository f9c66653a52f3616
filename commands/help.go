package commands

import (
	"io"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/internal/lists"
)

// appHelpTemplate lists every command, where urfave/cli's own would list only the groups.
// Groups and commands use urfave/cli's templates.
const appHelpTemplate = `NAME:
   {{.Name}} - {{.Usage}}

USAGE:
   {{.UsageText}}

DESCRIPTION:
   {{wrap .Description 3}}

COMMANDS:
{{- range $parent := .VisibleCommands}}
{{- range .VisibleCommands}}
   {{$parent.Name}} {{.Name}}{{"\t"}}{{.Usage}}
{{- else}}
   {{.Name}}{{"\t"}}{{.Usage}}
{{- end}}
{{- end}}

Add --help to a command for its flags and worked examples.
`

// example is a command line with a sentence that says what it is for.
type example struct{ purpose, line string }

const examplesHeading = "\n\nExamples:\n"

// describe makes a command's Description. about is a few sentences, wrapped by hand, that say
// what the exit codes mean.
func describe(about string, examples ...example) string {
	paragraphs := lists.Map(examples, func(e example) string { return "  # " + e.purpose + "\n  " + e.line })
	return about + examplesHeading + strings.Join(paragraphs, "\n\n")
}

func synopsis(fullName string, command *cli.Command) string {
	words := []string{fullName}
	for _, f := range command.Flags {
		if isRequired(f) {
			words = append(words, flagSpelling(f))
		}
	}
	return strings.TrimSpace(strings.Join(append(words, "[flags]", command.ArgsUsage), " "))
}

// flagHelpLine replaces urfave/cli's, which gives every switch "(default: false)" and spells a list's name twice.
func flagHelpLine(f cli.Flag) string { return flagSpelling(f) + "\t" + flagExplanation(f) }

// flagSpelling is the flag's names with what it takes: "--quiet, -q", "--out FILE".
func flagSpelling(f cli.Flag) string { return cli.FlagNamePrefixer(f.Names(), valueName(f)) }

func flagExplanation(f cli.Flag) string {
	documented := f.(cli.DocGenerationFlag)
	explanation := strings.ReplaceAll(documented.GetUsage(), "`", "")
	if value := strings.Trim(documented.GetDefaultText(), `"`); takesValue(f) && value != "" {
		explanation += " (default: " + value + ")"
	}
	if repeats(f) {
		explanation += "; may repeat"
	}
	return explanation
}

func (c *call) showHelp() error {
	var help strings.Builder
	c.app.Writer = &help
	if err := c.app.Run(slices.Concat([]string{c.app.Name}, c.path, []string{"--help"})); err != nil {
		return err
	}
	_, err := io.WriteString(c.streams.out, fitHelp(help.String(), c.streams.width))
	return err
}

// fitHelp wraps help to a terminal's width, and leaves it as it is for a width of 0. The synopsis and
// the examples are never wrapped, since they are commands.
func fitHelp(help string, width int) string {
	if width == 0 {
		return help
	}
	p, heading, sentences := printer{width: width}, "", ""
	for line := range strings.Lines(help) {
		line = strings.TrimRight(line, " \n")
		words := strings.TrimLeft(line, " ")
		indent := line[:len(line)-len(words)]
		_, explanation, isTable := strings.Cut(words, "  ")
		switch {
		case indent == "" && strings.HasSuffix(words, ":") || words == strings.TrimSpace(examplesHeading):
			heading = words
			p.line("%s", line)
		case heading == "USAGE:" || heading == strings.TrimSpace(examplesHeading) || words == "":
			p.line("%s", line)
		case isTable:
			explanation = strings.TrimLeft(explanation, " ")
			p.prose(strings.TrimSuffix(line, explanation), explanation)
		case heading == "DESCRIPTION:" && !strings.HasSuffix(words, "."):
			sentences += words + " "
		default:
			p.prose(indent, sentences+words)
			sentences = ""
		}
	}
	return p.String()
}
