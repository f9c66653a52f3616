package repair

import (
	"context"
	"errors"
	"fmt"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
	"golang.org/x/sys/windows/svc"
	"golang.org/x/sys/windows/svc/mgr"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/machine"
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
	service, err := manager.OpenService(restart.Service)
	if err != nil {
		return err
	}
	defer func() { _ = service.Close() }()
	status, err := service.Query()
	if err == nil && status.State != svc.Stopped {
		err = stop(ctx, service, status.ProcessId)
	}
	if err != nil {
		return err
	}
	return service.Start()
}

func stop(ctx context.Context, service *mgr.Service, pid uint32) error {
	if isAncestor, err := descendsFrom(pid); err != nil {
		return fmt.Errorf("could not tell whether it is running nodetrust: %w", err)
	} else if isAncestor {
		return errRunsThisJob
	}
	ctx, cancel := context.WithTimeout(ctx, stopPatience)
	defer cancel()
	status, err := service.Control(svc.Stop)
	for err == nil && status.State != svc.Stopped {
		select {
		case <-ctx.Done():
			return fmt.Errorf("it did not stop within %s", stopPatience)
		case <-time.After(200 * time.Millisecond):
			status, err = service.Query()
		}
	}
	return err
}

func descendsFrom(ancestor uint32) (bool, error) {
	snapshot, err := windows.CreateToolhelp32Snapshot(windows.TH32CS_SNAPPROCESS, 0)
	if err != nil {
		return false, err
	}
	defer func() { _ = windows.CloseHandle(snapshot) }()
	parents := map[uint32]uint32{}
	process := windows.ProcessEntry32{Size: uint32(unsafe.Sizeof(windows.ProcessEntry32{}))}
	for err = windows.Process32First(snapshot, &process); err == nil; err = windows.Process32Next(snapshot, &process) {
		parents[process.ProcessID] = process.ParentProcessID
	}
	if !errors.Is(err, windows.ERROR_NO_MORE_FILES) {
		return false, err
	}
	// Windows reuses ids, so the parents may form a ring. Deleting each on the way ends it.
	for pid := windows.GetCurrentProcessId(); pid != 0; {
		if pid == ancestor {
			return true, nil
		}
		parent := parents[pid]
		delete(parents, pid)
		pid = parent
	}
	return false, nil
}
