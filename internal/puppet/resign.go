package puppet

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"time"
)

// The functions of crypto/x509 build a certificate or CRL anew, with key identifiers and an order of their own,
// and refuse a CA that OpenSSL made without extensions. So a renewal swaps single fields, and keeps every other byte.

// signedDocument is the outer layer of a certificate or CRL.
type signedDocument struct {
	Fields    []asn1.RawValue
	Algorithm pkix.AlgorithmIdentifier
	Signature asn1.BitString
}

// signatureAlgorithm is one way to sign.
type signatureAlgorithm struct {
	key  x509.PublicKeyAlgorithm
	hash crypto.Hash
	oid  asn1.ObjectIdentifier
}

// signatureAlgorithms has the default for each kind of key first.
var signatureAlgorithms = []signatureAlgorithm{
	{x509.RSA, crypto.SHA256, asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 1, 11}},
	{x509.RSA, crypto.SHA384, asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 1, 12}},
	{x509.RSA, crypto.SHA512, asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 1, 13}},
	{x509.ECDSA, crypto.SHA256, asn1.ObjectIdentifier{1, 2, 840, 10045, 4, 3, 2}},
	{x509.ECDSA, crypto.SHA384, asn1.ObjectIdentifier{1, 2, 840, 10045, 4, 3, 3}},
	{x509.ECDSA, crypto.SHA512, asn1.ObjectIdentifier{1, 2, 840, 10045, 4, 3, 4}},
	{x509.Ed25519, 0, asn1.ObjectIdentifier{1, 3, 101, 112}},
}

// algorithmFor keeps the algorithm that was used before, unless that is one such as SHA-1.
func algorithmFor(key crypto.Signer, before asn1.ObjectIdentifier) (pkix.AlgorithmIdentifier, crypto.Hash) {
	var kind x509.PublicKeyAlgorithm
	var parameters asn1.RawValue
	switch key.Public().(type) {
	case *rsa.PublicKey:
		kind, parameters = x509.RSA, asn1.NullRawValue
	case *ecdsa.PublicKey:
		kind = x509.ECDSA
	case ed25519.PublicKey:
		kind = x509.Ed25519
	}
	i := slices.IndexFunc(signatureAlgorithms, func(a signatureAlgorithm) bool { return a.oid.Equal(before) })
	if i < 0 {
		i = slices.IndexFunc(signatureAlgorithms, func(a signatureAlgorithm) bool { return a.key == kind })
	}
	chosen := signatureAlgorithms[i]
	return pkix.AlgorithmIdentifier{Algorithm: chosen.oid, Parameters: parameters}, chosen.hash
}

// signAgain returns a certificate or CRL with its fields changed by edit, which gets those from the issuer on.
func signAgain(
	der []byte, key crypto.Signer, edit func(fromIssuer []asn1.RawValue) ([]asn1.RawValue, error),
) ([]byte, error) {
	var document signedDocument
	if _, err := asn1.Unmarshal(der, &document); err != nil {
		return nil, err
	}
	// In both kinds of document the first sequence is the algorithm, and the issuer follows it.
	at := slices.IndexFunc(document.Fields, isSequence)
	if at < 0 {
		return nil, errors.New("it names no signature algorithm")
	}
	rest, err := edit(slices.Clone(document.Fields[at+1:]))
	if err != nil {
		return nil, err
	}
	var hash crypto.Hash
	document.Algorithm, hash = algorithmFor(key, document.Algorithm.Algorithm)
	algorithm, err := asn1.Marshal(document.Algorithm)
	if err != nil {
		return nil, err
	}
	document.Fields = slices.Concat(document.Fields[:at], []asn1.RawValue{{FullBytes: algorithm}}, rest)
	signed, err := asn1.Marshal(document.Fields)
	if err != nil {
		return nil, err
	}
	signature, err := crypto.SignMessage(key, rand.Reader, signed, hash)
	if err != nil {
		return nil, err
	}
	document.Signature = asn1.BitString{Bytes: signature, BitLength: 8 * len(signature)}
	return asn1.Marshal(document)
}

func isSequence(field asn1.RawValue) bool {
	return field.Class == asn1.ClassUniversal && field.Tag == asn1.TagSequence
}

// period is when a certificate or CRL is valid.
type period struct{ Start, End time.Time }

func (p period) holds(at time.Time) bool {
	return !at.Before(p.Start) && (p.End.IsZero() || !at.After(p.End))
}

// signedAgain returns the certificate with other dates and, unless they are nil, other extensions.
func (c certificate) signedAgain(key crypto.Signer, dates period, extensions []pkix.Extension) (certificate, error) {
	der, err := signAgain(c.Raw, key, func(fields []asn1.RawValue) ([]asn1.RawValue, error) {
		validity, err := asn1.Marshal(period{dates.Start.UTC(), dates.End.UTC()})
		if fields[1] = (asn1.RawValue{FullBytes: validity}); err != nil || extensions == nil {
			return fields, err
		}
		if c.Version < 3 {
			return nil, errors.New("it is a version 1 certificate, which cannot hold alternative names")
		}
		if len(c.Extensions) > 0 { // they are the last field
			fields = fields[:len(fields)-1]
		}
		encoded, err := asn1.MarshalWithParams(extensions, "tag:3,explicit")
		return append(fields, asn1.RawValue{FullBytes: encoded}), err
	})
	if err != nil {
		return c, fmt.Errorf("could not sign the certificate %s again: %w", c.name(), err)
	}
	return parseCertificate(c.path, der)
}

// crlTail is what follows the issuer in a CRL.
type crlTail struct {
	ThisUpdate time.Time
	NextUpdate time.Time        `asn1:"optional"`
	Entries    []asn1.RawValue  `asn1:"optional,omitempty"`
	Extensions []pkix.Extension `asn1:"tag:0,optional,explicit,omitempty"`
}

var crlNumberID = asn1.ObjectIdentifier{2, 5, 29, 20}

// signedAgain returns the list with other dates and another number, without the entries that are spent, and with
// further ones behind its own.
func (l crl) signedAgain(
	key crypto.Signer, dates period, number *big.Int, isSpent func(pkix.RevokedCertificate) bool,
	further []pkix.RevokedCertificate,
) ([]byte, error) {
	return signAgain(l.der, key, func(fields []asn1.RawValue) ([]asn1.RawValue, error) {
		tail := crlTail{dates.Start.UTC(), dates.End.UTC(), nil, slices.Clone(l.TBSCertList.Extensions)}
		if i := slices.IndexFunc(fields[1:], isSequence); i >= 0 {
			var entries []asn1.RawValue
			if _, err := asn1.Unmarshal(fields[1+i].FullBytes, &entries); err != nil {
				return nil, err
			}
			for n, entry := range entries {
				if !isSpent(l.TBSCertList.RevokedCertificates[n]) {
					tail.Entries = append(tail.Entries, entry)
				}
			}
		}
		for _, entry := range further {
			encoded, err := asn1.Marshal(entry)
			if err != nil {
				return nil, err
			}
			tail.Entries = append(tail.Entries, asn1.RawValue{FullBytes: encoded})
		}
		if i := slices.IndexFunc(tail.Extensions, isCRLNumber); i >= 0 {
			tail.Extensions[i].Value, _ = asn1.Marshal(number) // every integer has an encoding
		}
		encoded, err := asn1.Marshal(tail)
		if err != nil {
			return nil, err
		}
		var rest []asn1.RawValue
		_, err = asn1.Unmarshal(encoded, &rest)
		return append(fields[:1], rest...), err
	})
}

func isCRLNumber(extension pkix.Extension) bool { return extension.Id.Equal(crlNumberID) }
