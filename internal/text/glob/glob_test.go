package glob

import (
	"path"
	"strings"
	"testing"
)

// The expected values are those of Python's fnmatch.fnmatchcase.
func TestMatch(t *testing.T) {
	for _, c := range []struct {
		pattern, name string
		want          bool
	}{
		{"", "", true}, {"*", "", true}, {"?", "", false}, {"web*", "Web1", false}, {"*", "a/b\nc", true},
		{"?", "é", true},
		{"*a*b", "aabab", true}, {"*a*b", "aaba", false}, {"web[12]", "web2", true}, {"web[!1]", "web1", false},
		{"web[^1]", "web1", true}, {"web[^1]", "web^", true}, {"[a-c]", "b", true}, {"[c-a]", "b", false},
		{"[!c-a]", "b", true},
		{"[a-]", "-", true}, {"[]]", "]", true}, {"[!]]", "a", true}, {"db[", "db[", true}, {"[]", "[]", true},
		{"[!]", "[!]", true},
		{`\*`, `\a`, true}, {`\*`, "*", false}, {"{a,b}", "a", false}, {"[*]", "a", false},
		{strings.Repeat("*a", 200) + "b", strings.Repeat("a", 2000), false},
	} {
		if got := Match(c.pattern, c.name); got != c.want {
			t.Errorf("Match(%q, %q) is %v", c.pattern, c.name, got)
		}
	}
}

// FuzzMatch compares with Go's own globs where the two dialects agree.
func FuzzMatch(f *testing.F) {
	f.Add("*a?b*", "xaybz")
	f.Add("[!a-", "[!a-")
	f.Fuzz(func(t *testing.T, pattern, name string) {
		got := Match(pattern, name)
		if strings.ContainsFunc(pattern+name, func(r rune) bool { return r > '~' || strings.ContainsRune(`[\/`, r) }) {
			return
		}
		if want, _ := path.Match(pattern, name); got != want {
			t.Fatalf("Match(%q, %q) is %v", pattern, name, got)
		}
	})
}

func TestALiteralMatchesItsOwnNameAlone(t *testing.T) {
	names := []string{"web1", "web*", "web?", "web[1]", "-rf", "a b", " web1", "é", "[", "]", "*"}
	for _, name := range names {
		for _, other := range names {
			if got := Match(Literal(name), other); got != (name == other) {
				t.Errorf("%q against %q gives %t", Literal(name), other, got)
			}
		}
	}
}
