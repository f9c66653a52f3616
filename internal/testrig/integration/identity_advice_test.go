//go:build integration

package integration

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig"
	"github.com/nodetrust/nodetrust/internal/testrig/conjurtest"
)

// conjurNode is a disk that is set up for a mock server.
type conjurNode struct {
	t      *testing.T
	root   string
	server *conjurtest.Server
}

// newConjurNode adds a path to the server's URL.
func newConjurNode(t *testing.T, path string) conjurNode {
	n := conjurNode{t, machinetest.Disk(t, machinetest.Files{"token": conjurtest.Token}), conjurtest.New(t)}
	n.run("identity", "configure", "--url", n.server.URL+path, "--account", conjurtest.Account,
		"--cert-file", n.server.CertFile).Exits(0)
	return n
}

func (n conjurNode) run(args ...string) testrig.Result {
	n.t.Helper()
	return testrig.Nodetrust(n.t, "", append(args, "--root", n.root, "--json")...)
}

// store returns the key, which works.
func (n conjurNode) store(login string, flags ...string) string {
	n.t.Helper()
	key := n.server.Rotate(login)
	args := append([]string{"identity", "store", "--root", n.root, "--login", login, "--key-file", "-"}, flags...)
	testrig.Nodetrust(n.t, key, args...).Exits(0)
	return key
}

func (n conjurNode) enroll() testrig.Result {
	n.t.Helper()
	return n.run("identity", "enroll", "--host-id", identityLogin)
}

// blanks fills in what advice leaves to the operator.
var blanks = strings.NewReplacer(" FILE", " token", " NETRC", " /etc/host.netrc", " NAME", " 4")

// follow types the commands of steps into a shell. Each gets what the one before printed.
func (n conjurNode) follow(steps []finding.Step) {
	n.t.Helper()
	var printed string
	for _, step := range steps {
		if step.Command != "" {
			command := exec.Command("sh", "-c", blanks.Replace(step.Command))
			command.Dir, command.Stdin = n.root, strings.NewReader(printed)
			command.Env = []string{"PATH=" + filepath.Dir(testrig.Binary(n.t))}
			printed = testrig.Run(n.t, command).Exits(0).Stdout
		}
	}
}

func (n conjurNode) hasAnywhere(key string) bool {
	for _, content := range machinetest.Snapshot(n.t, n.root) {
		if strings.Contains(content, key) {
			return true
		}
	}
	return false
}

func TestAWrongConjurPathIsCuredWithTheSameKey(t *testing.T) {
	for _, path := range []string{"/api", "/conjur/"} {
		n := newConjurNode(t, path)
		key := n.store(identityLogin)
		n.run("identity", "verify").Exits(3).Has("result.reply", "unexpected").Finds("identity.config")
		n.enroll().Exits(1).Finds("identity.config")
		n.run("identity", "enroll", "--host-id", identityLogin, "--verify").Exits(1).Finds("identity.config")
		n.run("identity", "enroll", "--host-id", identityLogin, "--force", "--token-file", n.root+"/token").
			Exits(3).Says("the path of the appliance URL is wrong")
		diagnosis := n.run("doctor", "--live").Exits(1).Finds("identity.config")

		n.follow(diagnosis.Finding(finding.IdentityConfig).Remedy.Steps)
		n.run("doctor", "--live").Exits(0)
		if n.server.Key(identityLogin) != key {
			t.Errorf("%s: the key was replaced", path)
		}
	}
}

func TestEnrollsAdviceCuresADeadKeyAndAClone(t *testing.T) {
	n := newConjurNode(t, "")
	imagesKey := n.store("host/image")
	n.follow(n.enroll().Exits(1).Finding(finding.IdentityLogin).Remedy.Steps)
	n.enroll().Exits(0).Has("result.reply", "accepted").Has("changed", "false")
	if n.hasAnywhere(imagesKey) {
		t.Error("the clone has kept its image's key")
	}

	n.server.Rotate(identityLogin)
	steps := n.enroll().Exits(1).Finding(finding.IdentityRejected).Remedy.Steps
	n.follow(steps[1:]) // The first is for someone who has the current key.
	n.enroll().Exits(0).Has("result.reply", "accepted")
}

