package machine

// Service is a daemon that the machine's service manager starts.
type Service struct {
	// Name is that of the systemd unit, without ".service", or of the Windows service.
	Name string
	// IsCommand recognises the daemon by the words of a process's command line.
	IsCommand func(words []string) bool
	// ConfigDir tells this machine's daemon from one in a container, which has another directory there.
	ConfigDir string
}

// ServiceState says whether a service that should be running is.
type ServiceState string

// The states.
const (
	// NotExpected is a service that does not start at boot, or whose manager nodetrust does not know.
	// Nothing is expected to run on a mounted disk.
	NotExpected ServiceState = "not expected"
	Started     ServiceState = "started"
	Stopped     ServiceState = "stopped"
)

// ServiceState asks /proc on Linux, and the service manager on Windows. It opens no socket.
func (m *Machine) ServiceState(service Service) (ServiceState, error) {
	if m.IsMounted() {
		return NotExpected, nil
	}
	return m.systemServiceState(service)
}
