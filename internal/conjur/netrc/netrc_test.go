package netrc

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

func summary(entries []Entry) (lines []string) {
	for _, e := range entries {
		lines = append(lines, e.Name+"|"+e.Login+"|"+e.Password)
	}
	return lines
}

func TestParse(t *testing.T) {
	for _, c := range []struct {
		text       string
		entries    []string
		parseError string
	}{
		{"MACHINE a Login b\tPASSWORD c", []string{"a|b|c"}, "<nil>"},
		{"machine\na\nuser 'b'\npassword \"two words\" # note", []string{"a|b|two words"}, "<nil>"},
		{"machine a password p#q #x y\n\ufeffmachine b", []string{"a||p#q", "b||"}, "<nil>"},
		{"machine a\nmacdef m\nlogin x\n\r\ndefault login b", []string{"a||", "|b|"}, "<nil>"},
		{"machine a\nmacdef m\ncd\nmachine b", []string{"a||", "b||"}, "<nil>"},
		{"machine a login b password c\n#machine d\nlogin e", []string{"a|b|c"},
			"line 3 gives an entry a second login"},
		{"machine a password\nmachine b", []string{"a||", "b||"}, "line 1 has password without a value"},
		{"\nsecret", nil, "line 2 comes before any machine"},
	} {
		file := Parse([]byte(c.text))
		if diff := cmp.Diff(c.entries, summary(file.Entries)); diff != "" ||
			fmt.Sprint(file.ParseError) != c.parseError {
			t.Errorf("%q: parseError %v; entries (-want +got):\n%s", c.text, file.ParseError, diff)
		}
	}
}

// The rows of the clients' grammar that the recorded files do not cover.
func TestClients(t *testing.T) {
	const entry = "machine n\nlogin l\npassword p\n"
	show := func(r Reading, err error) string {
		if err != nil {
			return "error"
		}
		return r.Password
	}
	for text, want := range map[string][3]string{
		"machine\nn\nlogin l\npassword p\n":             {"error", "p", "p"},
		"machine n\nlogin l password p\n":               {"", "p", "p"},
		"machine n\nlogin l\npassword p#q\n":            {"p#q", "p#q", "p#q"},
		"machine n\nlogin l\npassword 'p'\n":            {"'p'", "'p'", "'p'"},
		"machine a\nmacdef m\ncd\n" + entry:             {"p", "p", "error"},
		"machine a password \"two words\"\n" + entry:    {"p", "error", "p"},
		"machine a\nLOGIN b\n" + entry:                  {"p", "error", "error"},
		"machine a login b\n#word more words\n" + entry: {"p", "p", "p"},
		"#word more words\n" + entry:                    {"p", "p", "error"},
	} {
		data := []byte(text)
		got := [3]string{
			show(AsPuppet(data, func(name string) bool { return name == "n" })), show(AsGo(data, "n")),
			show(AsAnsible(data, "n")),
		}
		if got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func FuzzNetrc(f *testing.F) {
	paths, _ := filepath.Glob(machinetest.Fixture("identity/netrc/*"))
	for _, path := range paths {
		data, err := os.ReadFile(path)
		machinetest.Must(f, err)
		f.Add(data)
	}
	const name = "https://conjur.example.com/authn"
	isOurs, never := func(e Entry) bool { return e.Name == name }, func(Entry) bool { return false }
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = AsPuppet(data, func(string) bool { return true })
		_, _ = AsGo(data, name)
		_, _ = AsAnsible(data, name)
		before := Parse(data)
		before.Update([]string{name}, "l", "p", never)
		put, removed := Parse(before.Put([]string{name}, "l", "p", never, never)), Parse(before.Remove(isOurs))
		if before.ParseError != nil {
			return
		}
		others := summary(slices.DeleteFunc(before.Entries, isOurs))
		if !slices.Contains(summary(put.Entries), name+"|l|p") {
			t.Errorf("the entry is not in %q", put.text)
		}
		for _, after := range [][]Entry{slices.DeleteFunc(put.Entries, isOurs), removed.Entries} {
			if diff := cmp.Diff(others, summary(after)); diff != "" {
				t.Errorf("other entries changed (-want +got):\n%s", diff)
			}
		}
	})
}
