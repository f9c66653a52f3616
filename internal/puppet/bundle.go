package puppet

import (
	"bytes"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"

	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/limit"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/pemfile"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/keys"
)

// certificate is one certificate of a file.
type certificate struct {
	*x509.Certificate
	path string
}

func (c certificate) name() string { return c.Subject.String() }

func (c certificate) fingerprint() string { return fingerprint(keydir.NewFile(c.path, c.Raw, nil)) }

func (c certificate) isFor(key *keys.Key) bool {
	spki, err := x509.MarshalPKIXPublicKey(c.PublicKey)
	return err == nil && bytes.Equal(spki, key.SPKI())
}

// signed reports whether c is the issuer of child. Unlike x509's own check it lets the
// SHA-1 of an old CA pass, as OpenSSL does.
func (c certificate) signed(child certificate) bool {
	return c.name() == child.Issuer.String() &&
		c.CheckSignature(child.SignatureAlgorithm, child.RawTBSCertificate, child.Signature) == nil
}

// crl is one revocation list of a file.
type crl struct {
	// The newer type cannot hold a version 1 list, which OpenSSL makes and Puppet reads.
	*pkix.CertificateList
	path           string
	revokedSerials map[string]bool
}

func (l crl) issuer() string {
	var name pkix.Name
	name.FillFromRDNSequence(&l.TBSCertList.Issuer)
	return name.String()
}

func (l crl) signedBy(c certificate) bool {
	return c.name() == l.issuer() && c.CheckCRLSignature(l.CertificateList) == nil
}

func (l crl) revokes(c certificate) bool { return l.revokedSerials[string(c.SerialNumber.Bytes())] }

// bundle is a PEM file of certificates or CRLs. Damage may go with the items that could be read.
type bundle[T any] struct {
	path     string
	items    []T
	isAbsent bool
	// damage is what is wrong with the file, and unread why nothing is known of it.
	damage, unread error
}

func parseCertificates(path string, data []byte) bundle[certificate] {
	return parseBundle(path, data, pemfile.Certificate, func(der []byte) (certificate, error) {
		parsed, err := x509.ParseCertificate(der)
		return certificate{parsed, path}, err
	})
}

func parseCRLs(path string, data []byte) bundle[crl] {
	return parseBundle(path, data, pemfile.CRL, func(der []byte) (crl, error) {
		l := crl{CertificateList: new(pkix.CertificateList), path: path, revokedSerials: map[string]bool{}}
		if _, err := asn1.Unmarshal(der, l.CertificateList); err != nil {
			return l, err
		}
		for _, entry := range l.TBSCertList.RevokedCertificates {
			l.revokedSerials[string(entry.SerialNumber.Bytes())] = true
		}
		return l, nil
	})
}

func parseBundle[T any](path string, data []byte, label pemfile.Label, parse func(der []byte) (T, error)) bundle[T] {
	b := bundle[T]{path: path}
	b.items, b.damage = pemfile.Parse(data, label, parse)
	if text.EncodingOf(data).IsUTF16() {
		b.damage = errors.New("it is saved as UTF-16, which Puppet cannot read")
	}
	return b
}

// readBundle reads a file with parseCertificates or parseCRLs.
func readBundle[T any](m *machine.Machine, path string, parse func(path string, data []byte) bundle[T]) bundle[T] {
	data, err := m.ReadFile(path, limit.Document)
	if err != nil {
		f := keydir.NewFile(path, nil, err)
		return bundle[T]{path: path, isAbsent: machine.IsAbsent(err), damage: f.Damage, unread: f.Unread}
	}
	return parse(path, data)
}
