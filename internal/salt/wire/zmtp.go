package wire

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/nodetrust/nodetrust/internal/inquiry/dial"
	"github.com/nodetrust/nodetrust/internal/salt/payload"
	"github.com/nodetrust/nodetrust/internal/salt/python"
)

// zmtpSocket speaks ZMTP 3.0 (https://rfc.zeromq.org/spec/23) with the NULL mechanism.
type zmtpSocket struct{ conn io.ReadWriter }

// socketType is a kind of ZeroMQ socket, with the kinds that it can be connected to.
type socketType struct {
	name  string
	peers []string
}

var (
	requester  = socketType{"REQ", []string{"ROUTER", "REP"}}
	subscriber = socketType{"SUB", []string{"PUB", "XPUB"}}
)

// The places in a greeting.
const (
	greetingStart  = 0xff
	signatureEndAt = 9
	majorVersionAt = 10
	mechanismAt    = 12
	mechanismEndAt = 32
	greetingLength = 64
)

var greeting = [greetingLength]byte{
	greetingStart, signatureEndAt: 0x7f, majorVersionAt: 3, mechanismAt: 'N', 'U', 'L', 'L',
}

// The bits of a frame's first byte.
const (
	moreFollows byte = 1 << iota
	longLength
	isCommand
)

const (
	readyCommand       = "\x05READY"
	socketTypeProperty = "\x0bSocket-Type"
)

func (s zmtpSocket) handshake(own socketType) error {
	if _, err := s.conn.Write(greeting[:]); err != nil {
		return err
	}
	if err := s.readGreeting(); err != nil {
		return err
	}
	ready := binary.BigEndian.AppendUint32([]byte(readyCommand+socketTypeProperty), uint32(len(own.name)))
	if _, err := s.conn.Write(appendFrame(nil, isCommand, append(ready, own.name...))); err != nil {
		return err
	}
	flags, command, err := s.readFrame()
	properties, isReady := bytes.CutPrefix(command, []byte(readyCommand))
	switch {
	case dial.FailureOf(err) == dial.Closed: // ZeroMQ may hang up on a socket that does not fit before it says why.
		return ErrOtherSocket
	case err != nil:
		return err
	case flags&isCommand == 0 || !isReady:
		return notSalt("it greets as ZeroMQ does, but does not finish the handshake")
	case !slices.Contains(own.peers, socketTypeIn(properties)):
		return ErrOtherSocket
	}
	return nil
}

func (s zmtpSocket) readGreeting() error {
	// The first byte is judged alone, since another kind of server may send less than a greeting and then wait.
	var theirs [greetingLength]byte
	read, err := io.ReadAtLeast(s.conn, theirs[:], 1)
	if err != nil {
		return err
	}
	if theirs[0] != greetingStart {
		return notSalt(fmt.Sprintf("it greets with %+.24q", theirs[:read]))
	}
	if _, err := io.ReadFull(s.conn, theirs[read:]); err != nil {
		return err
	}
	isOpen := bytes.Equal(theirs[mechanismAt:mechanismEndAt], greeting[mechanismAt:mechanismEndAt])
	if theirs[signatureEndAt]&1 == 0 || theirs[majorVersionAt] < greeting[majorVersionAt] || !isOpen {
		return notSalt("its greeting is not that of ZeroMQ as Salt uses it")
	}
	return nil
}

// socketTypeIn finds the socket type among the properties of a READY command. Each has a name after
// a length of one byte, and then a value after a length of four.
func socketTypeIn(properties []byte) string {
	for len(properties) > 0 {
		nameEnd := 1 + int(properties[0])
		if len(properties) < nameEnd+4 {
			break
		}
		name, rest := properties[:nameEnd], properties[nameEnd+4:]
		length := binary.BigEndian.Uint32(properties[nameEnd:])
		if uint64(length) > uint64(len(rest)) {
			break
		}
		if bytes.EqualFold(name, []byte(socketTypeProperty)) {
			return string(rest[:length])
		}
		properties = rest[length:]
	}
	return ""
}

func appendFrame(to []byte, flags byte, body []byte) []byte {
	if len(body) <= math.MaxUint8 {
		return append(append(to, flags, byte(len(body))), body...)
	}
	return append(binary.BigEndian.AppendUint64(append(to, flags|longLength), uint64(len(body))), body...)
}

func (s zmtpSocket) readFrame() (flags byte, body []byte, err error) {
	var header [9]byte
	if _, err := io.ReadFull(s.conn, header[:2]); err != nil {
		return 0, nil, err
	}
	flags, length := header[0], uint64(header[1])
	if flags&longLength != 0 {
		if _, err := io.ReadFull(s.conn, header[2:]); err != nil {
			return 0, nil, err
		}
		length = binary.BigEndian.Uint64(header[1:])
	}
	if length > maxReply {
		return 0, nil, errTooLong
	}
	body = make([]byte, length)
	_, err = io.ReadFull(s.conn, body)
	return flags, body, err
}

// exchange sends and receives a message as a REQ socket does: an empty frame, and then one with the content.
func (s zmtpSocket) exchange(r request) (python.Value, error) {
	content, err := msgpack.Marshal(r)
	if err != nil {
		return python.Value{}, err
	}
	if _, err := s.conn.Write(appendFrame(appendFrame(nil, moreFollows, nil), 0, content)); err != nil {
		return python.Value{}, err
	}
	for _, wanted := range []byte{moreFollows, 0} {
		var flags byte
		if flags, content, err = s.readFrame(); err != nil {
			return python.Value{}, err
		}
		if flags&^longLength != wanted {
			return python.Value{}, notSalt("its answer is not framed as a reply")
		}
	}
	reply, err := payload.DecodeMessage(content)
	if err != nil {
		return reply, errNotMsgpack
	}
	return reply, nil
}

var errNotMsgpack = notSalt("its answer is not msgpack")
