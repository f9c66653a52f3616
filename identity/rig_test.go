package identity

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/machine/windows/sddl"
	"github.com/nodetrust/nodetrust/internal/testrig"
)

const (
	exampleURL = "https://conjur.example.com"
	netrcPath  = "/etc/conjur.identity"
	netrcFile  = "etc/conjur.identity"
	conf       = "appliance_url: " + exampleURL + "\naccount: acme\n"
)

var (
	node    = Identity{"host/web/node-01", "z4rd1ttnzsjy71ft48d2at9k2bbvbfnym5p95kvv7493n76z57f15w"}
	oldNode = Identity{"host/old", "qadm055r0yka9jcmfd9tdv6ennyq4d5ggg5zkpnwaatpjfafam3p1j"}
)

type files = machinetest.Files

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		machinetest.Must(t, err)
		return value
	}
}

func equal[T any](t testing.TB, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func finds(t testing.TB, findings finding.List, ids ...string) {
	t.Helper()
	if diff := cmp.Diff(ids, testrig.IDs(findings), cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("findings (-want +got):\n%s%+v", diff, findings)
	}
	for _, f := range findings {
		forces := strings.Contains(f.Message+f.Fix, "--force")
		if f.Severity == finding.Error && f.Remedy == nil && f.CausedBy == "" || forces {
			t.Errorf("%s has no remedy, or one that forces: %+v", f.ID, f)
		}
	}
}

// class is an error as the exit code sees it: "", "invalid", "unknown", or the id of a refusal.
func class(err error) string {
	switch refusal, refused := finding.Refusal(err); {
	case err == nil:
		return ""
	case refused:
		return string(refusal.ID)
	case finding.IsInvalid(err):
		return "invalid"
	}
	return "unknown"
}

func clients(t testing.TB, names ...string) (parsed []Client) {
	t.Helper()
	for _, name := range names {
		parsed = append(parsed, must(ParseClient(name))(t))
	}
	return parsed
}

func block(name string, id Identity) string {
	return "machine " + name + "\n  login " + id.Login + "\n  password " + id.Key + "\n"
}

// wide is UTF-16LE for ASCII, written without the code under test.
func wide(s string) []byte { return []byte(strings.Join(strings.Split(s, ""), "\x00") + "\x00") }

func credential(target string, id Identity) machine.Credential {
	return machine.Credential{Target: target, User: id.Login, Blob: wide(id.Key)}
}

func pair(name string, id Identity) []machine.Credential {
	return []machine.Credential{
		{Target: name + ":login", User: "login", Blob: []byte(id.Login)},
		{Target: name + ":password", User: "password", Blob: []byte(id.Key)},
	}
}

func windows(t testing.TB, entries ...machine.Credential) (*machine.Machine, *machinetest.Vault) {
	m := machinetest.Windows(t, files{"Windows/System32/config/systemprofile/": ""})
	vault := m.Vault.(*machinetest.Vault)
	vault.Entries = entries
	return m, vault
}

func asAdministrator(m *machine.Machine) {
	m.Caller = func() (machine.Account, error) {
		return machine.Account{Name: `WEB1\Administrator`, SID: sddl.SID("S-1-5-21-1-2-3-500")}, nil
	}
}

func setRegistry(t testing.TB, m *machine.Machine, key string, namesAndValues ...string) {
	for i := 0; i < len(namesAndValues); i += 2 {
		machinetest.Must(t,
			m.Registry.Set(key, machine.RegistryValue{Name: namesAndValues[i], Text: namesAndValues[i+1]}))
	}
}

func snapshot(t testing.TB, m *machine.Machine) files {
	return machinetest.Snapshot(t, machinetest.Root(m))
}

func outcomes(v Verdict) map[string]Outcome {
	got := map[string]Outcome{}
	for _, a := range v.Clients {
		got[a.Client] = a.Outcome
	}
	return got
}

func rows[T any](t *testing.T, name string) []T {
	var file struct{ Rows []T }
	machinetest.Must(t, json.Unmarshal([]byte(machinetest.ReadFixture(t, "identity/"+name)), &file))
	if len(file.Rows) == 0 {
		t.Fatalf("%s has no rows", name)
	}
	return file.Rows
}

// diagnoseIdentity is Diagnose without the pinned certificates.
func diagnoseIdentity(m *machine.Machine) (applies bool, findings finding.List) {
	s, _ := newScope(m, Options{})
	applies, _, findings = s.diagnose()
	return applies, findings
}
