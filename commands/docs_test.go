package commands

import (
	"cmp"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig"
)

var (
	codeBlock  = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```")
	hostPrompt = regexp.MustCompile(`(?m)^[\w.-]+# `)
)

func readCheckout(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(testrig.Checkout(name))
	machinetest.Must(t, err)
	return strings.ReplaceAll(string(data), "\r\n", "\n")
}

// manual is the text of the README and of each page in docs, by its path in the checkout.
func manual(t *testing.T) map[string]string {
	t.Helper()
	names, err := fs.Glob(os.DirFS(testrig.Checkout("")), "docs/*.md")
	if err != nil || len(names) == 0 {
		t.Fatalf("found no pages in docs: %v", err)
	}
	pages := map[string]string{}
	for _, name := range append(names, "README.md") {
		pages[name] = readCheckout(t, name)
	}
	return pages
}

// Each console block is run in a directory of its own. The lines that it shows must appear in that order,
// where "..." stands for any text within a line. Blocks whose prompts name a host need real hosts.
func TestTheManualsExamples(t *testing.T) {
	machinetest.NeedUnix(t)
	examples := 0
	for name, page := range manual(t) {
		for _, block := range codeBlock.FindAllStringSubmatch(page, -1) {
			language, transcript := block[1], block[2]
			if language == "console" && !hostPrompt.MatchString(transcript) {
				examples++
				t.Run(name, func(t *testing.T) { replayExample(t, transcript) })
			}
		}
	}
	if examples == 0 {
		t.Error("the manual has no examples")
	}
}

func replayExample(t *testing.T, transcript string) {
	t.Parallel()
	script, shown := "exec 2>&1\n", "(?m)"
	for line := range strings.Lines(transcript) {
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
		t.Errorf("the page shows\n%s\nand it gives\n%s", transcript, result.Stdout)
	}
}

// The script is written for a running machine. Two shell functions point it, unedited, at a demo disk.
func TestTheReadmesScript(t *testing.T) {
	machinetest.NeedUnix(t)
	const onTheDisk = `"$1" .
		disk=$PWD/web1
		nodetrust() { command nodetrust "$@" --root "$disk"; }
		cd() { command cd "$disk$1"; }
		export CONJUR_KEY=1inventedkey
	`
	script := regexp.MustCompile("(?ms)^#!/bin/sh$.*?^```").FindString(readCheckout(t, "README.md"))
	command := exec.Command("sh", "-c", onTheDisk+strings.TrimSuffix(script, "```"),
		"sh", testrig.Checkout("scripts/demo-machine.sh"))
	command.Dir = t.TempDir()
	testrig.Run(t, command).Exits(0).Says("same key", "\n27:1a:a7:39:", "\nhost/web1\n")
}

func TestTheManualsCommandLinesUseCommandsAndFlagsThatExist(t *testing.T) {
	const (
		// What comes before a command in sh, PowerShell or a manifest, or in nodetrust's advice.
		commandStart = `(?m)(?:^ *|[$#>|;&:=] +|['"(]|sudo |ssh \S+ )(?:\S*/bin/)?`
		word         = `'[^'\n]*'|"[^"\n]*"|[^\s|#>;&'")]+`
	)
	call := regexp.MustCompile(commandStart + `nodetrust(?:\.exe)?((?: +(?:` + word + `))+)`)
	wordPattern, app, calls := regexp.MustCompile(word), newApp(), 0
	for name, page := range manual(t) {
		for _, block := range codeBlock.FindAllStringSubmatch(page, -1) {
			// A manifest may give a command as an array of its words.
			code := strings.ReplaceAll(block[2], "', '", " ")
			for _, match := range call.FindAllStringSubmatch(code, -1) {
				calls++
				words := wordPattern.FindAllString(match[1], -1)
				for i := range words {
					words[i] = strings.Trim(words[i], `'"`)
				}
				if line := parseLine(app, words); line.mistake != nil {
					t.Errorf("%s: nodetrust%s: %v", name, match[1], line.mistake)
				}
			}
		}
	}
	if calls == 0 {
		t.Error("the manual has no command lines")
	}
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	link, pages := regexp.MustCompile(`\]\(([^):]+)\)`), manual(t)
	for _, name := range []string{"CHANGELOG.md", "CONTRIBUTING.md", "SECURITY.md"} {
		pages[name] = readCheckout(t, name)
	}
	for name, page := range pages {
		for _, match := range link.FindAllStringSubmatch(codeBlock.ReplaceAllString(page, ""), -1) {
			file, anchor, _ := strings.Cut(match[1], "#")
			target := path.Join(path.Dir(name), cmp.Or(file, path.Base(name)))
			if _, err := os.Stat(testrig.Checkout(target)); err != nil {
				t.Errorf("%s links to %s: %v", name, match[1], err)
			} else if anchor != "" && !slices.Contains(anchors(readCheckout(t, target)), anchor) {
				t.Errorf("%s links to %s, but %s has no such heading", name, match[1], target)
			}
		}
	}
}

// anchors are those that GitHub makes from a page's headings.
func anchors(page string) []string {
	heading, punctuation := regexp.MustCompile(`(?m)^#+ (.*)`), regexp.MustCompile(`[^\w -]`)
	var all []string
	for _, match := range heading.FindAllStringSubmatch(codeBlock.ReplaceAllString(page, ""), -1) {
		all = append(all, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return all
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
