package keys

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"encoding/asn1"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/youmark/pkcs8"
	"golang.org/x/crypto/ssh"

	"github.com/nodetrust/nodetrust/internal/text"
)

// Passphrase supplies the passphrase of an encrypted key. It is called only for one.
type Passphrase func() ([]byte, error)

// ErrEncrypted is what Parse returns for an encrypted key when it has no Passphrase to ask.
var ErrEncrypted = errors.New("the key is encrypted")

var errWrongPassphrase = errors.New("the passphrase is wrong, or the key is damaged or uses an unknown cipher")

// Parse reads the first key, certificate or request in data: PEM, DER or OpenSSH, in
// any encoding and with any line ends. The Key keeps data, which must not change.
func Parse(data []byte, passphrase Passphrase) (*Key, error) {
	k := &Key{text: data}
	var err error
	if k.block, k.Defects, err = unwrap(data); err != nil {
		return nil, err
	}
	if k.block.isEncrypted() {
		k.Kind, err = EncryptedPrivate, k.decrypt(passphrase)
	} else {
		err = k.readDER()
	}
	if err != nil {
		return nil, err
	}
	if k.block.label == rsaPublicLabel && k.Kind == Public && !k.Has(DER) {
		k.Defects = append(k.Defects, PKCS1)
	}
	slices.Sort(k.Defects)
	return k, nil
}

// unwrap gets at the DER, and names what is odd about the text around it.
func unwrap(data []byte) (block, []Defect, error) {
	decoded := text.Decode(data)
	b, err := firstBlock(string(decoded))
	if err == nil {
		return b, defectsOf(data, b), nil
	}
	if !errors.Is(err, errNoBlock) {
		return block{}, nil, err
	}
	if b, ok := bareDER(data); ok {
		return b, []Defect{DER}, nil
	}
	if public, _, _, _, err := ssh.ParseAuthorizedKey([]byte(text.ToLF(string(decoded)))); err == nil {
		plain, ok := public.(ssh.CryptoPublicKey)
		if !ok {
			return block{}, nil, errAlgorithm
		}
		der, err := x509.MarshalPKIXPublicKey(plain.CryptoPublicKey())
		if err != nil {
			return block{}, nil, errAlgorithm
		}
		return block{label: publicLabel, der: der}, append(encodingDefects(data), OpenSSH), nil
	}
	switch {
	case len(bytes.TrimSpace(decoded)) == 0:
		return block{}, nil, errors.New("it is empty")
	case bytes.Contains(data, []byte("B\x00E\x00G\x00I\x00N")):
		return block{}, nil, errors.New("it is UTF-16 without a byte order mark, or in two encodings; save it as UTF-8")
	}
	inner, err := base64.StdEncoding.DecodeString(string(decoded))
	if err == nil && bytes.Contains(inner, []byte(beginMark)) {
		return block{}, nil, errors.New("it is a PEM file encoded in base64 once more; decode it first")
	}
	return block{}, nil, errors.New("it contains no key, certificate or request in PEM, DER or OpenSSH form")
}

func bareDER(data []byte) (block, bool) {
	var outer, first asn1.RawValue
	rest, err := asn1.Unmarshal(data, &outer)
	if err != nil || len(bytes.TrimSpace(rest)) > 0 || outer.Tag != asn1.TagSequence {
		return block{}, false
	}
	b := block{der: outer.FullBytes}
	// Of all the forms, only an encrypted key is an algorithm followed by an octet string.
	rest, err = asn1.Unmarshal(outer.Bytes, &first)
	if err == nil && first.Tag == asn1.TagSequence && len(rest) > 0 && rest[0] == asn1.TagOctetString {
		b.label = encryptedLabel
	}
	return b, true
}

// form is one structure that DER can have. read reports whether it was that one.
type form struct {
	label string
	kind  Kind
	read  func(k *Key, der []byte) (bool, error)
}

func privateForm[K crypto.PrivateKey](parse func([]byte) (K, error)) func(*Key, []byte) (bool, error) {
	return formOf(parse, func(k *Key, private K) error { return k.setPrivate(private) })
}

func formOf[T any](parse func([]byte) (T, error), take func(*Key, T) error) func(*Key, []byte) (bool, error) {
	return func(k *Key, der []byte) (bool, error) {
		if parsed, err := parse(der); err == nil {
			return true, take(k, parsed)
		}
		return false, nil
	}
}

