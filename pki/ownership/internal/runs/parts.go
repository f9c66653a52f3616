package runs

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
)

// A report's tree takes thirty times the memory of its text, so a large one is parsed in parts. Each part is
// a report of its own, with some of the keys of the whole, or with some of the entries of a long section.

// partSize is the size from which a part is ended at the next entry.
const partSize = 128 << 10

// The sections that grow with the number of resources.
const (
	statusesSection = "resource_statuses"
	logsSection     = "logs"
)

func isLongSection(key string) bool { return key == statusesSection || key == logsSection }

// eachPart calls visit with the parts of a report in UTF-8, until it fails.
func eachPart(data []byte, visit func(part []byte) error) error {
	if bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
		return eachJSONPart(data, visit)
	}
	return eachYAMLPart(data, visit)
}

// eachYAMLPart relies on Puppet's layout, in which the entries of a section start alike at the start of a line.
// A cut in any other place leaves a part that does not parse.
func eachYAMLPart(data []byte, visit func(part []byte) error) error {
	var heading, firstEntry, carriedHeading []byte
	start, at := 0, 0
	for line := range bytes.Lines(data) {
		switch key, isHeading := bytes.CutSuffix(bytes.TrimRight(line, " \r\n"), []byte(":")); {
		case isHeading && isLongSection(string(key)):
			heading, firstEntry = line, nil
		case 'a' <= line[0] && line[0] <= 'z':
			heading = nil
		case heading == nil || len(bytes.TrimSpace(line)) == 0:
		case firstEntry == nil:
			firstEntry = line
		case at-start >= partSize && startsAlike(firstEntry, line):
			if err := visit(slices.Concat(carriedHeading, data[start:at])); err != nil {
				return err
			}
			start, carriedHeading = at, heading
		}
		at += len(line)
	}
	return visit(slices.Concat(carriedHeading, data[start:]))
}

// startsAlike reports whether a line starts another entry of the list or mapping whose first line is given.
func startsAlike(first, line []byte) bool {
	firstText, text := bytes.TrimLeft(first, " "), bytes.TrimLeft(line, " ")
	continuesLongKey := text[0] == ':'
	return len(first)-len(firstText) == len(line)-len(text) && (firstText[0] == '-') == (text[0] == '-') &&
		!continuesLongKey
}

func eachJSONPart(data []byte, visit func(part []byte) error) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	if !json.Valid(data) {
		return visit(data) // it may be YAML in braces
	}
	// From here on the decoder cannot fail.
	_, _ = decoder.Token()
	for decoder.More() {
		key, _ := decoder.Token()
		quoted, _ := json.Marshal(key)
		brackets := map[byte]string{'{': "{}", '[': "[]"}[bytes.TrimLeft(data[decoder.InputOffset():], ": \t\r\n")[0]]
		var value json.RawMessage
		if name, _ := key.(string); !isLongSection(name) || brackets == "" {
			_ = decoder.Decode(&value)
			if err := visit(fmt.Appendf(nil, "{%s: %s}", quoted, value)); err != nil {
				return err
			}
			continue
		}
		_, _ = decoder.Token()
		for isLast := false; !isLast; isLast = !decoder.More() {
			start := decoder.InputOffset()
			for decoder.More() && decoder.InputOffset()-start < partSize {
				if brackets == "{}" {
					_, _ = decoder.Token()
				}
				_ = decoder.Decode(&value)
			}
			entries := bytes.TrimLeft(data[start:decoder.InputOffset()], ", \t\r\n")
			if err := visit(fmt.Appendf(nil, "{%s: %c%s%c}", quoted, brackets[0], entries, brackets[1])); err != nil {
				return err
			}
		}
		_, _ = decoder.Token()
	}
	return nil
}
