package wire

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig/salttest"
)

func TestEachWayInWhichASessionFailsIsToldApart(t *testing.T) {
	type fields = salttest.Fields
	for name, tt := range map[string]struct {
		master   *salttest.Master
		protocol Protocol
		private  string
		want     error
	}{
		"sound":                 {&salttest.Master{}, Protocol3, "b", nil},
		"an old minion":         {&salttest.Master{Session: new("")}, Protocol2, "b", nil},
		"another private key":   {&salttest.Master{}, Protocol3, "a", ErrUndecryptable},
		"an old master":         {&salttest.Master{Answer: fields{"session": nil}}, Protocol3, "b", ErrNoSession},
		"an empty session":      {&salttest.Master{Session: new("")}, Protocol3, "b", ErrInvalidSession},
		"a wrong signature":     {&salttest.Master{Answer: fields{"sig": "x"}}, Protocol3, "b", ErrSessionForged},
		"no token":              {&salttest.Master{Answer: fields{"token": nil}}, Protocol3, "b", ErrTokenLost},
		"a refused request":     {&salttest.Master{Refusal: "bad load"}, Protocol3, "b", ErrRequestRefused},
		"a complaint":           {&salttest.Master{Refusal: "Some exception"}, Protocol3, "b", ErrFailedRequest},
		"under another session": {&salttest.Master{Refusal: "\x00\x00"}, Protocol3, "b", ErrFailedRequest},
	} {
		channel, dialect := openMaster(t, tt.master), Dialect{tt.protocol, DefaultSigning, DefaultEncryption}
		reply, err := channel.SignIn(dialect, Credentials{
			ID: "web1", PublicKey: machinetest.ReadFixture(t, "keys/b-lf.pub"), MasterKey: fixtureKey(t, "a-lf.pub"),
		})
		machinetest.Must(t, err)
		session, err := reply.OpenSession(dialect, "web1", fixtureKey(t, tt.private+"-private-pkcs1.pem"))
		if err == nil {
			err = channel.ListEnvironments(session)
		}
		if !errors.Is(err, tt.want) {
			t.Errorf("%s gives %v, want %v", name, err, tt.want)
		}
	}
}

func FuzzEncryptedAnswer(f *testing.F) {
	key, _ := parseSessionKey([]byte(strings.Repeat("A", SessionKeyLength-1) + "="))
	f.Add(key.seal([]byte("answer")))
	f.Add(bytes.Repeat([]byte{0xff}, 48))
	f.Fuzz(func(t *testing.T, data []byte) {
		if opened, isAuthentic := key.open(key.seal(data)); !isAuthentic || !bytes.Equal(opened, data) {
			t.Errorf("%q came back as %q", data, opened)
		}
		key.open(data)
		key.open(append(bytes.Clone(data), key.tag(data)...)) // A master has the key, and may pad as it likes.
		parseSessionKey(data)
	})
}
