package localsystem

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/windows"
	"golang.org/x/sys/windows/svc"
	"golang.org/x/sys/windows/svc/mgr"
)

// Serve is the helper: the service of that name, which does one job for the caller that the name tells.
// The program must exit when it returns, since that is how a job ends whose caller is gone.
func Serve(name string, work Work) error {
	t, ok := parseTicket(name)
	if !ok {
		return fmt.Errorf("%q is not the name of a helper service", name)
	}
	findProgramData()
	return svc.Run(name, helper{t, work})
}

// findProgramData asks Windows where that folder is. Wine gives a service another one in its variables,
// where the helper would find neither Salt, Puppet nor the journal of repairs.
func findProgramData() {
	if folder, err := windows.KnownFolderPath(windows.FOLDERID_ProgramData, 0); err == nil {
		_, _ = os.Setenv("ProgramData", folder), os.Setenv("ALLUSERSPROFILE", folder)
	}
}

type helper struct {
	ticket ticket
	work   Work
}

// Execute implements svc.Handler.
func (h helper) Execute(_ []string, orders <-chan svc.ChangeRequest, status chan<- svc.Status) (bool, uint32) {
	if manager, err := mgr.Connect(); err == nil {
		deleteService(manager, h.ticket.String()) // the caller does it too, unless it is killed first
		_ = manager.Disconnect()
	}
	pipe, err := openPipe(h.ticket.pipePath())
	if err != nil {
		return false, exitCodeOf(err)
	}
	caller, err := openPeer(pipe, windows.GetNamedPipeServerProcessId, h.ticket.caller)
	if err != nil {
		return false, exitCodeOf(err)
	}
	status <- svc.Status{State: svc.Running, Accepts: svc.AcceptStop}

	// Whatever ends the job, there is nobody left to tell.
	ended := make(chan struct{}, 2)
	go func() {
		_ = serve(pipe, h.work)
		ended <- struct{}{}
	}()
	go func() {
		_, _ = windows.WaitForSingleObject(caller, windows.INFINITE)
		ended <- struct{}{}
	}()
	for {
		select {
		case <-ended:
			return false, 0 // the caller reports a failure, and any other code would fill the event log
		case order := <-orders:
			if order.Cmd == svc.Stop {
				return false, 0
			}
			status <- order.CurrentStatus
		}
	}
}

// exitCodeOf is how the caller learns why the helper did not connect.
func exitCodeOf(err error) uint32 {
	if code, ok := errors.AsType[windows.Errno](err); ok {
		return uint32(code)
	}
	return uint32(windows.ERROR_ACCESS_DENIED)
}
