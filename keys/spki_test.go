package keys

import (
	"bytes"
	"crypto/rsa"
	"crypto/x509"
	"math/big"
	"testing"
)

func TestTheQuickReaderOfRSATakesNothingThatX509WouldNot(t *testing.T) {
	key := &rsa.PublicKey{N: new(big.Int).SetBytes(bytes.Repeat([]byte{0xc5}, 256)), E: 65537}
	sound, err := x509.MarshalPKIXPublicKey(key)
	if got, ok := parsePlainRSA(sound); err != nil || !ok || !got.Equal(key) {
		t.Fatalf("a sound key gives %v, %v", ok, err)
	}
	for at := range sound {
		for bit := range 8 {
			der := bytes.Clone(sound)
			der[at] ^= 1 << bit
			if got, ok := parsePlainRSA(der); ok {
				if want, err := x509.ParsePKIXPublicKey(der); err != nil || !got.Equal(want) {
					t.Errorf("with bit %d of byte %d changed, crypto/x509 reads another key or says %v", bit, at, err)
				}
			}
		}
	}
}
