package commands

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text"
)

// streams are the standard streams, and what is known of them.
type streams struct {
	in                                         *os.File
	out, err                                   io.Writer
	inIsTerminal, outIsTerminal, errIsTerminal bool
	colour                                     bool
	// width is the number of columns of standard output, and 0 if that is no terminal.
	width int
	// answers is standard input, for what a person types.
	answers io.Reader
	// administrator is set in a helper service. The streams are then the administrator's, and in is nil.
	administrator *administrator
}

func processStreams() streams {
	isTerminal := func(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }
	s := streams{
		in: os.Stdin, answers: os.Stdin, out: os.Stdout, err: os.Stderr,
		inIsTerminal: isTerminal(os.Stdin), outIsTerminal: isTerminal(os.Stdout), errIsTerminal: isTerminal(os.Stderr),
	}
	s.colour = s.outIsTerminal && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" && enableColour(os.Stdout)
	if s.outIsTerminal {
		s.width, _, _ = term.GetSize(int(os.Stdout.Fd())) // Without a width, nothing is wrapped.
	}
	return s
}

// showProgress keeps a count on the terminal while a job takes long. The result wipes it.
func (c *call) showProgress() (stop func()) {
	if !c.streams.errIsTerminal || c.has(quietFlag) {
		return func() {}
	}
	var mutex sync.Mutex
	next, width := time.Now().Add(300*time.Millisecond), 0
	c.m.Progress = func(what string, done int) {
		mutex.Lock()
		defer mutex.Unlock()
		if now := time.Now(); now.After(next) {
			line := text.Escape(fmt.Sprintf("%s: %d", what, done))
			next, width = now.Add(100*time.Millisecond), max(width, len(line))
			_, _ = fmt.Fprintf(c.streams.err, "\r%-*s", width, line)
		}
	}
	return func() {
		if width > 0 {
			_, _ = fmt.Fprintf(c.streams.err, "\r%*s\r", width, "")
		}
	}
}

// meter passes a long stream on, and reports how many mebibytes of it have gone by.
type meter struct {
	file  io.Reader
	m     *machine.Machine
	what  string
	bytes int64
}

func (p *meter) Read(buffer []byte) (int, error) {
	n, err := p.file.Read(buffer)
	p.bytes += int64(n)
	p.m.Report(p.what, int(p.bytes>>20))
	return n, err
}
