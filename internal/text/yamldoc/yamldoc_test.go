package yamldoc

import (
	"strings"
	"testing"
)

func TestAnErrorGivesTheLineAndTheCause(t *testing.T) {
	for document, want := range map[string]string{
		"a: 1\nb: caf\xe9\n":            "f: line 2: it has a byte that is not UTF-8",
		"a: 1\nb: *tulip\n":             "f: line 2: a value that starts with *",
		"a: 1\nb: \x00\n":               "f: line 2: control characters",
		"a: 1\n---\nb: 2\n":             "f: line 2: a second document",
		"a:\n\tb: 2\n":                  "has tabs",
		"# top\n\ufeffa: 1\nb: 2\nc: [": "line 2 starts with a byte order mark",
	} {
		_, othersErr := Parse("f", []byte(document))
		_, ownErr := ParseOwn("f", []byte(document))
		for _, err := range []error{othersErr, ownErr} {
			if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "tulip") {
				t.Errorf("%q gives %v, want %q", document, err, want)
			}
		}
	}
}

func TestParseReadsWhatLibYAMLReads(t *testing.T) {
	for document, want := range map[string]string{
		"%YAML 1.2\n---\na: x":              "x",
		"# top\r\n%YAML 1.2\r\n---\r\na: x": "x",
		"a: '\n%YAML 1.2'":                  " %YAML 1.2",
		"{a: web?}":                         "web?",
		`a: "a\/b"`:                         "a/b",
	} {
		if top, err := Parse("f", []byte(document)); err != nil || Text(Get(top, "a")) != want {
			t.Errorf("%q gives %q and %v, want %q", document, Text(Get(top, "a")), err, want)
		}
	}
}
