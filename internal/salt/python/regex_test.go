package python

import (
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"
)

func TestRegexesAnswerAsPythonDid(t *testing.T) {
	data, err := os.ReadFile("testdata/regex.json")
	var recorded struct {
		Texts    []string
		Patterns map[string]string
	}
	if err := errors.Join(err, json.Unmarshal(data, &recorded)); err != nil || len(recorded.Patterns) == 0 {
		t.Fatal("no recorded patterns: ", err)
	}
	var regexes Regexes
	for pattern, want := range recorded.Patterns {
		got := ""
		for _, text := range recorded.Texts {
			got += map[bool]string{true: "1", false: "0"}[regexes.Match(pattern, text)]
		}
		if regexes.Check(pattern) != nil && !strings.Contains(got, "1") {
			got = "error"
		}
		if got != want || regexes.Err() != nil {
			t.Errorf("%q gives %s (%v), want %s", pattern, got, regexes.Err(), want)
		}
	}
}

// Python 3.11 added these.
func TestPossessiveRegexes(t *testing.T) {
	var regexes Regexes
	for pattern, want := range map[string]bool{`a*+b`: true, `a*+a`: false, `(?>a+)b`: true, `(?>a+)a`: false} {
		if got := regexes.Match(pattern, "aab"); got != want {
			t.Errorf("%q gives %v", pattern, got)
		}
	}
}

func TestWhatCannotBeDecidedIsAnErrorAndNeverQuotesTheText(t *testing.T) {
	secret := strings.Repeat("s", 60) + "!"
	for _, pattern := range []string{`(s|ss|\w)+$`, `\N{DIGIT ONE}`,
		strings.Repeat("(", 101) + strings.Repeat(")", 101)} {
		var regexes Regexes
		if regexes.Match(pattern, secret) || regexes.Check(pattern) != nil {
			t.Errorf("%q matches, or is called invalid", pattern)
		}
		if err := regexes.Err(); !errors.Is(err, ErrUndecided) || strings.Contains(err.Error(), secret) {
			t.Errorf("%q gives the error %v", pattern, err)
		}
		if regexes.Match("", "") {
			t.Errorf("matching goes on after %q", pattern)
		}
	}
}

// FuzzTranslate requires that the engine takes whatever Python's rules accept.
func FuzzTranslate(f *testing.F) {
	for _, seed := range []string{`(?!cmd\.).*`, `(?P<n>a)(?P=n)(?(n)b|c)`, `[^\W\d-]{,3}?`, `(?x)a #`,
		`(?<=a|b)\141\1`, `(?i-s:\b.)`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, pattern string) {
		if _, err := translate(pattern); err != nil {
			return
		}
		if _, err := compileRegex(pattern); err != nil {
			t.Fatal(err)
		}
	})
}
