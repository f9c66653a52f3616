//go:build integration

package integration

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig"
	"github.com/nodetrust/nodetrust/internal/testrig/conjurtest"
)

const (
	identityLogin     = "host/web/node-01"
	identityKey       = "z4rd1ttnzsjy71ft48d2at9k2bbvbfnym5p95kvv7493n76z57f15w"
	identityConjurKey = `Software\CyberArk\Conjur`
)

// identityVaultTool builds a program that reaches the vault without any of nodetrust's code.
func identityVaultTool(t *testing.T, wine *testrig.Wine) func(args ...string) testrig.Result {
	path := filepath.Join(wine.DriveC, "vault.exe")
	identityBuild(t, testrig.Checkout(""), "./internal/testrig/integration/testdata/vault", "windows", path)
	return func(args ...string) testrig.Result { return testrig.Run(t, wine.Command(path, args...)).Exits(0) }
}

func TestIdentityStoredAsHostPortIsMigratedUnderWine(t *testing.T) {
	wine := testrig.NewWine(t)
	vault := identityVaultTool(t, wine)
	wine.SetRegistry(identityConjurKey, "ApplianceURL", "REG_SZ", "https://conjur-master:30443")
	wine.Nodetrust("", "identity", "find", "--json").Exits(1).Has("result.store", "wincred")
	wine.Nodetrust("", "identity", "check", "--json").Exits(1).Says("ignores the registry value ApplianceURL")
	wine.Nodetrust("", "identity", "configure", "--account", "acme").Exits(0)
	wine.Nodetrust("", "identity", "configure", "--account", "acme", "--check").Exits(0)
	testrig.Run(t, wine.Command("reg", "query", `HKLM\`+identityConjurKey)).Says("ApplianceUrl", "REG_DWORD    0x5")

	vault("conjur-master:30443", identityLogin, identityKey)
	wine.Nodetrust("", "identity", "check", "--client", "conjur-puppet@2.0.3", "--json").Exits(1).
		Has("result.clients.0.outcome", "not_found").Finds("identity.account", "identity.name")
	wine.Nodetrust("", "identity", "migrate").Exits(0)
	for _, version := range strings.Fields("2.0.0 2.0.1 2.0.2 2.0.3 2.0.4 2.0.5 2.0.6 3.0.0 3.1.0 3.2.0") {
		wine.Nodetrust("", "identity", "check", "--client", "conjur-puppet@"+version, "--json").Exits(0).
			Has("result.clients.0.outcome", "found")
	}
	if got, want := vault().Stdout, "https://conjur-master:30443/authn "+
		identityLogin+" "+identityKey+"\n"; got != want {
		t.Errorf("the vault holds %q, want %q", got, want)
	}
	wine.Nodetrust("\ufeff"+identityKey+"\r\n", "identity", "store", "--login",
		identityLogin, "--key-file", "-", "--json").Exits(0).Has("changed", "false")

	wine.SetRegistry(`SYSTEM\CurrentControlSet\Services\puppet`, "ObjectName", "REG_SZ", "LocalSystem")
	wine.Nodetrust("", "identity", "check", "--json").Exits(1).Finds("identity.account")
	wine.Nodetrust("", "identity", "delete", "--os-account", "SYSTEM").Exits(1)
	wine.Nodetrust("", "identity", "delete").Exits(0)
	if got := vault().Stdout; got != "" {
		t.Errorf("the vault still holds %q", got)
	}
}

// identityEnrolEight enrols eight times at once, and again once the token has expired.
func identityEnrolEight(t *testing.T, server *conjurtest.Server, enrol func() testrig.Result) {
	for range 2 {
		var group sync.WaitGroup
		for range 8 {
			group.Go(func() {
				if result := enrol(); result.Code != 0 {
					t.Error(result)
				}
			})
		}
		group.Wait()
		server.ExpireToken()
	}
	if server.Redemptions() != 1 {
		t.Errorf("%d redemptions, want one", server.Redemptions())
	}
}

func TestIdentityEnrolsOnceUnderWine(t *testing.T) {
	wine, server := testrig.NewWine(t), conjurtest.New(t)
	wine.Nodetrust(server.Certificate, "identity", "configure", "--url", server.URL, "--account",
		conjurtest.Account, "--cert-file", "-").Exits(0)
	identityEnrolEight(t, server, func() testrig.Result {
		return wine.Nodetrust(conjurtest.Token, "identity", "enroll", "--host-id", "web/node-01", "--token-file", "-")
	})
	wine.Nodetrust("", "identity", "verify", "--json").Exits(0).Has("result.login", identityLogin)
}

func TestConjurAPIGoReadsTheVaultUnderWine(t *testing.T) {
	wine, server := testrig.NewWine(t), conjurtest.New(t)
	client := filepath.Join(wine.DriveC, "conjurclient.exe")
	identityBuildClient(t, "windows", client)
	machinetest.Must(t, os.WriteFile(filepath.Join(wine.DriveC, "conjur.pem"), []byte(server.Certificate), 0o644))
	forGo := func(stdin string, args ...string) {
		wine.Nodetrust(stdin, append([]string{"identity", "--json"}, append(args, "--client", "conjur-api-go")...)...).
			Exits(0)
	}
	forGo("", "configure", "--url", server.URL, "--account", conjurtest.Account, "--cert-file", `C:\conjur.pem`)
	testrig.Run(t, wine.Command(client)).Exits(1)
	forGo(server.Rotate(identityLogin), "store", "--login", identityLogin, "--key-file", "-")
	testrig.Run(t, wine.Command(client)).Exits(0).Says("authenticated")

	// The way out of the collision with conjur-puppet: a file for conjur-api-go.
	forGo("", "configure", "--store", "netrc")
	testrig.Run(t, wine.Command(client)).Exits(1)
	forGo("", "migrate")
	forGo("", "delete", "--store", "wincred")
	testrig.Run(t, wine.Command(client)).Exits(0).Says("authenticated")

	// With conjur-puppet beside it, a rotation reaches both.
	wine.Nodetrust("", "identity", "configure", "--client", "conjur-puppet", "--cert-file", `C:\conjur.pem`).Exits(0)
	server.Rotate(identityLogin)
	wine.Nodetrust(conjurtest.Token, "identity", "enroll", "--host-id", "web/node-01", "--token-file", "-",
		"--verify", "--json").Exits(0).Has("result.reply", "issued").Has("result.store", "wincred")
	testrig.Run(t, wine.Command(client)).Exits(0).Says("authenticated")
}
