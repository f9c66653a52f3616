package keys

import (
	"bytes"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"regexp"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/text"
)

// Pin is a fingerprint that someone hands in, in any style, hash and case.
type Pin struct {
	digest []byte
	// isBare means that it was written as pairs and colons, with nothing around them.
	isBare bool
}

// ParsePin reads a fingerprint with or without its colons and the name of its hash. It may have the label that Salt
// prints or a setting has, stand in quotes, and be wrapped over several lines.
func ParsePin(s string) (Pin, error) {
	s = strings.TrimSpace(strings.TrimPrefix(s, text.BOM))
	labels, bare := cutLabels(s)
	if pin, err := parsePlainPin(bare); err == nil {
		pin.isBare = pin.isBare && !foreignLabel.MatchString(labels)
		return pin, nil
	}
	if len(wholeFingerprint.FindAllString(s, 2)) > 1 {
		return Pin{}, errors.New("it has more than one fingerprint. Give only one, and of a pair that of the .pub")
	}
	return parsePlainPin(strings.Trim(s, quotes))
}

const quotes = "\"'`‘’“”"

var (
	// leadingLabel is a name before a colon or an equals sign, which a space or a quote follows.
	leadingLabel = regexp.MustCompile(`^[^:=]+(:\s+|=\s+|[:=]["'])`)
	// wrappedPair is no label, though a line may end behind it. Salt puts two spaces behind a minion's id.
	wrappedPair = regexp.MustCompile(`^[[:xdigit:]]{2}:(\s?|[ \t]*[\r\n]\s*)$`)
	// foreignLabel shows that what was hashed is not what Salt hashes of a public key.
	foreignLabel     = regexp.MustCompile(`(?i)\b(sha-?\d|md5|fingerprint)|\.pem\b`)
	wholeFingerprint = regexp.MustCompile(`([[:xdigit:]]{2}:){15,}`)
)

