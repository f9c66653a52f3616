package netrc

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/nodetrust/nodetrust/internal/text"
)

// AsAnsible reads as Ansible's lookup does on Python 3.11; other Pythons differ in details.
// It honours double quotes and backslashes, and of two entries the last counts.
func AsAnsible(data []byte, name string) (Reading, error) {
	p, err := readAsPython(data)
	if err != nil {
		return Reading{}, err
	}
	if e, ok := p.entries[name]; ok {
		return readingOf(e), nil
	}
	return readingOf(p.entries[defaultWord]), nil
}

// AsPythonCLI reads as release 7 of the Conjur CLI does. It takes the first name that has the URL anywhere in it,
// and never the default.
func AsPythonCLI(data []byte, url string) (Reading, error) {
	p, err := readAsPython(data)
	i := slices.IndexFunc(p.names, func(name string) bool { return strings.Contains(name, url) })
	if i >= 0 && err == nil {
		return readingOf(p.entries[p.names[i]]), nil
	}
	return Reading{}, err
}

func readAsPython(data []byte) (*pythonReader, error) {
	p := &pythonReader{rest: text.ToLF(string(data)), line: 1, entries: map[string]fields{}}
	if err := encodingError(data); err != nil {
		return p, err
	}
	if !utf8.Valid(data) {
		return p, ErrEncoding
	}
	return p, p.read()
}

type pythonReader struct {
	rest    string
	line    int
	entries map[string]fields
	// names are those of the entries, in the order of the file.
	names []string
	// open is the entry that fields go to, or nil between entries.
	open fields
}

// next returns a word and the line that it starts on. It also takes the space after the word.
func (p *pythonReader) next() (string, int) {
	trimmed := strings.TrimLeft(p.rest, " \t\n")
	p.line += strings.Count(p.rest[:len(p.rest)-len(trimmed)], "\n")
	ends, start := " \t\n", p.line
	if strings.HasPrefix(trimmed, `"`) {
		ends, trimmed = `"`, trimmed[1:]
	}
	var value strings.Builder
	i := 0
	for ; i < len(trimmed) && strings.IndexByte(ends, trimmed[i]) < 0; i++ {
		if trimmed[i] == '\\' {
			if i++; i == len(trimmed) {
				break
			}
		}
		value.WriteByte(trimmed[i])
	}
	i = min(i+1, len(trimmed))
	p.line, p.rest = p.line+strings.Count(trimmed[:i], "\n"), trimmed[i:]
	return value.String(), start
}

// takeLine returns the rest of the line, and whether it had an end.
func (p *pythonReader) takeLine() (line string, ended bool) {
	line, p.rest, ended = strings.Cut(p.rest, "\n")
	p.line++
	return line, ended
}

func (p *pythonReader) read() error {
	for {
		lineBefore := p.line
		keyword, line := p.next()
		switch {
		case keyword == "":
			return nil
		case keyword[0] == '#':
			// Python drops the rest of a comment only if it passed no line end on the way there.
			if p.line == lineBefore && (keyword == "#" || p.open != nil) {
				p.takeLine()
			}
		case keyword == macroWord:
			if !p.skipMacro() {
				return fmt.Errorf("line %d starts a macro that no blank line ends", line)
			}
		case keyword == machineWord || keyword == defaultWord:
			name := keyword
			if keyword == machineWord {
				if name, _ = p.next(); name == "" {
					return fmt.Errorf("line %d has machine without a name after it", line)
				}
			}
			p.open = fields{machineWord: name}
			p.entries[name], p.names = p.open, append(p.names, name)
		case p.open != nil && keyword == "user":
			p.open[loginWord], _ = p.next()
		case p.open != nil && isKeyword(keyword):
			p.open[keyword], _ = p.next()
		default:
			return fmt.Errorf("line %d has a word that Python treats as neither a keyword nor a comment", line)
		}
	}
}

func (p *pythonReader) skipMacro() bool {
	p.open = nil
	p.next()
	for {
		if line, ended := p.takeLine(); line == "" || !ended {
			return ended
		}
	}
}
