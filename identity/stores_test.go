package identity

import (
	"maps"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/conjur/conjurconf"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig/conjurtest"
)

const (
	goNetrcPath = "/etc/app.identity"
	goNetrcFile = "etc/app.identity"
)

var rotated = Identity{node.Login, oldNode.Key}

// twoFiles has Puppet read one file, and conjur-api-go another in the same directory.
func twoFiles(t *testing.T, url string, more files) *machine.Machine {
	disk := files{
		confFile: "appliance_url: " + url + "\naccount: acme\nnetrc_path: " + netrcPath + "\n", puppetFile: "",
		"root/.conjurrc": "netrc_path: " + goNetrcPath + "\n",
	}
	maps.Copy(disk, more)
	return machinetest.Linux(t, disk)
}

// vaultAndFile has Puppet read the vault, and conjur-api-go a file.
func vaultAndFile(t *testing.T, url string) *machine.Machine {
	m, _ := windows(t)
	must(Configure(m, Options{URL: url, Account: "acme", Clients: clients(t, "conjur-puppet", "conjur-api-go")}))(t)
	return m
}

func eachLayout(t *testing.T, url string, test func(*testing.T, *machine.Machine)) {
	t.Run("two files", func(t *testing.T) { test(t, twoFiles(t, url, nil)) })
	t.Run("the vault and a file", func(t *testing.T) { test(t, vaultAndFile(t, url)) })
}

func only(t *testing.T, client string) Options { return Options{Clients: clients(t, client)} }

func bothGet(t *testing.T, m *machine.Machine, forPuppet, forGo Identity) {
	t.Helper()
	equal(t, "Puppet's", forPuppet, must(Find(m, only(t, "conjur-puppet")))(t).Identity)
	equal(t, "conjur-api-go's", forGo, must(Find(m, only(t, "conjur-api-go")))(t).Identity)
}

func TestStoreAndDeleteReachEveryClient(t *testing.T) {
	eachLayout(t, exampleURL, func(t *testing.T, m *machine.Machine) {
		for _, id := range []Identity{node, rotated, oldNode} {
			planned := must(Save(m, Options{DryRun: true}, id))(t)
			equal(t, "errors of the dry run", false, planned.Findings.Proves(finding.Error))
			report := must(Save(m, Options{}, id))(t)
			equal(t, "the changes", planned.Changes, report.Changes)
			equal(t, "errors", false, report.Findings.Proves(finding.Error))
			bothGet(t, m, id, id)
			equal(t, "a second run", nil, must(Save(m, Options{}, id))(t).Changes)
			finds(t, must(Find(m, Options{Clients: clients(t, "conjur-puppet", "conjur-api-go")}))(t).Findings)
		}
		finds(t, must(Delete(m, Options{}))(t).Findings)
		bothGet(t, m, Identity{}, Identity{})
	})
}

func TestAnotherLoginIsLeftInItsStore(t *testing.T) {
	for _, other := range []Identity{{"alice", oldNode.Key}, oldNode} {
		m := twoFiles(t, exampleURL, files{goNetrcFile: block(exampleURL+"/authn", other)})
		findings := must(Save(m, Options{}, node))(t).Findings
		equal(t, "a warning of two hosts", other == oldNode, len(findings.With(finding.IdentityLogin)) == 1)
		must(Delete(m, Options{}))(t)
		bothGet(t, m, Identity{}, other)
	}
}

func TestNoCopyGoesWhereItDoesNotBelong(t *testing.T) {
	for _, settings := range []string{
		"appliance_url: https://other.example.com\n", "account: other\n", "authn_type: jwt\n",
	} {
		m := twoFiles(t, exampleURL, files{"root/.conjurrc": settings + "netrc_path: " + goNetrcPath + "\n"})
		must(Save(m, Options{}, node))(t)
		equal(t, "a copy with "+settings, false, m.Exists(goNetrcPath))
	}
	m := twoFiles(t, exampleURL, nil)
	must(Save(m, Options{}, Identity{"alice", node.Key}))(t)
	equal(t, "a copy of a person's login", false, m.Exists(goNetrcPath))
}

