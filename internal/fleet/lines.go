package fleet

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// lines hands a JSON decoder one line at a time. So the decoder never reads beyond the line on which a value
// ends, and after a value that is broken, reading can go on at the next line.
type lines struct {
	name    string
	scanner *bufio.Scanner
	// current is line number, and used is how much of it has been read.
	current      []byte
	number, used int
	// size counts the bytes of the answer that is being read.
	size int64
	// err is what ended the input early.
	err error
}

func newLines(name string, r io.Reader) *lines {
	scanner := bufio.NewScanner(text.NewReader(r))
	scanner.Buffer(nil, int(limit.Document.Bytes))
	// The scanner offers all of a line again after each read, and a master's report is one line of many megabytes.
	searched := 0
	scanner.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		if !atEOF && bytes.IndexByte(data[searched:], '\n') < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		searched = 0
		return bufio.ScanLines(data, atEOF)
	})
	return &lines{name: name, scanner: scanner}
}

func (l *lines) rest() []byte { return l.current[min(l.used, len(l.current)):] }

// next drops what is left of the line, and reports whether there is another.
func (l *lines) next() bool {
	if l.err == nil && l.scanner.Scan() {
		l.current, l.used = l.scanner.Bytes(), 0
		l.number++
		return true
	}
	l.current, l.used = nil, 1
	switch err := l.scanner.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		l.err = limit.Document.Check(fmt.Sprintf("line %d of %s", l.number+1, l.name), limit.Document.Bytes+1)
	case err != nil:
		l.err = fmt.Errorf("reading %s: %w", l.name, err)
	}
	return false
}

// Read gives what is left of the line, and then a newline for its end.
func (l *lines) Read(p []byte) (int, error) {
	if l.used > len(l.current) && !l.next() {
		return 0, io.EOF
	}
	n := copy(p, l.rest())
	if n < len(p) {
		p[n] = '\n'
		n++
	}
	l.used, l.size = l.used+n, l.size+int64(n)
	if l.size > limit.Document.Bytes {
		l.err = limit.Document.Check(fmt.Sprintf("the answer at line %d of %s", l.number, l.name), l.size)
	}
	return n, l.err
}

// unread takes back what a decoder has read of this line and has not used.
func (l *lines) unread(buffered io.Reader) {
	n, _ := io.Copy(io.Discard, buffered) // it is in memory
	l.used = max(0, l.used-int(n))
}
