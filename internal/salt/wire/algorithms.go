package wire

import (
	"bytes"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	_ "crypto/sha1"   // for crypto.SHA1
	_ "crypto/sha256" // for crypto.SHA224
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"math/big"

	"github.com/nodetrust/nodetrust/keys"
)

// Signing is a value of the setting signing_algorithm.
type Signing string

// Encryption is a value of the setting encryption_algorithm.
type Encryption string

// The defaults, which are all that releases before 3006.9 know.
const (
	DefaultSigning    Signing    = "PKCS1v15-SHA1"
	DefaultEncryption Encryption = "OAEP-SHA1"
)

// The only others, for machines in FIPS mode.
const (
	FIPSSigning    Signing    = "PKCS1v15-SHA224"
	FIPSEncryption Encryption = "OAEP-SHA224"
)

// Signings are the signing algorithms that Salt has.
var Signings = []Signing{DefaultSigning, FIPSSigning}

var (
	signingHashes    = map[Signing]crypto.Hash{DefaultSigning: crypto.SHA1, FIPSSigning: crypto.SHA224}
	encryptionHashes = map[Encryption]crypto.Hash{DefaultEncryption: crypto.SHA1, FIPSEncryption: crypto.SHA224}
)

// IsKnown reports whether Salt has the algorithm.
func (s Signing) IsKnown() bool { return signingHashes[s].Available() }

// IsKnown reports whether Salt has the algorithm.
func (e Encryption) IsKnown() bool { return encryptionHashes[e].Available() }

func (s Signing) digest(message []byte) []byte {
	hash := signingHashes[s].New()
	hash.Write(message)
	return hash.Sum(nil)
}

// Verifies reports whether key made the signature of message.
func (s Signing) Verifies(key *keys.Key, message, signature []byte) bool {
	public, err := rsaPublicKey(key)
	return err == nil && s.IsKnown() &&
		rsa.VerifyPKCS1v15(public, signingHashes[s], s.digest(message), signature) == nil
}

// IsWorkOf reports whether key made the signature, of whatever message.
func IsWorkOf(key *keys.Key, signature []byte) bool {
	public, err := rsaPublicKey(key)
	if err != nil || len(signature) != public.Size() {
		return false
	}
	// Only the right key turns a signature back into a digest that is padded as PKCS #1 says.
	padded := new(big.Int).Exp(new(big.Int).SetBytes(signature), big.NewInt(int64(public.E)), public.N).Bytes()
	return len(padded) == public.Size()-1 && bytes.HasPrefix(padded, []byte("\x01\xff\xff\xff\xff\xff\xff\xff\xff"))
}

// Sign signs message with a private key.
func (s Signing) Sign(key *keys.Key, message []byte) ([]byte, error) {
	if !s.IsKnown() {
		return nil, fmt.Errorf("%q is not one of Salt's signing algorithms", s)
	}
	private, err := rsaPrivateKey(key)
	if err != nil {
		return nil, err
	}
	return rsa.SignPKCS1v15(nil, private, signingHashes[s], s.digest(message))
}

func (e Encryption) encrypt(key *keys.Key, message []byte) ([]byte, error) {
	public, err := rsaPublicKey(key)
	if err != nil {
		return nil, err
	}
	return rsa.EncryptOAEP(encryptionHashes[e].New(), rand.Reader, public, message, nil)
}

func (e Encryption) decrypt(key *rsa.PrivateKey, sealed []byte) ([]byte, error) {
	return rsa.DecryptOAEP(encryptionHashes[e].New(), nil, key, sealed, nil)
}

// maxKeyBits is OpenSSL's limit, and so Salt's. A far longer key from a server would take minutes to use.
const maxKeyBits = 16384

var errNotRSA = errors.New("it is not an RSA key that Salt can use")

func rsaPublicKey(key *keys.Key) (*rsa.PublicKey, error) {
	if key == nil || key.Algorithm != keys.RSA || key.Bits > maxKeyBits {
		return nil, errNotRSA
	}
	public, err := x509.ParsePKIXPublicKey(key.SPKI())
	if err != nil {
		return nil, err
	}
	return public.(*rsa.PublicKey), nil
}

func rsaPrivateKey(key *keys.Key) (*rsa.PrivateKey, error) {
	text, err := key.PrivatePEM()
	if err != nil {
		return nil, err
	}
	block, _ := pem.Decode(text)
	private, err := x509.ParsePKCS1PrivateKey(block.Bytes)
	if err != nil {
		return nil, errNotRSA
	}
	return private, nil
}
