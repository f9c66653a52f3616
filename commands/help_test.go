package commands

import (
	"slices"
	"strings"
	"testing"
)

func TestHelpFitsATerminalAndKeepsEveryWord(t *testing.T) {
	const width = 70
	help := func(name string, width int) string {
		var out strings.Builder
		if exit := run(append(strings.Fields(name), "--help"), streams{out: &out, width: width}); exit != exitYes {
			t.Fatalf("the help of %q gives exit %d", name, exit)
		}
		return out.String()
	}
	names := []string{"", "pki"}
	for name := range leafCommands(newApp().Commands) {
		names = append(names, name)
	}
	for _, name := range names {
		piped, fitted := help(name, 0), help(name, width)
		if !slices.Equal(strings.Fields(piped), strings.Fields(fitted)) {
			t.Errorf("the help of %q has other words on a terminal:\n%s", name, fitted)
		}
		_, examples, _ := strings.Cut(piped, "Examples:")
		examples, _, _ = strings.Cut(examples, "OPTIONS:")
		if !strings.Contains(fitted, examples) {
			t.Errorf("an example of %q is wrapped:\n%s", name, fitted)
		}
		for line := range strings.Lines(strings.Replace(fitted, examples, "\n", 1)) {
			if len(line) > width && !strings.Contains(line, "[flags]") {
				t.Errorf("the help of %q has the long line %q", name, line)
			}
		}
	}
}
