package wire

import (
	"errors"
	"fmt"
	"io"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/nodetrust/nodetrust/internal/salt/payload"
	"github.com/nodetrust/nodetrust/internal/salt/python"
)

// tcpStream speaks Salt's tcp transport: one msgpack document after another, with no greeting and no lengths.
type tcpStream struct {
	conn io.ReadWriter
	sent int
}

type tcpMessage struct {
	Head tcpHead `msgpack:"head"`
	Body request `msgpack:"body"`
}

type tcpHead struct {
	MessageID int `msgpack:"mid"`
}

func (s *tcpStream) exchange(r request) (python.Value, error) {
	s.sent++
	message, err := msgpack.Marshal(tcpMessage{tcpHead{s.sent}, r})
	if err != nil {
		return python.Value{}, err
	}
	if _, err := s.conn.Write(message); err != nil {
		return python.Value{}, err
	}
	reply, err := s.readMessage()
	return reply.Get("body"), err
}

// readMessage reads until the bytes make a whole document, since nothing else shows where one ends.
func (s *tcpStream) readMessage() (python.Value, error) {
	buffer := make([]byte, maxReply)
	for filled := 0; filled < len(buffer); {
		read, err := io.ReadAtLeast(s.conn, buffer[filled:], 1)
		filled += read
		switch {
		case err != nil:
			return python.Value{}, err
		case buffer[0] == greetingStart:
			return python.Value{}, ErrOtherTransport
		case !msgpcode.IsFixedMap(buffer[0]):
			return python.Value{}, notSalt(fmt.Sprintf("it answers with %+.24q", buffer[:filled]))
		}
		switch message, err := payload.DecodeMessage(buffer[:filled]); {
		case err == nil:
			return message, nil
		case !errors.Is(err, payload.ErrShort):
			return python.Value{}, errNotMsgpack
		}
	}
	return python.Value{}, errTooLong
}
