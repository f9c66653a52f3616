//go:build integration

package integration

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"gopkg.in/yaml.v3"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig"
	"github.com/nodetrust/nodetrust/internal/testrig/conjurtest"
)

// hubFingerprint is of none of the keys that an instance has.
var hubFingerprint = strings.Repeat("ab:", 31) + "ab"

// instance is a machine that boots with the shipped userdata. Its Parameter Store is the directory "store".
type instance struct {
	t      *testing.T
	dir    string
	server *conjurtest.Server
}

func newInstance(t *testing.T) instance {
	return instance{t, machinetest.Disk(t, machinetest.Files{
		"store/salt/keys/web1":            keyFixture(t, "a-private-pkcs1.pem"),
		"store/conjur/host-factory-token": conjurtest.Token,
	}), conjurtest.New(t)}
}

func (i instance) disk() string { return filepath.Join(i.dir, "disk") }

func (i instance) boot(flags string) testrig.Result {
	return powerShell(i.t, i.dir, fmt.Sprintf(`
		function global:Get-SSMParameter($Name, $WithDecryption) {
			@{ Value = Get-Content -Raw "store$Name" -ErrorAction Stop }
		}
		& '%s' -NodeName web1 -ConjurUrl %s -ConjurAccount acme -ConjurCertFile '%s' %s
		exit $LASTEXITCODE`,
		testrig.Checkout("scripts/powershell/ec2-userdata.ps1"), i.server.URL, i.server.CertFile, flags))
}

// holds stores an identity under a name.
func (i instance) holds(name, login string) {
	machinetest.Write(i.t, i.disk(), machinetest.Files{
		"etc/conjur.identity": "machine " + name + " login " + login + " password " + i.server.Rotate(login) + "\n",
	})
}

func TestUserdataEndsWithAWorkingKey(t *testing.T) {
	t.Parallel()
	const login, minion = "host/web1", "etc/salt/pki/minion/"
	flags := "-OSAccount root -Timeout 2 -SaltMaster hub.example.test -SaltMasterFingerprint " + hubFingerprint
	for name, c := range map[string]struct {
		prepare     func(instance)
		redemptions int
	}{
		"late":         {func(i instance) { i.server.ComeUpAfter(8 * time.Second) }, 1},
		"slow":         {func(i instance) { i.server.ReplySlowly(3 * time.Second) }, 1},
		"502":          {func(i instance) { i.server.FailAfterCreating(http.StatusBadGateway) }, 2},
		"misnamed key": {func(i instance) { i.holds(strings.TrimPrefix(i.server.URL, "https://"), login) }, 0},
		"rotated key":  {func(i instance) { i.holds(i.server.URL+"/authn", login); i.server.Rotate(login) }, 1},
		"cloned image": {func(i instance) {
			i.holds(i.server.URL+"/authn", "host/image")
			machinetest.Write(i.t, i.disk(), machinetest.Files{
				"etc/salt/minion": "master: old.example.test\nid: image\n", "etc/salt/minion_id": "image",
				minion + "minion.pem":        keyFixture(i.t, "b-private-pkcs1.pem"),
				minion + "minion.pub":        keyFixture(i.t, "b-lf.pub"),
				minion + "minion_master.pub": keyFixture(i.t, "b-lf.pub"),
			})
		}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			i := newInstance(t)
			c.prepare(i)
			first := i.boot(flags).Exits(0)
			testrig.Nodetrust(t, "", "identity", "verify", "--json", "--root", i.disk()).Exits(0).
				Has("result.login", login)
			testrig.Nodetrust(t, "", "doctor", "--root", i.disk()).Exits(0)
			testrig.Nodetrust(t, "", "pki", "locate", "--json", "--root", i.disk()).Exits(0).
				Has("result.dirs.0.id", "web1").Has("result.dirs.0.fingerprint", saltFingerprintA)

			i.server.ExpireToken()
			machinetest.Must(t, os.Remove(filepath.Join(i.dir, "store/conjur/host-factory-token")))
			before := machinetest.Snapshot(t, i.disk())
			second := i.boot(flags).Exits(0)
			if diff := cmp.Diff(before, machinetest.Snapshot(t, i.disk())); diff != "" ||
				strings.Contains(second.Stdout, "changed=True") {
				t.Errorf("the second boot changed something: %s\n%s", second, diff)
			}
			shown := first.String() + second.String() + machinetest.Snapshot(t, i.dir)["calls"]
			if i.server.Redemptions() != c.redemptions || strings.Contains(shown, conjurtest.Token) ||
				strings.Contains(shown, i.server.Key(login)) || strings.Contains(shown, "PRIVATE") {
				t.Errorf("%d redemptions, and it showed: %s", i.server.Redemptions(), shown)
			}
		})
	}
}

func TestUserdataFailsWhereItCannotFinish(t *testing.T) {
	t.Parallel()
	i := newInstance(t)
	i.boot("").Exits(1).Says("SYSTEM")
	written := machinetest.Snapshot(t, i.disk())
	if delete(written, "etc/os-release"); len(written) > 0 || i.server.Requests() > 0 {
		t.Fatalf("under the wrong account it wrote %v and made %d requests", written, i.server.Requests())
	}
	machinetest.Write(t, i.disk(), machinetest.Files{"etc/systemd/system/other.service": ""})
	i.boot("-OSAccount root -Timer").Exits(0)
	powerShell(t, i.dir, "(Get-NodeTrustTimer).every; $null = Disable-NodeTrustTimer; (Get-NodeTrustTimer).enabled").
		Exits(0).Says("5m\nFalse")
	i.server.Rotate("host/web1")
	i.server.ExpireToken()
	i.boot("-OSAccount root").Exits(1).Says("token")

	// A key that this node was given since is not the image's.
	machinetest.Write(t, i.dir, machinetest.Files{"store/salt/keys/web1": keyFixture(t, "b-private-pkcs1.pem")})
	i.boot("-OSAccount root").Exits(1).Says("already contains a different key")

	// An image whose id cannot be overridden keeps its own key.
	machinetest.Write(t, i.disk(), machinetest.Files{"etc/salt/minion.d/zz.conf": "id: image\n"})
	for _, flags := range []string{"", " -SaltMaster hub.example.test -SaltMasterFingerprint " + hubFingerprint} {
		i.boot("-OSAccount root" + flags).Exits(1).Says("zz.conf")
		testrig.Nodetrust(t, "", "pki", "locate", "--json", "--root", i.disk()).
			Has("result.dirs.0.fingerprint", saltFingerprintA)
	}

	var userdata struct {
		Tasks []struct{ Inputs []struct{ Content string } }
	}
	data, err := os.ReadFile(testrig.Checkout("scripts/powershell/ec2-userdata.yaml"))
	machinetest.Must(t, err)
	machinetest.Must(t, yaml.Unmarshal(data, &userdata))
	powerShell(t, t.TempDir(), userdata.Tasks[0].Inputs[0].Content).Exits(1).Says("ec2-userdata.ps1")
}
