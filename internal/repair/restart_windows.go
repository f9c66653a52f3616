package repair

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/windows/svc"
	"golang.org/x/sys/windows/svc/mgr"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/service"
)

const stopPatience = 2 * time.Minute

// errRunsThisJob is final on Windows, where stopping a service ends every process that it has started.
var errRunsThisJob = errors.New("a restart would cut off the job that is running nodetrust")

func restartService(ctx context.Context, _ *machine.Machine, restart plan.Restart) error {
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
	status, err := opened.Query()
	if err == nil && status.State != svc.Stopped {
		err = stop(ctx, opened)
	}
	if err != nil {
		return err
	}
	return opened.Start()
}

func stop(ctx context.Context, opened *mgr.Service) error {
	if job, err := service.JobOf(opened.Name); err != nil {
		return fmt.Errorf("could not tell whether it is running nodetrust: %w", err)
	} else if job != 0 {
		return errRunsThisJob
	}
	ctx, cancel := context.WithTimeout(ctx, stopPatience)
	defer cancel()
	status, err := opened.Control(svc.Stop)
	for err == nil && status.State != svc.Stopped {
		select {
		case <-ctx.Done():
			return fmt.Errorf("it did not stop within %s", stopPatience)
		case <-time.After(200 * time.Millisecond):
			status, err = opened.Query()
		}
	}
	return err
}