func TestTheAdviceForTwoHostsInOneMachineLosesNeitherKey(t *testing.T) {
	n := newConjurNode(t, "")
	machinetest.Write(t, n.root, machinetest.Files{"root/.conjurrc": "netrc_path: /root/.netrc\n"})
	n.store(identityLogin, "--netrc", "/etc/conjur.identity")
	othersKey := n.store("host/other", "--netrc", "/root/.netrc")
	n.follow(n.enroll().Finding(finding.IdentityLogin).Remedy.Steps)
	n.enroll().Exits(0).Finds()
	if !n.hasAnywhere(othersKey) {
		t.Error("the other host's key is lost")
	}
}

func TestEnrollsAdviceNeedsNoSettingsThatTheCallDidNot(t *testing.T) {
	n := conjurNode{t, machinetest.Disk(t, machinetest.Files{"token": conjurtest.Token}), conjurtest.New(t)}
	flags := []string{"--url", n.server.URL, "--netrc", "/netrc", "--account", conjurtest.Account,
		"--cert-file", n.server.CertFile}
	n.store("host/image", flags...)
	enroll := append([]string{"identity", "enroll", "--host-id", identityLogin}, flags...)
	n.follow(n.run(enroll...).Exits(1).Finding(finding.IdentityLogin).Remedy.Steps)
	n.run(enroll...).Exits(0).Has("result.reply", "accepted")
}

func TestEnrollsAdviceKeepsAPersonsLogin(t *testing.T) {
	n := newConjurNode(t, "")
	n.store("alice")
	n.follow(n.enroll().Exits(1).Finding(finding.IdentityLogin).Remedy.Steps)
	n.run("identity", "verify").Exits(0).Has("result.login", "alice")
	n.run("identity", "verify", "--netrc", "/etc/host.netrc").Exits(0).Has("result.login", identityLogin)
}

func TestEnrollsAdviceKeepsAKeyThatLacksItsLogin(t *testing.T) {
	n := newConjurNode(t, "")
	machinetest.Write(t, n.root, machinetest.Files{
		"etc/conjur.identity": "machine " + n.server.URL + "/authn\npassword " + n.server.Rotate(identityLogin) + "\n",
	})
	n.follow(n.enroll().Exits(1).Finding(finding.IdentityEncoding).Remedy.Steps)
	n.enroll().Exits(0).Has("result.reply", "accepted")
	if n.server.Redemptions() != 0 {
		t.Error("a key that worked was replaced")
	}
}

func TestTheAdviceForTwoKeysInAnotherStoreLosesNeither(t *testing.T) {
	n := newConjurNode(t, "")
	othersKey := n.server.Rotate("host/other")
	entry := func(login, key string) string {
		return "machine " + n.server.URL + "/authn\nlogin " + login + "\npassword " + key + "\n"
	}
	machinetest.Write(t, n.root, machinetest.Files{
		"root/.conjurrc": "netrc_path: /root/.netrc\n",
		"root/.netrc":    entry("host/other", othersKey) + entry(identityLogin, n.server.Rotate(identityLogin)),
	})
	n.follow(n.run("identity", "migrate").Exits(1).Finding(finding.IdentityAmbiguous).Remedy.Steps)
	n.enroll().Exits(0).Has("result.reply", "accepted").Finds()
	if !n.hasAnywhere(othersKey) {
		t.Error("the other host's key is lost")
	}
}

func TestTheAdviceOfResetLeavesNoConjurKeyInTheImage(t *testing.T) {
	n := newConjurNode(t, "")
	oldKey := n.store(identityLogin)
	n.store(identityLogin)
	machinetest.Write(t, n.root, machinetest.Files{"etc/conjur.identity": "", "etc/salt/minion": "master: localhost\n"})
	reset := func() testrig.Result { return n.run("pki", "reset", "--tool", "salt", "--yes").Exits(0) }
	n.follow(reset().Finding(finding.IdentityRemains).Remedy.Steps)
	reset().Finds()
	if n.hasAnywhere(oldKey) {
		t.Error("the image has an old key")
	}
}
