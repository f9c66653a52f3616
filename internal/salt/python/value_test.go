package python

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nodetrust/nodetrust/internal/finding"
)

func list(items ...Value) Value { return Value{Kind: List, Items: items} }

// The expected texts are Python's.
func TestString(t *testing.T) {
	at := time.Date(2022, 9, 2, 10, 30, 0, 0, time.UTC)
	for want, value := range map[string]Value{
		`2.0`:                        NewFloat(2),
		`-0.0`:                       NewFloat(math.Copysign(0, -1)),
		`1e+16`:                      NewFloat(1e16),
		`1e-05`:                      NewFloat(0.00001),
		`0.0001`:                     NewFloat(0.0001),
		`[inf, -inf, nan]`:           list(NewFloat(math.Inf(1)), NewFloat(math.Inf(-1)), NewFloat(math.NaN())),
		`it's`:                       NewStr("it's"),
		`["it's", '\'"', 'é\n\x00']`: list(NewStr("it's"), NewStr(`'"`), NewStr("é\n\x00")),
		`['\xa0\u200b']`:             list(NewStr("\u00a0\u200b")),
		`b'\xc3\xa9\\'`:              {Kind: Bytes, Text: `é\`},
		`{'a': [None, True]}`: {Kind: Dict, Keys: []Value{NewStr("a")},
			Items: []Value{list(Value{}, NewBool(true))}},
		`2022-09-02 10:30:00`:        NewTime(at),
		`2022-09-02 10:30:00.000500`: NewTime(at.Add(500 * time.Microsecond)),
		`[datetime.datetime(2022, 9, 2, 10, 30), datetime.datetime(2022, 9, 2, 10, 30, 0, 500)]`: list(NewTime(at),
			NewTime(at.Add(500*time.Microsecond))),
	} {
		if got := value.String(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestLowerAndFields(t *testing.T) {
	if got, want := Lower("ZÜRICH İ ΟΔΟΣ Σ"), "zürich i\u0307 οδος σ"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if diff := cmp.Diff([]string{"a", "b", "c\u200bd"}, Fields(" a\x1cb\u00a0c\u200bd\n")); diff != "" {
		t.Error(diff)
	}
}

func TestARepeatedKeyKeepsItsPlace(t *testing.T) {
	for _, size := range []int{3, 40} {
		var builder DictBuilder
		for i := range 2 * size {
			builder.Set(NewStr(fmt.Sprint(i%size)), NewFloat(float64(i)))
		}
		dict := builder.Value()
		if len(dict.Keys) != size || dict.Keys[1].Text != "1" || !dict.Get("1").Equal(NewFloat(float64(size+1))) {
			t.Errorf("got %s", dict)
		}
	}
}

// The expected values are those of Salt's loader.
func TestLoadYAML(t *testing.T) {
	for document, want := range map[string]string{
		`[yes, No, on, OFF, y, ~, null, None, "true"]`:   `[True, False, True, False, 'y', None, None, 'None', 'true']`,
		`[010, 0x1f, 0b11, 1_000, 1:30, 089, 0o7, -010]`: `[10, 31, 3, 1000, 90, '089', '0o7', -8]`,
		`[1.0, 1e3, 1.0e+3, .5, -.inf, 1.2.3]`:           `[1.0, '1e3', 1000.0, 0.5, -inf, '1.2.3']`,
		`[2022-09-02, !!str 5, !!binary YQ==]`:           `['2022-09-02', '5', b'a']`,
		"a: &x {p: 1}\nb: {<<: *x, p: 2}":                `{'a': {'p': 1}, 'b': {'p': 2}}`,
		"\ufeff1: a\r\n'1': b\r\n":                       `{1: 'a', '1': 'b'}`,
		"# nothing":                                      `None`,
	} {
		if got, err := LoadYAML("f", []byte(document)); err != nil || got.Repr() != want {
			t.Errorf("%s gives %s (%v), want %s", document, got.Repr(), err, want)
		}
	}
}

func TestLoadYAMLNamesTheLine(t *testing.T) {
	for document, want := range map[string]string{
		"a: 1\na: 2":       "f: line 2: the key 'a' stands twice",
		"a: 1\n[b]: 2":     "f: line 2: a list or mapping cannot be a key",
		"a: !vault secret": "f: line 1: Salt cannot load a value with this tag; put text that starts with ! in quotes",
		"a: {<<: 1}":       "f: line 1: only a mapping can be merged",
	} {
		if _, err := LoadYAML("f", []byte(document)); !finding.IsInvalid(err) || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q gives %v, want %s", document, err, want)
		}
	}
}

func FuzzLoadYAML(f *testing.F) {
	for _, seed := range []string{"a: [1, 0x_, 1:2.5, {b: ~}]", "a: &x {p: 1}\nb: {<<: [*x]}", "!!binary YQ==",
		"&a [*a]"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, document string) {
		value, err := LoadYAML("f", []byte(document))
		if err != nil && !finding.IsInvalid(err) {
			t.Fatalf("%v is not marked as invalid input", err)
		}
		//nolint:gocritic // Equal looks keys up, so this can fail
		if err == nil && (value.Repr() == "" || !value.Equal(value)) {
			t.Fatalf("%q has no text, or differs from itself", document)
		}
	})
}
