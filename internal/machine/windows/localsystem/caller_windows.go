package localsystem

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/windows"
	"golang.org/x/sys/windows/svc"
	"golang.org/x/sys/windows/svc/mgr"
)

// patience is how long the service manager itself gives a service to start.
const patience = 30 * time.Second

// Run has a helper service run the job as LocalSystem, and returns the job's exit code.
func Run(job Job, caller Caller) (int, error) {
	if !windows.GetCurrentProcessToken().IsElevated() {
		return 0, ErrNotElevated
	}
	manager, err := mgr.Connect()
	if errors.Is(err, windows.ERROR_ACCESS_DENIED) {
		return 0, ErrNotElevated
	} else if err != nil {
		return 0, startError(err)
	}
	defer func() { _ = manager.Disconnect() }()
	removeAbandoned(manager)

	self, err := processOf(windows.GetCurrentProcessId())
	if err != nil {
		return 0, startError(err)
	}
	t := newTicket(self)
	pipe, err := makePipe(t.pipePath())
	if err != nil {
		return 0, startError(err)
	}
	defer func() { _ = pipe.Close() }()
	started, err := startHelper(manager, t)
	if err != nil {
		return 0, startError(err)
	}
	helper, err := openPeer(pipe, windows.GetNamedPipeClientProcessId, started)
	if err != nil {
		return 0, startError(err)
	}
	defer func() { _ = windows.CloseHandle(helper) }()
	code, err := attend(pipe, job, caller)
	if err == nil {
		// Windows removes the service once its process has ended. The job's result holds either way.
		_, _ = windows.WaitForSingleObject(helper, uint32(patience.Milliseconds()))
	}
	return code, err
}

func startError(cause error) error {
	return fmt.Errorf("the helper service for --as-system could not be started, so nothing was done: %w", cause)
}

// startHelper returns once the helper has opened the pipe, and its service is marked for deletion.
func startHelper(manager *mgr.Mgr, t ticket) (process, error) {
	program, err := os.Executable()
	if err != nil {
		return process{}, err
	}
	// A service that names no account runs as LocalSystem.
	service, err := manager.CreateService(t.String(), program, mgr.Config{StartType: mgr.StartManual},
		HelperWord, t.String())
	if err != nil {
		return process{}, err
	}
	defer func() { _ = service.Close() }()
	err = service.Start()
	_ = service.Delete() // it fails if the helper was quicker
	if err != nil {
		return process{}, fmt.Errorf("%w; LocalSystem must be able to run %s, so it has to be on a local disk",
			err, program)
	}
	for start := time.Now(); time.Since(start) < patience; time.Sleep(10 * time.Millisecond) {
		switch status, err := service.Query(); {
		case err != nil:
			return process{}, err
		case status.State == svc.Running:
			return processOf(status.ProcessId)
		case status.State == svc.Stopped:
			return process{}, fmt.Errorf("it could not open the pipe: %w", windows.Errno(status.Win32ExitCode))
		}
	}
	return process{}, fmt.Errorf("it was still starting after %s", patience)
}

// removeAbandoned deletes the service of a caller that was killed between making and starting it.
// Such a service never starts by itself, so one that cannot be removed does not stop this run.
func removeAbandoned(manager *mgr.Mgr) {
	names, _ := manager.ListServices()
	for _, name := range names {
		if t, isHelper := parseTicket(name); isHelper {
			if caller, _ := processOf(t.caller.id); caller != t.caller {
				deleteService(manager, name)
			}
		}
	}
}

// deleteService marks a service for deletion, unless it is gone or marked already.
func deleteService(manager *mgr.Mgr, name string) {
	if service, err := manager.OpenService(name); err == nil {
		_, _ = service.Delete(), service.Close()
	}
}
