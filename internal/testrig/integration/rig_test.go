//go:build integration

package integration

import (
	"os"
	"testing"

	"github.com/nodetrust/nodetrust/internal/testrig"
)

func TestWindowsBinaryStarts(t *testing.T) {
	testrig.NewWine(t).Nodetrust("", "--version").Exits(0).Says("windows/amd64")
}

func TestSandboxKeepsChangesToItself(t *testing.T) {
	sandbox := testrig.NewSandbox(t)
	sandbox.Run("echo kept >/etc/nodetrust-sandbox-test").Exits(0)
	sandbox.Run("cat /etc/nodetrust-sandbox-test; nodetrust --version").Exits(0).Says("kept", "linux/")
	if _, err := os.Stat("/etc/nodetrust-sandbox-test"); err == nil {
		t.Error("a change in the sandbox reached the machine")
	}
}
