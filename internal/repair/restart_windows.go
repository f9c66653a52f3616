package repair

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/windows"
	"golang.org/x/sys/windows/svc"
	"golang.org/x/sys/windows/svc/mgr"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/service"
)

const statePatience = 2 * time.Minute

// errRunsThisJob is final on Windows, where stopping a service ends every process that it has started.
var errRunsThisJob = errors.New("a restart would cut off the job that is running nodetrust")

func restartService(ctx context.Context, _ *machine.Machine, restart plan.Restart, _ bool) error {
	manager, err := mgr.Connect()
	if err != nil {
		return err
	}
	defer func() { _ = manager.Disconnect() }()
	opened, err := manager.OpenService(restart.Service)
	if err != nil {
		return err
	}
	defer func() { _ = opened.Close() }()
	return restartOpened(ctx, opened, func() error { return refuseOwnJob(opened.Name) })
}

// windowsService is what a restart needs of a mgr.Service.
type windowsService interface {
	Config() (mgr.Config, error)
	Query() (svc.Status, error)
	Control(svc.Cmd) (svc.Status, error)
	Start(args ...string) error
}

// leftStoppedError is errLeftStopped in the words of Windows.
type leftStoppedError struct{}

func (leftStoppedError) Error() string {
	return "it is stopped, and its startup type is Manual or Disabled"
}

func (leftStoppedError) Is(target error) bool { return errors.Is(errLeftStopped, target) }

func restartOpened(ctx context.Context, opened windowsService, mayStop func() error) error {
	config, err := opened.Config()
	if err != nil {
		return err
	}
	// A service takes no order while it is starting or stopping.
	state, err := awaitState(ctx, opened, "finish starting or stopping", svc.Stopped, svc.Running, svc.Paused)
	switch {
	case err != nil:
		return err
	case state == svc.Stopped && config.StartType != mgr.StartAutomatic:
		return leftStoppedError{}
	case config.StartType == mgr.StartDisabled:
		return errors.New("its startup type is Disabled, so it could not have been started again")
	case state != svc.Stopped:
		if err := mayStop(); err != nil {
			return err
		}
		if _, err := opened.Control(svc.Stop); err != nil && !errors.Is(err, windows.ERROR_SERVICE_NOT_ACTIVE) {
			return err
		}
		if _, err := awaitState(ctx, opened, "stop", svc.Stopped); err != nil {
			return err
		}
	}
	// The service's own recovery may have got in first.
	if err := opened.Start(); !errors.Is(err, windows.ERROR_SERVICE_ALREADY_RUNNING) {
		return err
	}
	return nil
}

func refuseOwnJob(name string) error {
	if job, err := service.JobOf(name); err != nil {
		return fmt.Errorf("could not tell whether it is running nodetrust: %w", err)
	} else if job != 0 {
		return errRunsThisJob
	}
	return nil
}

// awaitState waits until the service is in one of the states, and returns which.
func awaitState(ctx context.Context, opened windowsService, goal string, states ...svc.State) (svc.State, error) {
	ctx, cancel := context.WithTimeout(ctx, statePatience)
	defer cancel()
	for {
		if status, err := opened.Query(); err != nil || slices.Contains(states, status.State) {
			return status.State, err
		}
		select {
		case <-ctx.Done():
			return 0, fmt.Errorf("it did not %s within %s", goal, statePatience)
		case <-time.After(200 * time.Millisecond):
		}
	}
}
