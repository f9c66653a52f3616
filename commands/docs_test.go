package commands

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig"
)

func readCheckout(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(testrig.Checkout(name))
	machinetest.Must(t, err)
	return string(data)
}

// Each console block of the README is run. The lines that it shows must appear in that
// order, where "..." stands for the rest of a line.
func TestTheREADMEsExamples(t *testing.T) {
	machinetest.NeedUnix(t)
	blocks := regexp.MustCompile("(?s)```console\n(.*?)```").FindAllStringSubmatch(readCheckout(t, "README.md"), -1)
	if len(blocks) == 0 {
		t.Fatal("the README has no examples")
	}
	for _, block := range blocks {
		script, shown := "exec 2>&1\n", "(?m)"
		for line := range strings.Lines(block[1]) {
			if command, ok := strings.CutPrefix(line, "$ "); ok {
				script += command
			} else {
				shown += "^" + strings.ReplaceAll(regexp.QuoteMeta(line), `\.\.\.`, ".*") + "(?s:.*)"
			}
		}
		command := exec.Command("sh", "-c", script)
		command.Dir = machinetest.Disk(t, machinetest.Files{
			"fixtures": "-> " + testrig.Checkout("fixtures"),
			"scripts":  "-> " + testrig.Checkout("scripts"),
		})
		if result := testrig.Run(t, command); !regexp.MustCompile(shown).MatchString(result.Stdout) {
			t.Errorf("the README shows\n%s\nand it gives\n%s", block[1], result.Stdout)
		}
	}
}

func TestTheDemoNamesAndClearsEachFailure(t *testing.T) {
	machinetest.NeedUnix(t)
	demo := testrig.Run(t, exec.Command(testrig.Checkout("scripts/demo.sh"))).Exits(0)
	before, _, _ := strings.Cut(demo.Stdout, "=== Two of them")
	_, after, _ := strings.Cut(demo.Stdout, "=== What is left")
	after, _, _ = strings.Cut(after, "=== Taking")
	demo.Says("Run 1 has been undone")
	for id, stays := range map[string]bool{
		"identity.name": false, "salt.pki.split": false, "salt.denied.same-key": false,
		"ownership.unreadable": false, "access.syndic.unknown": true,
	} {
		if !strings.Contains(before, "error "+id) || strings.Contains(after, id) != stays {
			t.Errorf("%s: doctor said\n%s\nand then\n%s", id, before, after)
		}
	}
}

func TestEveryExampleInTheHelpUsesItsCommandsOwnFlags(t *testing.T) {
	flagInExample := regexp.MustCompile(` --([a-z-]+)`)
	for name, command := range leafCommands(newApp().Commands) {
		about, examples, _ := strings.Cut(command.Description, examplesHeading)
		if examples == "" || about == "" {
			t.Errorf("%s has no examples, or no description", name)
		}
		for line := range strings.Lines(examples) {
			_, call, _ := strings.Cut(line, "nodetrust "+name)
			call, _, _ = strings.Cut(call, "' ")
			for _, match := range flagInExample.FindAllStringSubmatch(call, -1) {
				if findFlag(command, match[1]) == nil {
					t.Errorf("%s has no flag --%s", name, match[1])
				}
			}
		}
	}
}

func TestEveryFlagThatTakesAValueNamesIt(t *testing.T) {
	for name, command := range leafCommands(newApp().Commands) {
		for _, f := range command.Flags {
			if takesValue(f) && valueName(f) == "" {
				t.Errorf("the usage of %s --%s has no `NAME` in backquotes", name, flagName(f))
			}
		}
	}
}
