// Package pemfile reads the bundles of certificates and CRLs that TLS libraries read.
// A single key in any state of damage is the business of package keys.
package pemfile

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"

	"github.com/nodetrust/nodetrust/internal/text"
)

// Label is what stands after BEGIN.
type Label string

// The labels.
const (
	Certificate Label = "CERTIFICATE"
	CRL         Label = "X509 CRL"
)

// ErrNoBlock is in the chain of the error for a file that has no block of the label at all.
var ErrNoBlock = errors.New("it holds no block")

// Parse returns what the blocks of one label hold. The error says what is wrong with the
// bundle, as a clause such as "its block 2 is cut short", and may go with the items that could be read.
func Parse[T any](data []byte, label Label, parse func(der []byte) (T, error)) (items []T, damage error) {
	// encoding/pem passes over a damaged block in silence, so each is handed to it alone.
	begin := []byte("-----BEGIN " + label + "-----")
	for i, part := range bytes.Split(text.Decode(data), begin)[1:] {
		block, _ := pem.Decode(append(bytes.Clone(begin), part...))
		if block == nil || block.Type != string(label) {
			damage = cmp.Or(damage, fmt.Errorf("its block %d is cut short or damaged", i+1))
		} else if item, err := parse(block.Bytes); err != nil {
			damage = cmp.Or(damage, fmt.Errorf("its block %d does not parse: %w", i+1, err))
		} else {
			items = append(items, item)
		}
	}
	if len(items) == 0 {
		damage = cmp.Or(damage, fmt.Errorf("%w of the kind %s", ErrNoBlock, label))
	}
	return items, damage
}

// Certificates is Parse for a bundle of certificates.
func Certificates(data []byte) ([]*x509.Certificate, error) {
	return Parse(data, Certificate, x509.ParseCertificate)
}

// Encode returns one block.
func Encode(label Label, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: string(label), Bytes: der})
}
