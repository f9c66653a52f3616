//go:build integration

package integration

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig"
	"github.com/nodetrust/nodetrust/internal/testrig/conjurtest"
)

// Wine has one account and one vault, so these tests prove the plumbing of --as-system.
// internal/testrig/isolation proves on Windows that the vault is LocalSystem's.

const windowsServices = `SYSTEM\CurrentControlSet\Services`

// wineWithPuppetService is a Windows whose Puppet service runs as LocalSystem, and is set up for an appliance.
func wineWithPuppetService(t *testing.T) (*testrig.Wine, *conjurtest.Server) {
	wine, server := testrig.NewWine(t), conjurtest.New(t)
	wine.SetRegistry(windowsServices+`\puppet`, "ObjectName", "REG_SZ", "LocalSystem")
	wine.Nodetrust(server.Certificate, "identity", "configure", "--as-system", "--url", server.URL,
		"--account", conjurtest.Account, "--cert-file", "-").Exits(0)
	return wine, server
}

// servicesInRegistry asks again if reg fails, as it may when a helper's key is removed while it is being listed.
func servicesInRegistry(t *testing.T, wine *testrig.Wine) string {
	for start := time.Now(); ; time.Sleep(200 * time.Millisecond) {
		listed := testrig.Run(t, wine.Command("reg", "query", `HKLM\`+windowsServices, "/s"))
		if listed.Code == 0 || time.Since(start) > time.Minute {
			return listed.Exits(0).Stdout
		}
	}
}

// helpersEnd waits, since Windows removes a service only once its process has ended.
func helpersEnd(t *testing.T, wine *testrig.Wine) {
	t.Helper()
	for start := time.Now(); helperProcesses(t) != "" || strings.Contains(servicesInRegistry(t, wine), "nodetrust"); {
		if time.Since(start) > time.Minute {
			t.Fatalf("a helper outlived its caller: %s", helperProcesses(t))
		}
		time.Sleep(200 * time.Millisecond)
	}
}

// helperProcesses lists the command lines of the running helpers.
func helperProcesses(t *testing.T) string {
	return testrig.Run(t, exec.Command("pgrep", "-af", `nodetrust\.exe.*__as-system`)).Stdout
}

func TestPrintedCommandsCureTheServicesIdentityUnderWine(t *testing.T) {
	wine, server := wineWithPuppetService(t)
	vault := identityVaultTool(t, wine)
	key := server.Rotate(identityLogin)
	wine.Nodetrust("", "identity", "find").Exits(3).Says("nodetrust identity find --as-system")
	wine.Nodetrust("", strings.Fields(commandFor(t, "Error 1168"))[1:]...).Finding(finding.IdentityMissing)
	vault(strings.TrimPrefix(server.URL, "https://"), identityLogin, key)
	wine.Nodetrust("", strings.Fields(commandFor(t, "Conjur identity not found"))[1:]...).Finding(finding.IdentityName)
	follow := func(report testrig.Result, id finding.ID) testrig.Result {
		return wine.Nodetrust("", append(report.Finding(id).Remedy.Argv[1:], "--json")...)
	}
	first := wine.Nodetrust("", "doctor", "--json").Exits(1)
	follow(first, finding.IdentityAccount).Exits(0).
		Has("result.os_account", `NT AUTHORITY\SYSTEM`).Has("changed", "true")
	follow(first, finding.Incomplete).Exits(0).Has("result.status", "passed")
	wine.Nodetrust("", "identity", "verify", "--as-system", "--json").Exits(0).Has("result.reply", "accepted")

	wine.Nodetrust("", "identity", "delete", "--as-system").Exits(0)
	vault(server.URL+"/authn", identityLogin, key, "for one logon")
	wine.Nodetrust("", "doctor", "--as-system").Exits(1).Says("this logon only", "--as-system")
	wine.Nodetrust("", "repair", "--as-system").Exits(0).Says("nodetrust undo '4' --as-system")
	wine.Nodetrust("", "doctor", "--live", "--as-system").Exits(0)
	follow(wine.Nodetrust("", "undo", "--json").Exits(1), finding.Refused).Exits(0)
	helpersEnd(t, wine)
}

func TestTheHelperGetsItsSecretsFromTheCallerAndSavesTheKeyWithoutItUnderWine(t *testing.T) {
	wine, server := wineWithPuppetService(t)
	enrol := []string{"identity", "enroll", "--as-system", "--host-id", "web/node-01", "--token-env", "TOKEN"}
	asked, release := make(chan bool, 1), make(chan bool)
	server.Intercept(func(http.ResponseWriter, *http.Request) bool { asked <- true; <-release; return false })
	answer := sync.OnceFunc(func() { close(release) })
	defer answer()
	caller := wine.Command(wine.Binary(), enrol...)
	caller.Env = append(caller.Env, "TOKEN="+conjurtest.Token)
	machinetest.Must(t, caller.Start())
	select {
	case <-asked:
	case <-time.After(2 * time.Minute):
		t.Error("the helper never asked the server")
	}
	services, processes := servicesInRegistry(t, wine), helperProcesses(t)
	if processes == "" || strings.Contains(services+processes, conjurtest.Token) {
		t.Errorf("the helper is not running, or the token can be seen: %s", processes)
	}
	machinetest.Must(t, caller.Process.Kill())
	_ = caller.Wait()
	time.Sleep(time.Second) // A helper that does not wait for the key has ended by now.
	server.Intercept(nil)
	answer()
	helpersEnd(t, wine)
	wine.Nodetrust("", "identity", "verify", "--as-system").Exits(0)

	machinetest.Must(t, os.WriteFile(filepath.Join(wine.DriveC, "token"), []byte(conjurtest.Token), 0o600))
	wine.Nodetrust("", append(enrol[:5], "--token-file", "token", "--force")...).Exits(0)
	wine.Nodetrust("", "identity", "find", "--as-system", "--field", "key").Exits(0).Says(server.Key(identityLogin))
	wine.Nodetrust(identityKey+"\r\n", "identity", "store", "--as-system", "--login", identityLogin, "--key-file", "-",
		"--json", "--out", "stored.json").Exits(0)
	if _, err := os.Stat(filepath.Join(wine.DriveC, "stored.json")); err != nil {
		t.Error(err)
	}

	unelevated := filepath.Join(wine.DriveC, "unelevated.exe")
	identityBuild(t, testrig.Checkout(""), "./internal/testrig/integration/testdata/unelevated", "windows", unelevated)
	testrig.Run(t, wine.Command(unelevated, "Z:"+wine.Binary(), "identity", "delete", "--as-system")).
		Exits(3).Says("needs an elevated administrator")
	wine.Nodetrust("", "identity", "find", "--as-system", "--field", "key").Exits(0).Says(identityKey)
}
