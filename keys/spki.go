package keys

import (
	"crypto"
	"crypto/rsa"
	"crypto/x509"
	"math/big"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"
)

// rsaAlgorithm is the DER of rsaEncryption with its NULL parameters.
const rsaAlgorithm = "\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x01\x05\x00"

// parseSPKI reads an RSA key without x509's reflection, which would be an eighth of the
// time that the audit of a large master takes. Everything else is x509's to judge.
func parseSPKI(der []byte) (crypto.PublicKey, error) {
	var info, algorithm, bits, numbers cryptobyte.String
	input, key := cryptobyte.String(der), &rsa.PublicKey{N: new(big.Int)}
	if input.ReadASN1(&info, asn1.SEQUENCE) && input.Empty() &&
		info.ReadASN1(&algorithm, asn1.SEQUENCE) && string(algorithm) == rsaAlgorithm &&
		info.ReadASN1BitStringAsBytes((*[]byte)(&bits)) && info.Empty() &&
		bits.ReadASN1(&numbers, asn1.SEQUENCE) && bits.Empty() &&
		numbers.ReadASN1Integer(key.N) && numbers.ReadASN1Integer(&key.E) && numbers.Empty() && key.N.Sign() > 0 && key.E > 0 {
		return key, nil
	}
	return x509.ParsePKIXPublicKey(der)
}
