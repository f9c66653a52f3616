// Package python holds values as Salt sees them. Salt compares and prints Python
// objects, so what `yes` or `007` means in a file is Python's affair and not Go's.
package python

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/nodetrust/nodetrust/internal/lists"
)

// Kind is a Python type.
type Kind uint8

// The types. The zero Value is None.
const (
	None Kind = iota
	Bool
	Int
	Float
	Str
	Bytes
	// Time is a datetime; its Text is what Python prints for it.
	Time
	List
	Dict
	// Object is of any other class; its Text is what Python prints for it.
	Object
)

// Value is a Python object.
type Value struct {
	Kind Kind
	// Text is the content of a Str or Bytes, and what Python prints for other scalars.
	Text string
	// Items are a List's members or a Dict's values, and Keys a Dict's keys, in order.
	Items, Keys []Value
	// Origin is nil unless the value was read from YAML.
	Origin *Origin
}

// Origin is where a value is written.
type Origin struct {
	File string
	Line int
}

func (o *Origin) String() string {
	if o == nil {
		return ""
	}
	return fmt.Sprintf("%s:%d", o.File, o.Line)
}

// NewStr returns a string.
func NewStr(s string) Value { return Value{Kind: Str, Text: s} }

// NewBool returns True or False.
func NewBool(b bool) Value {
	if b {
		return Value{Kind: Bool, Text: "True"}
	}
	return Value{Kind: Bool, Text: "False"}
}

// NewFloat returns a float, spelled as Python's repr spells it.
func NewFloat(f float64) Value {
	var s string
	switch size := math.Abs(f); {
	case math.IsNaN(f) || math.IsInf(f, 0):
		s = strings.ToLower(strings.TrimPrefix(fmt.Sprint(f), "+"))
	case size != 0 && (size < 1e-4 || size >= 1e16):
		s = strconv.FormatFloat(f, 'e', -1, 64)
	case f == math.Trunc(f):
		s = strconv.FormatFloat(f, 'f', 1, 64)
	default:
		s = strconv.FormatFloat(f, 'f', -1, 64)
	}
	return Value{Kind: Float, Text: s}
}

const timeLayout = "2006-01-02 15:04:05"

// NewTime returns a datetime without a zone.
func NewTime(t time.Time) Value {
	if t.Nanosecond() == 0 {
		return Value{Kind: Time, Text: t.Format(timeLayout)}
	}
	return Value{Kind: Time, Text: t.Format(timeLayout + ".000000")}
}

// IsTrue is Python's truth test.
func (v Value) IsTrue() bool {
	switch v.Kind {
	case None:
		return false
	case Bool, Int, Float:
		return !slices.Contains([]string{"False", "0", "0.0", "-0.0"}, v.Text)
	case List, Dict:
		return len(v.Items) > 0
	}
	return v.Text != ""
}

// Equal reports whether two values have one type and content.
func (v Value) Equal(other Value) bool {
	if v.Kind != other.Kind || v.Text != other.Text || len(v.Items) != len(other.Items) {
		return false
	}
	if v.Kind != Dict {
		return slices.EqualFunc(v.Items, other.Items, Value.Equal)
	}
	for i, key := range v.Keys {
		if item, ok := other.Lookup(key); !ok || !item.Equal(v.Items[i]) {
			return false
		}
	}
	return true
}

// Lookup finds a Dict's key.
func (v Value) Lookup(key Value) (Value, bool) {
	if i := slices.IndexFunc(v.Keys, key.Equal); i >= 0 {
		return v.Items[i], true
	}
	return Value{}, false
}

// Get returns what a Dict holds under a string, or None.
func (v Value) Get(key string) Value {
	item, _ := v.Lookup(NewStr(key))
	return item
}

// Members returns a List's members, nothing for None, and any other value alone.
func (v Value) Members() []Value {
	switch v.Kind {
	case None:
		return nil
	case List:
		return v.Items
	}
	return []Value{v}
}

// Count returns the number of keys and values that v is made of.
func (v Value) Count() int {
	count := 1 + len(v.Keys)
	for _, item := range v.Items {
		count += item.Count()
	}
	return count
}

// String is Python's str.
func (v Value) String() string {
	if v.Kind == Str || v.Kind == Time {
		return v.Text
	}
	return v.Repr()
}

// Repr is Python's repr.
func (v Value) Repr() string {
	switch v.Kind {
	case None:
		return "None"
	case Str:
		return quote([]rune(v.Text), unicode.IsPrint)
	case Bytes:
		runes := lists.Map([]byte(v.Text), func(b byte) rune { return rune(b) })
		return "b" + quote(runes, func(r rune) bool { return r >= ' ' && r <= '~' })
	case Time:
		return timeRepr(v.Text)
	case List, Dict:
		parts := make([]string, len(v.Items))
		for i, item := range v.Items {
			if parts[i] = item.Repr(); v.Kind == Dict {
				parts[i] = v.Keys[i].Repr() + ": " + parts[i]
			}
		}
		if v.Kind == Dict {
			return "{" + strings.Join(parts, ", ") + "}"
		}
		return "[" + strings.Join(parts, ", ") + "]"
	}
	return v.Text
}

func timeRepr(text string) string {
	t, _ := time.Parse(timeLayout, text) // NewTime wrote it
	fields := []int{t.Year(), int(t.Month()), t.Day(), t.Hour(), t.Minute(), t.Second(), t.Nanosecond() / 1000}
	for len(fields) > 5 && fields[len(fields)-1] == 0 {
		fields = fields[:len(fields)-1]
	}
	return "datetime.datetime(" + strings.ReplaceAll(strings.Trim(fmt.Sprint(fields), "[]"), " ", ", ") + ")"
}

func quote(runes []rune, isPrintable func(rune) bool) string {
	mark := '\''
	if slices.Contains(runes, '\'') && !slices.Contains(runes, '"') {
		mark = '"'
	}
	out := []rune{mark}
	for _, r := range runes {
		switch named := strings.IndexRune("\t\n\r", r); {
		case r == mark || r == '\\':
			out = append(out, '\\', r)
		case named >= 0:
			out = append(out, '\\', rune("tnr"[named]))
		case isPrintable(r):
			out = append(out, r)
		case r <= 0xff:
			out = append(out, []rune(fmt.Sprintf(`\x%02x`, r))...)
		case r <= 0xffff:
			out = append(out, []rune(fmt.Sprintf(`\u%04x`, r))...)
		default:
			out = append(out, []rune(fmt.Sprintf(`\U%08x`, r))...)
		}
	}
	return string(append(out, mark))
}
