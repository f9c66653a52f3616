package machine

import "net/netip"

// SocketState is a state of a TCP socket, as Linux numbers it.
type SocketState string

// The states that matter here.
const (
	Connected SocketState = "01"
	Listening SocketState = "0A"
)

// Socket is one TCP connection or listener.
type Socket struct{ Local, Remote netip.AddrPort }

// SocketTable lists the TCP sockets in one state that some processes have open. It opens none itself.
// It fails if the processes hide them from the caller.
type SocketTable func(state SocketState, pids []int) ([]Socket, error)
