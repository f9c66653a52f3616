package identity

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig/conjurtest"
)

func validToken() (string, error) { return conjurtest.Token, nil }

func noToken() (string, error) { return "", errors.New("the token was asked for") }

func optionsFor(server *conjurtest.Server) Options {
	return Options{
		URL: server.URL, Account: conjurtest.Account, CertFile: "ca.pem",
		Certificate: func() ([]byte, error) { return []byte(server.Certificate), nil },
	}
}

func TestEnrolmentsAtOnceRedeemOnce(t *testing.T) {
	inVault, _ := windows(t)
	asPair, _ := windows(t)
	for m, client := range map[*machine.Machine]string{machinetest.Linux(t, files{}): "ansible",
		inVault: "conjur-puppet", asPair: "conjur-api-go"} {
		server := conjurtest.New(t)
		o := optionsFor(server)
		o.Clients = clients(t, client)
		for range 2 {
			var group sync.WaitGroup
			for range 8 {
				group.Go(func() {
					if report, err := Enroll(t.Context(), m, o, "web/node-01", validToken); err != nil ||
						report.Login != node.Login {
						t.Error(report, err)
					}
				})
			}
			group.Wait()
			server.ExpireToken()
		}
		equal(t, "redemptions", 1, server.Redemptions())
		equal(t, "reply", Accepted, must(Verify(t.Context(), m, o))(t).Reply)
	}
}

func TestEnrolmentRedeemsNoToken(t *testing.T) {
	server := conjurtest.New(t)
	node := Identity{node.Login, server.Rotate(node.Login)}
	hostPort := strings.TrimPrefix(server.URL, "https://")
	onDisk := func(disk files) func() *machine.Machine {
		return func() *machine.Machine { return machinetest.Linux(t, disk) }
	}
	inVault := func(
		prepare func(*machine.Machine, *machinetest.Vault), entries ...machine.Credential,
	) func() *machine.Machine {
		return func() *machine.Machine {
			m, vault := windows(t, entries...)
			if prepare != nil {
				prepare(m, vault)
			}
			return m
		}
	}
	for _, c := range []struct {
		name    string
		machine func() *machine.Machine
		class   string
		finding string
	}{
		{"present", inVault(nil, credential(server.URL+"/authn", node)), "", ""},
		{"another host's", inVault(nil, credential(server.URL+"/authn", oldNode)), "", "identity.login"},
		{"under host:port", inVault(nil, credential(hostPort, node)), "", "identity.name"},
		{"as conjur-api-go's pair",
			inVault(nil, pair(server.URL+"/authn", node)...), "", "identity.encoding identity.name"},
		{"without a login", inVault(nil, credential(hostPort, Identity{Key: node.Key})), "identity.encoding", ""},
		{"no vault",
			inVault(func(_ *machine.Machine, v *machinetest.Vault) { v.Err = machine.ErrNoVault }), "unknown", ""},
		{"read-only vault",
			inVault(func(_ *machine.Machine, v *machinetest.Vault) { v.WriteErr = os.ErrPermission }), "unknown", ""},
		{"another account's vault", inVault(func(m *machine.Machine, _ *machinetest.Vault) {
			asAdministrator(m)
			setRegistry(t, m, puppetService, "ObjectName", "LocalSystem")
		}), "identity.account", ""},
		{"a vault that conjur-puppet raises on",
			inVault(nil, machine.Credential{Target: "backup", NullUser: true}), "identity.config", ""},
		{"in another client's file",
			onDisk(files{"root/.netrc": block(server.URL+"/authn", node)}), "identity.name", ""},
		{"a misspelt keyword", onDisk(files{netrcFile: git + "machin " + server.URL + "/authn\n"}), "invalid", ""},
		{"a directory for a file", onDisk(files{netrcFile + "/": ""}), "unknown", ""},
		{"settings that do not parse", onDisk(files{"etc/conjur.conf": "netrc_path: [\n"}), "invalid", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			report, err := Enroll(t.Context(), c.machine(), optionsFor(server), "web/node-01", validToken)
			equal(t, "the error", c.class, class(err))
			finds(t, report.Findings, strings.Fields(c.finding)...)
			equal(t, "redemptions", 0, server.Redemptions())
		})
	}
}

