package wire

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/vmihailenco/msgpack/v5"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/salt/payload"
	"github.com/nodetrust/nodetrust/internal/salt/python"
	"github.com/nodetrust/nodetrust/internal/testrig/salttest"
	"github.com/nodetrust/nodetrust/keys"
)

var dialect = Dialect{Protocol3, DefaultSigning, DefaultEncryption}

func loopback(port int) string { return fmt.Sprint("127.0.0.1:", port) }

func fixtureKey(t *testing.T, name string) *keys.Key {
	key, err := keys.Parse([]byte(machinetest.ReadFixture(t, "keys/"+name)), nil)
	machinetest.Must(t, err)
	return key
}

func openMaster(t *testing.T, master *salttest.Master) *Channel {
	master.PrivateKey = machinetest.ReadFixture(t, "keys/a-private-pkcs1.pem")
	channel, err := Open(t.Context(), loopback(master.Start(t).Port), Route{Transport: ZeroMQ})
	machinetest.Must(t, err)
	t.Cleanup(channel.Close)
	return channel
}

func TestEveryRequestHasAllTheFieldsThatAMasterReads(t *testing.T) {
	master, key := &salttest.Master{}, fixtureKey(t, "a-lf.pub")
	channel := openMaster(t, master)
	machinetest.Must(t, channel.Ping(Protocol2))
	probe, err := channel.Probe(dialect)
	machinetest.Must(t, err)
	accepted, err := channel.SignIn(dialect, Credentials{ID: "web1", PublicKey: "text", MasterKey: key})
	machinetest.Must(t, err)
	if probe.Verdict != Refused || !probe.IsSignedBy(key) || probe.IsSignedBy(fixtureKey(t, "b-lf.pub")) {
		t.Errorf("the probe got %+v", probe)
	}
	if accepted.Verdict != Accepted || !accepted.Key.Same(key) || accepted.PublishPort != master.PublishPort {
		t.Errorf("the sign-in got %+v", accepted)
	}

	var got []string
	for _, request := range master.Requests() {
		if token, ok := request["load"].(salttest.Fields)["token"].([]byte); ok {
			request["load"].(salttest.Fields)["token"] = len(token)
		}
		got = append(got, regexp.MustCompile(`[0-9a-f]{32}`).ReplaceAllString(fmt.Sprint(request), "HEX"))
	}
	const signIn = "map[enc:clear load:map[cmd:_auth enc_algo:OAEP-SHA1 "
	want := []string{
		"map[enc:clear load:map[cmd:ping] version:2]",
		signIn + "id:nodetrust/probe nonce:HEX pub: sig_algo:PKCS1v15-SHA1] version:3]",
		signIn + "id:web1 nonce:HEX pub:text sig_algo:PKCS1v15-SHA1 token:256] version:3]",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("requests (-want +got):\n%s", diff)
	}
}

func TestEachAnswerToASignInIsToldApart(t *testing.T) {
	type fields = salttest.Fields
	for name, tt := range map[string]struct {
		answer   fields
		unsigned any
		verdict  Verdict
		err      error
	}{
		"pending":       {answer: fields{"ret": true}, verdict: Pending},
		"refused":       {answer: fields{"ret": false}, verdict: Refused},
		"full":          {answer: fields{"ret": "full"}, verdict: Full},
		"a new verdict": {answer: fields{"ret": 1}, err: ErrNotSalt},
		"a replay":      {answer: fields{"nonce": strings.Repeat("0", 32)}, err: ErrNotSalt},
		"no port":       {answer: fields{"publish_port": 1 << 16}, err: ErrNotSalt},
		"no key":        {answer: fields{"pub_key": "none"}, err: ErrForeignKey},
		"another's key": {answer: fields{"pub_key": machinetest.ReadFixture(t, "keys/b-lf.pub")}, err: ErrForeignKey},
		"too old":       {unsigned: "bad load", err: ErrBadLoad},
		"a complaint":   {unsigned: "Some exception handling minion payload", err: ErrFailedRequest},
		"signing":       {unsigned: fields{"load": fields{"ret": "bad sig algo"}}, err: ErrSigningRefused},
		"encryption":    {unsigned: fields{"load": fields{"ret": "bad enc algo"}}, err: ErrEncryptionRefused},
		"unsigned":      {unsigned: fields{"load": fields{"ret": true}}, err: ErrUnsigned},
		"cluster":       {unsigned: fields{"load": fields{"cluster_retry": true}}, err: ErrClusterNotReady},
	} {
		channel := openMaster(t, &salttest.Master{Answer: tt.answer, Unsigned: tt.unsigned})
		reply, err := channel.SignIn(dialect, Credentials{ID: "web1"})
		if reply.Verdict != tt.verdict || !errors.Is(err, tt.err) {
			t.Errorf("%s gives %q and %v, want %q and %v", name, reply.Verdict, err, tt.verdict, tt.err)
		}
	}
}

