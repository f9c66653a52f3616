// Package salttest is a stand-in for a Salt master, for the tests that need one to misbehave or that cannot
// wait for a real one. It frames and signs by itself, so that it shares no mistake with package wire.
package salttest

import (
	"bufio"
	"crypto"
	"crypto/rsa"
	"crypto/sha1"
	"crypto/x509"
	"encoding/binary"
	"encoding/pem"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

// Fields is a msgpack mapping.
type Fields = map[string]any

// Listen hands each connection to a port on loopback to serve, until the test ends. It returns the port.
func Listen(t testing.TB, serve func(net.Conn)) int {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	machinetest.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer func() { _ = conn.Close() }()
				serve(conn)
			}()
		}
	}()
	return listener.Addr().(*net.TCPAddr).Port
}

// ClosedPort returns a port on loopback on which nothing listens.
func ClosedPort(t testing.TB) int {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	machinetest.Must(t, err)
	machinetest.Must(t, listener.Close())
	return listener.Addr().(*net.TCPAddr).Port
}

// Handshake is all that a ZeroMQ socket of a type sends before its first message.
func Handshake(socketType string) string {
	ready := "\x05READY\x0bSocket-Type\x00\x00\x00" + string(rune(len(socketType))) + socketType
	return "\xff\x00\x00\x00\x00\x00\x00\x00\x01\x7f\x03\x01NULL" + strings.Repeat("\x00", 48) +
		"\x04" + string(rune(len(ready))) + ready
}

// Reply frames a ZeroMQ reply.
func Reply(content any) string {
	body, _ := msgpack.Marshal(content) // Tests give only what can be encoded.
	return "\x01\x00\x02" + string(binary.BigEndian.AppendUint64(nil, uint64(len(body)))) + string(body)
}

// Master answers pings, sign-ins and encrypted requests over ZeroMQ.
type Master struct {
	// PrivateKey is in PKCS #1.
	PrivateKey string
	// Answer replaces the signed fields of an accepted sign-in, or adds to them. With "ret" it is not accepted.
	Answer Fields
	// Unsigned, unless nil, is the whole reply to a sign-in.
	Unsigned any
	// Session, unless nil, replaces the session's key, and Refusal, unless empty, the answer to an encrypted request.
	Session *string
	Refusal string
	// Start sets the two ports.
	Port, PublishPort int

	mutex    sync.Mutex
	requests []Fields
}

// Start makes the master listen until the test ends.
func (m *Master) Start(t testing.TB) *Master {
	t.Helper()
	key := parseKey(t, m.PrivateKey)
	m.PublishPort = Listen(t, func(conn net.Conn) {
		_, _ = io.WriteString(conn, Handshake("PUB"))
		_, _ = io.Copy(io.Discard, conn)
	})
	m.Port = Listen(t, func(conn net.Conn) { m.serve(conn, key) })
	return m
}

// Requests returns the envelopes that have arrived.
func (m *Master) Requests() []Fields {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return slices.Clone(m.requests)
}

func (m *Master) serve(conn net.Conn, key *rsa.PrivateKey) {
	_, _ = io.WriteString(conn, Handshake("ROUTER"))
	in := bufio.NewReader(conn)
	_, _ = in.Discard(len(Handshake("REQ")))
	for {
		// An empty frame comes first, then the flags and the length of the one with the request.
		header := make([]byte, 4)
		if _, err := io.ReadFull(in, header); err != nil {
			return
		}
		if isLong := header[2] == 2; isLong {
			_, _ = in.Discard(7)
		}
		var request Fields
		if err := msgpack.NewDecoder(in).Decode(&request); err != nil {
			return
		}
		m.mutex.Lock()
		m.requests = append(m.requests, request)
		m.mutex.Unlock()
		if load, isClear := request["load"].(Fields); isClear {
			_, _ = io.WriteString(conn, Reply(m.answer(load, key)))
		} else {
			_, _ = io.WriteString(conn, Reply(m.answerEncrypted(request)))
		}
	}
}

func (m *Master) answer(load Fields, key *rsa.PrivateKey) any {
	if load["cmd"] == "ping" {
		return load
	}
	if m.Unsigned != nil {
		return m.Unsigned
	}
	fields := Fields{"ret": false, "nonce": load["nonce"]}
	if !strings.Contains(load["id"].(string), "/") {
		fields = Fields{"pub_key": publicText(key), "publish_port": m.PublishPort, "nonce": load["nonce"]}
		m.addSession(fields, load, key)
		for name, value := range m.Answer {
			fields[name] = value
		}
	}
	signed, _ := msgpack.Marshal(fields) // Tests give only what can be encoded.
	// Some releases send binary data as strings, which are then not UTF-8.
	return Fields{"enc": "clear", "load": signed, "sig": string(sign(key, signed))}
}

// Sign signs a text as Salt does by default.
func Sign(t testing.TB, privateKey, text string) []byte {
	return sign(parseKey(t, privateKey), []byte(text))
}

// PublicKey is the text that a master sends for its key.
func PublicKey(t testing.TB, privateKey string) string { return publicText(parseKey(t, privateKey)) }

func sign(key *rsa.PrivateKey, message []byte) []byte {
	digest := sha1.Sum(message)
	signature, _ := rsa.SignPKCS1v15(nil, key, crypto.SHA1, digest[:]) // It fails only on a key that does not parse.
	return signature
}

func publicText(key *rsa.PrivateKey) string {
	der, _ := x509.MarshalPKIXPublicKey(&key.PublicKey) // It fails only on a key that is not RSA.
	return strings.TrimSpace(string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})))
}

func parseKey(t testing.TB, text string) *rsa.PrivateKey {
	t.Helper()
	block, _ := pem.Decode([]byte(text))
	key, err := x509.ParsePKCS1PrivateKey(block.Bytes)
	machinetest.Must(t, err)
	return key
}
