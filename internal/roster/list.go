package roster

import (
	"encoding/csv"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/keys"
)

const separators = ",;\t|"

// idHeadings are the usual names of the column of ids, the most exact first.
var idHeadings = []string{
	"minionid", "certname", "minion", "id", "fqdn", "hostname", "host", "name", "node", "nodename",
}

// ParseList reads an id and a fingerprint from each line, as CSV or split by white space. It passes over empty rows,
// comments, a header, and a title above the header. Any other line that it cannot read is an error.
func ParseList(data []byte) ([]Entry, error) {
	var entries []Entry
	var header *columns
	// aboveHeader is the error for a line that is a title if a header follows.
	var aboveHeader error
	// digits finds a fingerprint even if it is cut short, so that such a line never passes for a title.
	digits := regexp.MustCompile(`(?i)[0-9a-f]{2}(:[0-9a-f]{2}){3}|[0-9a-f]{16}|sha256:`)
	for i, line := range text.Lines(data) {
		line = strings.TrimPrefix(line, text.BOM) // Lists that were joined have one each.
		if content := strings.Trim(line, separators+"\" \u00a0"); content == "" || content[0] == '#' {
			continue
		}
		entry, err := parseLine(line, header)
		if entry.Line = i + 1; err == nil {
			entries = append(entries, entry)
			continue
		}
		err = fmt.Errorf("line %d: %w", entry.Line, err)
		switch found := parseHeader(line); {
		case digits.MatchString(line):
			return nil, err
		case found != nil && (len(entries) == 0 || header != nil && *found == *header):
			if header = found; len(entries) == 0 {
				aboveHeader = nil
			}
		case header != nil || len(entries) > 0:
			return nil, err
		case aboveHeader == nil:
			aboveHeader = err
		}
	}
	if aboveHeader == nil && header == nil && len(entries) == 0 {
		return nil, errors.New("it is empty, so the command that should have written it may have failed")
	}
	return entries, aboveHeader
}

// columns says where a header has the id and the fingerprint, among how many.
type columns struct{ id, fingerprint, count int }

// parseHeader returns nil for a line that does not name the two columns.
func parseHeader(line string) *columns {
	for _, cells := range append(splits(line), strings.Fields(line)) {
		for i, cell := range cells {
			cells[i] = strings.NewReplacer("_", "", "-", "", " ", "").Replace(strings.ToLower(cell))
		}
		found := columns{id: -1, fingerprint: slices.IndexFunc(cells, isFingerprintHeading), count: len(cells)}
		for _, heading := range idHeadings {
			if found.id < 0 {
				found.id = slices.Index(cells, heading)
			}
		}
		switch {
		case found.fingerprint < 0:
		case found.id >= 0:
			return &found
		case found.count == 2:
			found.id = 1 - found.fingerprint
			return &found
		}
	}
	return nil
}

func isFingerprintHeading(cell string) bool {
	return strings.Contains(cell, "finger") ||
		slices.Contains([]string{"fp", "sha256", "digest", "hash", "key", "thumbprint"}, cell)
}

// splits returns the cells of a line under each separator that it has.
func splits(line string) (all [][]string) {
	for _, separator := range separators {
		if !strings.ContainsRune(line, separator) {
			continue
		}
		cells := strings.Split(line, string(separator))
		if strings.Contains(line, `"`) {
			reader := csv.NewReader(strings.NewReader(strings.TrimRight(line, " ")))
			reader.Comma, reader.TrimLeadingSpace, reader.LazyQuotes = separator, separator != '\t', true
			cells, _ = reader.Read() // With LazyQuotes, every line is some record.
		}
		for i := range cells {
			cells[i] = strings.TrimSpace(cells[i])
		}
		all = append(all, cells)
	}
	return all
}

var errNoEntry = errors.New("it is not an id and a complete fingerprint, like the 32 pairs that key.finger prints")

func parseLine(line string, header *columns) (Entry, error) {
	if header == nil {
		line = strings.ReplaceAll(line, "\t", " ") // Puppet puts one within a fingerprint.
	}
	for _, cells := range splits(line) {
		if entry, err := parseCells(cells, header); !errors.Is(err, errNoEntry) {
			return entry, err
		}
	}
	line, _, _ = strings.Cut(strings.ReplaceAll(line, `"`, " "), " #")
	words := strings.Fields(line)
	if len(words) < 2 || strings.ContainsAny(words[0], separators) {
		return Entry{}, errNoEntry
	}
	// salt puts a colon after each id, and Puppet and openssl put words before a fingerprint.
	_, rest, _ := strings.Cut(line, words[0])
	words[0] = strings.TrimSuffix(words[0], ":")
	if header == nil || len(words) != header.count {
		if entry, err := entryOf(words[0], rest); !errors.Is(err, errNoEntry) {
			return entry, err
		}
	}
	return parseCells(words, header)
}

// parseCells takes the id from the first cell that is filled, unless a header says otherwise.
func parseCells(cells []string, header *columns) (Entry, error) {
	if header != nil {
		if len(cells) <= max(header.id, header.fingerprint) {
			return Entry{}, errNoEntry
		}
		return entryOf(cells[header.id], cells[header.fingerprint])
	}
	cells = slices.DeleteFunc(cells, func(cell string) bool { return cell == "" })
	if len(cells) < 2 {
		return Entry{}, errNoEntry
	}
	entry, err := entryOf(cells[0], cells[1])
	switch {
	case len(cells) == 2 && errors.Is(err, errNoEntry):
		return entryOf(cells[1], cells[0]) // as sha256sum prints them
	case len(cells) > 2 && slices.ContainsFunc(cells, isFingerprint):
		return Entry{}, errors.New("it has more than two columns. Add a header that names id and fingerprint")
	}
	return entry, err
}

func isFingerprint(cell string) bool {
	_, err := keys.ParsePin(cell)
	return err == nil
}

func entryOf(id, fingerprint string) (Entry, error) {
	pin, err := keys.ParsePin(fingerprint)
	if err != nil {
		return Entry{}, errNoEntry
	}
	return Entry{ID: id, Pin: pin}, CheckID(id)
}