func TestMigrateFillsAnEmptyStoreAndNamesADisagreement(t *testing.T) {
	eachLayout(t, exampleURL, func(t *testing.T, m *machine.Machine) {
		must(Save(m, only(t, "conjur-puppet"), node))(t)
		must(Migrate(m, Options{}))(t)
		bothGet(t, m, node, node)

		must(Save(m, only(t, "conjur-api-go"), rotated))(t)
		report := must(Migrate(m, Options{}))(t)
		_, diagnosed := diagnoseIdentity(m)
		for _, findings := range []finding.List{report.Findings, diagnosed} {
			errs := where(findings, isErrorOrUnchecked)
			if len(errs) != 1 || errs[0].ID != finding.IdentityAmbiguous || !strings.Contains(errs[0].Fix, "--live") {
				t.Errorf("got %+v", findings)
			}
		}
		bothGet(t, m, node, rotated)
	})
}

func TestVerifyNamesTheKeyThatItDidNotTry(t *testing.T) {
	server := conjurtest.NewPlain(t)
	eachLayout(t, server.URL, func(t *testing.T, m *machine.Machine) {
		must(Save(m, only(t, "conjur-puppet"), Identity{node.Login, server.Rotate(node.Login)}))(t)
		must(Save(m, only(t, "conjur-api-go"), rotated))(t)
		verified := must(Verify(t.Context(), m, Options{}))(t)
		equal(t, "warnings", 1, len(verified.Findings.With(finding.IdentityAmbiguous)))

		server.Rotate(node.Login)
		_, err := Verify(t.Context(), m, Options{})
		refusal, _ := finding.Refusal(err)
		equal(t, "advice", [][]string{{"repair", "--live"}}, commands(finding.List{refusal}))
	})
}

func TestEnrolmentReachesEveryClient(t *testing.T) {
	server := conjurtest.New(t)
	eachLayout(t, server.URL, func(t *testing.T, m *machine.Machine) {
		enrol := func(change func(*Options), token func() (string, error)) {
			t.Helper()
			o := optionsFor(server)
			change(&o)
			if report := must(Enroll(t.Context(), m, o, node.Login, token))(t); report.Findings.Proves(finding.Error) {
				t.Errorf("got %+v", report.Findings)
			}
			working := Identity{node.Login, server.Key(node.Login)}
			bothGet(t, m, working, working)
		}
		verifying := func(o *Options) { o.Verify = true }
		enrol(func(o *Options) { o.Clients = clients(t, "conjur-api-go", "conjur-puppet") }, validToken)
		enrol(func(o *Options) { o.Force = true }, validToken)
		enrol(func(o *Options) { o.Force, o.Clients = true, clients(t, "conjur-puppet") }, validToken)
		must(Delete(m, only(t, "conjur-api-go")))(t)
		enrol(func(*Options) {}, noToken)
		for _, client := range []string{"conjur-puppet", "conjur-api-go"} {
			must(Save(m, only(t, client), Identity{node.Login, server.Rotate(node.Login)}))(t)
			enrol(verifying, noToken)
		}
		must(Save(m, Options{}, Identity{oldNode.Login, server.Rotate(oldNode.Login)}))(t)
		enrol(verifying, validToken)
	})
}

func TestNoTokenIsRedeemedIfOneStoreCannotTakeTheKey(t *testing.T) {
	server := conjurtest.New(t)
	m := twoFiles(t, server.URL, files{goNetrcFile + "/": ""})
	o := optionsFor(server)
	o.Force = true
	_, err := Enroll(t.Context(), m, o, node.Login, validToken)
	equal(t, "the error", "unknown", class(err))
	equal(t, "requests", 0, server.Requests())
}

func TestConjurAPIGoAloneGetsItsPair(t *testing.T) {
	m, vault := windows(t)
	must(Configure(m, Options{URL: exampleURL, Account: "acme", Clients: clients(t, "conjur-api-go")}))(t)
	must(Save(m, Options{}, node))(t)
	equal(t, "the vault", pair(exampleURL+"/authn", node), vault.Entries)
}

func TestConfigureNamesOneNetrcForEveryWindowsAccount(t *testing.T) {
	const systems = `C:\Windows\System32\config\systemprofile\.netrc`
	for _, want := range []string{conjurconf.WindowsNetrc, systems, `C:\Users\app\.netrc`} {
		m, _ := windows(t)
		if want != conjurconf.WindowsNetrc {
			must(Save(m, Options{URL: exampleURL, Netrc: want}, node))(t)
		}
		o := Options{URL: exampleURL, Account: "acme", Store: Netrc}
		must(Configure(m, o))(t)
		equal(t, "netrc_path", want, conjurconf.Load(m).Go.Get(conjurconf.NetrcPath))
		equal(t, "a second run", nil, must(Configure(m, o))(t).Changes)
	}
}
