package shell

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/text"
)

func TestAShellReadsBackTheWord(t *testing.T) {
	words := []string{"web1", "", "a b", "it's", `"$(id)"`, "`id`;*", "~root", "é", "a\nb", "-\x1b[2J%s\\", "\xff", "\ufeffweb1", "end\n"}
	for _, word := range words {
		program := "sh"
		if strings.HasSuffix(word, "\n") {
			program = "bash"
		}
		if _, err := exec.LookPath(program); err != nil {
			t.Skip(err)
		}
		line := POSIX.Command("printf", "%s", word)
		if out, err := exec.Command(program, "-c", line).Output(); err != nil || string(out) != word || text.HasHidden(line) {
			t.Errorf("%s gives %q, %v; want %q", line, out, err, word)
		}
	}
}
