package identity

import (
	"encoding/hex"
	"slices"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

// recorded is what a real client returned. Its "found" is any pair, usable or not.
type recorded struct{ Result, Login, Key string }

func asRecorded(a Answer) recorded {
	switch {
	case a.got != Identity{}:
		return recorded{"found", a.got.Login, a.got.Key}
	case a.Outcome == NotFound:
		return recorded{Result: "not_found"}
	}
	return recorded{Result: string(a.Outcome)}
}

func ask(t *testing.T, m *machine.Machine, o Options, client string) Answer {
	t.Helper()
	o.Clients = clients(t, client)
	return must(Check(m, o))(t).Clients[0]
}

func TestRecordedTargets(t *testing.T) {
	m, vault := windows(t)
	for _, row := range rows[struct {
		URL, Target string
		Readers     map[string]string
	}](t, "targets.json") {
		vault.Entries = []machine.Credential{credential(row.Target, node)}
		for version, want := range row.Readers {
			got := ask(t, m, Options{URL: row.URL}, "conjur-puppet@"+version)
			equal(t, row.URL+" for "+row.Target+" on "+version, want, asRecorded(got).Result)
		}
	}
}

func TestRecordedVaults(t *testing.T) {
	// Model-labelled: what each recorded pair is worth, on 2.0.0 and on 3.2.0.
	worth := map[string][2]Outcome{
		"two matches, bare host listed first":                       {Ambiguous, Ambiguous},
		"two matches, URL listed first":                             {Ambiguous, Ambiguous},
		"longer host name listed before the right one":              {Ambiguous, Ambiguous},
		"host:port listed before bare host":                         {Found, Ambiguous},
		"UTF-8 blob, even length":                                   {Unusable, Unusable},
		"UTF-16LE blob ending in NUL":                               {Unusable, Unusable},
		"UTF-16LE blob with BOM":                                    {Unusable, Unusable},
		"UTF-16LE blob ending in CRLF":                              {Unusable, Unusable},
		"good entry, then a matching entry with an odd-length blob": {Fails, Ambiguous},
		"conjur-api-go keyring pair only":                           {Unusable, Unusable},
		"conjur-api-go keyring pair listed before the good entry":   {Ambiguous, Ambiguous},
		"conjur-api-go keyring pair listed after the good entry":    {Ambiguous, Ambiguous},
		"good entry, then a keyring pair with an odd-length login":  {Fails, Ambiguous},
	}
	for _, row := range rows[struct {
		Name, URL string
		Vault     []struct {
			Target  string
			User    *string
			BlobHex string `json:"blob_hex"`
		}
		Readers map[string]recorded
	}](t, "vaults.json") {
		t.Run(row.Name, func(t *testing.T) {
			m, vault := windows(t)
			for _, e := range row.Vault {
				c := machine.Credential{Target: e.Target, NullUser: e.User == nil,
					Blob: must(hex.DecodeString(e.BlobHex))(t)}
				if e.User != nil {
					c.User = *e.User
				}
				vault.Entries = append(vault.Entries, c)
			}
			for i, version := range []string{"v2.0.0", "v3.2.0"} {
				got, want := ask(t, m, Options{URL: row.URL}, "conjur-puppet@"+version),
					Outcome(row.Readers[version].Result)
				equal(t, version, row.Readers[version], asRecorded(got))
				if labels, ok := worth[row.Name]; ok {
					want = labels[i]
				}
				equal(t, version+"'s outcome", want, got.Outcome)
			}
		})
	}
}

type netrcRow struct {
	File, URL string
	Readers   map[string]recorded
}

func TestRecordedNetrcs(t *testing.T) {
	// Model-labelled: the recorded pairs that are garbage, or another's.
	unusable := []string{
		"default-entry conjur-api-go anonymous", "default-entry ansible anonymous",
		"prefix-neighbour conjur-puppet host/other",
		"quoted-password conjur-puppet host/web/node-01", "quoted-password conjur-api-go host/web/node-01",
		"missing-password-then-second conjur-puppet host/web/old", "one-line-then-default-block conjur-puppet ftp",
	}
	for _, row := range rows[netrcRow](t, "netrc.json") {
		m := machinetest.Linux(t, files{netrcFile: machinetest.ReadFixture(t, "identity/"+row.File)})
		for client, want := range row.Readers {
			got, outcome := ask(t, m, Options{URL: row.URL, Netrc: netrcPath}, client), Outcome(want.Result)
			equal(t, row.File+" at "+row.URL+" for "+client, want, asRecorded(got))
			if slices.Contains(unusable,
				strings.TrimSuffix(row.File[len("netrc/"):], ".netrc")+" "+client+" "+want.Login) {
				outcome = Unusable
			}
			equal(t, row.File+" at "+row.URL+": the outcome for "+client, outcome, got.Outcome)
		}
	}
}

func TestEveryRecordedNetrcMigrates(t *testing.T) {
	for _, row := range rows[netrcRow](t, "netrc.json") {
		t.Run(row.File+" "+row.URL, func(t *testing.T) {
			m := machinetest.Linux(t, files{netrcFile: machinetest.ReadFixture(t, "identity/"+row.File)})
			o := Options{URL: row.URL, Netrc: netrcPath}
			match := must(Find(m, o))(t)
			_, err := Migrate(m, o)
			switch {
			case !match.Found:
				equal(t, "refusal", "identity.missing", class(err))
				return
			case row.File == "netrc/duplicates.netrc":
				equal(t, "refusal", "identity.ambiguous", class(err))
				return
			}
			equal(t, "login", node.Login, match.Login)
			for _, a := range must(Check(m, o))(t).Clients {
				// What stands outside the entry is not ours to change.
				unmended := row.File == "netrc/unknown-keyword.netrc" && a.Client != "conjur-puppet" ||
					row.File == "netrc/hash-glued-to-comment.netrc" && a.Client == "ansible"
				if !unmended && (a.Outcome != Found || a.got != match.Identity) {
					t.Errorf("%s: %s %s", a.Client, a.Outcome, a.Detail)
				}
			}
			equal(t, "a second run", nil, must(Migrate(m, o))(t).Changes)
		})
	}
}

func TestRecordedWrites(t *testing.T) {
	for _, row := range rows[struct {
		URL    string
		Writes map[string]struct {
			Result  string
			Target  string `json:"wincred_target"`
			Machine string `json:"netrc_machine"`
		}
		Content   string            `json:"netrc_content"`
		VaultBack map[string]string `json:"wincred_read_back"`
		NetrcBack map[string]string `json:"netrc_read_back"`
	}](t, "writes.json") {
		t.Run(row.URL, func(t *testing.T) {
			o := Options{URL: row.URL}
			for version, wrote := range row.Writes {
				match, err := Find(machinetest.Linux(t, files{netrcFile: block(wrote.Machine, node)}), o)
				if wrote.Result == "error" {
					equal(t, "the error", "invalid", class(err))
					return
				}
				equal(t, "what "+version+" wrote to a netrc", node, match.Identity)
			}
			m, _ := windows(t, credential(row.Writes["v2.0.0"].Target, node))
			equal(t, "what 2.0.0 wrote to the vault", node, must(Find(m, o))(t).Identity)
			for version, want := range row.VaultBack {
				equal(t, version, Outcome(want), ask(t, m, o, "conjur-puppet@"+version).Outcome)
			}
			must(Migrate(m, o))(t)
			equal(t, "once migrated", Found, ask(t, m, o, "conjur-puppet").Outcome)

			m, o.Netrc = machinetest.Linux(t, files{netrcFile: row.Content}), netrcPath
			for client, want := range row.NetrcBack {
				equal(t, client, Outcome(want), ask(t, m, o, client).Outcome)
			}
		})
	}
}
