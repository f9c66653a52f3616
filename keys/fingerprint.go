package keys

import (
	"bytes"
	"crypto"
	_ "crypto/md5"  // Salt's hash_type can be any of these
	_ "crypto/sha1" // likewise
	_ "crypto/sha256"
	_ "crypto/sha3"
	_ "crypto/sha512"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/lists"
	"golang.org/x/crypto/ssh"
)

// Hash is a hash function, by the name that Salt's hash_type gives it.
type Hash struct {
	name     string
	function crypto.Hash
}

// SHA256 is the default of Salt, Puppet and OpenSSH.
var SHA256 = Hash{"sha256", crypto.SHA256}

var hashes = []Hash{
	SHA256, {"md5", crypto.MD5}, {"sha1", crypto.SHA1},
	{"sha224", crypto.SHA224}, {"sha384", crypto.SHA384}, {"sha512", crypto.SHA512},
	{"sha3_224", crypto.SHA3_224}, {"sha3_256", crypto.SHA3_256},
	{"sha3_384", crypto.SHA3_384}, {"sha3_512", crypto.SHA3_512},
}

// ParseHash finds a hash by its name, in either case.
func ParseHash(name string) (Hash, error) {
	if h, isKnown := lists.Find(hashes, func(h Hash) bool { return strings.EqualFold(h.name, name) }); isKnown {
		return h, nil
	}
	return Hash{}, fmt.Errorf("the hash %q is not one of %s", name, strings.Join(lists.Map(hashes, Hash.String), ", "))
}

func (h Hash) String() string { return h.name }

func (h Hash) sum(data []byte) []byte {
	state := h.function.New()
	state.Write(data)
	return state.Sum(nil)
}

func colonHex(sum []byte) string { return strings.ReplaceAll(fmt.Sprintf("% x", sum), " ", ":") }

// Style is whose fingerprint is meant.
type Style string

// The styles.
const (
	// SaltStyle hashes the lines of the canonical public key: aa:bb:...
	SaltStyle Style = "salt"
	// PuppetStyle hashes a whole certificate or request: (SHA256) AA:BB:...
	PuppetStyle Style = "puppet"
	// SPKIStyle hashes the DER public key: aabb...
	SPKIStyle Style = "spki"
	// SSHStyle is what ssh-keygen -l prints: SHA256:base64
	SSHStyle Style = "ssh"
)

// NativeStyle is Puppet's for a certificate or request, and Salt's for a key.
func (k *Key) NativeStyle() Style {
	if k.Kind == Certificate || k.Kind == Request {
		return PuppetStyle
	}
	return SaltStyle
}

// SaltFingerprint is what every Salt version prints for the canonical public key.
func (k *Key) SaltFingerprint(h Hash) string { return colonHex(h.sum(saltLines(k.PublicPEM()))) }

// Fingerprint fails only where the style has none for this kind of file or key.
func (k *Key) Fingerprint(style Style, h Hash) (string, error) {
	hashed, err := k.hashedBy(style)
	if err != nil {
		return "", err
	}
	sum, name := h.sum(hashed), strings.ToUpper(h.name)
	switch {
	case style == PuppetStyle:
		return "(" + name + ") " + strings.ToUpper(colonHex(sum)), nil
	case style == SPKIStyle:
		return hex.EncodeToString(sum), nil
	case style == SSHStyle && h.function == crypto.MD5:
		return name + ":" + colonHex(sum), nil
	case style == SSHStyle:
		return name + ":" + base64.RawStdEncoding.EncodeToString(sum), nil
	}
	return colonHex(sum), nil
}

func (k *Key) hashedBy(style Style) ([]byte, error) {
	switch style {
	case SaltStyle:
		return saltLines(k.PublicPEM()), nil
	case SPKIStyle:
		return k.spki, nil
	case PuppetStyle:
		if k.NativeStyle() != PuppetStyle {
			return nil, fmt.Errorf("it is %s, and Puppet's fingerprint is of a certificate or request",
				k.Kind.Describe())
		}
		return k.block.der, nil
	case SSHStyle:
		public, err := x509.ParsePKIXPublicKey(k.spki)
		if err != nil {
			return nil, err
		}
		wire, err := ssh.NewPublicKey(public)
		if err != nil {
			return nil, err
		}
		return wire.Marshal(), nil
	}
	return nil, fmt.Errorf("there is no fingerprint style %q", style)
}

// SaltFileFingerprint is what that Salt's key.finger prints for a file as it lies, and what it compares
// master_finger with. Salt hashes the text and never looks at the key, so any bytes have one.
func SaltFileFingerprint(data []byte, version SaltVersion, h Hash) string {
	return colonHex(h.sum(fingerprintingOf(version).file(data)))
}

// SaltKeyFingerprint is what that Salt's salt-key -f prints for a file as it lies. From 3008 that is not what
// key.finger prints, and a minion refuses it as master_finger.
func SaltKeyFingerprint(data []byte, version SaltVersion, h Hash) string {
	return colonHex(h.sum(fingerprintingOf(version).saltKey(data)))
}

// fingerprinting is which part of a file a run of Salt releases hashes, in key.finger and in salt-key.
type fingerprinting struct {
	since         SaltVersion
	file, saltKey func([]byte) []byte
}

var fingerprintings = []fingerprinting{
	{SaltVersion{}, saltLines, saltLines},
	{SaltVersion{Major: 3006}, saltLinesWithLF, saltLinesWithLF},
	{SaltVersion{Major: 3006, Minor: 28}, bodyOrWholeText, bodyOrWholeText},
	{SaltVersion{Major: 3007}, saltLinesWithLF, saltLinesWithLF},
	{SaltVersion{Major: 3007, Minor: 15}, bodyOrWholeText, bodyOrWholeText},
	{SaltVersion{Major: 3008}, saltLinesWithLF, wholeText},
}

func fingerprintingOf(version SaltVersion) (found fingerprinting) {
	for _, row := range fingerprintings {
		if version.Compare(row.since) >= 0 {
			found = row
		}
	}
	return found
}

func wholeText(data []byte) []byte { return data }

func saltLinesWithLF(data []byte) []byte {
	return bytes.ReplaceAll(saltLines(data), []byte("\r\n"), []byte("\n"))
}

// bodyOrWholeText drops the first and the last line only if they are the BEGIN and END lines.
func bodyOrWholeText(data []byte) []byte {
	trimmed := bytes.Trim(data, asciiSpace)
	lastBreak := bytes.LastIndexByte(trimmed, '\n')
	lastLine := bytes.TrimLeft(trimmed[lastBreak+1:], asciiSpace)
	isFramed := bytes.HasPrefix(trimmed, []byte("-----BEGIN")) && bytes.HasPrefix(lastLine, []byte("-----END"))
	if isFramed {
		return saltLinesWithLF(data)
	}
	return data
}

// asciiSpace is what Python strips from bytes.
const asciiSpace = " \t\r\n\v\f"

// saltLines drops the blank lines, and then the first and the last, whatever they hold.
func saltLines(data []byte) []byte {
	lines := slices.DeleteFunc(slices.Collect(bytes.Lines(data)), func(line []byte) bool {
		return len(bytes.Trim(line, asciiSpace)) == 0
	})
	if len(lines) < 2 {
		return nil
	}
	return bytes.Join(lines[1:len(lines)-1], nil)
}
