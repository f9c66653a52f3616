package localsystem

import (
	"crypto/rand"
	"fmt"
	"strings"
)

// pipeDescriptor lets LocalSystem read and write the pipe, and nobody else open it; the caller has its
// handle already. Windows' default would let everyone read. A logon over the network is denied by name.
const pipeDescriptor = "D:P(D;;GA;;;NU)(A;;GRGW;;;SY)"

// process names one process for good. Windows reuses an id, but never with the same start time.
type process struct {
	id      uint32
	started int64
}

// ticket ties a helper to its caller. It holds no secret: it is the service's name, which anyone can list.
type ticket struct {
	caller process
	// nonce keeps anyone from making the pipe ahead of the caller.
	nonce string
}

const ticketFormat = "nodetrust-helper-%d-%d-%s"

func newTicket(caller process) ticket { return ticket{caller, strings.ToLower(rand.Text())} }

// String is the name of the service.
func (t ticket) String() string {
	return fmt.Sprintf(ticketFormat, t.caller.id, t.caller.started, t.nonce)
}

// parseTicket fails for the name of any other service.
func parseTicket(name string) (t ticket, ok bool) {
	_, err := fmt.Sscanf(name, ticketFormat, &t.caller.id, &t.caller.started, &t.nonce)
	return t, err == nil && t.String() == name && !strings.ContainsAny(t.nonce, `\/`)
}

// checkPeer fails unless the process at the other end of the pipe is the expected one.
func checkPeer(found, expected process) error {
	if found != expected || found.id == 0 {
		return fmt.Errorf("process %d is at the other end of the helper service's pipe, and it is not the one "+
			"that nodetrust expected, so nothing was sent to it", found.id)
	}
	return nil
}
