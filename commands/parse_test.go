package commands

import (
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/finding"
)

func FuzzParseLine(f *testing.F) {
	f.Add("--json pki seed --id --force")
	f.Add("key fingerprint -q h --hash=md5 -- --odd")
	f.Add("help doctor - -= ---")
	f.Fuzz(func(t *testing.T, words string) {
		line, err := parseLine(strings.Split(words, " "))
		if err != nil && !finding.IsInvalid(err) || err == nil && line.command == nil && !line.wantsHelp() {
			t.Errorf("%q gives %+v, %v", words, line, err)
		}
	})
}
