package conjurconf

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

func TestEachClientHasItsOwnSettings(t *testing.T) {
	m := machinetest.Linux(t, machinetest.Files{
		"etc/conjur.conf": "appliance_url: https://system\nnetrc_path: /srv/id\n",
		"root/.conjurrc":  "appliance_url: https://personal\nconjur_url: https://old\nconjur_account: old\n",
	})
	m.Getenv = func(name string) string { return map[string]string{"CONJUR_NETRC_PATH": "/run/id"}[name] }
	config := Load(m)
	var got [][3]string
	for _, s := range []Settings{config.Puppet, config.Go, config.Ansible} {
		got = append(got, [3]string{s.Get(URL), s.Get(Account), s.Netrc})
	}
	want := [][3]string{
		{"https://system", "", "/srv/id"}, {"https://personal", "old", "/run/id"}, {"https://system", "", DefaultNetrc},
	}
	if diff := cmp.Diff(want, got) +
		cmp.Diff([]string{DefaultNetrc, "/run/id", "/srv/id"}, config.Netrcs()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestSettingsThatDoNotParse(t *testing.T) {
	for _, content := range []string{"account: [", "account:acme", "- a"} {
		if err := Load(machinetest.Linux(t, machinetest.Files{"etc/conjur.conf": content})).
			Err(); !finding.IsInvalid(err) {
			t.Errorf("%q: got %v", content, err)
		}
	}
}

func TestRegistryNamesThatConjurPuppetReads(t *testing.T) {
	for name, want := range map[string]bool{"ApplianceUrl": true,
		"appliance_url": true, "ApplianceURL": false, "applianceurl": false} {
		if got := keyOf(name) == URL; got != want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestEdit(t *testing.T) {
	for before, want := range map[string]string{
		"":                             "account: acme\n",
		"---\n# note":                  "---\n# note\naccount: acme\n",
		"account: 'acme'":              "account: 'acme'",
		"a: 1\r\naccount: x\r\n":       "a: 1\r\naccount: acme\r\n",
		"  a: 1\n...\n":                "  a: 1\n  account: acme\n",
		"account: x\nb: 2\naccount: y": "account: acme\nb: 2\n",
		"{account: x, b: 2}":           "", // refused
	} {
		if got, err := edit("conf", before, Setting{Key: Account, Text: "acme"}); got != want ||
			finding.IsInvalid(err) != (want == "") {
			t.Errorf("%q: got %q, %v", before, got, err)
		}
	}
}

func FuzzEdit(f *testing.F) {
	f.Add("a: 1\naccount: |\n  x\n\n# c\nb: &x [1]\nc: *x\n")
	f.Fuzz(func(t *testing.T, content string) {
		once, err := edit("conf", content, Setting{Key: Account, Text: "acme"})
		if err != nil {
			return
		}
		if twice, err := edit("conf", once, Setting{Key: Account, Text: "acme"}); err != nil || twice != once {
			t.Errorf("a second edit made %q of %q: %v", twice, once, err)
		}
	})
}
