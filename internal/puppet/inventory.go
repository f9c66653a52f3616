package puppet

import (
	"bytes"
	"cmp"
	"fmt"
	"iter"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// A CA's inventory.txt has a line for every certificate that it has issued: serial number, start, end and subject.

// highestSerial returns that of an inventory, or nil.
func highestSerial(inventory []byte) (highest *big.Int) {
	for line := range bytes.FieldsFuncSeq(inventory, isLineEnd) {
		field, _, _ := bytes.Cut(line, []byte(" "))
		if n, ok := inventorySerial(string(field)); ok && (highest == nil || n.Cmp(highest) > 0) {
			highest = n
		}
	}
	return highest
}

func inventorySerial(field string) (*big.Int, bool) {
	if !strings.HasPrefix(field, "0x") {
		return nil, false
	}
	return new(big.Int).SetString(field, 0)
}

const inventoryDateLayout = "2006-01-02T15:04:05UTC"

func inventoryDate(t time.Time) string { return t.UTC().Format(inventoryDateLayout) }

// inventoryEnds yields the serial number and the end of each line. An end that cannot be read is unknownEnd.
func inventoryEnds(inventory []byte) iter.Seq2[*big.Int, time.Time] {
	return func(yield func(*big.Int, time.Time) bool) {
		for line := range bytes.FieldsFuncSeq(text.Decode(inventory), isLineEnd) {
			fields := append(strings.Fields(string(line)), "", "", "")
			end, err := time.Parse(inventoryDateLayout, fields[2])
			if err != nil {
				end = unknownEnd
			}
			if serial, ok := inventorySerial(fields[0]); ok && !yield(serial, end) {
				return
			}
		}
	}
}

func isLineEnd(r rune) bool { return r == '\n' || r == '\r' }

// withDatesOf returns an inventory in which the lines of the certificates have their dates, and none is missing.
// A second line would not do, since Puppet Server 8 takes a serial number for expired if any line says so.
func withDatesOf(inventory string, certs []certificate) string {
	bySerial, isListed := map[string][]certificate{}, map[certificate]bool{}
	for _, c := range certs {
		bySerial[c.SerialNumber.String()] = append(bySerial[c.SerialNumber.String()], c)
	}
	var updated strings.Builder
	for line := range strings.Lines(inventory) {
		fields := strings.SplitN(line, " ", 4)
		if serial, ok := inventorySerial(fields[0]); ok && len(fields) == 4 {
			subject := strings.FieldsFunc(fields[3], func(r rune) bool { return strings.ContainsRune("/,\r\n", r) })
			for _, c := range bySerial[serial.String()] {
				if slices.Contains(subject, "CN="+c.Subject.CommonName) {
					fields[1], fields[2], isListed[c] = inventoryDate(c.NotBefore), inventoryDate(c.NotAfter), true
				}
			}
		}
		updated.WriteString(strings.Join(fields, " "))
	}
	for _, c := range certs {
		if isListed[c] {
			continue
		}
		if updated.Len() > 0 && !strings.HasSuffix(updated.String(), "\n") {
			updated.WriteString("\n")
		}
		fmt.Fprintf(&updated, "0x%04X %s %s /%s\n",
			c.SerialNumber, inventoryDate(c.NotBefore), inventoryDate(c.NotAfter), c.name())
	}
	return updated.String()
}

// updateInventory leaves a missing inventory to the audit, since one with only these lines would hide the loss.
func (e editor) updateInventory(certs []certificate) error {
	path := e.config.Get("cert_inventory")
	old, err := e.Machine.ReadFile(path, limit.Document)
	if machine.IsAbsent(err) {
		return nil
	} else if err != nil {
		return err
	}
	leftovers, err := e.Machine.Leftovers(path)
	for _, leftover := range leftovers {
		err = cmp.Or(err, e.Remove(leftover, "left by a run that was killed"))
	}
	if err != nil {
		return err
	}
	return e.replaceSharedWithServer(keydir.File{Path: path, Data: old, Damage: errNoKey},
		[]byte(withDatesOf(string(old), certs)), "the dates of the renewed certificates")
}
