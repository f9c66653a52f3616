//go:build !linux && !windows

package machine

func (*Machine) systemServiceState(Service) (ServiceState, error) { return NotExpected, nil }
