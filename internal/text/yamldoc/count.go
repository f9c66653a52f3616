package yamldoc

import (
	"bytes"

	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// checkSize refuses a document whose tree would not fit in memory, before the parser builds it.
func checkSize(name string, data []byte) error {
	return limit.Values.Check(name, countValues(data))
}

// countValues estimates the keys and values of a document in UTF-8 from the punctuation that introduces them.
// It errs on the high side, since it does not tell punctuation within a text.
func countValues(data []byte) int {
	count, brackets := 0, 0
	for line := range bytes.FieldsFuncSeq(data, func(r rune) bool { return r == '\n' || r == '\r' }) {
		if bytes.HasPrefix(bytes.TrimLeft(line, " \t"), []byte("#")) {
			continue
		}
		for i, c := range line {
			endsWord := i+1 == len(line) || line[i+1] == ' ' || line[i+1] == '\t'
			switch {
			case c == '[' || c == '{':
				count, brackets = count+1, brackets+1
			case c == ']' || c == '}':
				brackets = max(brackets-1, 0)
			case brackets > 0 && (c == ',' || c == ':'), c == '-' && endsWord:
				count++
			case (c == ':' || c == '?') && endsWord:
				count += 2
			}
		}
	}
	return count
}