// says is a server that sends start, and then more over and over until the other side hangs up.
func says(start, more string, pause time.Duration) func(net.Conn) {
	return func(conn net.Conn) {
		_, err := io.WriteString(conn, start)
		for ; err == nil && more != ""; time.Sleep(pause) {
			_, err = io.WriteString(conn, more)
		}
		_, _ = io.Copy(io.Discard, conn)
	}
}

func TestAServerThatIsNoMasterEndsInTime(t *testing.T) {
	router, flood := salttest.Handshake("ROUTER"), strings.Repeat("\x00", 4096)
	const drip, hugeFrame = 10 * time.Millisecond, "\x01\x00\x02\x7f\xff\xff\xff\xff\xff\xff\xff"
	for name, tt := range map[string]struct {
		transport Transport
		serve     func(net.Conn)
		want      error
	}{
		"silent":                  {ZeroMQ, says("", "", 0), os.ErrDeadlineExceeded},
		"silent after greeting":   {ZeroMQ, says(router, "", 0), os.ErrDeadlineExceeded},
		"slow":                    {ZeroMQ, says(router+"\x01\x00\x00\xff", "a", drip), os.ErrDeadlineExceeded},
		"an endless frame":        {ZeroMQ, says(router+hugeFrame, flood, 0), errTooLong},
		"endless frames":          {ZeroMQ, says(router, "\x01\x00", 0), ErrNotSalt},
		"ssh":                     {ZeroMQ, says("SSH-2.0-OpenSSH\r\n", "", 0), ErrNotSalt},
		"a publisher":             {ZeroMQ, says(salttest.Handshake("PUB"), "", 0), ErrOtherSocket},
		"another ZeroMQ service":  {ZeroMQ, says(router+salttest.Reply([]int{1}), "", 0), ErrNotSalt},
		"tcp: silent":             {TCP, says("", "", 0), os.ErrDeadlineExceeded},
		"tcp: slow":               {TCP, says("\x81\xda\xff\x00", "a", drip), os.ErrDeadlineExceeded},
		"tcp: an endless string":  {TCP, says("\x81\xdb\xff\xff\xff\xff", flood, 0), errTooLong},
		"tcp: endless nesting":    {TCP, says("\x81\xa1a", strings.Repeat("\x91", 4096), 0), ErrNotSalt},
		"tcp: a web server":       {TCP, says("HTTP/1.1 400 \x1b[2J", "", 0), ErrNotSalt},
		"tcp: a master on ZeroMQ": {TCP, says(router[:10], "", 0), ErrOtherTransport},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			timeout := time.Minute
			if errors.Is(tt.want, os.ErrDeadlineExceeded) {
				timeout = time.Second
			}
			ctx, cancel := context.WithTimeout(t.Context(), timeout)
			defer cancel()
			channel, err := Open(ctx, loopback(salttest.Listen(t, tt.serve)), Route{Transport: tt.transport})
			if err == nil {
				defer channel.Close()
				err = channel.Ping(Protocol3)
			}
			if !errors.Is(err, tt.want) || strings.Contains(err.Error(), "\x1b") {
				t.Errorf("got %q, want %q", err, tt.want)
			}
		})
	}
}

// recording is a connection on which the server's bytes have all arrived.
type recording struct {
	io.Reader
	io.Writer
}

func FuzzWhatAServerSends(f *testing.F) {
	signed, _ := msgpack.Marshal(salttest.Fields{
		"nonce": "n", "publish_port": 4505, "pub_key": machinetest.ReadFixture(f, "keys/a-lf.pub"),
	})
	envelope := salttest.Fields{"enc": "clear", "load": signed, "sig": "\xff"}
	overTCP, _ := msgpack.Marshal(salttest.Fields{"head": salttest.Fields{"mid": 1}, "body": envelope})
	f.Add([]byte(salttest.Handshake("ROUTER") + salttest.Reply(envelope)))
	f.Add(overTCP)
	f.Add(signed)
	f.Fuzz(func(t *testing.T, sent []byte) {
		socket := zmtpSocket{recording{bytes.NewReader(sent), io.Discard}}
		_ = socket.handshake(requester)
		overZeroMQ, _ := socket.exchange(request{})
		overTCP, _ := (&tcpStream{conn: recording{bytes.NewReader(sent), io.Discard}}).exchange(request{})
		wrapped, _ := msgpack.Marshal(salttest.Fields{"load": sent, "sig": "\xff"})
		asContent, _ := payload.DecodeMessage(wrapped)
		for _, envelope := range []python.Value{overZeroMQ, overTCP, asContent} {
			if reply, _ := parseReply(envelope, "n"); reply.Verdict == Accepted && !reply.IsSignedBy(reply.Key) {
				t.Errorf("a key was taken that did not sign the reply")
			}
		}
	})
}
