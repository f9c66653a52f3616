package machine

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/windows"
	"golang.org/x/sys/windows/svc"
	"golang.org/x/sys/windows/svc/mgr"
)

// systemServiceRun asks only for the rights that every account has, which mgr.Connect does not.
func systemServiceRun(name string) (Run, error) {
	manager, err := windows.OpenSCManager(nil, nil, windows.SC_MANAGER_CONNECT)
	if err != nil {
		return Run{}, fmt.Errorf("the service manager: %w", err)
	}
	defer func() { _ = windows.CloseServiceHandle(manager) }()
	handle, err := windows.OpenService(manager, windows.StringToUTF16Ptr(name), windows.SERVICE_QUERY_STATUS)
	if errors.Is(err, windows.ERROR_SERVICE_DOES_NOT_EXIST) {
		return Run{}, nil
	} else if err != nil {
		return Run{}, fmt.Errorf("the service %s: %w", name, err)
	}
	opened := mgr.Service{Name: name, Handle: handle}
	defer func() { _ = opened.Close() }()
	status, err := opened.Query()
	switch code := windows.Errno(status.Win32ExitCode); {
	case err != nil:
		return Run{}, err
	case status.State == svc.Paused:
		// The wrapper that runs Salt pauses the service while it waits to start a daemon that keeps exiting.
		return Run{HasDied: true}, nil
	case status.State == svc.Stopped:
		return Run{HasDied: code != windows.NO_ERROR && code != windows.ERROR_SERVICE_NEVER_STARTED}, nil
	}
	return Run{IsRunning: true, Since: startOf(status.ProcessId), PID: int(status.ProcessId)}, nil
}

func startOf(pid uint32) time.Time {
	process, err := windows.OpenProcess(windows.PROCESS_QUERY_LIMITED_INFORMATION, false, pid)
	if err != nil {
		return time.Time{}
	}
	defer func() { _ = windows.CloseHandle(process) }()
	var created, exited, kernel, user windows.Filetime
	if windows.GetProcessTimes(process, &created, &exited, &kernel, &user) != nil {
		return time.Time{}
	}
	return time.Unix(0, created.Nanoseconds())
}
