//go:build integration

package integration

import (
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig"
)

// enrolment is the command that replaces the node's key.
func (n conjurNode) enrolment(flags ...string) *exec.Cmd {
	args := []string{"identity", "enroll", "--root", n.root, "--host-id", identityLogin, "--force", "--json"}
	return exec.Command(testrig.Binary(n.t), append(args, flags...)...)
}

// signalOnRequest sends the command signals once the server has its first request.
func (n conjurNode) signalOnRequest(command *exec.Cmd, signals ...syscall.Signal) {
	send := sync.OnceFunc(func() {
		for _, signal := range signals {
			if err := command.Process.Signal(signal); err != nil {
				n.t.Error(err)
			}
		}
	})
	n.server.Intercept(func(http.ResponseWriter, *http.Request) bool { send(); return false })
}

func TestASignalLetsEnrollSaveTheKey(t *testing.T) {
	for _, signals := range [][]syscall.Signal{
		{syscall.SIGTERM}, {syscall.SIGINT}, {syscall.SIGHUP}, {syscall.SIGPIPE}, {syscall.SIGINT, syscall.SIGTERM},
	} {
		n := newConjurNode(t, "")
		n.store(identityLogin)
		command := n.enrolment("--token-file", n.root+"/token")
		n.server.ReplySlowly(300 * time.Millisecond)
		n.signalOnRequest(command, signals...)
		testrig.Run(t, command).Exits(0).Has("result.reply", "issued").Has("changed", "true")
		n.run("identity", "verify").Exits(0)
	}
}

func TestEnrollSavesTheKeyWhenNobodyReadsItsOutput(t *testing.T) {
	n := newConjurNode(t, "")
	reader, writer, err := os.Pipe()
	machinetest.Must(t, err)
	defer func() { machinetest.Must(t, writer.Close()) }()
	machinetest.Must(t, reader.Close())
	command := n.enrolment("--token-file", n.root+"/token")
	command.Stdout, command.Stderr = writer, writer
	if err := command.Run(); !command.ProcessState.Exited() {
		t.Errorf("enroll ended with %v", err)
	}
	n.run("identity", "verify").Exits(0)
}

func TestASignalEndsEnrollsWaiting(t *testing.T) {
	n := newConjurNode(t, "")
	command := n.enrolment("--token-file", n.root+"/token", "--verify", "--wait", "1h")
	n.server.ReplySlowly(300 * time.Millisecond)
	n.signalOnRequest(command, syscall.SIGTERM)
	testrig.Run(t, command).Exits(3).Says("issued and stored", "was stopped").Has("changed", "true")
	n.run("identity", "verify").Exits(0)

	command = n.enrolment("--token-file", n.root+"/token", "--wait", "1h")
	n.server.FailAfterCreating(http.StatusBadGateway)
	n.signalOnRequest(command, syscall.SIGTERM)
	testrig.Run(t, command).Exits(3).Says("was stopped", "may no longer work").Has("result.reply", "unknown")
}

func TestASignalEndsEnrollAtOnceBeforeItHasAToken(t *testing.T) {
	n := newConjurNode(t, "")
	command := n.enrolment("--token-file", "-")
	input, err := command.StdinPipe()
	machinetest.Must(t, err)
	machinetest.Must(t, command.Start())
	// More than a pipe holds, so the command is reading by the time that this returns.
	_, err = input.Write([]byte(strings.Repeat(" ", 128<<10)))
	machinetest.Must(t, err)
	machinetest.Must(t, command.Process.Signal(syscall.SIGTERM))
	if err := command.Wait(); command.ProcessState.Exited() || n.server.Requests() != 0 {
		t.Errorf("enroll ended with %v, after %d requests", err, n.server.Requests())
	}
}
