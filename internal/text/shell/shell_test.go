package shell

import (
	"os/exec"
	"testing"

	"github.com/nodetrust/nodetrust/internal/text"
)

func TestAShellReadsBackTheWord(t *testing.T) {
	words := []string{"web1", "", "a b", "it's", `"$(id)"`, "`id`;*", "~root", "é", "a\nb", "-\x1b[2J%s\\", "\xff",
		"\ufeffweb1", "end\n"}
	words = append(words, "\n", "two\n\n", "x;touch MARK")
	for _, program := range []string{"sh", "dash", "bash"} {
		t.Run(program, func(t *testing.T) {
			if _, err := exec.LookPath(program); err != nil {
				t.Skip(err)
			}
			for _, word := range words {
				line := POSIX.Command("printf", "%s", word)
				if out, err := exec.Command(program, "-c", line).Output(); err != nil || string(out) != word ||
					text.HasHidden(line) {
					t.Errorf("%s gives %q, %v; want %q", line, out, err, word)
				}
			}
		})
	}
}

func TestNoValueIsTakenForAFlag(t *testing.T) {
	start := POSIX.Call("nodetrust", "fix").LastFlag("root", "/mnt")
	for want, call := range map[string]Call{
		"nodetrust fix --id web1 --root /mnt":       start.Flag("id", "web1").Flag("unset", "").Switch("off", false),
		"nodetrust fix --id=--force --root /mnt":    start.Flag("id", "--force"),
		"nodetrust fix 'a b' --deep --root /mnt":    start.Args("a b").Switch("deep", true),
		"nodetrust fix a --root /mnt -- -rf second": start.Args("a", "-rf", "second"),
	} {
		if got := call.String(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
