package pki

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"fmt"

	"github.com/nodetrust/nodetrust/internal/limit"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text"
)

// certificate is one certificate of a file.
type certificate struct {
	*x509.Certificate
	path string
}

func (c certificate) name() string { return c.Subject.String() }

func (c certificate) fingerprint() string { return newKeyFile(c.path, c.Raw, nil).puppetFingerprint() }

// signed reports whether c is the issuer of child. Unlike x509's own check it lets the
// SHA-1 of an old CA pass, as OpenSSL does.
func (c certificate) signed(child certificate) bool {
	return c.name() == child.Issuer.String() && c.CheckSignature(child.SignatureAlgorithm, child.RawTBSCertificate, child.Signature) == nil
}

// crl is one revocation list of a file.
type crl struct {
	// The newer type cannot hold a version 1 list, which OpenSSL makes and Puppet reads.
	*pkix.CertificateList
	path    string
	revoked map[string]bool
}

func (l crl) issuer() string {
	var name pkix.Name
	name.FillFromRDNSequence(&l.TBSCertList.Issuer)
	return name.String()
}

func (l crl) signedBy(c certificate) bool {
	return c.name() == l.issuer() && c.CheckCRLSignature(l.CertificateList) == nil
}

func (l crl) revokes(c certificate) bool { return l.revoked[string(c.SerialNumber.Bytes())] }

// bundle is a PEM file of certificates or CRLs. Damage may go with the items that could be read.
type bundle[T any] struct {
	path   string
	items  []T
	absent bool
	// damage is what is wrong with the file, and unread why nothing is known of it.
	damage, unread error
}

func readCertificates(m *machine.Machine, path string) bundle[certificate] {
	return readBundle(m, path, "CERTIFICATE", func(der []byte) (certificate, error) {
		parsed, err := x509.ParseCertificate(der)
		return certificate{parsed, path}, err
	})
}

func readCRLs(m *machine.Machine, path string) bundle[crl] {
	return readBundle(m, path, "X509 CRL", func(der []byte) (crl, error) { return parseCRL(path, der) })
}

func parseCRL(path string, der []byte) (crl, error) {
	l := crl{CertificateList: new(pkix.CertificateList), path: path, revoked: map[string]bool{}}
	if _, err := asn1.Unmarshal(der, l.CertificateList); err != nil {
		return l, err
	}
	for _, entry := range l.TBSCertList.RevokedCertificates {
		l.revoked[string(entry.SerialNumber.Bytes())] = true
	}
	return l, nil
}

func readBundle[T any](m *machine.Machine, path, label string, parse func(der []byte) (T, error)) bundle[T] {
	data, err := m.ReadFile(path, limit.Document)
	b := bundle[T]{path: path, absent: machine.IsAbsent(err)}
	if err != nil {
		f := newKeyFile(path, nil, err)
		b.damage, b.unread = f.damage, f.unread
		return b
	}
	b.items, b.damage = parseBundle(data, label, parse)
	return b
}

func parseBundle[T any](data []byte, label string, parse func(der []byte) (T, error)) (items []T, damage error) {
	if text.EncodingOf(data).IsUTF16() {
		damage = errors.New("it is saved as UTF-16, which Puppet cannot read")
	}
	// encoding/pem passes over a damaged block in silence, so each is handed to it alone.
	begin := []byte("-----BEGIN " + label + "-----")
	for i, part := range bytes.Split(text.Decode(data), begin)[1:] {
		block, _ := pem.Decode(append(bytes.Clone(begin), part...))
		if block == nil || block.Type != label {
			damage = cmp.Or(damage, fmt.Errorf("its block %d is cut short or damaged", i+1))
		} else if item, err := parse(block.Bytes); err != nil {
			damage = cmp.Or(damage, fmt.Errorf("its block %d does not parse: %w", i+1, err))
		} else {
			items = append(items, item)
		}
	}
	if len(items) == 0 {
		damage = cmp.Or(damage, errors.New("it holds no "+label+" block"))
	}
	return items, damage
}
