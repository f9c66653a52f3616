package salt

import (
	"fmt"
	"sync"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/keys"
)

// defaultBits is the size of the keys that Salt makes.
const defaultBits = 2048

// mostBits is the size of the largest key that nodetrust makes.
const mostBits = 16384

// Generate makes the pair NAME.pem and NAME.pub in dir. It never overwrites: a sound pair
// is left as it is. Zero bits means defaultBits, or whatever size that pair has.
func Generate(m *machine.Machine, dir, name string, bits int, mode keydir.Mode) (keydir.Repair, error) {
	if bits != 0 && (bits < defaultBits || bits > mostBits || bits%8 != 0) {
		return keydir.Repair{}, finding.Invalidf("--bits must be a multiple of 8 from %d to %d, such as 4096",
			defaultBits, mostBits)
	}
	if err := checkFileName("--name", name); err != nil {
		return keydir.Repair{}, err
	}
	dir = m.Abs(dir)
	fresh := sync.OnceValues(func() (*keys.Key, error) { return keys.Generate(max(bits, defaultBits)) })
	var key *keys.Key
	repair, err := edit(m, dir, mode, func(e editor) (err error) {
		old := readPair(m, dir, name)
		if key = old.private.Key; !old.exists() {
			key, err = fresh()
		} else {
			err = checkReusable(old, bits)
		}
		if err != nil {
			return err
		}
		return e.generate(dir, old, key)
	})
	// A dry run's key is thrown away.
	if err == nil && (!mode.DryRun || len(repair.Changes) == 0) {
		repair.Fingerprint = key.SaltFingerprint(keys.SHA256)
	}
	return repair, err
}

// checkReusable lets a sound pair pass, and a private key that a killed run left alone.
func checkReusable(old pair, bits int) error {
	if err := old.readError(); err != nil {
		return err
	}
	var problem string
	switch key := old.private.Key; {
	case !old.private.Exists():
		problem = old.public.Path + " exists without its private key"
	case !old.private.IsPrivate() || key.Algorithm != keys.RSA:
		problem = old.private.Path + " exists, and is not an unencrypted RSA private key"
	case old.public.Exists() && !old.public.Holds(key):
		problem = old.public.Path + " exists, and is not the public key of " + old.private.Path
	case bits != 0 && bits != key.Bits:
		problem = fmt.Sprintf("%s exists, and has %d bits", old.private.Path, key.Bits)
	default:
		return nil
	}
	return finding.Refuse(finding.Refused, old.private.Path,
		problem+". Nothing was written, because key generate never overwrites a file",
		finding.Manual("choose another --dir or --name, or move those files away"))
}

func (e editor) generate(dir string, old pair, key *keys.Key) error {
	if err := e.MakeDir(dir, keyDirMode, nil); err != nil {
		return err
	}
	if !old.private.Exists() {
		private, err := key.PrivatePEM()
		if err != nil {
			return err
		}
		secret := machine.Content{Data: private, Secret: true, Mode: privateKeyMode}
		if err := e.Write(old.private.Path, secret, "the private key"); err != nil {
			return err
		}
		e.MarkOnlyCopy(private)
	}
	if old.public.Exists() {
		return nil
	}
	return e.Write(old.public.Path, machine.Content{Data: key.PublicPEM(), Mode: publicKeyMode}, "the public key")
}
