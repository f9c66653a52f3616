//go:build unix

package repair

import (
	"context"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/service"
)

// restartService starts a unit that is not active only if it is enabled and its daemon has died, or isMeantToRun.
func restartService(ctx context.Context, m *machine.Machine, restart plan.Restart, isMeantToRun bool) error {
	argv := restart.Argv
	if unit, _ := m.Unit(restart.Service); argv[0] == "systemctl" && unit.Path != "" {
		shown, err := service.Manage(ctx, "systemctl", "show", "--property=ActiveState,LoadState,Result",
			"--", restart.Service)
		if err != nil {
			return err
		}
		has := func(state string) bool { return slices.Contains(strings.Fields(shown), state) }
		isAtRest := has("ActiveState=inactive") || has("ActiveState=failed") || has("ActiveState=deactivating")
		// The daemon may have exited, or have been stopped, since it was last looked at.
		now := m.WithSettingsCache()
		if has("Result=timeout") { // A slow stop leaves a unit failed too, so only the journal can tell.
			now.UnitHasFailed = nil
		}
		if has("LoadState=masked") ||
			isAtRest && !isMeantToRun && (!unit.Enabled || !service.HasDied(now, restart.Service)) {
			return errLeftStopped
		}
		// systemd reloads no dead daemon, starts none that has died too often, and none whose unit is still active.
		if isAtRest || argv[1] == "start" {
			_ = service.Systemctl(ctx, "reset-failed", restart.Service) // The restart says what is wrong.
			argv = []string{"systemctl", "restart", restart.Service}
		}
	}
	_, err := service.Manage(ctx, argv[0], argv[1:]...)
	return err
}

// startApart starts nodetrust again, where neither the end of this job nor a restart of its service ends it.
func startApart(ctx context.Context, m *machine.Machine, args ...string) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	if service.IsUnderSystemd(m) {
		flags := []string{"--quiet", "--collect", "--uid=root", "--description=The rest of a nodetrust repair"}
		for _, name := range []string{"NODETRUST_STATE_DIR", "PATH"} {
			flags = append(flags, "--setenv="+name+"="+m.Getenv(name))
		}
		_, err := service.Manage(ctx, "systemd-run", slices.Concat(flags, []string{"--", program}, args)...)
		return err
	}
	apart := exec.Command(program, args...)
	apart.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := apart.Start(); err != nil {
		return err
	}
	return apart.Process.Release()
}

func isAlive(pid int) bool { return syscall.Kill(pid, 0) != syscall.ESRCH }
