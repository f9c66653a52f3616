package fleet

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// lines hands a JSON decoder one line at a time. So the decoder never reads beyond the line on which a value
// ends, and after a value that is broken, reading can go on at the next line.
type lines struct {
	name string
	// source ends a line that is over the limit.
	source  *io.LimitedReader
	reader  *bufio.Reader
	isAtEnd bool
	// current is line number, and used is how much of it has been read.
	current      string
	number, used int
	// size counts the bytes of the answer that is being read.
	size int64
	// err is what ended the input early.
	err error
}

func newLines(name string, r io.Reader) *lines {
	source := &io.LimitedReader{R: text.NewReader(r)}
	return &lines{name: name, source: source, reader: bufio.NewReader(source)}
}

func (l *lines) rest() string { return l.current[min(l.used, len(l.current)):] }

// next drops what is left of the line, and reports whether there is another.
func (l *lines) next() bool {
	if l.current, l.used = "", 1; l.err != nil || l.isAtEnd {
		return false
	}
	l.source.N = limit.Document.Bytes + 1
	line, err := l.reader.ReadString('\n')
	switch l.isAtEnd = err != nil; {
	case int64(len(line)) > limit.Document.Bytes:
		l.err = limit.Document.Check(fmt.Sprintf("line %d of %s", l.number+1, l.name), int64(len(line)))
	case err != nil && !errors.Is(err, io.EOF):
		l.err = fmt.Errorf("reading %s: %w", l.name, err)
	case line != "":
		l.current, l.used = strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r"), 0
		l.number++
		return true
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
