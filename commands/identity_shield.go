package commands

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"sync"
	"syscall"
)

// shield keeps the process alive while the only copy of a key is on its way from the server.
// A signal then ends the context, and the command goes on to save the key and to report.
type shield struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	// raised is held while the process must not end.
	raised sync.Mutex
	// release gives the signals back. It is nil unless the shield is raised.
	release func()
}

// keyShield is one for the process, as signals are.
var keyShield = newShield()

func newShield() *shield {
	s := &shield{}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	return s
}

// raise comes as late as it can, so that Ctrl-C still ends a prompt or a wait for a lock.
// On Windows, Go turns Ctrl-C and Ctrl-Break into SIGINT, and closing, logging off and shutting down into SIGTERM.
func (s *shield) raise() {
	if s.release != nil {
		return
	}
	s.raised.Lock()
	signal.Ignore(syscall.SIGPIPE)
	caught := []os.Signal{syscall.SIGTERM}
	for _, other := range []os.Signal{os.Interrupt, syscall.SIGHUP} {
		if !signal.Ignored(other) { // as under nohup
			caught = append(caught, other)
		}
	}
	signalled, stop := signal.NotifyContext(context.Background(), caught...)
	unlink := context.AfterFunc(signalled, func() { s.cancel(context.Cause(signalled)) })
	s.release = func() {
		unlink()
		stop()
		s.raised.Unlock()
	}
}

func (s *shield) lower() {
	if s.release != nil {
		s.release()
		s.release = nil
	}
}

// await is for a process that is about to end while its command may still run. No token is sent after it.
func (s *shield) await() {
	s.cancel(errors.New("the caller has gone"))
	s.raised.Lock()
}
