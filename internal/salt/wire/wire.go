// Package wire asks a Salt master as a minion does: a ping, the sign-in, and one encrypted request.
//
// It sends only requests that are whole and well formed, and never repeats one, because a request that
// lacks a field can hang one of the master's workers. Every read ends with the context, and is bounded in size.
//
// The ZeroMQ handshake is written by hand. The pure-Go library, go-zeromq/zmq4, sets no deadline on its
// handshake and believes any frame length, so a silent or hostile server would hang it or exhaust the memory.
package wire

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"

	"github.com/nodetrust/nodetrust/internal/inquiry/dial"
	"github.com/nodetrust/nodetrust/internal/salt/python"
)

// Transport is a value of Salt's setting of that name.
type Transport string

// The transports that are spoken here.
const (
	ZeroMQ Transport = "zeromq"
	TCP    Transport = "tcp"
)

// Protocol is the version that a request states.
type Protocol int

// The versions in which a master signs its reply to a sign-in.
const (
	Protocol2 Protocol = 2
	Protocol3 Protocol = 3
)

// maxReply bounds one reply in bytes. The longest real one, with keys of 16,384 bits, is a quarter of it.
const maxReply = 64 << 10

// The ways in which a server that takes the connection fails. Each reads as a clause about "it".
var (
	// ErrNotSalt is in the chain of the error for any answer that a master would not give.
	ErrNotSalt = errors.New("what answers there is not a Salt master")
	// ErrOtherTransport means that the server speaks the one of the two transports that was not asked for.
	ErrOtherTransport = errors.New("it speaks another transport")
	// ErrOtherSocket means that a ZeroMQ server is not the kind of socket that belongs on the port.
	ErrOtherSocket = errors.New("it speaks ZeroMQ, but is another kind of socket")
	// ErrBadLoad is how a master turns away a protocol version below its minimum_auth_version.
	ErrBadLoad = errors.New(`it answers "bad load"`)
	// ErrClusterNotReady is the answer of a cluster's master that has not yet joined the others.
	ErrClusterNotReady = errors.New("it says that its cluster is not ready")
)

func notSalt(why string) error { return fmt.Errorf("%w: %s", ErrNotSalt, why) }

var errTooLong = notSalt(fmt.Sprintf("its answer is longer than %d KiB", maxReply>>10))

// request is the envelope of a request.
type request struct {
	Encryption string `msgpack:"enc"`
	// Load is a load, or the bytes of an encrypted one.
	Load     any      `msgpack:"load"`
	Protocol Protocol `msgpack:"version"`
	// Only an encrypted request in protocol 3 has the rest.
	ID        string     `msgpack:"id,omitempty"`
	Algorithm Encryption `msgpack:"enc_algo,omitempty"`
	Signing   Signing    `msgpack:"sig_algo,omitempty"`
}

// load is the content of a request that is not encrypted. Only a sign-in has more than the command.
type load struct {
	Command    string     `msgpack:"cmd"`
	ID         string     `msgpack:"id,omitempty"`
	Nonce      string     `msgpack:"nonce,omitempty"`
	Encryption Encryption `msgpack:"enc_algo,omitempty"`
	Signing    Signing    `msgpack:"sig_algo,omitempty"`
	Token      []byte     `msgpack:"token,omitempty"`
	// PublicKey is a pointer so that a sign-in has the field even where it is empty.
	PublicKey *string `msgpack:"pub,omitempty"`
}

// exchanger sends one request in a transport's framing, and returns the reply.
type exchanger interface {
	exchange(request) (python.Value, error)
}

// Channel is a connection to a master's request port. After an error other than ErrBadLoad it is of no more use.
type Channel struct {
	conn net.Conn
	exchanger
}

// Route is how a minion connects to its masters.
type Route struct {
	Transport Transport
	// Source is the local address that it binds, or is empty for any.
	Source string
}

// Open connects to a master's request port, at host:port. The Channel works until ctx ends.
func Open(ctx context.Context, address string, route Route) (*Channel, error) {
	conn, err := dial.ConnectFrom(ctx, route.Source, address)
	if err != nil {
		return nil, err
	}
	if route.Transport == TCP {
		return &Channel{conn, &tcpStream{conn: conn}}, nil
	}
	socket := zmtpSocket{conn}
	if err := socket.handshake(requester); err != nil {
		_ = conn.Close()
		// A master on the tcp transport hangs up on the greeting, but so do many other servers.
		if dial.FailureOf(err) == dial.Closed && answersOverTCP(ctx, address, route.Source) {
			return nil, ErrOtherTransport
		}
		return nil, err
	}
	return &Channel{conn, socket}, nil
}

func answersOverTCP(ctx context.Context, address, source string) bool {
	channel, err := Open(ctx, address, Route{TCP, source})
	if err != nil {
		return false
	}
	defer channel.Close()
	return channel.Ping(Protocol3) == nil
}

// Close hangs up.
func (c *Channel) Close() { _ = c.conn.Close() }

// AwaitHangUp returns when the master has closed the connection, or the Channel's context has ended.
func (c *Channel) AwaitHangUp() {
	defer c.Close()
	_, _ = io.Copy(io.Discard, c.conn)
}

// Address is the one at which the master was reached, of the several that its name may have.
func (c *Channel) Address() netip.Addr {
	return c.conn.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap()
}

func (c *Channel) send(protocol Protocol, content load) (python.Value, error) {
	return c.deliver(request{Encryption: "clear", Load: content, Protocol: protocol})
}

func (c *Channel) deliver(envelope request) (python.Value, error) {
	reply, err := c.exchange(envelope)
	switch {
	case err != nil:
		return reply, err
	case textOf(reply) == "bad load":
		return reply, ErrBadLoad
	case reply.Get("load").Get("cluster_retry").IsTrue():
		return reply, ErrClusterNotReady
	}
	return reply, nil
}

// Ping has one of the master's workers echo a request, which leaves no trace there.
func (c *Channel) Ping(protocol Protocol) error {
	reply, err := c.send(protocol, load{Command: "ping"})
	if err == nil && textOf(reply.Get("cmd")) != "ping" {
		return unexpected("a ping", reply)
	}
	return err
}

// ReachPublisher connects to a master's publish port, and hangs up before any job can arrive.
func ReachPublisher(ctx context.Context, address string, route Route) error {
	conn, err := dial.ConnectFrom(ctx, route.Source, address)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	if route.Transport == TCP {
		return nil // This transport has no greeting.
	}
	return zmtpSocket{conn}.handshake(subscriber)
}

// textOf returns a string or binary data, since masters differ in which they send. For other kinds it is empty.
func textOf(value python.Value) string {
	if value.Kind != python.Str && value.Kind != python.Bytes {
		return ""
	}
	return value.Text
}

// ErrFailedRequest is in the chain of the error for a request that the master answers with a complaint.
var ErrFailedRequest = errors.New("it could not handle the request")

// unexpected is the error for a reply that is not of the right form. A master's own complaints are plain text.
func unexpected(what string, reply python.Value) error {
	if complaint := textOf(reply); complaint != "" {
		return fmt.Errorf("%w, and answers %s with %+.80q", ErrFailedRequest, what, complaint)
	}
	return notSalt("its answer to " + what + " is not in Salt's format")
}
