package identity

import (
	"context"
	"slices"
	"testing"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig/conjurtest"
)

// besideTheService is an administrator's view of a machine whose Puppet service runs as LocalSystem.
func besideTheService(t *testing.T, own ...machine.Credential) *machine.Machine {
	m, _ := windows(t, own...)
	must(Configure(m, Options{URL: exampleURL, Account: "acme"}))(t)
	setRegistry(t, m, puppetService, "ObjectName", "LocalSystem")
	asAdministrator(m)
	return m
}

// asSystem is what the helper service of that administrator sees.
func asSystem(t *testing.T, m *machine.Machine) (*machine.Machine, *machinetest.Vault) {
	helper := m.AsSystemFor(machine.Invoker{Account: must(m.Caller())(t), Credentials: m.Vault.List})
	vault := &machinetest.Vault{}
	helper.Vault = vault
	return helper, vault
}

// commands are the findings' commands, without the --root of the test's disk.
func commands(findings finding.List) (all [][]string) {
	for _, f := range findings.Sorted() {
		argv := f.Remedy.Argv
		if i := slices.Index(argv, "--root"); i >= 0 {
			argv = argv[:i]
		}
		all = append(all, argv[1:])
	}
	return all
}

func TestAnAdministratorsIdentityIsCopiedToTheService(t *testing.T) {
	misnamed := credential("conjur.example.com:443", node)
	m := besideTheService(t, misnamed)
	_, findings := diagnoseIdentity(m)
	equal(t, "advice", [][]string{{"identity", "migrate", "--client", "conjur-puppet", "--as-system"}},
		commands(findings.With(finding.IdentityAccount)))
	equal(t, "advice", commands(findings.With(finding.IdentityAccount)), commands(findings.With(finding.IdentityName)))
	equal(t, "advice", [][]string{{"doctor", "--as-system"}}, commands(findings.With(finding.Incomplete)))

	helper, systems := asSystem(t, m)
	_, findings = diagnoseIdentity(helper)
	equal(t, "advice", [][]string{{"identity", "migrate", "--as-system", "--client", "conjur-puppet"}},
		commands(findings))
	_, err := Enroll(context.Background(), helper, Options{}, "web/node-01", noToken)
	equal(t, "enrolling", "identity.name", class(err))

	must(Migrate(helper, Options{}))(t)
	equal(t, "LocalSystem's vault", []machine.Credential{credential(exampleURL+"/authn", node)}, systems.Entries)
	equal(t, "the administrator's vault", []machine.Credential{misnamed}, must(m.Vault.List())(t))
	_, findings = diagnoseIdentity(helper)
	finds(t, findings)
}

func TestAMigrationKeepsTheIdentityThatTheServiceHas(t *testing.T) {
	helper, systems := asSystem(t, besideTheService(t, credential(exampleURL+"/authn", oldNode)))
	systems.Entries = []machine.Credential{credential(exampleURL+"/authn", node)}
	equal(t, "changes", nil, must(Migrate(helper, Options{}))(t).Changes)
	equal(t, "identity", node, must(Find(helper, Options{}))(t).Identity)
}

func TestTheAdministratorsOwnEntryIsChosenWithoutAsSystem(t *testing.T) {
	helper, _ := asSystem(t,
		besideTheService(t, credential(exampleURL+"/authn", node), credential(exampleURL, oldNode)))
	_, err := Migrate(helper, Options{})
	refusal, _ := finding.Refusal(err)
	var isAsSystem []bool
	for _, step := range refusal.Remedy.Steps {
		isAsSystem = append(isAsSystem, slices.Contains(step.Argv, "--as-system"))
	}
	equal(t, "--as-system in the two trials, the choice and the copy", []bool{false, false, false, true}, isAsSystem)
}

func TestAnEmptyVaultOfTheWrongAccountProvesNothing(t *testing.T) {
	m := besideTheService(t)
	match, err := Find(m, Options{})
	equal(t, "error", "unknown", class(err))
	equal(t, "advice", [][]string{{"identity", "find", "--as-system"}}, commands(match.Findings))
	finds(t, must(Check(m, only(t, "conjur-puppet")))(t).Findings, "identity.account")
	report, err := Migrate(m, Options{})
	refusal, _ := finding.Refusal(err)
	equal(t, "advice", [][]string{{"identity", "migrate", "--as-system"}}, commands(append(report.Findings, refusal)))

	setRegistry(t, m, puppetService, "ObjectName", `CORP\puppet`)
	match, err = Find(m, Options{})
	equal(t, "error", "unknown", class(err))
	equal(t, "command for another account's service", nil, match.Findings[0].Remedy.Argv)
}

func TestAnEntryForOneLogonIsNotStored(t *testing.T) {
	server := conjurtest.NewPlain(t)
	node := Identity{node.Login, server.Rotate(node.Login)}
	for client, entries := range map[string][]machine.Credential{
		"conjur-puppet": {credential(server.URL+"/authn", node)},
		"conjur-api-go": pair(server.URL+"/authn", node),
	} {
		o := Options{URL: server.URL, Store: Vault, Clients: clients(t, client)}
		for name, cure := range map[string]func(*machine.Machine) (Report, error){
			"store":   func(m *machine.Machine) (Report, error) { return Save(m, o, node) },
			"migrate": func(m *machine.Machine) (Report, error) { return Migrate(m, o) },
		} {
			t.Run(client+" "+name, func(t *testing.T) {
				m, vault := windows(t, slices.Clone(entries)...)
				must(Configure(m, Options{URL: server.URL, Account: "acme", Store: Vault, Clients: o.Clients}))(t)
				vault.Entries[0].EndsAtLogoff = true
				match := must(Find(m, o))(t)
				equal(t, "found", false, match.Found)
				equal(t, "advice", "migrate", commands(match.Findings)[0][1])
				finds(t, must(Check(m, o))(t).Findings, "identity.missing")
				enrolled, _ := Enroll(context.Background(), m, o, "web/node-01", noToken)
				equal(t, "enrolling fails", true, enrolled.Findings.Proves(finding.Error))

				finds(t, must(cure(m))(t).Findings)
				equal(t, "entries", len(entries), len(vault.Entries))
				equal(t, "identity", node, must(Find(m, o))(t).Identity)
			})
		}
	}
}
