package wire

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"

	"github.com/nodetrust/nodetrust/internal/salt/payload"
	"github.com/nodetrust/nodetrust/internal/salt/python"
	"github.com/nodetrust/nodetrust/keys"
)

// Dialect is how a minion words its requests.
type Dialect struct {
	Protocol   Protocol
	Signing    Signing
	Encryption Encryption
}

// Credentials are what a minion signs in with. They hold no secret.
type Credentials struct {
	ID string
	// PublicKey is the text that the minion sends.
	PublicKey string
	// MasterKey, unless nil, is the key for which a token is encrypted. The master must hold it.
	MasterKey *keys.Key
}

// Verdict is what a master makes of a sign-in.
type Verdict string

// The verdicts.
const (
	Accepted Verdict = "accepted"
	Pending  Verdict = "pending"
	// Refused stands for a rejected key and for a denied one, which a master answers alike.
	Refused Verdict = "refused"
	// Full means that the master has reached its max_minions.
	Full Verdict = "full"
)

// The answers to a sign-in that hold no verdict.
var (
	ErrSigningRefused    = errors.New("it refuses the signing algorithm")
	ErrEncryptionRefused = errors.New("it refuses the encryption algorithm")
	ErrUnsigned          = errors.New("it does not sign its answers, which is how masters older than Salt " +
		"3004.1 behave")
)

// Reply is a master's answer to a sign-in.
type Reply struct {
	Verdict Verdict
	// Only an accepted sign-in has the rest. Key is the master's, which has signed this reply, and KeyText
	// is how it was sent. KeySignature is in base64, and is empty unless the master signs its key.
	Key          *keys.Key
	KeyText      string
	KeySignature string
	PublishPort  int

	signed, signature []byte
	sealed            sealedKeys
}

// IsSignedBy reports whether the master that gave the reply holds the private half of key.
func (r Reply) IsSignedBy(key *keys.Key) bool {
	for _, signing := range Signings {
		if r.IsSignedWith(key, signing) {
			return true
		}
	}
	return false
}

// IsSignedWith is IsSignedBy for the one algorithm that a minion would try.
func (r Reply) IsSignedWith(key *keys.Key, signing Signing) bool {
	return signing.Verifies(key, r.signed, r.signature)
}

// probeID cannot be a file's name, so a master refuses it before it looks at a key, files one or fires an event.
const probeID = "nodetrust/probe"

// Probe gets a signed reply from the master, and changes nothing there.
func (c *Channel) Probe(dialect Dialect) (Reply, error) {
	return c.SignIn(dialect, Credentials{ID: probeID})
}

// SignIn signs in once. A master files a key that it does not know as pending or denied, or accepts it.
func (c *Channel) SignIn(dialect Dialect, credentials Credentials) (Reply, error) {
	if !dialect.Signing.IsKnown() || !dialect.Encryption.IsKnown() {
		return Reply{}, fmt.Errorf("%q or %q is not one of Salt's algorithms", dialect.Signing, dialect.Encryption)
	}
	signIn := load{
		Command: "_auth", ID: credentials.ID, Nonce: randomHex(), PublicKey: &credentials.PublicKey,
		Encryption: dialect.Encryption, Signing: dialect.Signing,
	}
	var token []byte
	if credentials.MasterKey != nil {
		var err error
		token = []byte(randomHex())
		if signIn.Token, err = dialect.Encryption.encrypt(credentials.MasterKey, token); err != nil {
			return Reply{}, err
		}
	}
	envelope, err := c.send(dialect.Protocol, signIn)
	if err != nil {
		return Reply{}, err
	}
	reply, err := parseReply(envelope, signIn.Nonce)
	reply.sealed.sentToken = token
	return reply, err
}

// randomHex returns 32 digits, as Salt's nonces have.
func randomHex() string {
	var random [16]byte
	_, _ = rand.Read(random[:]) // It never fails.
	return hex.EncodeToString(random[:])
}

func parseReply(envelope python.Value, nonce string) (Reply, error) {
	reply := Reply{signed: []byte(textOf(envelope.Get("load"))), signature: []byte(textOf(envelope.Get("sig")))}
	switch unsigned := envelope.Get("load").Get("ret"); {
	case textOf(unsigned) == "bad sig algo":
		return Reply{}, ErrSigningRefused
	case textOf(unsigned) == "bad enc algo":
		return Reply{}, ErrEncryptionRefused
	case unsigned.Kind == python.Bool:
		return Reply{}, ErrUnsigned
	}
	content, err := payload.DecodeMessage(reply.signed)
	if err != nil || len(reply.signature) == 0 {
		return Reply{}, unexpected("an authentication request", envelope)
	}
	if textOf(content.Get("nonce")) != nonce {
		return Reply{}, notSalt("its answer to an authentication request was made for another request")
	}
	switch verdict := content.Get("ret"); {
	case verdict.Kind == python.None:
		return reply.withAcceptance(content)
	case verdict.Equal(python.NewBool(true)):
		reply.Verdict = Pending
	case verdict.Equal(python.NewBool(false)):
		reply.Verdict = Refused
	case textOf(verdict) == "full":
		reply.Verdict = Full
	default:
		return Reply{}, unexpected("an authentication request", verdict)
	}
	return reply, nil
}

// ErrForeignKey means that the master accepted a sign-in, and sent a key that did not sign its reply.
var ErrForeignKey = errors.New("the public key that it sends is not the one that it signs with")

func (r Reply) withAcceptance(content python.Value) (Reply, error) {
	r.Verdict, r.KeyText, r.KeySignature = Accepted, textOf(content.Get("pub_key")), textOf(content.Get("pub_sig"))
	port, err := strconv.ParseUint(content.Get("publish_port").Text, 10, 16)
	if err != nil {
		return Reply{}, notSalt("its answer to an authentication request names no publish port")
	}
	r.PublishPort = int(port)
	field := func(name string) []byte { return []byte(textOf(content.Get(name))) }
	r.sealed = sealedKeys{
		shared: field("aes"), sharedSignature: field("sig"), token: field("token"), session: field("session"),
	}
	r.Key, err = keys.Parse([]byte(r.KeyText), nil)
	if err != nil || r.Key.Kind != keys.Public || !r.IsSignedBy(r.Key) {
		return Reply{}, ErrForeignKey
	}
	return r, nil
}
