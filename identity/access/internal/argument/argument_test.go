package argument

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/finding"
)

func spell(calls ...Call) string {
	var parts []string
	for _, call := range calls {
		var args []string
		for _, arg := range call.Args {
			args = append(args, arg.Repr())
		}
		parts = append(parts, fmt.Sprintf("%s[%s]%s", call.Function, strings.Join(args, ", "), call.Kwargs))
	}
	return strings.Join(parts, " ")
}

// The expected values are those of Salt's parse_input.
func TestParseCall(t *testing.T) {
	for word, want := range map[string]string{
		"3": "[3]{}", "007": "[7]{}",
		"1_000": "['1_000']{}", "0x_": "['0x_']{}", "None": "[None]{}", "": "['']{}", " =": "[' =']{}",
		"a: b":   "['a: b']{}",
		"{a: b}": "[{'a': 'b'}]{}", "- a": "['- a']{}", "[a, 1]": "[['a', 1]]{}", "[a": "['[a']{}",
		"a #b": "['a #b']{}", "1 #b": "[1]{}", "|": "['|']{}", "*": "['*']{}", "2022-09-02": "['2022-09-02']{}",
		"test=true":   "[]{'test': True}",
		`test="true"`: "[]{'test': 'true'}", "a.b-c=": "[]{'a.b-c': ''}", "é=a=b": "[]{'é': 'a=b'}",
		"a==b": "['a==b']{}", "1a=b": "['1a=b']{}", "a b=c": "['a b=c']{}", "a=b\nc": "['a=b c']{}",
	} {
		if got := spell(ParseCall("", []string{word})); got != want {
			t.Errorf("%q gives %s, want %s", word, got, want)
		}
	}
}

func TestParseJob(t *testing.T) {
	for line, want := range map[string]string{
		"a x,y":         "a['x,y']{}",
		"a,b":           "a[]{} b[]{}",
		"a,b , x,y k=1": "a[]{} b['x,y']{'k': 1}",
		"a,b,c x,,y z":  "a['x']{} b[]{} c['y', 'z']{}",
		"a,b x":         "",
		"a,b x,y,z":     "",
	} {
		words := strings.Fields(line)
		calls, err := ParseJob(words[0], words[1:])
		if got := spell(calls...); got != want || finding.IsInvalid(err) != (want == "") {
			t.Errorf("%q gives %s (%v), want %s", line, got, err, want)
		}
	}
}

func FuzzParseJob(f *testing.F) {
	f.Add("a,b", "k={x: [1]}", ",")
	f.Add("a", "&a [*a]", "é=\n")
	f.Fuzz(func(t *testing.T, functions, first, second string) {
		calls, err := ParseJob(functions, []string{first, second})
		if err == nil && len(calls) != strings.Count(functions, ",")+1 || err != nil && !finding.IsInvalid(err) {
			t.Fatalf("got %s (%v)", spell(calls...), err)
		}
	})
}
