package puppet

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"math/big"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/text/limit"
	"github.com/nodetrust/nodetrust/internal/text/pemfile"
	"github.com/nodetrust/nodetrust/keys"
)

// certificate is one certificate of a file.
type certificate struct {
	*x509.Certificate
	path string
}

func (c certificate) name() string { return c.Subject.String() }

func (c certificate) fingerprint() string { return fingerprint(keydir.NewFile(c.path, c.Raw, nil)) }

// bareFingerprint is the fingerprint without the name of its hash, as one word for a command.
func (c certificate) bareFingerprint() string {
	_, digits, _ := strings.Cut(c.fingerprint(), " ")
	return digits
}

func (c certificate) keyFingerprint() string {
	return keyFingerprint(keydir.NewFile(c.path, c.Raw, nil).Key)
}

func (c certificate) period() period { return period{c.NotBefore, c.NotAfter} }

func (c certificate) hasKeyOf(other certificate) bool {
	return bytes.Equal(c.RawSubjectPublicKeyInfo, other.RawSubjectPublicKeyInfo)
}

// hostNames returns the names that a server's certificate is good for, its common name first.
// As in Ruby, the common name counts by itself only where there are no alternative names.
func (c certificate) hostNames() []string {
	names := slices.Clone(c.DNSNames)
	for _, address := range c.IPAddresses {
		names = append(names, address.String())
	}
	if i := slices.Index(names, c.Subject.CommonName); i > 0 {
		names[0], names[i] = names[i], names[0]
	} else if len(names) == 0 {
		names = []string{c.Subject.CommonName}
	}
	return names
}

func (c certificate) isForHost(host string) bool {
	named := x509.Certificate{DNSNames: c.hostNames(), IPAddresses: c.IPAddresses}
	return named.VerifyHostname(host) == nil || slices.Contains(named.DNSNames, host)
}

// mayServe reports whether OpenSSL takes the certificate from a server.
func (c certificate) mayServe() bool {
	return len(c.ExtKeyUsage)+len(c.UnknownExtKeyUsage) == 0 ||
		slices.Contains(c.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
}

func certificatesOf(parsed []*x509.Certificate, source string) []certificate {
	certs := make([]certificate, len(parsed))
	for i, c := range parsed {
		certs[i] = certificate{c, source}
	}
	return certs
}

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
	der            []byte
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

func (l crl) signerAmong(cas []certificate) (certificate, bool) {
	if i := slices.IndexFunc(cas, l.signedBy); i >= 0 {
		return cas[i], true
	}
	return certificate{}, false
}

func (l crl) equal(other crl) bool { return bytes.Equal(l.der, other.der) }

func (l crl) period() period { return period{l.TBSCertList.ThisUpdate, l.TBSCertList.NextUpdate} }

// number is the list's CRL number, or zero if it has none.
func (l crl) number() *big.Int {
	number := new(big.Int)
	if i := slices.IndexFunc(l.TBSCertList.Extensions, isCRLNumber); i >= 0 {
		_, _ = asn1.Unmarshal(l.TBSCertList.Extensions[i].Value, &number) // a damaged one counts as none
	}
	return number
}

// isNewerThan compares two lists of one CA by their numbers, and if those are the same, by their dates.
func (l crl) isNewerThan(other crl) bool {
	return cmp.Or(l.number().Cmp(other.number()), l.period().Start.Compare(other.period().Start)) > 0
}

// lacks returns the revocations that other lists of its CA have and it does not, each once.
func (l crl) lacks(others ...crl) []pkix.RevokedCertificate {
	var lacked []pkix.RevokedCertificate
	seen := map[string]bool{}
	for _, other := range others {
		for _, entry := range other.TBSCertList.RevokedCertificates {
			if serial := string(entry.SerialNumber.Bytes()); !l.revokedSerials[serial] && !seen[serial] {
				lacked, seen[serial] = append(lacked, entry), true
			}
		}
	}
	return lacked
}

// bundle is a PEM file of certificates or CRLs. Damage may go with the items that could be read.
type bundle[T any] struct {
	path     string
	items    []T
	isAbsent bool
	// file is what was read, for a repair that replaces it.
	file keydir.File
	// damage is what is wrong with the file, and unread why nothing is known of it.
	damage, unread error
}

func parseCertificates(path string, data []byte) bundle[certificate] {
	return parseBundle(path, data, pemfile.Certificate, func(der []byte) (certificate, error) {
		return parseCertificate(path, der)
	})
}

func parseCertificate(path string, der []byte) (certificate, error) {
	parsed, err := x509.ParseCertificate(der)
	return certificate{parsed, path}, err
}

func parseCRLs(path string, data []byte) bundle[crl] {
	return parseBundle(path, data, pemfile.CRL, func(der []byte) (crl, error) {
		l := crl{CertificateList: new(pkix.CertificateList), path: path, der: der, revokedSerials: map[string]bool{}}
		if _, err := asn1.Unmarshal(der, l.CertificateList); err != nil {
			return l, err
		}
		for _, entry := range l.TBSCertList.RevokedCertificates {
			l.revokedSerials[string(entry.SerialNumber.Bytes())] = true
		}
		return l, nil
	})
}

// errNoKey marks a file as one that exists, though it is not the single key that keydir.File is made for.
var errNoKey = errors.New("it is a bundle")

func parseBundle[T any](path string, data []byte, label pemfile.Label, parse func(der []byte) (T, error)) bundle[T] {
	b := bundle[T]{path: path, file: keydir.File{Path: path, Data: data, Damage: errNoKey}}
	b.items, b.damage = pemfile.Parse(data, label, parse)
	if text.EncodingOf(data).IsUTF16() {
		b.damage = errors.New("it is saved as UTF-16, which Puppet cannot read")
	}
	return b
}

// readCertificateFile is keydir.Read for a file that may hold a bundle, and so may be larger than a key's.
func readCertificateFile(m *machine.Machine, path string) keydir.File {
	data, err := m.ReadFile(path, limit.Bundle)
	return certificateFile(path, data, err)
}

func certificateFile(path string, data []byte, err error) keydir.File {
	if errors.Is(err, limit.ErrExceeded) { // it may be sound, so it is not taken for damaged
		return keydir.File{Path: path, Unread: err}
	}
	return keydir.NewFile(path, data, err)
}

// readBundle reads a file with parseCertificates or parseCRLs.
func readBundle[T any](m *machine.Machine, path string, parse func(path string, data []byte) bundle[T]) bundle[T] {
	data, err := m.ReadFile(path, limit.Bundle)
	if err != nil {
		f := certificateFile(path, nil, err)
		return bundle[T]{path: path, isAbsent: machine.IsAbsent(err), file: f, damage: f.Damage, unread: f.Unread}
	}
	return parse(path, data)
}
