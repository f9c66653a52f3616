package fleet

import (
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/text"
)

// parser divides one input into answers, and never holds more than a few of them.
type parser struct {
	*lines
	collector *Collector
	decoder   *json.Decoder
	// answers counts those that this input has given.
	answers int
}

// blanks may stand between values. Files that were joined keep their BOMs.
const blanks = " \t\r" + text.BOM

// reportStart is how doctor's own line begins.
const reportStart = `{"schema":1,"command":"`

// parse reads to the end. Text that follows something broken is part of that, and is not reported again.
func (p *parser) parse() error {
	for skipsText := false; p.err == nil && (len(p.rest()) > 0 || p.next()); {
		rest := strings.TrimLeft(p.rest(), blanks)
		isIndented := p.used == 0 && len(p.current) > 0 && (p.current[0] == ' ' || p.current[0] == '\t')
		p.used = len(p.current) - len(rest)
		switch line := p.number; {
		case len(rest) == 0:
		case strings.HasPrefix(rest, reportStart):
			// Nothing is gained by finding the end of a report before it is decoded.
			end := len(rest)
			if next := strings.Index(rest[1:], reportStart); next >= 0 {
				end = 1 + next
			}
			p.emit(answer{data: strings.TrimRight(rest[:end], blanks)})
			p.used, skipsText = p.used+end, false
		case (rest[0] == '{' || rest[0] == '[') && (!skipsText || !isIndented):
			skipsText = !p.parseValue()
		case isEvent(rest):
			event := beforeCR(rest)
			_, data, _ := strings.Cut(event, "\t")
			p.emit(answer{origin: origin{carrier: bySalt}, data: data, isEvent: true})
			// salt-run adds a line of text when it is stopped.
			p.used, skipsText = p.used+len(event), true
		case p.readSaltsLine(beforeCR(rest)):
			p.used += len(beforeCR(rest))
		default:
			// The text is not repeated, since a file that was named by mistake may hold a secret.
			if !skipsText {
				p.emit(answer{origin: origin{line: line}, problem: "it contains text that is not JSON"})
			}
			p.used, skipsText = len(p.current), true
		}
	}
	if p.answers == 0 {
		p.emit(answer{problem: "it is empty, so the command that should have made the report may have failed"})
	}
	return p.err
}

// beforeCR is the first line of a file whose lines end in a bare CR, and any other file's line without its end.
func beforeCR(rest string) string {
	line, _, _ := strings.Cut(rest, "\r")
	return line
}

func (p *parser) emit(a answer) {
	if a.file = p.name; a.line == 0 {
		a.line = p.number
	}
	if p.err == nil {
		p.answers, p.size, p.err = p.answers+1, 0, p.collector.add(a)
	}
}

// parseValue reads an object or an array, and reports whether it was whole.
func (p *parser) parseValue() bool {
	start, parse := p.number, p.parseObject
	if p.rest()[0] == '[' {
		parse = p.parseItems
	}
	p.decoder = json.NewDecoder(p.lines)
	err := parse()
	if err == nil {
		p.unread(p.decoder.Buffered())
		return true
	}
	problem := "its JSON is broken"
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		problem = "its JSON is cut short"
	}
	p.emit(answer{origin: origin{line: start}, problem: problem})
	if p.used = len(p.current); p.number > start && strings.HasPrefix(p.current, "{") {
		p.used = 0 // The value ended too soon, and this line is the next one's.
	}
	return false
}

// parseItems reads an array of Bolt's results, or of reports.
func (p *parser) parseItems() error {
	_, err := p.decoder.Token()
	for err == nil && p.decoder.More() {
		var item jsonText
		if err = p.decoder.Decode(&item); err == nil {
			p.emit(answer{data: string(item)})
		}
	}
	if err == nil {
		_, err = p.decoder.Token()
	}
	return err
}

// jsonText is json.RawMessage as a string, which the reader of reports need not copy again.
type jsonText string

func (t *jsonText) UnmarshalJSON(data []byte) error {
	*t = jsonText(data)
	return nil
}

// member is one key of an object, with its value.
type member struct {
	key   string
	value jsonText
	line  int
}

// mostMembers is more keys than a report will ever have, so an object with more is Salt's.
const mostMembers = 32

// parseObject reads a carrier's output, a report, or Salt's answers by minion id. An id may be any of the others'
// keys, so the first members are held until the object has shown what it is.
func (p *parser) parseObject() error {
	start, isWrapper, count := p.number, false, 0
	var held []member
	_, err := p.decoder.Token()
	for ; err == nil && p.decoder.More(); count++ {
		var key json.Token
		if key, err = p.decoder.Token(); err != nil {
			break
		}
		m := member{line: p.number}
		switch m.key, _ = key.(string); {
		case m.key == "items" && count == 0 && p.isAt("["):
			isWrapper, err = true, p.parseItems()
		case m.key == "details" && isBoltsError(held) && p.isAt("{"):
			isWrapper, err = true, p.parseFailedPlan(held)
		case m.key == "Result" && isSaltsJob(held) && p.isAt("{"):
			isWrapper, err = true, p.parseObject()
		default:
			if err = p.decoder.Decode(&m.value); err == nil {
				held = append(held, m)
			}
		}
		if count > mostMembers {
			held = p.emitMinions(held)
		}
	}
	if err == nil {
		_, err = p.decoder.Token()
	}
	switch {
	case isWrapper:
		for _, m := range held {
			if m.key == "_error" {
				p.emitBoltsError(string(m.value))
			}
		}
	case !isOneAnswer(held):
		p.emitMinions(held)
	case err == nil:
		p.emit(answer{origin: origin{line: start}, data: join(held)})
	}
	return err
}

// isAt reports whether the value after the key that was just read starts with this bracket.
func (p *parser) isAt(bracket string) bool {
	ahead, _ := io.ReadAll(io.LimitReader(io.MultiReader(p.decoder.Buffered(), strings.NewReader(p.rest())), 16))
	return strings.HasPrefix(strings.TrimLeft(string(ahead), ": \t"), bracket)
}

// isOneAnswer reports whether the members are those of a report, or of one of Bolt's results.
func isOneAnswer(members []member) bool {
	return slices.ContainsFunc(members, func(m member) bool {
		isNumber, value := m.value[0] >= '0' && m.value[0] <= '9', strings.Trim(string(m.value), `"`)
		return m.key == "schema" && isNumber || m.key == "command" && value == "doctor" ||
			m.key == "status" && slices.Contains(boltStatuses, value)
	})
}

func join(members []member) string {
	parts := []string{"{"}
	for i, m := range members {
		if i > 0 {
			parts = append(parts, ",")
		}
		key, _ := json.Marshal(m.key) // A string always can be.
		parts = append(parts, string(key), ":", string(m.value))
	}
	return strings.Join(append(parts, "}"), "")
}
