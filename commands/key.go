package commands

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/salt"
	"github.com/nodetrust/nodetrust/internal/text/limit"
	"github.com/nodetrust/nodetrust/keys"
)

func keyCommands() []*cli.Command {
	return []*cli.Command{keyFingerprintCommand(), keyCompareCommand(), keyNormalizeCommand(), keyGenerateCommand()}
}

// keyReader reads the key files that a call hands in, asking for a passphrase once at most.
type keyReader struct {
	c *call
	// allowsNonKey lets a file pass that holds no key, for a question about its text alone.
	allowsNonKey bool
	passphrase   []byte
}

func (r *keyReader) askPassphrase() ([]byte, error) {
	if r.passphrase == nil {
		secret, err := r.c.secret("passphrase", passphraseFlag, nil)
		if err != nil {
			return nil, err
		}
		r.passphrase = []byte(secret)
	}
	return r.passphrase, nil
}

func (r *keyReader) read(path string) (salt.Input, error) {
	data, err := r.c.readInput(path, limit.Key)
	if err != nil {
		return salt.Input{}, err
	}
	return r.parse(inputName(path), data)
}

func (r *keyReader) parse(name string, data []byte) (salt.Input, error) {
	in, ask := salt.Input{Name: name, Data: data}, r.askPassphrase
	if r.allowsNonKey && !r.c.has(passphraseFlag) {
		ask = nil
	}
	in.Key, in.Damage = keys.Parse(data, ask)
	switch {
	case ask != nil && errors.Is(in.Damage, keys.ErrEncrypted):
		return in, fmt.Errorf("%s: %w", in.Name, in.Damage) // its class is that of the missing passphrase
	case in.Damage != nil && !r.allowsNonKey:
		return in, finding.Invalidf("%s: %w", in.Name, in.Damage)
	}
	return in, nil
}

// fingerprintFrom reads the fingerprint that a flag gives.
func (c *call) fingerprintFrom(f cli.Flag) (keys.Pin, error) {
	pin, err := keys.ParsePin(c.text(f))
	if err != nil {
		return pin, finding.Invalidf("--%s: %w", flagName(f), err)
	}
	return pin, nil
}
