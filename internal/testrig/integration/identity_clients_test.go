//go:build integration

package integration

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/identity"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig"
	"github.com/nodetrust/nodetrust/internal/testrig/conjurtest"
)

func identityBuild(t *testing.T, module, pkg, goos, out string) {
	t.Helper()
	command := exec.Command("go", "build", "-buildvcs=false", "-o", out, pkg)
	command.Dir, command.Env = module, append(os.Environ(), "CGO_ENABLED=0", "GOOS="+goos)
	testrig.Run(t, command).Exits(0)
}

func identityBuildClient(t *testing.T, goos, out string) {
	t.Helper()
	identityBuild(t, testrig.Checkout("internal/testrig/integration/testdata/conjurclient"), ".", goos, out)
}

func TestIdentityEnrolsOnce(t *testing.T) {
	server, root := conjurtest.New(t), t.TempDir()
	testrig.Nodetrust(t, "", "identity", "configure", "--root", root, "--url", server.URL, "--account",
		conjurtest.Account, "--cert-file", server.CertFile).Exits(0)
	identityEnrolEight(t, server, func() testrig.Result {
		return testrig.Nodetrust(t, conjurtest.Token, "identity", "enroll", "--root", root, "--host-id", "web/node-01",
			"--token-file", "-")
	})
	testrig.Nodetrust(t, "", "identity", "verify", "--root", root).Exits(0)
	server.Rotate(identityLogin)
	testrig.Nodetrust(t, "", "identity", "verify", "--root", root, "--json").Exits(1).Finds("identity.rejected")
}

func TestIdentityUsesTheProxy(t *testing.T) {
	// A plain HTTP proxy is sent the whole URL, so the mock can play it. The name is never resolved.
	server := conjurtest.NewHandler()
	proxy := httptest.NewServer(server)
	defer proxy.Close()
	command := exec.Command(testrig.Binary(t), "identity", "enroll", "--root", t.TempDir(), "--url",
		"http://conjur.invalid", "--host-id", "a", "--token-env", "TOKEN")
	command.Env = []string{"HTTP_PROXY=" + proxy.URL, "TOKEN=" + conjurtest.Token}
	testrig.Run(t, command).Exits(0).Says("identity.plaintext")
	if server.Redemptions() != 1 {
		t.Errorf("the proxy saw %d redemptions", server.Redemptions())
	}
}

func TestConjurAPIGoReadsWhatStoreWrote(t *testing.T) {
	server, client := conjurtest.New(t), filepath.Join(t.TempDir(), "conjurclient")
	identityBuildClient(t, "linux", client)
	server.AlsoServeBelow("/api")
	for _, url := range []string{server.URL, server.URL + "/", server.URL + "/api"} {
		root := machinetest.Disk(t,
			machinetest.Files{"netrc": "# mine\nmachine git login a password b\ndefault login anonymous password " +
				"guest"})
		netrc := filepath.Join(root, "netrc")
		testrig.Nodetrust(t, "", "identity", "configure", "--root", root, "--url", url, "--account",
			conjurtest.Account, "--netrc", netrc).Exits(0)
		authenticate := func() testrig.Result {
			command := exec.Command(client)
			command.Env = []string{"HOME=" + root, "CONJURRC=" + filepath.Join(root, "etc/conjur.conf"),
				"CONJUR_CERT_FILE=" + server.CertFile}
			return testrig.Run(t, command)
		}
		authenticate().Exits(1)
		testrig.Nodetrust(t, server.Rotate(identityLogin), "identity", "store", "--url", url, "--netrc", netrc,
			"--login", identityLogin, "--key-file", "-").Exits(0)
		authenticate().Exits(0).Says("authenticated")
	}
}

