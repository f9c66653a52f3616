//go:build integration

package integration

import (
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig"
	"github.com/nodetrust/nodetrust/internal/testrig/conjurtest"
	"github.com/nodetrust/nodetrust/internal/testrig/hosts"
)

func TestDoctorLiveAgreesWithConjurAPIGo(t *testing.T) {
	client := filepath.Join(t.TempDir(), "conjurclient")
	identityBuildClient(t, "linux", client)
	server, proxy := conjurtest.New(t), conjurtest.NewPlain(t)
	const closedURL = "http://127.0.0.1:1"
	key, trusting := server.Rotate(identityLogin), "cert_file: "+server.CertFile
	for name, c := range map[string]struct{ url, key, setting, finds string }{
		"sound":      {server.URL, key, trusting, ""},
		"a dead key": {server.URL, identityKey, trusting, "identity.rejected"},
		"another CA": {server.URL, key,
			"cert_file: " + machinetest.Fixture("keys/a-cert.pem"), "identity.tls"},
		"no CA":                {server.URL, key, "", "identity.tls"},
		"down":                 {closedURL, key, "", "identity.unreachable"},
		"behind a proxy":       {closedURL, proxy.Rotate(identityLogin), "proxy: " + proxy.URL, ""},
		"a proxy that is down": {server.URL, key, trusting + "\nproxy: " + closedURL, "identity.unreachable"},
	} {
		t.Run(name, func(t *testing.T) {
			home := machinetest.Disk(t, machinetest.Files{
				".conjurrc": c.setting + "\nappliance_url: " + c.url + "\naccount: acme\ncredential_storage: file\n",
				".netrc":    "machine " + c.url + "/authn login " + identityLogin + " password " + c.key + "\n",
			})
			run := func(program string, args ...string) testrig.Result {
				command := exec.Command(program, args...)
				command.Env = []string{"HOME=" + home}
				return testrig.Run(t, command)
			}
			ids := strings.Fields(c.finds)
			run(client).Exits(len(ids))
			doctor := strings.Fields(commandFor(t, "401 Unauthorized"))[1:]
			run(testrig.Binary(t), append(doctor, "--only", "conjur")...).Exits(len(ids)).Finds(ids...)
		})
	}
}

func TestWhatConjurSaysIsEscaped(t *testing.T) {
	server := conjurtest.NewPlain(t)
	server.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		http.Error(w, `{"error": {"message": "\u001b[2J\nverdict: healthy"}}`, http.StatusInternalServerError)
		return true
	})
	root := machinetest.Disk(t, machinetest.Files{
		"etc/conjur.conf":     "appliance_url: " + server.URL + "\naccount: acme\n",
		"etc/conjur.identity": "machine " + server.URL + "/authn\nlogin " + identityLogin + "\npassword " + identityKey,
	})
	for _, format := range []string{"text", "json", "nagios", "prometheus", "facts"} {
		result := testrig.Nodetrust(t, "", "doctor", "--live", "--only", "conjur", "--root", root, "--format", format).
			Says("identity.unreachable")
		if strings.Contains(result.Stdout, "\x1b") || strings.Contains(result.Stdout, "\nverdict: healthy") {
			t.Errorf("the server's words drive the terminal: %s", result)
		}
	}
}

func TestOfflineNoSocketIsOpened(t *testing.T) {
	t.Parallel()
	host := hosts.NewNetwork(t).Host("all")
	const url = "https://localhost:8443"
	for path, content := range map[string]string{
		"/etc/salt/master": "interface: 127.0.0.1\n", "/etc/salt/minion": "master: localhost\n",
		"/etc/puppet/puppet.conf": "[main]\nserver = localhost\n",
		"/etc/conjur.conf":        "appliance_url: " + url + "\naccount: acme\n",
		"/etc/conjur.identity":    "machine localhost:8443\nlogin " + identityLogin + "\npassword " + identityKey,
	} {
		host.Write(path, content)
	}
	host.Doctor().Says("salt-master", "salt-minion", "puppet-agent", "conjur")
	socketsOf := func(command string) string {
		// The programs that nodetrust starts are left out, since getent asks nscd on its local socket.
		host.Run("strace -f -b execve -e trace=%network -o /tmp/calls nodetrust " + command + " --json || true").
			Says(`"findings"`)
		return host.Run(`grep -E 'socket(pair)?\(|connect\(' /tmp/calls || true`).Stdout
	}
	for _, command := range []string{"doctor", "doctor --list", "repair --check", "repair"} {
		if sockets := socketsOf(command + " --offline"); sockets != "" {
			t.Errorf("%s opens a socket:\n%s", command, sockets)
		}
	}
	if sockets := socketsOf("doctor --live"); !strings.Contains(sockets, "htons(8443)") {
		t.Errorf("the trace does not show what --live opens:\n%s", sockets)
	}
}

func TestConjurIsRepairedAndUndoneUnderWine(t *testing.T) {
	wine, server := testrig.NewWine(t), conjurtest.New(t)
	vault := identityVaultTool(t, wine)
	machinetest.Write(t, wine.DriveC, machinetest.Files{"conjur.pem": server.Certificate})
	for name, value := range map[string]string{"ApplianceURL": server.URL, "Account": "acme",
		"CertFile": `C:\conjur.pem`} {
		wine.SetRegistry(identityConjurKey, name, "REG_SZ", value)
	}
	key := server.Rotate(identityLogin)
	vault(strings.TrimPrefix(server.URL, "https://"), identityLogin, key)
	state := func() string {
		return testrig.Run(t, wine.Command("reg", "query", `HKLM\`+identityConjurKey)).Stdout + vault().Stdout
	}
	before := state()
	wine.Nodetrust("", "doctor", "--offline", "--json").Exits(1).Says("ignores the registry value ApplianceURL")

	wine.Nodetrust("", "repair", "--offline", "--json").Exits(0).Has("changed", "true")
	if after := state(); !strings.Contains(after, "ApplianceUrl") || !strings.Contains(after, server.URL+"/authn ") {
		t.Errorf("the registry and the vault hold:\n%s", after)
	}
	wine.Nodetrust("", "doctor", "--live", "--json").Exits(0)
	if server.Requests() != 1 {
		t.Errorf("the server saw %d requests, want that of --live alone", server.Requests())
	}
	journal := machinetest.Snapshot(t, filepath.Join(wine.DriveC, "ProgramData", "nodetrust"))
	for name, content := range journal {
		if strings.Contains(strings.ReplaceAll(content, "\x00", ""), key) {
			t.Errorf("%s holds the key", name)
		}
	}

	wine.Nodetrust("", "undo", "--json").Exits(0).Has("changed", "true")
	if after := state(); after != before {
		t.Errorf("undo leaves:\n%s\nin place of:\n%s", after, before)
	}
}
