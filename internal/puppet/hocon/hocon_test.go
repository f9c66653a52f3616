package hocon

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

func parse(text string, others map[string]string) (Value, error) {
	return Parse("main.conf", []byte(text), func(_, name string) (string, []byte, error) {
		if other, exists := others[name]; exists {
			return name, []byte(other), nil
		}
		return "", nil, fs.ErrNotExist
	})
}

// plain is a value as JSON decodes it, with every scalar as a string.
func plain(v Value) any {
	switch v.Kind {
	case Scalar:
		return v.Text
	case List:
		items := []any{}
		for _, item := range v.Items {
			items = append(items, plain(item))
		}
		return items
	case Object:
		fields := map[string]any{}
		for name, field := range v.Fields {
			fields[name] = plain(field)
		}
		return fields
	}
	return nil
}

// recording is what the real library makes of a text. Want is nil if it refuses it.
type recording struct {
	Text string
	Want any
}

func recordings(t testing.TB) (rows []recording) {
	machinetest.Must(t, json.Unmarshal([]byte(machinetest.ReadFixture(t, "puppet/hocon/recorded.json")), &rows))
	if len(rows) == 0 {
		t.Fatal("no recorded cases")
	}
	return rows
}

func TestAgreesWithTheRealLibrary(t *testing.T) {
	for _, row := range recordings(t) {
		value, err := parse(row.Text, nil)
		_, isRefused := errors.AsType[*SyntaxError](err)
		if diff := cmp.Diff(row.Want, plain(value)); diff != "" || isRefused != (row.Want == nil) {
			t.Errorf("%q gives the error %v (-want +got):\n%s", row.Text, err, diff)
		}
	}
}

func TestAFaultNamesItsLineAndNoValue(t *testing.T) {
	for text, line := range map[string]int{
		"a = 1\r\npassword = hunter2!\r\n": 2, "a = 1\n\nb {\n c = hunter2\n": 3, "\nhunter2\n\n": 2,
		"a = \"\"\"\n\n\"\"\"\nb = \"hunter2": 4, "\na = ${hunter2.x}": 2, "\xff\xfea\x00=\x001\x00": 1,
	} {
		_, err := parse(text, nil)
		if fault, ok := errors.AsType[*SyntaxError](err); !ok || fault.Line != line ||
			strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gives %v, want a fault in line %d", text, err, line)
		}
	}
}

func TestIncludes(t *testing.T) {
	value, err := parse("top = t\na { x = 0, include \"b.conf\" }",
		map[string]string{"b.conf": "x = 1\ny = ${x}${top}"})
	machinetest.Must(t, err)
	if y := value.Get("a", "y"); y.Text != "1t" || y.Origin.String() != "b.conf:2" {
		t.Errorf("a.y is %+v", y)
	}
	if _, err := parse(`include classpath("b.conf")`, nil); !errors.Is(err, ErrNotFollowed) {
		t.Errorf("a resource gives %v", err)
	}
}

func TestAVariableIsNotGuessed(t *testing.T) {
	for _, text := range []string{"a.b = ${HOME}/x", "a.b = 1\na.b = ${?B}", "a = ${A}"} {
		if value, err := parse(text, nil); err != nil || value.Get("a", "b").Kind != FromEnvironment {
			t.Errorf("%q gives %+v, %v", text, value, err)
		}
	}
}

func TestLimits(t *testing.T) {
	doubling := func(first, next string) string {
		text := "a0 = " + first + "\n"
		for i := range 60 {
			text += fmt.Sprintf("a%d = "+next+"\n", i+1, i, i)
		}
		return text
	}
	for name, text := range map[string]string{
		"lists": "a = " + strings.Repeat("[", 1e6), "objects": strings.Repeat("a{", 1e6),
		"dots": strings.Repeat("a.", 1e3) + "a = 1", "includes": `include "loop"`,
		"doubled text": doubling("x", "${a%d}${a%d}"), "doubled lists": doubling("x", "[${a%d}, ${a%d}]"),
	} {
		if _, err := parse(text, map[string]string{"loop": `include "loop"`}); !errors.Is(err, limit.ErrExceeded) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

// FuzzParse holds that a BOM and a comment change nothing but the line numbers.
func FuzzParse(f *testing.F) {
	for _, row := range recordings(f) {
		f.Add(row.Text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		value, err := parse("\n"+text+"\n", nil)
		if fault, ok := errors.AsType[*SyntaxError](err); ok && fault.Line > strings.Count(text, "\n")+3 {
			t.Errorf("the file has no line %d", fault.Line)
		}
		marked, _ := parse("\ufeff# comment\r\n"+text+"\n", nil)
		if diff := cmp.Diff(plain(value), plain(marked)); diff != "" && !strings.Contains(text, "\x00") {
			t.Error(diff)
		}
	})
}