func TestConjurAPIGoOutlivesARotation(t *testing.T) {
	server, client := conjurtest.New(t), filepath.Join(t.TempDir(), "conjurclient")
	identityBuildClient(t, "linux", client)
	root := machinetest.Disk(t, machinetest.Files{"root/.conjurrc": "netrc_path: /root/.netrc\n"})
	nodetrust := func(stdin string, args ...string) testrig.Result {
		return testrig.Nodetrust(t, stdin, append(args, "--root", root, "--json")...)
	}
	authenticate := func() testrig.Result {
		command := exec.Command(client)
		command.Env = []string{"HOME=" + filepath.Join(root, "root"), "CONJURRC=" + os.DevNull,
			"CONJUR_APPLIANCE_URL=" + server.URL, "CONJUR_ACCOUNT=" + conjurtest.Account,
			"CONJUR_CERT_FILE=" + server.CertFile, "CONJUR_CREDENTIAL_STORAGE=file"}
		return testrig.Run(t, command)
	}
	store := []string{"identity", "store", "--login", identityLogin, "--key-file", "-"}
	nodetrust("", "identity", "configure", "--url", server.URL, "--account", conjurtest.Account,
		"--cert-file", server.CertFile).Exits(0)
	nodetrust(server.Rotate(identityLogin), store...).Exits(0).Has("result.path", "/etc/conjur.identity")
	authenticate().Exits(0)

	nodetrust(server.Rotate(identityLogin), append(store, "--netrc", "/etc/conjur.identity")...).Exits(0)
	authenticate().Exits(1).Says("401")
	nodetrust("", "doctor", "--only", "conjur").Exits(1).Finds("identity.ambiguous").
		Has("result.expiries.0.path", "/etc/conjur.pem")
	nodetrust("", "repair", "--only", "conjur", "--live").Exits(0)
	authenticate().Exits(0)
}

const identityPythonReader = `
import netrc, sys
for path in sys.argv[2:]:
    try:
        login, _, key = netrc.netrc(path).authenticators(sys.argv[1])
        print(login if login and key else "-")
    except Exception:
        print("-")
`

// The recorded files are few, so the models also meet the real parsers on random ones.
func TestIdentityCheckAgreesWithTheRealParsers(t *testing.T) {
	const url, name = "https://conjur.example.com", "https://conjur.example.com/authn"
	random, dir := rand.New(rand.NewPCG(1, 2)), t.TempDir()
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	var paths []string
	for i := range 1500 {
		content := ""
		for n := range 1 + random.IntN(3) {
			for _, words := range []string{pick("machine "+name, "machine other", "default"), fmt.Sprint("login l", n),
				pick("password k", `password "k"`, `password k\k`)} {
				content += words + pick("\n", "\n", "\n  ", " ", "\r\n", "\n\n")
				if random.IntN(6) == 0 {
					content += pick("# a b\n", "#a\n", "#a b\n", "#\n", "account a\n", "user u\n", "macdef m\ncd\n\n",
						"macdef m\ncd\n", "login\n", "port 1\n", `account "a b"`+"\n")
				}
			}
		}
		paths = append(paths, filepath.Join(dir, fmt.Sprint(i)))
		machinetest.Must(t, os.WriteFile(paths[i], []byte(content), 0o600))
	}
	identityBuildClient(t, "linux", filepath.Join(dir, "conjurclient"))
	parsers := map[string][]string{"conjur-api-go": {filepath.Join(dir, "conjurclient")}}
	if version, _ := exec.Command("python3", "--version").Output(); strings.HasPrefix(string(version), "Python 3.11.") {
		parsers["ansible"] = []string{"python3", "-c", identityPythonReader}
	}
	for clientName, program := range parsers {
		client, err := identity.ParseClient(clientName)
		machinetest.Must(t, err)
		logins := strings.Split(testrig.Run(t,
			exec.Command(program[0], append(append(program[1:], name), paths...)...)).Exits(0).Stdout, "\n")
		for i, path := range paths {
			verdict, err := identity.Check(machine.Running(),
				identity.Options{URL: url, Netrc: path, Clients: []identity.Client{client}})
			machinetest.Must(t, err)
			if want := strings.TrimPrefix(logins[i], "-"); verdict.Clients[0].Login != want {
				content, _ := os.ReadFile(path)
				answer, _ := json.Marshal(verdict.Clients[0])
				t.Fatalf("%s reads %q from %q, but check says %s", clientName, want, content, answer)
			}
		}
	}
}
