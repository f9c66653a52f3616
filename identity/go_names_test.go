package identity

import (
	"slices"
	"testing"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

func TestConjurCloudsStoredKeyIsUsed(t *testing.T) {
	const settings = conf + "authn_type: cloud\nservice_id: cyberark\n"
	host := Identity{"host/data/web1", "1madeupkey"}
	forGo := Options{Clients: clients(t, "conjur-api-go")}
	withNetrc := func(netrc string) *machine.Machine {
		return machinetest.Linux(t, files{"root/.conjurrc": settings, "root/.netrc": netrc})
	}
	m := withNetrc(block(exampleURL+"/authn-cloud/cyberark", host))
	verdict := must(Check(m, forGo))(t)
	equal(t, "outcomes", map[string]Outcome{"conjur-api-go": Found}, outcomes(verdict))
	finds(t, verdict.Findings)

	t.Log("A key under the usual name is moved, and not enrolled over.")
	m = withNetrc(block(exampleURL+"/authn", host))
	_, findings := diagnoseIdentity(m)
	finds(t, findings, "identity.name")
	equal(t, "names", []string{exampleURL + "/authn-cloud/cyberark"}, must(Migrate(m, forGo))(t).Names)

	t.Log("A person logs in, and has no key.")
	if _, findings = diagnoseIdentity(withNetrc("")); findings.Proves(finding.Warning) {
		t.Errorf("want no alarm, got %v", findings)
	}
}

func TestTheKeychainNamespaceIsPartOfTheName(t *testing.T) {
	host, other := Identity{"host/web1", "1madeupkey"}, Identity{"host/other", "2madeupkey"}
	forGo := Options{Clients: clients(t, "conjur-api-go")}
	m, _ := windows(t, slices.Concat(pair(exampleURL+"/authn", host), pair(exampleURL+"/authn:lab", other))...)
	machinetest.Write(t, machinetest.Root(m),
		files{"Windows/conjur.conf": conf + "keychain_namespace: shop\n"})
	finds(t, must(Check(m, forGo))(t).Findings, "identity.name")
	equal(t, "names", []string{exampleURL + "/authn:shop"}, must(Migrate(m, forGo))(t).Names)
	equal(t, "login", host.Login, must(Check(m, forGo))(t).Clients[0].Login)
}

func TestAnIdentityFileOnWindowsIsCopiedAndNotEnrolledOver(t *testing.T) {
	host := Identity{"host/web1", "1madeupkey"}
	forGo := Options{Clients: clients(t, "conjur-api-go")}
	m, _ := windows(t)
	machinetest.Write(t, machinetest.Root(m), files{
		"Windows/conjur.conf":     conf,
		"Windows/conjur.identity": block(exampleURL+"/authn", host),
	})
	finds(t, must(Check(m, forGo))(t).Findings, "identity.name")
	equal(t, "login", host.Login, must(Migrate(m, forGo))(t).Login)
}

func TestTheAdviceForThePythonCLIComesToAnEnd(t *testing.T) {
	m := machinetest.Linux(t, files{
		"etc/conjur.conf":     conf,
		"etc/conjur.identity": block(exampleURL+"/authn", Identity{"host/web1", "1madeupkey"}),
	})
	forPython := Options{Clients: clients(t, "conjur-cli-python")}
	for range 2 { // the settings, and then the identity
		remedy := must(Check(m, forPython))(t).Findings[0].Remedy
		must(remedy.Op.(plan.Op)(t.Context(), plan.Mode{}))(t)
	}
	finds(t, must(Check(m, forPython))(t).Findings)
	equal(t, ".conjurrc", "conjur_url: "+exampleURL+"\nconjur_account: acme\ncert_file: \"\"\n",
		snapshot(t, m)["root/.conjurrc"])
}
