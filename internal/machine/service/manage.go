package service

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/nodetrust/nodetrust/internal/machine"
)

// managerPatience outlasts the start of a Puppet Server.
const managerPatience = 6 * time.Minute

// Manage runs a program of the running system's service manager, and returns what it has printed.
func Manage(ctx context.Context, program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, managerPatience)
	defer cancel()
	command := exec.CommandContext(ctx, program, args...)
	command.WaitDelay = time.Second // an init script's daemon may keep the output open
	output, err := command.CombinedOutput()
	said := string(bytes.TrimSpace(output))
	switch {
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return said, nil
	case said == "":
		return "", fmt.Errorf("%s: %w", filepath.Base(program), err)
	}
	return "", fmt.Errorf("%s: %w: %s", filepath.Base(program), err, said)
}

// Systemctl has the running systemd do something, to those units if any are named.
func Systemctl(ctx context.Context, verb string, units ...string) error {
	_, err := Manage(ctx, "systemctl", append([]string{verb, "--"}, units...)...)
	return err
}

// IsActive asks the running systemd about a unit.
func IsActive(ctx context.Context, unit string) bool { return Systemctl(ctx, "is-active", unit) == nil }

// IsUnderSystemd reports whether systemd is running the machine, which it is not on a disk or in an image build.
func IsUnderSystemd(m *machine.Machine) bool { return !m.IsMounted() && m.IsDir("/run/systemd/system") }
