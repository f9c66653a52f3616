package machine

import (
	"errors"
	"fmt"

	"golang.org/x/sys/windows"
	"golang.org/x/sys/windows/svc"
	"golang.org/x/sys/windows/svc/mgr"
)

// systemServiceState asks only for the rights that every account has, which mgr.Connect does not.
func (m *Machine) systemServiceState(service Service) (ServiceState, error) {
	registered, err := m.WindowsService(service.Name)
	if registered.Start != StartsAtBoot {
		return NotExpected, err
	}
	manager, err := windows.OpenSCManager(nil, nil, windows.SC_MANAGER_CONNECT)
	if err != nil {
		return NotExpected, fmt.Errorf("the service manager: %w", err)
	}
	defer func() { _ = windows.CloseServiceHandle(manager) }()
	handle, err := windows.OpenService(manager, windows.StringToUTF16Ptr(service.Name), windows.SERVICE_QUERY_STATUS)
	if errors.Is(err, windows.ERROR_SERVICE_DOES_NOT_EXIST) {
		return NotExpected, nil
	} else if err != nil {
		return NotExpected, fmt.Errorf("the service %s: %w", service.Name, err)
	}
	opened := mgr.Service{Name: service.Name, Handle: handle}
	defer func() { _ = opened.Close() }()
	status, err := opened.Query()
	// The wrapper that runs Salt pauses the service while it waits to start a daemon that keeps exiting.
	if status.State == svc.Stopped || status.State == svc.Paused {
		return Stopped, err
	}
	return Started, err
}
