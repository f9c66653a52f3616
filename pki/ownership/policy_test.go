package ownership_test

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/pki/ownership"
)

func TestABadPolicyNamesItsLineAndChangesNothing(t *testing.T) {
	d := newDisk(t, machinetest.Files{"a": "", "b": ""})
	for rule, want := range map[string]string{
		"- {path: /b, onwer: root}":                     `line 4: unknown key "onwer"`,
		"- {path: /b, owner: nobody-here}":              `line 4: the machine has no user "nobody-here"`,
		"- {path: /b, readable_by: [deploy, typo]}":     `line 4: the machine has no user "typo"`,
		"- {path: /b, group: typo}":                     `line 4: the machine has no group "typo"`,
		"- path: /b\n  mode: 0999":                      `line 5: the mode "0999" is not octal`,
		"- {path: /b, mode: 10644}":                     `line 4: the mode "10644" is not octal`,
		"- {path: /b, owner: }":                         "line 4: owner needs a value",
		"- {path: /b, mode: 600, mode: 644}":            "line 4: mode is given twice",
		"- {path: /b}":                                  "line 4: the rule requires nothing",
		"- {owner: root}":                               "line 4: the rule has no path",
		"- {path: b, mode: 600}":                        "line 4: the path b is not absolute",
		"- {path: /b, mode: 600, recurse: maybe}":       "line 4: recurse must be true or false",
		"- {path: /a, mode: 640}":                       "line 4: this rule contradicts another rule for /a",
		"- {path: /b, mode: 644, max_mode: 640}":        "line 4: the rule's mode is more permissive than max_mode",
		"- &loop {<<: *loop}":                           "100 levels",
		"- {<<: {onwer: root}, path: /b}":               `line 4: unknown key "onwer"`,
		"- just words":                                  "line 4: a rule must be a mapping",
		"- path: /b\n\towner: root":                     "site.yaml: line ",
		"- {path: /b, mode: 600}\n---\n- {path: /more}": "a second document",
	} {
		_, _, err := ownership.Fix(d.Machine, policy("- {path: /a, mode: 600}\n"+rule), ownership.FixOptions{})
		if !finding.IsInvalid(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", rule, err, want)
		}
	}
	if info, _ := d.Stat("/a"); info.Mode != 0o644 {
		t.Errorf("/a was changed to %s", info.Mode)
	}
}

func TestAPolicyAsPeopleSaveIt(t *testing.T) {
	d := newDisk(t, machinetest.Files{"clés privées/a b": ""})
	clean := "# ours\n\nversion: 1\nrules:\n" +
		"  - &base {path: /etc/passwd, mode: [644, 0o600], recurse: off, optional: On}\n" +
		"  - <<: *base\n    path: /clés privées/a b\n    mode: 0600\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	machinetest.Must(t, err)
	for _, saved := range []string{clean, "\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), utf16} {
		d.checks(ownership.Request{Policies: []ownership.Policy{{Name: "p", Data: []byte(saved)}}},
			"ownership.mode /clés privées/a b")
	}
}

func FuzzPolicy(f *testing.F) {
	d := newDisk(f, machinetest.Files{"a/b": ""})
	f.Add("- {path: /a, recurse: true, owner: [root, 7], mode: 0644, readable_by: deploy}")
	f.Add("- &x {path: '/a/[b', max_mode: 600, type: file}\n- {<<: *x, private: yes}")
	f.Fuzz(func(t *testing.T, rules string) {
		if _, _, err := ownership.Check(d.Machine, policy(rules)); err != nil && !finding.IsInvalid(err) {
			t.Errorf("a policy gave an error that is not about its content: %v", err)
		}
	})
}
