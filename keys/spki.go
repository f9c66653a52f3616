package keys

import (
	"crypto"
	"crypto/rsa"
	"crypto/x509"
	"math/big"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"
)

// rsaAlgorithm is the DER of the identifier rsaEncryption, with its null parameters.
const rsaAlgorithm = "\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x01\x05\x00"

func parseSPKI(der []byte) (crypto.PublicKey, error) {
	if key, ok := parsePlainRSA(der); ok {
		return key, nil
	}
	return x509.ParsePKIXPublicKey(der)
}

// parsePlainRSA reads a sound RSA key without the reflection that crypto/x509 uses,
// which would be a sixth of the time of an audit.
func parsePlainRSA(der cryptobyte.String) (*rsa.PublicKey, bool) {
	var info, algorithm, bits, numbers cryptobyte.String
	isRSA := der.ReadASN1(&info, asn1.SEQUENCE) && der.Empty() &&
		info.ReadASN1(&algorithm, asn1.SEQUENCE) && string(algorithm) == rsaAlgorithm &&
		info.ReadASN1BitStringAsBytes((*[]byte)(&bits)) && info.Empty()
	key := &rsa.PublicKey{N: new(big.Int)}
	isWhole := isRSA && bits.ReadASN1(&numbers, asn1.SEQUENCE) && bits.Empty() &&
		numbers.ReadASN1Integer(key.N) && numbers.ReadASN1Integer(&key.E) && numbers.Empty()
	return key, isWhole && key.N.Sign() > 0 && key.E > 0
}
