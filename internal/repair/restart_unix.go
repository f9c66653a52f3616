//go:build unix

package repair

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/service"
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
	job, err := service.JobOf(restart.Service)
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
