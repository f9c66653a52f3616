package keys

import (
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"math/big"
)

// ErrExponentOne is why no program loads an RSA key that is otherwise whole. Salt made such keys until 2013.
var ErrExponentOne = errors.New("its public exponent is 1, so it encrypts nothing")

// HasExponentOne reports whether this is the public half of such a key. Parse refuses the private half.
func (k *Key) HasExponentOne() bool { return k.exponent == 1 }

// isPrivateWithExponentOne reads just enough of an RSA key to tell. x509 refuses it as it does a damaged one.
func isPrivateWithExponentOne(der []byte) bool {
	var pkcs1 struct {
		Version           int
		Modulus, Exponent *big.Int
	}
	var pkcs8 struct {
		Version   int
		Algorithm pkix.AlgorithmIdentifier
		Key       []byte
	}
	if _, err := asn1.Unmarshal(der, &pkcs8); err == nil {
		der = pkcs8.Key
	}
	_, err := asn1.Unmarshal(der, &pkcs1)
	return err == nil && pkcs1.Exponent.Cmp(big.NewInt(1)) == 0
}
