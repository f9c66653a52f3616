// Package dial opens the connections of the live checks, and tells apart the ways in which that fails.
package dial

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"syscall"
	"time"
)

// Connect opens a TCP connection to host:port. When ctx ends, every read and write on it fails.
func Connect(ctx context.Context, address string) (net.Conn, error) {
	return ConnectFrom(ctx, "", address)
}

// ErrSource is in the chain of the error for a local address that no connection can start from.
var ErrSource = errors.New("no connection can start from that address")

// ConnectFrom is Connect from one of this machine's addresses or names, or from any if source is empty.
func ConnectFrom(ctx context.Context, source, address string) (net.Conn, error) {
	var dialer net.Dialer
	if source != "" {
		found, err := net.DefaultResolver.LookupIPAddr(ctx, source)
		if err != nil {
			return nil, fmt.Errorf("%w: %s does not resolve", ErrSource, source)
		}
		dialer.LocalAddr = &net.TCPAddr{IP: found[0].IP, Zone: found[0].Zone}
	}
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if call, _ := errors.AsType[*os.SyscallError](err); call != nil && call.Syscall == "bind" {
		return nil, fmt.Errorf("%w: this machine does not have %s", ErrSource, source)
	} else if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })
	return conn, nil
}

// Failure is a way in which a server is not reached.
type Failure string

// The failures.
const (
	// UnknownName means that the server's name could not be looked up.
	UnknownName Failure = "name"
	// Refused means that the host is there, and nothing listens on the port.
	Refused Failure = "refused"
	// NoRoute means that the network says that the host cannot be reached.
	NoRoute Failure = "no route"
	// NoConnection means that the attempt to connect got no answer in time.
	NoConnection Failure = "no connection"
	// Silent means that the server took the connection, and did not finish its answer in time.
	Silent Failure = "silent"
	// Closed means that the server took the connection, and closed it without an answer.
	Closed Failure = "closed"
	// Other is any other error, such as an answer that makes no sense.
	Other Failure = "other"
)

// FailureOf sorts an error from connecting to a server, or from talking to it.
func FailureOf(err error) Failure {
	operation, _ := errors.AsType[*net.OpError](err)
	isConnecting := operation != nil && operation.Op == "dial"
	isTimeout := errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, context.DeadlineExceeded)
	is := func(numbers ...syscall.Errno) bool {
		return slices.ContainsFunc(numbers, func(number syscall.Errno) bool { return errors.Is(err, number) })
	}
	switch {
	case errors.As(err, new(*net.DNSError)):
		return UnknownName
	case is(syscall.ECONNREFUSED, winsockRefused):
		return Refused
	case is(syscall.EHOSTUNREACH, syscall.ENETUNREACH, winsockNoHost, winsockNoNetwork):
		return NoRoute
	case isTimeout && isConnecting:
		return NoConnection
	case isTimeout:
		return Silent
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF),
		is(syscall.ECONNRESET, syscall.EPIPE, winsockReset, winsockAborted):
		return Closed
	}
	return Other
}

// Windows has numbers of its own for these errors.
const (
	winsockNoNetwork syscall.Errno = 10051
	winsockAborted   syscall.Errno = 10053
	winsockReset     syscall.Errno = 10054
	winsockRefused   syscall.Errno = 10061
	winsockNoHost    syscall.Errno = 10065
)

// Describe says why a server was not reached, as a clause that can follow its address and a colon.
func Describe(err error, timeout time.Duration) string {
	switch FailureOf(err) {
	case UnknownName:
		if lookup, _ := errors.AsType[*net.DNSError](err); !lookup.IsNotFound {
			return "its name could not be looked up, because the name server gave no answer"
		}
		return "its name does not resolve"
	case Refused:
		return "the connection was refused, so nothing listens on that port"
	case NoRoute:
		return "there is no route to that host"
	case NoConnection:
		return fmt.Sprintf("no connection was made within %s, so the host is down or a firewall drops the port",
			timeout)
	case Silent:
		return fmt.Sprintf("it took the connection, but gave no complete answer within %s", timeout)
	case Closed:
		return "it took the connection, and closed it without an answer"
	}
	return err.Error()
}