// cutLabels parts a pasted fingerprint from what stands before it, and takes out its quotes and line breaks.
func cutLabels(s string) (labels, bare string) {
	bare = strings.ReplaceAll(s, text.NoBreakSpace, " ")
	for {
		bare = strings.Trim(bare, quotes+"{}, \t\r\n")
		label := leadingLabel.FindString(bare)
		if label == "" || wrappedPair.MatchString(label) {
			break
		}
		bare = bare[len(label):]
	}
	labels, _, _ = strings.Cut(strings.ReplaceAll(s, text.NoBreakSpace, " "), bare)
	return labels, strings.Join(strings.Fields(strings.ReplaceAll(bare, `\`, " ")), "")
}

func parsePlainPin(s string) (Pin, error) {
	written := s
	// openssl prints "sha256 Fingerprint=AA:...", and puppet ssl verify "... fingerprint (SHA256) AA:...".
	if strings.Contains(strings.ToLower(s), "fingerprint") {
		s = regexp.MustCompile(`(?i)^.*\bfingerprint\b\s*[=:]?\s*`).ReplaceAllString(s, "")
	}
	var digest []byte
	labelled := strings.Replace(strings.TrimPrefix(s, "("), ")", ":", 1)
	if name, rest, _ := strings.Cut(labelled, ":"); len(name) > 2 && rest != "" {
		if _, err := ParseHash(name); err == nil {
			s = strings.TrimSpace(rest)
			digest, _ = base64.RawStdEncoding.DecodeString(strings.TrimRight(s, "=")) // OpenSSH's, unless it is hex
		}
	}
	if decoded, err := hex.DecodeString(strings.ReplaceAll(withoutFileName(s), ":", "")); err == nil {
		digest = decoded
	}
	if !slices.ContainsFunc(hashes, func(h Hash) bool { return h.function.Size() == len(digest) }) {
		return Pin{},
			errors.New("it is not a complete fingerprint, such as the 32 pairs aa:bb:... that salt-key -f prints")
	}
	pin := Pin{digest: digest}
	pin.isBare = strings.EqualFold(written, pin.SaltText())
	return pin, nil
}

// withoutFileName returns the digest in a line of openssl dgst, "SHA2-256(stdin)= aabb", or of sha256sum, "aabb  -".
func withoutFileName(line string) string {
	if at := strings.LastIndex(line, ")= "); at >= 0 && !strings.Contains(line, "\n") {
		return line[at+len(")= "):]
	}
	for _, separator := range []string{"  ", " *"} {
		if digest, name, found := strings.Cut(line, separator); found && !strings.Contains(name, "\n") {
			return digest
		}
	}
	return line
}

// hashOf finds the hash under which data has this fingerprint.
func (p Pin) hashOf(data []byte) (Hash, bool) {
	return lists.Find(hashes, func(h Hash) bool { return p.Fits(h) && bytes.Equal(h.sum(data), p.digest) })
}

// IsOf reports whether the pin is the hash of exactly these bytes, such as a certificate's DER.
func (p Pin) IsOf(data []byte) bool {
	_, ok := p.hashOf(data)
	return ok
}

// IsOfNothing reports whether this is the hash of empty input. Salt prints that for
// every file of fewer than three lines, so it names no key and matches none.
func (p Pin) IsOfNothing() bool { return p.IsOf(nil) }

// SaltText is the pin as master_finger needs it: in lower case, with colons.
func (p Pin) SaltText() string { return colonHex(p.digest) }

// LooksLikeSalts reports whether the pin was written as Salt writes one, in either case, and not as openssl,
// OpenSSH or Puppet do. Only the key can show what was hashed.
func (p Pin) LooksLikeSalts() bool { return p.isBare }

// Fits reports whether the pin has the length of that hash.
func (p Pin) Fits(h Hash) bool { return h.function.Size() == len(p.digest) }

// Matches reports whether the pin is k's fingerprint in some style, or what some Salt prints
// for k's file as it lies, or for the master's copy of it.
func (p Pin) Matches(k *Key) bool {
	_, ok := p.Match(k)
	return ok
}

// Match is Matches, and gives the hash that the pin was made with.
func (p Pin) Match(k *Key) (Hash, bool) {
	for _, style := range []Style{SaltStyle, PuppetStyle, SPKIStyle, SSHStyle} {
		if hashed, err := k.hashedBy(style); err == nil && p.IsOf(hashed) {
			return p.hashOf(hashed)
		}
	}
	var candidates [][]byte
	// Salt skips a file's first and last line, so another key could hide in them.
	if k.liesWithin(saltLines(k.text)) {
		candidates = append(candidates, saltLines(k.text), saltLinesWithLF(k.text))
	}
	// From 3008, salt-key hashes the whole text of the master's copy, which a minion may have sent tidied.
	canonical, tidied := k.PublicPEM(), []byte(tidy(string(k.text)))
	candidates = append(candidates, k.text, tidied, canonical, slices.Concat(canonical, []byte("\n")))
	for _, hashed := range candidates {
		if h, ok := p.hashOf(hashed); ok {
			return h, true
		}
	}
	return Hash{}, false
}

func (k *Key) liesWithin(hashed []byte) bool {
	packed := bytes.Join(bytes.Fields(bytes.ReplaceAll(hashed, []byte{0}, nil)), nil)
	return bytes.Contains(packed, base64.StdEncoding.AppendEncode(nil, k.block.der))
}

// Variant names the other text of k that a pin was made from, if it is a known one:
// "the key with CRLF line ends".
func (p Pin) Variant(k *Key) (string, bool) {
	for _, v := range variantsOf(k) {
		if h, ok := p.hashOf(v.hashed); ok && len(v.hashed) > 0 {
			if h != SHA256 {
				return v.name + ", using " + h.name, true
			}
			return v.name, true
		}
	}
	return "", false
}

type variant struct {
	name   string
	hashed []byte
}

func variantsOf(k *Key) []variant {
	canonical := string(k.PublicPEM())
	crlf := strings.ReplaceAll(canonical, "\n", "\r\n")
	wide, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune(text.BOM+crlf+"\r\n"))) // of a fixed size
	body := base64.StdEncoding.EncodeToString(k.spki)
	var wrapped []byte
	for line := range slices.Chunk([]byte(body), 76) {
		wrapped = append(append(wrapped, line...), '\n')
	}
	const whole = "the whole file, BEGIN and END lines included"
	variants := []variant{
		{"the key with CRLF line ends, which Salt hashes before 3006", saltLines([]byte(crlf))},
		{"the key saved as UTF-16", saltLines(wide)},
		{"the key wrapped at 76 columns", wrapped},
		{"the key on one line", []byte(body + "\n")},
		{whole, k.text}, {whole, []byte(canonical)}, {whole, []byte(canonical + "\n")},
		{whole + ", with CRLF line ends", []byte(crlf)}, {whole + ", with CRLF line ends", []byte(crlf + "\r\n")},
	}
	if public, _ := x509.ParsePKIXPublicKey(k.spki); k.Algorithm == RSA {
		pkcs1 := block{label: rsaPublicLabel, der: x509.MarshalPKCS1PublicKey(public.(*rsa.PublicKey))}
		variants = append(variants, variant{"the key as PKCS#1 (RSA PUBLIC KEY)", saltLines(pkcs1.encode())})
	}
	if private, err := k.PrivatePEM(); err == nil {
		variants = append(variants, variant{"the private key's file", saltLines(private)})
	}
	return variants
}

// Mismatch says, as a sentence about "the fingerprint", why a pin does not match k.
func (p Pin) Mismatch(k *Key) string {
	if p.IsOfNothing() {
		return "the fingerprint is the hash of empty input, " +
			"which Salt prints for any file of fewer than three lines. It does not identify a key"
	}
	if name, ok := p.Variant(k); ok {
		return "the fingerprint belongs to this key, but was computed from " + name
	}
	return "the fingerprint belongs to a different key, or was computed from a private key file"
}
