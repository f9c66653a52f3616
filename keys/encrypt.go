package keys

import (
	"crypto"
	"errors"

	"github.com/youmark/pkcs8"
)

// EncryptedPEM is the private key under a passphrase, as PKCS #8 with AES-256.
func (k *Key) EncryptedPEM(passphrase []byte) ([]byte, error) {
	if k.Signer() == nil || len(passphrase) == 0 {
		return nil, errors.New("only a private key can be encrypted, and only with a passphrase")
	}
	der, err := pkcs8.MarshalPrivateKey(k.Signer(), passphrase, &pkcs8.Opts{
		Cipher:  pkcs8.AES256CBC,
		KDFOpts: pkcs8.PBKDF2Opts{SaltSize: 16, IterationCount: 10_000, HMACHash: crypto.SHA256},
	})
	return block{label: encryptedLabel, der: der}.encode(), err
}
