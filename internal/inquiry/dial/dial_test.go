package dial

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

// readFrom connects to a server that does as it is told, and returns the error that ends the first read.
func readFrom(t *testing.T, timeout time.Duration, serve func(net.Listener)) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	machinetest.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	serve(listener)
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	defer cancel()
	conn, err := Connect(ctx, listener.Addr().String())
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	_, err = io.ReadFull(conn, make([]byte, 1))
	return err
}

func TestEachFailureHasItsOwnWords(t *testing.T) {
	hangUp := func(listener net.Listener) {
		go func() {
			if conn, err := listener.Accept(); err == nil {
				_ = conn.Close()
			}
		}()
	}
	// What needs a network beyond loopback is given as the standard library reports it.
	connecting := func(err error) error { return &net.OpError{Op: "dial", Net: "tcp", Err: err} }
	for _, tt := range []struct {
		err   error
		want  Failure
		words string
	}{
		{readFrom(t, time.Minute, func(l net.Listener) { _ = l.Close() }), Refused, "nothing listens"},
		{readFrom(t, time.Second, func(net.Listener) {}), Silent, "no complete answer within 5s"},
		{readFrom(t, time.Minute, hangUp), Closed, "closed it without an answer"},
		{connecting(&net.DNSError{IsNotFound: true}), UnknownName, "does not resolve"},
		{connecting(&net.DNSError{IsTimeout: true, UnwrapErr: context.DeadlineExceeded}), UnknownName, "name server"},
		{connecting(os.NewSyscallError("connect", syscall.EHOSTUNREACH)), NoRoute, "no route"},
		{connecting(os.NewSyscallError("connectex", winsockRefused)), Refused, "nothing listens"},
		{connecting(os.ErrDeadlineExceeded), NoConnection, "no connection was made within 5s"},
		{errors.New("it speaks nonsense"), Other, "it speaks nonsense"},
	} {
		if got, words := FailureOf(tt.err), Describe(tt.err, 5*time.Second); got != tt.want ||
			!strings.Contains(words, tt.words) {
			t.Errorf("%v gives %q and %q, want %q and %q", tt.err, got, words, tt.want, tt.words)
		}
	}
}
