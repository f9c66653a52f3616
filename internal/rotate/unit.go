package rotate

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/service"
	"github.com/nodetrust/nodetrust/internal/salt"
	"github.com/nodetrust/nodetrust/internal/timer"
)

const (
	watcherUnit = "nodetrust-rotation.service"
	watcherPath = "/etc/systemd/system/" + watcherUnit
	watcherText = `# Written by nodetrust pki rotate. It removes itself when the rotation is over.
[Unit]
Description=Follow a change of Salt's keys
After=network.target
StartLimitIntervalSec=0

[Service]
Type=exec
ExecStart="%s" pki follow --step watch
Restart=on-failure
RestartForceExitStatus=SIGTERM SIGHUP SIGINT
RestartSec=2

[Install]
WantedBy=multi-user.target
`
)

func hasTimer(ctx context.Context, m *machine.Machine) bool {
	state, err := timer.Read(ctx, m)
	return err == nil && state.IsActive
}

// whyNoWatcher returns what would keep a watcher from looking after a daemon, or nil.
func whyNoWatcher(ctx context.Context, m *machine.Machine, f salt.Follower) error {
	switch {
	case !service.IsUnderSystemd(m):
		return errors.New("its machine does not run systemd")
	case !machine.IsPrivileged():
		return errors.New("it does not run as root")
	case f.WasRunning() && !service.IsActive(ctx, f.Service()):
		return errors.New("its " + f.Service() + " was not started by systemd")
	}
	return nil
}

// lockWatcher keeps a watcher that has found nothing to do from going away just as it is given something.
func lockWatcher(m *machine.Machine) (unlock func(), err error) {
	return m.LockAs("/run", machine.LockName+"-watcher")
}

// withWatcher has record store something to follow, and starts a watcher that has read it.
// The unit comes first: whatever has been stored is then followed, at the latest after a reboot.
func withWatcher(ctx context.Context, m *machine.Machine, record func() error) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	unlock, err := lockWatcher(m)
	if err != nil {
		return err
	}
	defer unlock()
	quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "%", "%%", "\n", `\n`).Replace(program)
	if err := plan.WriteNow(m, watcherPath, machine.Content{Data: fmt.Appendf(nil, watcherText, quoted)}); err != nil {
		return err
	}
	if err := service.Systemctl(ctx, "enable", watcherUnit); err != nil {
		return err
	}
	if err := record(); err != nil {
		return err
	}
	return service.Systemctl(ctx, "restart", watcherUnit)
}

// wakeWatcher has the watcher, if there is one, see whether it is still needed.
func wakeWatcher(ctx context.Context, m *machine.Machine) error {
	if !m.Exists(watcherPath) || !machine.IsPrivileged() {
		return nil
	}
	return service.Systemctl(ctx, "restart", watcherUnit)
}

// removeIdleWatcher removes the unit if there is certainly nothing to follow.
func removeIdleWatcher(ctx context.Context, m *machine.Machine) (isOver bool, _ error) {
	unlock, err := lockWatcher(m)
	if err != nil {
		return true, err
	}
	defer unlock()
	all, err := salt.Followers(m)
	if err != nil || slices.ContainsFunc(all, func(f salt.Follower) bool { return f.Record.NeedsWatching() }) {
		return false, err
	}
	if !m.Exists(watcherPath) {
		return true, nil
	}
	if err := service.Systemctl(ctx, "disable", watcherUnit); err != nil {
		return true, err
	}
	return true, errors.Join(m.Remove(watcherPath), service.Systemctl(ctx, "daemon-reload"))
}