var forms = []form{
	{publicLabel, Public, formOf(parseSPKI, func(k *Key, public crypto.PublicKey) error {
		k.spki = k.block.der
		return k.setPublic(public)
	})},
	{rsaPrivateLabel, Private, privateForm(x509.ParsePKCS1PrivateKey)},
	{privateLabel, Private, privateForm(x509.ParsePKCS8PrivateKey)},
	{ecPrivateLabel, Private, privateForm(x509.ParseECPrivateKey)},
	{rsaPublicLabel, Public, formOf(parsePKCS1, (*Key).setPublic)},
	{certificateLabel, Certificate, formOf(x509.ParseCertificate, func(k *Key, c *x509.Certificate) error {
		return k.setPublic(c.PublicKey)
	})},
	{requestLabel, Request, formOf(x509.ParseCertificateRequest, func(k *Key, r *x509.CertificateRequest) error {
		return k.setPublic(r.PublicKey)
	})},
}

func parsePKCS1(der []byte) (crypto.PublicKey, error) { return x509.ParsePKCS1PublicKey(der) }

// readDER goes by the content and not by the label, as Salt's older library does.
func (k *Key) readDER() error {
	if k.block.label == sshPrivateLabel {
		private, err := ssh.ParseRawPrivateKey(k.block.encode())
		if err != nil {
			return errors.New("the OpenSSH private key is damaged")
		}
		k.Kind = Private
		return k.setPrivate(private)
	}
	for _, f := range forms {
		if ok, err := f.read(k, k.block.der); ok {
			if k.block.label != "" && !strings.HasSuffix(k.block.label, f.label) ||
				k.block.label == rsaPublicLabel && f.label == publicLabel {
				k.Defects = append(k.Defects, WrongLabel)
			}
			k.Kind, k.block.label = f.kind, f.label
			return err
		}
	}
	if k.block.label == "X509 CRL" {
		return errors.New("it is a revocation list, which contains no key")
	}
	if isPrivateWithExponentOne(k.block.der) {
		return ErrExponentOne
	}
	return errors.New("it is damaged, or of an unknown type: a line may be missing or altered")
}

func (b block) isEncrypted() bool {
	if b.label == sshPrivateLabel {
		_, err := ssh.ParseRawPrivateKey(b.encode())
		return errors.As(err, new(*ssh.PassphraseMissingError))
	}
	return b.label == encryptedLabel || b.cipher != ""
}

func (k *Key) decrypt(passphrase Passphrase) error {
	if passphrase == nil {
		return ErrEncrypted
	}
	secret, err := passphrase()
	if err != nil {
		return fmt.Errorf("%w: %w", ErrEncrypted, err)
	}
	private, err := k.block.open(secret)
	if err != nil {
		return errWrongPassphrase
	}
	return k.setPrivate(private)
}

func (b block) open(passphrase []byte) (private crypto.PrivateKey, err error) {
	// The PKCS#8 library panics on a damaged IV or a partial cipher block.
	defer func() {
		if recover() != nil {
			err = errWrongPassphrase
		}
	}()
	if b.label == encryptedLabel {
		return pkcs8.ParsePKCS8PrivateKey(b.der, passphrase)
	}
	return ssh.ParseRawPrivateKeyWithPassphrase(b.encode(), passphrase)
}

// Normalize returns data as PEM with LF line ends, 64 columns and no final newline, and
// what it holds. A private key stays private, and an encrypted one encrypted.
func Normalize(data []byte) ([]byte, Kind, error) {
	b, _, err := unwrap(data)
	switch {
	case err != nil:
		return nil, "", err
	case strings.Contains(b.after, beginMark):
		return nil, "", errors.New("it contains more than one PEM block; put each in a file of its own")
	case b.isEncrypted() && b.label == sshPrivateLabel:
		return nil, "",
			errors.New("an encrypted OpenSSH key cannot be normalized; convert it with ssh-keygen -p -m PEM")
	case b.isEncrypted():
		return b.encode(), EncryptedPrivate, nil
	}
	k, err := Parse(data, nil)
	switch {
	case err != nil:
		return nil, "", err
	case k.Kind == Public:
		return k.PublicPEM(), Public, nil
	case b.label == sshPrivateLabel:
		normal, err := k.PrivatePEM()
		return normal, Private, err
	}
	return k.block.encode(), k.Kind, nil
}
