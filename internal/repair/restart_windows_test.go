package repair

import (
	"cmp"
	"errors"
	"testing"

	"golang.org/x/sys/windows"
	"golang.org/x/sys/windows/svc"
	"golang.org/x/sys/windows/svc/mgr"
)

// fakeService answers as Microsoft documents ControlService and StartService. A pending state lasts for one query.
type fakeService struct {
	startType uint32
	state     svc.State
	orders    string
}

func (s *fakeService) Config() (mgr.Config, error) { return mgr.Config{StartType: s.startType}, nil }

func (s *fakeService) Query() (svc.Status, error) {
	status := svc.Status{State: s.state}
	next := map[svc.State]svc.State{svc.StartPending: svc.Running, svc.StopPending: svc.Stopped}
	s.state = cmp.Or(next[s.state], s.state)
	return status, nil
}

func (s *fakeService) Control(svc.Cmd) (svc.Status, error) {
	if s.state == svc.StartPending || s.state == svc.StopPending {
		return svc.Status{}, windows.ERROR_SERVICE_CANNOT_ACCEPT_CTRL
	}
	s.state, s.orders = svc.StopPending, s.orders+"stop "
	return svc.Status{State: s.state}, nil
}

func (s *fakeService) Start(...string) error {
	if s.state != svc.Stopped {
		return errors.New("it has not stopped")
	}
	s.orders += "start"
	return nil
}

func TestAWindowsServiceIsRestartedByItsStateAndStartupType(t *testing.T) {
	for _, tt := range []struct {
		service fakeService
		want    string
	}{
		{fakeService{startType: mgr.StartAutomatic, state: svc.Stopped}, "start"},
		{fakeService{startType: mgr.StartAutomatic, state: svc.StartPending}, "stop start"},
		{fakeService{startType: mgr.StartAutomatic, state: svc.StopPending}, "start"},
		{fakeService{startType: mgr.StartManual, state: svc.Running}, "stop start"},
		{fakeService{startType: mgr.StartManual, state: svc.Stopped}, "left stopped"},
		{fakeService{startType: mgr.StartDisabled, state: svc.Stopped}, "left stopped"},
		{fakeService{startType: mgr.StartDisabled, state: svc.Running}, "refused"},
	} {
		s := tt.service
		if err := restartOpened(t.Context(), &s, func() error { return nil }); errors.Is(err, errLeftStopped) {
			s.orders += "left stopped"
		} else if err != nil {
			s.orders += "refused"
		}
		if s.orders != tt.want {
			t.Errorf("%+v: got %q, want %q", tt.service, s.orders, tt.want)
		}
	}
}
