package wire

import (
	"bytes"
	"crypto/rsa"
	"math/big"
	"slices"
)

// Salt signs a minion's token and the digest of the session's key with RSA in ANSI X9.31 padding, with no hash.
// Go's library has no such padding.

// padX931 returns the number that stands for a message. The key must be longer than the message by three bytes.
func padX931(key *rsa.PublicKey, message []byte) *big.Int {
	filler := bytes.Repeat([]byte{0xbb}, max(key.Size()-len(message)-3, 0))
	return new(big.Int).SetBytes(slices.Concat([]byte{0x6b}, filler, []byte{0xba}, message, []byte{0xcc}))
}

// signX931 does not run in constant time, so it is only for a message that no server can choose.
func signX931(key *rsa.PrivateKey, message []byte) []byte {
	signature := new(big.Int).Exp(padX931(&key.PublicKey, message), key.D, key.N)
	if mirrored := new(big.Int).Sub(key.N, signature); mirrored.Cmp(signature) < 0 {
		signature = mirrored
	}
	return signature.FillBytes(make([]byte, key.Size()))
}

func verifiesX931(key *rsa.PublicKey, message, signature []byte) bool {
	want := padX931(key, message)
	got := new(big.Int).Exp(new(big.Int).SetBytes(signature), big.NewInt(int64(key.E)), key.N)
	return got.Cmp(want) == 0 || got.Sub(key.N, got).Cmp(want) == 0
}
