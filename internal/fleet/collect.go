package fleet

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine/parallel"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// mostAnswers keeps a run within 1 GiB.
const mostAnswers = 150_000

// Answers are decoded on every processor, once this many of them or this many bytes are waiting.
const (
	batchAnswers = 1024
	batchBytes   = 8 << 20
)

// Collector reads reports, and keeps of each only what Merge needs.
type Collector struct {
	options Options
	hosts   []*Host
	// hasAnswers means that some input was a report or a carrier's output.
	hasAnswers   bool
	waiting      []answer
	waitingBytes int
}

// NewCollector returns a Collector that has read nothing.
func NewCollector(options Options) *Collector { return &Collector{options: options} }

// carrier is what has brought a report.
type carrier int

const (
	byFile carrier = iota
	bySalt
	byBolt
)

// origin is where an answer was read.
type origin struct {
	carrier carrier
	file    string
	line    int
	// target is the carrier's name for the host.
	target string
}

// answer is what one host sent, not yet decoded, or else the reason why there is nothing to decode.
type answer struct {
	origin
	data    string
	problem string
	// isEvent marks one of Salt's events, most of which are about something else.
	isEvent bool
	// silentAt is when Salt asked a minion that did not answer, if Salt says so.
	silentAt time.Time
}

// ReadDirectory reads each file in a directory and below it, except those whose names start with a dot.
// One that cannot be read is a host that is unknown.
func (c *Collector) ReadDirectory(dir string) error {
	// The separator makes the walk follow dir itself, if that is a link.
	root := filepath.Clean(dir) + string(filepath.Separator)
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch isHidden := path != root && strings.HasPrefix(filepath.Base(path), "."); {
		case err != nil && path == root:
			return err
		case err != nil:
		case isHidden && entry.IsDir():
			return fs.SkipDir
		case isHidden || entry.IsDir():
			return nil
		default:
			if err = c.readFile(path, entry); err == nil || errors.Is(err, limit.ErrExceeded) {
				return err
			}
		}
		return c.add(answer{origin: origin{file: path}, problem: err.Error()})
	})
}

func (c *Collector) readFile(path string, entry fs.DirEntry) error {
	if !entry.Type().IsRegular() {
		if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
			return fmt.Errorf("%s is not a regular file", path)
		}
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	return c.Read(path, file)
}

// Read reads a file or a stream in any of the forms that reports come in.
// What is in none of them is a host that is unknown, and no error.
func (c *Collector) Read(name string, r io.Reader) error {
	return (&parser{lines: newLines(name, r), collector: c}).parse()
}

func (c *Collector) add(a answer) error {
	count := len(c.hosts) + len(c.waiting) + 1
	if count > mostAnswers {
		return finding.Invalidf("with %s, the input is %w of %d reports", a.file, limit.ErrExceeded, mostAnswers)
	}
	c.waiting, c.waitingBytes = append(c.waiting, a), c.waitingBytes+len(a.data)
	if len(c.waiting) == batchAnswers || c.waitingBytes > batchBytes {
		c.decodeWaiting()
	}
	if c.options.Progress != nil {
		c.options.Progress("reading reports", count)
	}
	return nil
}

func (c *Collector) decodeWaiting() {
	decoded := make([]*Host, len(c.waiting))
	parallel.Each(len(decoded), func(i int) { decoded[i] = c.waiting[i].decode(c.options) })
	decoded = slices.DeleteFunc(decoded, func(host *Host) bool { return host == nil })
	for _, host := range decoded {
		c.hasAnswers = c.hasAnswers || host.hasReport || host.carrier != byFile
	}
	clear(c.waiting)
	c.hosts, c.waiting, c.waitingBytes = append(c.hosts, decoded...), c.waiting[:0], 0
}

func (c *Collector) nothingReadError() error {
	const advice = "The fleet command reads the output of nodetrust doctor --json, of salt --out=json and of bolt " +
		"--format json"
	if len(c.hosts) == 0 {
		return finding.Invalidf("the input contains no report. %s", advice)
	}
	first := c.hosts[0]
	return finding.Invalidf("the input contains no report (%s: %s). %s", first.Source, first.added[0].message,
		advice)
}
