// Package puppettest makes Puppet CAs for tests, with any dates, and a stand-in for their server.
// It signs with crypto/x509, and shares no code with what it tests.
package puppettest

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

// Days is a span of validity, counted from now.
type Days struct{ From, To int }

// The usual spans.
var (
	Valid   = Days{-10, 1800}
	Expired = Days{-10, -2}
)

func (d Days) times() (start, end time.Time) {
	return time.Now().AddDate(0, 0, d.From), time.Now().AddDate(0, 0, d.To)
}

// Pair is a certificate with its key.
type Pair struct {
	*x509.Certificate
	Key crypto.Signer
}

func encode(label string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: label, Bytes: der}))
}

// PEM is the certificate's file.
func (p Pair) PEM() string { return encode("CERTIFICATE", p.Raw) }

// KeyPEM is the key's file.
func (p Pair) KeyPEM() string {
	der, _ := x509.MarshalPKCS8PrivateKey(p.Key) // it knows every kind of key that is made here
	return encode("PRIVATE KEY", der)
}

// Fingerprint is the certificate's SHA-256, in upper case with colons.
func (p Pair) Fingerprint() string {
	return strings.ReplaceAll(fmt.Sprintf("% X", sha256.Sum256(p.Raw)), " ", ":")
}

// CA is a signing CA under a root, as puppetserver ca setup makes them.
type CA struct {
	Signing, Root Pair
	t             testing.TB
	serial        int64
}

// NewCA makes a CA. All have the same names, as when one is made anew on the same host.
func NewCA(t testing.TB) *CA {
	t.Helper()
	ca := &CA{t: t}
	template := func(name string) *x509.Certificate {
		ca.serial++
		return &x509.Certificate{
			Subject: pkix.Name{CommonName: name}, SerialNumber: big.NewInt(ca.serial),
			IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
		}
	}
	root := Pair{template("Puppet Root CA"), ca.newKey()}
	ca.Root = ca.sign(root, root, Valid)
	ca.Signing = ca.sign(Pair{template("Puppet CA"), ca.newKey()}, ca.Root, Valid)
	return ca
}

// LoadCA takes over a real CA, given the contents of its ca_crt.pem, ca_key.pem and root_key.pem.
func LoadCA(t testing.TB, bundle, key, rootKey string) *CA {
	t.Helper()
	_, rest := pem.Decode([]byte(bundle))
	const unusedSerial = 0x1000
	return &CA{t: t, serial: unusedSerial, Signing: LoadPair(t, bundle, key), Root: LoadPair(t, string(rest), rootKey)}
}

// LoadPair reads the first certificate of a file, and its key.
func LoadPair(t testing.TB, cert, key string) Pair {
	t.Helper()
	pair, err := tls.X509KeyPair([]byte(cert), []byte(key))
	machinetest.Must(t, err)
	return Pair{pair.Leaf, pair.PrivateKey.(crypto.Signer)}
}

func (ca *CA) newKey() crypto.Signer {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	machinetest.Must(ca.t, err)
	return key
}

func (ca *CA) sign(subject, issuer Pair, days Days) Pair {
	template := *subject.Certificate
	template.NotBefore, template.NotAfter = days.times()
	template.ExtraExtensions, template.SignatureAlgorithm = template.Extensions, 0 // The issuer's key decides.
	der, err := x509.CreateCertificate(rand.Reader, &template, issuer.Certificate, subject.Key.Public(), issuer.Key)
	machinetest.Must(ca.t, err)
	signed, err := x509.ParseCertificate(der)
	machinetest.Must(ca.t, err)
	return Pair{signed, subject.Key}
}

// Issue makes a key and a certificate for a host.
func (ca *CA) Issue(name string, altNames ...string) Pair {
	ca.serial++
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, SerialNumber: big.NewInt(ca.serial), DNSNames: altNames,
	}
	return ca.sign(Pair{template, ca.newKey()}, ca.Signing, Valid)
}

// IsPuppets reports whether an extension is one of Puppet's own, such as pp_cli_auth.
func IsPuppets(extension pkix.Extension) bool {
	return strings.HasPrefix(extension.Id.String(), "1.3.6.1.4.1.34380.")
}

// Successor makes a new signing CA under the same root.
func (ca *CA) Successor(name string) *CA {
	ca.serial++
	next, template := *ca, *ca.Signing.Certificate
	template.Subject, template.RawSubject = pkix.Name{CommonName: name}, nil
	template.SerialNumber, template.Extensions, template.SubjectKeyId = big.NewInt(ca.serial), nil, nil
	next.Signing = ca.sign(Pair{&template, ca.newKey()}, ca.Root, Valid)
	return &next
}

// Redated returns a host's or a CA's certificate with other dates.
func (ca *CA) Redated(p Pair, days Days) Pair {
	if p.IsCA {
		return ca.sign(p, ca.Root, days)
	}
	return ca.sign(p, ca.Signing, days)
}

// Request is a host's request for the key of a pair.
func (ca *CA) Request(p Pair) string {
	der, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{Subject: p.Subject}, p.Key)
	machinetest.Must(ca.t, err)
	return encode("CERTIFICATE REQUEST", der)
}

// Bundle is ca_crt.pem.
func (ca *CA) Bundle() string { return ca.Signing.PEM() + ca.Root.PEM() }

// CRLs is ca_crl.pem, in which the signing CA's list has these dates and revocations.
func (ca *CA) CRLs(days Days, revoked ...Pair) string {
	return ca.CRL(ca.Signing, days, revoked...) + ca.CRL(ca.Root, Valid)
}

// CRL is one list. As on a real CA, its number is that of the revocations.
func (ca *CA) CRL(issuer Pair, days Days, revoked ...Pair) string {
	list := &x509.RevocationList{Number: big.NewInt(int64(len(revoked)))}
	list.ThisUpdate, list.NextUpdate = days.times()
	for _, p := range revoked {
		const keyCompromise = 1
		list.RevokedCertificateEntries = append(list.RevokedCertificateEntries, x509.RevocationListEntry{
			SerialNumber: p.SerialNumber, RevocationTime: list.ThisUpdate, ReasonCode: keyCompromise,
		})
	}
	der, err := x509.CreateRevocationList(rand.Reader, list, issuer.Certificate, issuer.Key)
	machinetest.Must(ca.t, err)
	return encode("X509 CRL", der)
}

// ParseCRLs returns the lists of a file.
func ParseCRLs(t testing.TB, file string) (lists []*x509.RevocationList) {
	t.Helper()
	for block, rest := pem.Decode([]byte(file)); block != nil; block, rest = pem.Decode(rest) {
		list, err := x509.ParseRevocationList(block.Bytes)
		machinetest.Must(t, err)
		lists = append(lists, list)
	}
	return lists
}