func TestPersonalLoginIsNotTheHosts(t *testing.T) {
	server := conjurtest.New(t)
	m := machinetest.Linux(t, files{"root/.netrc": block(server.URL+"/authn", Identity{"admin", oldNode.Key})})
	equal(t, "login", node.Login, must(Enroll(t.Context(), m, optionsFor(server), node.Login, validToken))(t).Login)
}

func TestEnrolmentChecksAndForces(t *testing.T) {
	server, m := conjurtest.New(t), machinetest.Linux(t, files{"etc/": ""})
	o := optionsFor(server)
	o.DryRun = true
	equal(t, "planned", 1, len(must(Enroll(t.Context(), m, o, "web/node-01", noToken))(t).Changes))
	equal(t, "the disk", files{}, snapshot(t, m))
	o.DryRun = false
	must(Enroll(t.Context(), m, o, "web/node-01", validToken))(t)
	equal(t, "a second run", nil, must(Enroll(t.Context(), m, o, "web/node-01", noToken))(t).Changes)
	o.Force = true
	must(Enroll(t.Context(), m, o, "web/node-01", validToken))(t)
	equal(t, "redemptions", 2, server.Redemptions())
	equal(t, "the key", server.Key(node.Login), must(Find(m, o))(t).Key)

	server.ExpireToken()
	before := snapshot(t, m)
	_, err := Enroll(t.Context(), m, o, "web/node-01", validToken)
	equal(t, "the error", "identity.rejected", class(err))
	equal(t, "the disk", before, snapshot(t, m))
}

func TestKeyThatCannotBeSavedIsRescued(t *testing.T) {
	server, m := conjurtest.New(t), machinetest.Linux(t, files{"etc/": ""})
	server.Intercept(func(http.ResponseWriter, *http.Request) bool {
		return os.Mkdir(filepath.Join(machinetest.Root(m), netrcFile), 0o755) != nil
	})
	report, err := Enroll(t.Context(), m, optionsFor(server), "web/node-01", validToken)
	key, path := server.Key(node.Login), report.Changes[len(report.Changes)-1].Path
	if class(err) != "unknown" || !strings.Contains(err.Error(), path) || strings.Contains(err.Error(), key) {
		t.Fatalf("got %v", err)
	}
	equal(t, "the disk", files{path[1:]: key + "\n"}, snapshot(t, m))
	machinetest.NeedUnix(t)
	equal(t, "the mode", 0o600, must(m.Stat(path))(t).Mode)
}

func TestVerifyTellsFailuresApart(t *testing.T) {
	server, m := conjurtest.New(t), machinetest.Linux(t, files{})
	verify := func(o Options, reply Reply, errorClass string) {
		t.Helper()
		v, err := Verify(t.Context(), m, o)
		equal(t, "reply", reply, v.Reply)
		equal(t, "the error", errorClass, class(err))
	}
	o := optionsFor(server)
	verify(o, NotAsked, "")
	must(Save(m, o, Identity{node.Login, server.Rotate(node.Login)}))(t)
	verify(Options{URL: server.URL}, NotAsked, "invalid")
	verify(Options{URL: server.URL, Account: conjurtest.Account}, Untrusted, "unknown")
	must(Configure(m, o))(t)
	verify(Options{}, Accepted, "")
	server.Rotate(node.Login)
	verify(Options{}, Rejected, "identity.rejected")
	server.Intercept(func(http.ResponseWriter, *http.Request) bool { panic(http.ErrAbortHandler) })
	verify(Options{}, Unreachable, "unknown")
}

func TestPlainHTTPWorksWithAWarning(t *testing.T) {
	server, m := conjurtest.NewPlain(t), machinetest.Linux(t, files{})
	server.AlsoServeBelow("/api")
	o := Options{URL: server.URL + "/api/", Account: conjurtest.Account}
	finds(t, must(Enroll(t.Context(), m, o, "web/node-01", validToken))(t).Findings, "identity.plaintext")
	finds(t, must(Verify(t.Context(), m, o))(t).Findings, "identity.plaintext")
}
