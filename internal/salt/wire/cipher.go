package wire

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"slices"
)

// sessionKey encrypts with AES-192 in CBC mode, and then authenticates with HMAC-SHA256.
type sessionKey struct {
	block cipher.Block
	mac   []byte
}

const (
	aesKeyLength = 24
	// SessionKeyLength is that of a session's key in base64, as a master sends and stores it.
	SessionKeyLength = (aesKeyLength + sha256.Size + 2) / 3 * 4
	// plainPrefix starts every message before it is encrypted.
	plainPrefix = "pickle::"
)

func parseSessionKey(text []byte) (key sessionKey, isValid bool) {
	raw, err := base64.StdEncoding.DecodeString(string(text))
	if err != nil || len(raw) != aesKeyLength+sha256.Size {
		return key, false
	}
	block, err := aes.NewCipher(raw[:aesKeyLength])
	return sessionKey{block, raw[aesKeyLength:]}, err == nil
}

func (k sessionKey) tag(sealed []byte) []byte {
	mac := hmac.New(sha256.New, k.mac)
	mac.Write(sealed)
	return mac.Sum(nil)
}

func (k sessionKey) seal(message []byte) []byte {
	padding := aes.BlockSize - (len(plainPrefix)+len(message))%aes.BlockSize
	sealed := slices.Concat(make([]byte, aes.BlockSize), []byte(plainPrefix), message,
		bytes.Repeat([]byte{byte(padding)}, padding))
	vector, body := sealed[:aes.BlockSize], sealed[aes.BlockSize:]
	_, _ = rand.Read(vector) // It never fails.
	cipher.NewCBCEncrypter(k.block, vector).CryptBlocks(body, body)
	return append(sealed, k.tag(sealed)...)
}

func (k sessionKey) open(data []byte) (message []byte, isAuthentic bool) {
	end := len(data) - sha256.Size
	if end < 2*aes.BlockSize || end%aes.BlockSize != 0 || !hmac.Equal(k.tag(data[:end]), data[end:]) {
		return nil, false
	}
	plain := make([]byte, end-aes.BlockSize)
	cipher.NewCBCDecrypter(k.block, data[:aes.BlockSize]).CryptBlocks(plain, data[aes.BlockSize:end])
	padding := min(int(plain[len(plain)-1]), len(plain))
	return bytes.CutPrefix(plain[:len(plain)-padding], []byte(plainPrefix))
}
