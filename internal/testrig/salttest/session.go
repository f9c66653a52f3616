package salttest

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"hash"
	"math/big"
	"strings"

	"github.com/vmihailenco/msgpack/v5"
)

// sharedKey is for protocol 2, and sessionKey for protocol 3. Each is 24 bytes for AES and 32 for HMAC.
var sharedKey, sessionKey = bytes.Repeat([]byte("shared.."), 7), bytes.Repeat([]byte("session."), 7)

// addSession adds to an accepted sign-in what only the minion can decrypt, if it has sent a key.
func (m *Master) addSession(fields, load Fields, own *rsa.PrivateKey) {
	text, _ := load["pub"].(string)
	block, _ := pem.Decode([]byte(text))
	if block == nil {
		return
	}
	minion, _ := x509.ParsePKIXPublicKey(block.Bytes) // Tests send only RSA keys.
	digest := map[any]func() hash.Hash{"OAEP-SHA1": sha1.New, "OAEP-SHA224": sha256.New224}[load["enc_algo"]]
	encrypt := func(plain string) []byte {
		sealed, _ := rsa.EncryptOAEP(digest(), rand.Reader, minion.(*rsa.PublicKey), []byte(plain), nil)
		return sealed
	}
	shared, session := base64.StdEncoding.EncodeToString(sharedKey), base64.StdEncoding.EncodeToString(sessionKey)
	if m.Session != nil {
		session = *m.Session
	}
	fields["aes"], fields["session"] = encrypt(shared), encrypt(session)
	if token, hasToken := load["token"].([]byte); hasToken {
		plain, _ := rsa.DecryptOAEP(digest(), nil, own, token, nil)
		fields["token"] = encrypt(string(plain))
	}
	// This is the padding of ANSI X9.31.
	padded := fmt.Sprintf("\x6b%s\xba%x\xcc", strings.Repeat("\xbb", own.Size()-67), sha256.Sum256([]byte(shared)))
	fields["sig"] = new(big.Int).Exp(new(big.Int).SetBytes([]byte(padded)), own.D, own.N).Bytes()
}

// answerEncrypted gives an empty list under the request's own nonce.
func (m *Master) answerEncrypted(request Fields) any {
	if m.Refusal != "" {
		return m.Refusal
	}
	key := sharedKey
	if fmt.Sprint(request["version"]) == "3" {
		key = sessionKey
	}
	block, _ := aes.NewCipher(key[:24]) // The length is right.
	sealed := request["load"].([]byte)
	plain := make([]byte, len(sealed)-aes.BlockSize-sha256.Size)
	cipher.NewCBCDecrypter(block, sealed[:aes.BlockSize]).CryptBlocks(plain, sealed[aes.BlockSize:][:len(plain)])
	var load Fields
	if msgpack.Unmarshal(bytes.TrimPrefix(plain, []byte("pickle::")), &load) != nil {
		return "bad load"
	}
	reply := []byte(strings.Repeat("v", aes.BlockSize) + "pickle::" + load["nonce"].(string) + "\x90" +
		strings.Repeat("\x07", 7))
	cipher.NewCBCEncrypter(block, reply[:aes.BlockSize]).CryptBlocks(reply[aes.BlockSize:], reply[aes.BlockSize:])
	mac := hmac.New(sha256.New, key[24:])
	mac.Write(reply)
	return mac.Sum(reply)
}
