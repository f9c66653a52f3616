package wire

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/nodetrust/nodetrust/keys"
)

// The ways in which an accepted sign-in gives no session that works. Each reads as a clause about "it", the master.
var (
	ErrUndecryptable  = errors.New("what it sends cannot be decrypted with this machine's private key")
	ErrSessionForged  = errors.New("the session's key is not signed by its own key")
	ErrTokenLost      = errors.New("it does not send back the token that was encrypted for it")
	ErrNoSession      = errors.New("its answer has no session key")
	ErrInvalidSession = errors.New("the session key that it sends is empty or damaged")
	ErrRequestRefused = errors.New(`it answers an encrypted request with "bad load"`)
)

// sealedKeys are the fields of an accepted sign-in that only the minion's private key opens.
type sealedKeys struct {
	shared, sharedSignature, token, session []byte
	// sentToken is what the master must send back, or nil.
	sentToken []byte
}

// Session is what a minion holds once it has signed in.
type Session struct {
	dialect Dialect
	id      string
	// token proves with each request that the minion has its private key.
	token []byte
	key   sessionKey
	// Publisher tells masters apart, even those with one key pair. It is a digest of the key that jobs are sent under.
	Publisher [sha256.Size]byte
}

// OpenSession finishes an accepted sign-in with the minion's private key, and checks what a minion checks.
func (r Reply) OpenSession(dialect Dialect, id string, own *keys.Key) (Session, error) {
	private, err := rsaPrivateKey(own)
	if err != nil {
		return Session{}, err
	}
	master, err := rsaPublicKey(r.Key)
	if err != nil {
		return Session{}, err
	}
	keyText, err := dialect.Encryption.decrypt(private, r.sealed.shared)
	if err != nil {
		return Session{}, ErrUndecryptable
	}
	s := Session{dialect: dialect, id: id, Publisher: sha256.Sum256(keyText)}
	if !verifiesX931(master, hex.AppendEncode(nil, s.Publisher[:]), r.sealed.sharedSignature) {
		return Session{}, ErrSessionForged
	}
	if r.sealed.sentToken != nil {
		if token, _ := dialect.Encryption.decrypt(private, r.sealed.token); !bytes.Equal(token, r.sealed.sentToken) {
			return Session{}, ErrTokenLost
		}
	}
	if dialect.Protocol == Protocol3 { // Before that, requests are sent under the key that all minions share.
		if len(r.sealed.session) == 0 {
			return Session{}, ErrNoSession
		}
		if keyText, err = dialect.Encryption.decrypt(private, r.sealed.session); err != nil {
			return Session{}, ErrUndecryptable
		}
		s.token = signX931(private, []byte("salt"))
	}
	var isValid bool
	if s.key, isValid = parseSessionKey(keyText); !isValid {
		return Session{}, ErrInvalidSession
	}
	return s, nil
}

// environmentsRequest asks for the names of the file server's environments.
type environmentsRequest struct {
	Command string `msgpack:"cmd"`
	// Backend keeps the answer short and quick, however many branches a master's Git repositories have.
	Backend string `msgpack:"back"`
	Nonce   string `msgpack:"nonce"`
	// An old master fails on the fields that came with protocol 3.
	ID    string `msgpack:"id,omitempty"`
	Time  int64  `msgpack:"ts,omitempty"`
	Token []byte `msgpack:"tok,omitempty"`
}

// ListEnvironments makes one encrypted request, that of cp.envs, which changes nothing and fires no event.
// It returns nil if the master answers under the session's key.
func (c *Channel) ListEnvironments(s Session) error {
	content := environmentsRequest{Command: "_file_envs", Backend: "roots", Nonce: randomHex()}
	envelope := request{Encryption: "aes", Protocol: s.dialect.Protocol}
	if s.dialect.Protocol == Protocol3 {
		content.ID, content.Time, content.Token = s.id, time.Now().Unix(), s.token
		envelope.ID, envelope.Algorithm, envelope.Signing = s.id, s.dialect.Encryption, s.dialect.Signing
	}
	plain, err := msgpack.Marshal(content)
	if err != nil {
		return err
	}
	envelope.Load = s.key.seal(plain)
	reply, err := c.deliver(envelope)
	if errors.Is(err, ErrBadLoad) {
		return ErrRequestRefused
	} else if err != nil {
		return err
	}
	answer, isAuthentic := s.key.open([]byte(textOf(reply)))
	switch {
	case !isAuthentic && isComplaint(textOf(reply)):
		return unexpected("an encrypted request", reply)
	case !isAuthentic:
		return fmt.Errorf("%w: its answer is not encrypted with the session's key", ErrFailedRequest)
	case !bytes.HasPrefix(answer, []byte(content.Nonce)):
		return notSalt("its answer to an encrypted request was made for another request")
	}
	return nil
}

// isComplaint tells a master's plain text from what is encrypted.
func isComplaint(text string) bool {
	return !bytes.ContainsFunc([]byte(text), func(r rune) bool { return r < ' ' || r > '~' })
}
