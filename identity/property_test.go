package identity

import (
	"flag"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

func seeded(t *testing.T, property func(*rapid.T)) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		machinetest.Must(t, flag.Set("rapid.seed", "1"))
	}
	machinetest.Must(t, flag.Set("rapid.nofailfile", "true"))
	rapid.Check(t, property)
}

func oneOf(t *rapid.T, choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "choice") }

// spellings draws an appliance, and returns a generator of its URL's spellings.
func spellings(t *rapid.T) func() string {
	host := oneOf(t, "conjur.example.com", "conjur-master", "192.0.2.1", "[2001:db8::a]")
	port, path := oneOf(t, "", ":8443"), oneOf(t, "", "/api", "/a/b")
	return func() string {
		typedPort := port
		if port == "" {
			typedPort = oneOf(t, "", ":443")
		}
		return oneOf(t, "https://", "HTTPS://") +
			oneOf(t, host, strings.ToUpper(host)) + typedPort + path + oneOf(t, "", "/")
	}
}

func TestWhateverIsStoredIsFound(t *testing.T) {
	disk := machinetest.Linux(t, files{})
	inVault, vault := windows(t)
	seeded(t, func(r *rapid.T) {
		url := spellings(r)
		id := Identity{"host/" + rapid.StringMatching(`[a-zé#/.-]{1,9}`).Draw(r, "id"),
			rapid.StringMatching(`[0-9a-z]{1,60}`).Draw(r, "key")}
		m, o := disk, Options{URL: url(), Netrc: netrcPath}
		var others []string
		for range rapid.IntRange(0, 4).Draw(r, "entries") {
			others = append(others,
				oneOf(r, git, "#note\n", "\n", block(o.URL+"0x/authn", oldNode),
					block("other", oldNode)+"macdef m\n x\n\n"))
		}
		before := strings.Join(others, "") + oneOf(r, "", block(url()+"/authn", oldNode)) +
			oneOf(r, "", "default\n login a\n password b")
		machinetest.Write(t, machinetest.Root(disk), files{netrcFile: before})
		if rapid.Bool().Draw(r, "vault") {
			m, o.Netrc, o.Clients, vault.Entries = inVault, "",
				clients(t, oneOf(r, "conjur-puppet", "conjur-api-go")), nil
		}
		if _, err := Save(m, o, id); err != nil {
			r.Fatal(err)
		}
		if again, err := Save(m, o, id); err != nil || len(again.Changes) > 0 {
			r.Fatalf("a second run: %v %v", again.Changes, err)
		}
		for _, a := range must(Check(m, o))(t).Clients {
			if a.Outcome != Found || a.got != id {
				r.Fatalf("%s: %s %s", a.Client, a.Outcome, a.Detail)
			}
		}
		if o.URL = url(); must(Find(m, o))(t).Identity != id {
			r.Fatalf("not found under %s", o.URL)
		}
		after := must(disk.ReadFile(netrcPath, limit.Settings))(t)
		for _, other := range others {
			if !strings.Contains(string(after), other) {
				r.Fatalf("%q is gone from %q", other, after)
			}
		}
	})
}
