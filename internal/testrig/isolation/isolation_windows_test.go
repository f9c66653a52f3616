//go:build isolation

package isolation

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/windows"
	"golang.org/x/sys/windows/svc/mgr"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig"
)

const appliance, login, key = "https://isolation.example.test", "host/isolation", "1inventedkey"

// identity builds nodetrust, and returns a function that prepares its identity commands.
func identity(t *testing.T) func(stdin string, args ...string) *exec.Cmd {
	program := filepath.Join(t.TempDir(), "nodetrust.exe")
	testrig.Run(t, exec.Command("go", "build", "-o", program, testrig.Checkout(""))).Exits(0)
	return func(stdin string, args ...string) *exec.Cmd {
		command := exec.Command(program, slices.Concat([]string{"identity"}, args, []string{"--url", appliance})...)
		command.Stdin = strings.NewReader(stdin)
		return command
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(100 * time.Millisecond) {
		if time.Since(start) > time.Minute {
			t.Fatalf("%s did not happen within a minute", what)
		}
	}
}

// localSystemsVault lists it with Windows' own programs, from a scheduled task.
func localSystemsVault(t *testing.T) string {
	const task = "nodetrust-isolation"
	dir := t.TempDir()
	script, listing := filepath.Join(dir, "list.cmd"), filepath.Join(dir, "listing")
	machinetest.Must(t, os.WriteFile(script,
		[]byte("cmdkey /list >\"%~dp0partial\"\r\nren \"%~dp0partial\" listing\r\n"), 0o600))
	schtasks := func(args ...string) { testrig.Run(t, exec.Command("schtasks", append(args, "/tn", task)...)).Exits(0) }
	schtasks("/create", "/ru", "SYSTEM", "/sc", "once", "/st", "00:00", "/tr", script, "/f")
	defer schtasks("/delete", "/f")
	schtasks("/run")
	var data []byte
	eventually(t, "the listing", func() bool {
		var err error
		data, err = os.ReadFile(listing)
		return err == nil
	})
	return string(data)
}

func TestTheVaultsStayApart(t *testing.T) {
	command := identity(t)
	run := func(stdin string, args ...string) testrig.Result { return testrig.Run(t, command(stdin, args...)) }
	run(key, "store", "--as-system", "--login", login, "--key-file", "-").Exits(0)
	run("", "find").Exits(1)
	if listing := localSystemsVault(t); !strings.Contains(listing, login) {
		t.Errorf("LocalSystem's vault lacks the identity:\n%s", listing)
	}
	run("", "delete", "--as-system").Exits(0)

	run(key, "store", "--login", login, "--key-file", "-").Exits(0)
	run("", "find", "--as-system").Exits(1)
	run("", "migrate", "--as-system").Exits(0)
	run("", "delete").Exits(0)
	run("", "find", "--as-system", "--field", "key").Exits(0).Says(key)
	run("", "delete", "--as-system").Exits(0)
}

func helperServices(t *testing.T) []string {
	manager, err := mgr.Connect()
	machinetest.Must(t, err)
	defer func() { _ = manager.Disconnect() }()
	names, err := manager.ListServices()
	machinetest.Must(t, err)
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, "nodetrust-helper-") })
}

func TestAnotherProcessCannotJoinAndAKillLeavesNothing(t *testing.T) {
	caller := identity(t)("", "store", "--as-system", "--login", login, "--key-file", "-")
	caller.Stdin = nil
	_, err := caller.StdinPipe() // It stays open, so the helper waits for the key.
	machinetest.Must(t, errors.Join(err, caller.Start()))
	var services []string
	eventually(t, "the helper's start", func() bool { services = helperServices(t); return len(services) > 0 })

	pipe, err := os.OpenFile(`\\.\pipe\`+services[0], os.O_RDONLY, 0)
	if !errors.Is(err, windows.ERROR_ACCESS_DENIED) && !errors.Is(err, windows.ERROR_PIPE_BUSY) {
		t.Errorf("opening the pipe gave %v, %v", pipe, err)
	}
	time.Sleep(5 * time.Second) // A service that was made and never started is left to the next run.
	machinetest.Must(t, caller.Process.Kill())
	_ = caller.Wait()
	eventually(t, "the helper's removal", func() bool { return len(helperServices(t)) == 0 })
}
