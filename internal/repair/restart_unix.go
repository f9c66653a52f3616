//go:build unix

package repair

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/machine"
)

// restartPatience outlasts the start of a Puppet Server.
const restartPatience = 6 * time.Minute

func restartService(ctx context.Context, m *machine.Machine, restart plan.Restart) error {
	ctx, cancel := context.WithTimeout(ctx, restartPatience)
	defer cancel()
	argv := restart.Argv
	program, err := exec.LookPath(argv[0])
	if err != nil {
		return err
	}
	// A service that is stopped, and does not start at boot, is meant to stay so.
	if unit, _ := m.Unit(restart.Service); argv[0] == "systemctl" && unit.Path != "" && !unit.Enabled {
		states, err := outputOf(ctx, program, "show", "--property=ActiveState", "--", restart.Service)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(strings.Fields(states), isActiveState) {
			return errLeftStopped
		}
	}
	job, err := jobOf(restart.Service)
	if err != nil {
		return fmt.Errorf("could not tell whether it is running nodetrust: %w", err)
	}
	if job != 0 {
		return cmp.Or(runAfter(job, program, argv[1:]), errRestartDeferred)
	}
	_, err = outputOf(ctx, program, argv[1:]...)
	return err
}

func isActiveState(line string) bool {
	return slices.Contains([]string{"ActiveState=active", "ActiveState=activating", "ActiveState=reloading"}, line)
}

// outputOf runs a program of the service manager.
func outputOf(ctx context.Context, program string, args ...string) (string, error) {
	command := exec.CommandContext(ctx, program, args...)
	command.WaitDelay = time.Second // an init script's daemon may keep the output open
	output, err := command.CombinedOutput()
	said := string(bytes.TrimSpace(output))
	switch {
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return said, nil
	case said == "":
		return "", fmt.Errorf("%s: %w", path.Base(program), err)
	}
	return "", fmt.Errorf("%s: %w: %s", path.Base(program), err, said)
}

// runAfter starts a process of its own, which waits for another to end and then runs a program.
func runAfter(pid int, program string, args []string) error {
	const script = `while kill -0 "$0"; do sleep 1; done; exec "$@"`
	waiter := exec.Command("/bin/sh", append([]string{"-c", script, strconv.Itoa(pid), program}, args...)...)
	waiter.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := waiter.Start(); err != nil {
		return err
	}
	return waiter.Process.Release()
}

// jobOf returns the nearest process of a service among those that nodetrust descends from, or zero.
// Salt and the Puppet agent each run a job in a process of its own, which ends once it has reported.
func jobOf(service string) (int, error) {
	// FreeBSD's service salt_minion is the program salt-minion, and a proxy's unit is salt-proxy@ID.
	program, _, _ := strings.Cut(strings.ReplaceAll(service, "_", "-"), "@")
	for pid := os.Getppid(); pid > 1; {
		parent, words, err := describeProcess(pid)
		if err != nil {
			return 0, err
		}
		// The program is the first word, or the second behind an interpreter.
		isProgram := func(word string) bool { return path.Base(word) == program }
		if slices.ContainsFunc(words[:min(2, len(words))], isProgram) {
			return pid, nil
		}
		pid = parent
	}
	return 0, nil
}

// describeProcess returns a process's parent, and the words of its command line.
func describeProcess(pid int) (parent int, words []string, err error) {
	id := strconv.Itoa(pid)
	if stat, err := os.ReadFile("/proc/" + id + "/stat"); err == nil {
		var state string
		if _, err := fmt.Sscan(string(stat[bytes.LastIndexByte(stat, ')')+1:]), &state, &parent); err != nil {
			return 0, nil, err
		}
		commandLine, err := os.ReadFile("/proc/" + id + "/cmdline")
		return parent, strings.Fields(strings.ReplaceAll(string(commandLine), "\x00", " ")), err
	}
	line, err := exec.Command("ps", "-o", "ppid=", "-o", "args=", "-p", id).Output() // macOS and FreeBSD have no /proc
	if err == nil {
		_, err = fmt.Sscan(string(line), &parent)
	}
	if err != nil {
		return 0, nil, err
	}
	return parent, strings.Fields(string(line))[1:], nil
}
