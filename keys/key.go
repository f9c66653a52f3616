// Package keys reads keys, certificates and certificate requests in every form in which
// people save them, and keeps apart two questions that Salt confuses: whether two
// files hold the same key, and whether a master will accept one text for the other.
//
// It works on bytes alone: it opens no file, and never puts key material in an error.
package keys

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
)

// Kind is what a file holds.
type Kind string

// The kinds.
const (
	Public           Kind = "public"
	Private          Kind = "private"
	EncryptedPrivate Kind = "encrypted-private"
	Certificate      Kind = "certificate"
	Request          Kind = "csr"
)

// Algorithm is a type of key.
type Algorithm string

// The algorithms. Salt works with RSA alone.
const (
	RSA     Algorithm = "RSA"
	ECDSA   Algorithm = "ECDSA"
	Ed25519 Algorithm = "Ed25519"
)

// Key is the key that a file holds, and how the file spells it.
type Key struct {
	Kind      Kind
	Algorithm Algorithm
	// Bits is 0 for Ed25519, which has one size.
	Bits int
	// Defects are the ways in which the text departs from what Salt writes, sorted.
	// A final newline is none: Salt writes one or not, depending on its library.
	Defects []Defect

	text     []byte
	block    block
	spki     []byte
	exponent int
	private  crypto.PrivateKey
}

// Same reports whether both files hold one key, in whatever form. A private key is
// the same as its public half, and as a certificate for it.
func (k *Key) Same(other *Key) bool { return bytes.Equal(k.spki, other.spki) }

// Has reports whether the text has any of the defects.
func (k *Key) Has(defects ...Defect) bool {
	return slices.ContainsFunc(defects, func(d Defect) bool { return slices.Contains(k.Defects, d) })
}

// SPKI returns the public key as a DER SubjectPublicKeyInfo, which is one for all its spellings.
func (k *Key) SPKI() []byte { return slices.Clip(k.spki) }

// Signer returns the private key for signing, or nil if the file holds none.
func (k *Key) Signer() crypto.Signer {
	signer, _ := k.private.(crypto.Signer)
	return signer
}

// PublicPEM is the public key in the text that every Salt master accepts:
// SubjectPublicKeyInfo, LF, 64 columns and no final newline.
func (k *Key) PublicPEM() []byte { return block{label: publicLabel, der: k.spki}.encode() }

// PrivatePEM is the private key, unencrypted, in the text that Salt writes.
func (k *Key) PrivatePEM() ([]byte, error) {
	switch private := k.private.(type) {
	case nil:
		return nil, fmt.Errorf("it contains %s, not a private key", k.Kind.Describe())
	case *rsa.PrivateKey:
		return block{label: rsaPrivateLabel, der: x509.MarshalPKCS1PrivateKey(private)}.encode(), nil
	}
	der, err := x509.MarshalPKCS8PrivateKey(k.private)
	return block{label: privateLabel, der: der}.encode(), err
}

// IsPrivate reports whether it is a private key, encrypted or not.
func (k Kind) IsPrivate() bool { return k == Private || k == EncryptedPrivate }

// Describe names the kind in a sentence: "a public key".
func (k Kind) Describe() string {
	return map[Kind]string{
		Public: "a public key", Private: "a private key", EncryptedPrivate: "an encrypted private key",
		Certificate: "a certificate", Request: "a certificate request",
	}[k]
}

// Generate makes an RSA key as Salt does.
func Generate(bits int) (*Key, error) {
	private, err := rsa.GenerateKey(rand.Reader, bits)
	if err != nil {
		return nil, err
	}
	return Parse(block{label: rsaPrivateLabel, der: x509.MarshalPKCS1PrivateKey(private)}.encode(), nil)
}

func (k *Key) setPrivate(private crypto.PrivateKey) error {
	if pointer, ok := private.(*ed25519.PrivateKey); ok {
		private = *pointer
	}
	signer, ok := private.(crypto.Signer)
	if !ok {
		return errAlgorithm
	}
	k.private = private
	return k.setPublic(signer.Public())
}

var errAlgorithm = errors.New("its algorithm is not RSA, ECDSA or Ed25519")

func (k *Key) setPublic(public crypto.PublicKey) (err error) {
	switch public := public.(type) {
	case *rsa.PublicKey:
		k.Algorithm, k.Bits, k.exponent = RSA, public.N.BitLen(), public.E
	case *ecdsa.PublicKey:
		k.Algorithm, k.Bits = ECDSA, public.Params().BitSize
	case ed25519.PublicKey:
		k.Algorithm = Ed25519
	default:
		return errAlgorithm
	}
	if k.spki == nil {
		k.spki, err = x509.MarshalPKIXPublicKey(public)
	}
	return err
}
