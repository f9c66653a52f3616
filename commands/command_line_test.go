package commands

import (
	"context"
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/internal/finding"
)

// parseOnly takes a call as far as its command's Action, and reports whether it got there.
func parseOnly(words ...string) (c *call, ran bool, err error) {
	app := newApp()
	for _, command := range leafCommands(app.Commands) {
		command.Action = func(*cli.Context) error {
			ran = true
			return nil
		}
	}
	c = &call{commandLine: parseLine(app, words), ctx: context.Background(), streams: streams{out: io.Discard}}
	err = c.runCommand()
	return c, ran, err
}

func FuzzParseLine(f *testing.F) {
	f.Add("--json pki seed --id --force")
	f.Add("key fingerprint -q h --hash=md5 -- --odd")
	f.Add("help doctor - -= ---")
	f.Add("identity enroll --timeout soon -h")
	f.Fuzz(func(t *testing.T, words string) {
		c, ran, err := parseOnly(strings.Split(words, " ")...)
		// A pasted secret is reported like a missing file.
		isRefused := finding.IsInvalid(err) || err != nil && strings.Contains(err.Error(), "must name a file")
		if err != nil && (!isRefused || ran) || err == nil && ran == c.wantsHelp {
			t.Errorf("%q gives %+v, %v", words, c.commandLine, err)
		}
	})
}

func TestValuesAndArgumentsArriveAsTyped(t *testing.T) {
	c, _, err := parseOnly("-q", "access", "check", "help", "--group", " a,b ", "h", "--group=--c", "-1", "--quiet",
		"--user", "first", "--user", "-last", "--json=false", "--", "--json", "--")
	if err != nil {
		t.Fatal(err)
	}
	want := []any{[]string{"help", "h", "-1", "--json", "--"}, []string{" a,b ", "--c"}, "-last", true, false}
	got := []any{c.args, c.list(accessGroupFlag), c.text(accessUserFlag), c.has(quietFlag), c.has(jsonFlag)}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
