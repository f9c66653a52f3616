// Package pack reads msgpack as Salt's cache does. It checks all of a document, since one
// bad byte changes Salt's answer, but builds only the parts that were asked for. No length
// is believed before the bytes are there.
//
// The msgpack library is not used to read: it cannot pass over a value while checking its
// text and its depth. The tests compare the two.
package pack

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/nodetrust/nodetrust/internal/limit"
	"github.com/nodetrust/nodetrust/internal/python"
)

// Pick names the text keys of a mapping that are wanted, each with what is wanted below it.
// A nil Pick wants everything. Keys that are not text are always kept.
type Pick map[string]Pick

// ErrNotUTF8 is the error for a sound document that holds a string which is not UTF-8.
// Salt then reads every string in it as bytes.
var ErrNotUTF8 = errors.New("it holds text that is not UTF-8")

var errShort = errors.New("it ends before the data that it announces")

// Decode reads one whole document. Its errors never quote the content.
func Decode(data []byte, pick Pick) (python.Value, error) {
	d := decoder{data: data}
	value := d.value(pick, 0)
	switch {
	case d.err != nil:
		return python.Value{}, d.err
	case d.at < len(data):
		return python.Value{}, errors.New("more bytes follow its end")
	case d.badText:
		return python.Value{}, ErrNotUTF8
	}
	return value, nil
}

// decoder keeps its first error, after which it has nothing left to read.
type decoder struct {
	data    []byte
	at      int
	badText bool
	err     error
}

func (d *decoder) fail(err error) {
	if d.err == nil {
		d.err = err
	}
	d.at = len(d.data)
}

func (d *decoder) take(n uint64) []byte {
	if n > uint64(len(d.data)-d.at) {
		d.fail(errShort)
		return nil
	}
	d.at += int(n)
	return d.data[d.at-int(n) : d.at]
}

func bigEndian(bytes []byte) (n uint64) {
	for _, b := range bytes {
		n = n<<8 | uint64(b)
	}
	return n
}

// sized reads a length of 1, 2 or 4 bytes, for step 0, 1 or 2.
func (d *decoder) sized(step byte) uint64 { return bigEndian(d.take(1 << step)) }

// header reads a value's first bytes. size counts a list's members, a mapping's pairs,
// or else the bytes that follow.
func (d *decoder) header() (kind python.Kind, code byte, size uint64) {
	if d.at >= len(d.data) {
		d.fail(errShort)
		return python.None, msgpcode.Nil, 0
	}
	code = d.data[d.at]
	d.at++
	switch {
	case msgpcode.IsFixedString(code):
		return python.Str, code, uint64(code & msgpcode.FixedStrMask)
	case msgpcode.IsFixedNum(code):
		return python.Int, code, 0
	case msgpcode.IsFixedMap(code):
		return python.Dict, code, uint64(code & msgpcode.FixedMapMask)
	case msgpcode.IsFixedArray(code):
		return python.List, code, uint64(code & msgpcode.FixedArrayMask)
	}
	kind, size = d.longHeader(code)
	return kind, code, size
}

func (d *decoder) longHeader(code byte) (python.Kind, uint64) {
	switch {
	case code >= msgpcode.Map16:
		return python.Dict, d.sized(code - msgpcode.Map16 + 1)
	case code >= msgpcode.Array16:
		return python.List, d.sized(code - msgpcode.Array16 + 1)
	case code >= msgpcode.Str8:
		return python.Str, d.sized(code - msgpcode.Str8)
	case code >= msgpcode.FixExt1:
		return python.Object, 1 + 1<<(code-msgpcode.FixExt1)
	case code >= msgpcode.Uint8:
		return python.Int, 1 << ((code - msgpcode.Uint8) % 4)
	case code >= msgpcode.Float:
		return python.Float, 4 << (code - msgpcode.Float)
	case code >= msgpcode.Ext8:
		return python.Object, 1 + d.sized(code-msgpcode.Ext8)
	case code >= msgpcode.Bin8:
		return python.Bytes, d.sized(code - msgpcode.Bin8)
	case code >= msgpcode.False:
		return python.Bool, 0
	case code != msgpcode.Nil:
		d.fail(errors.New("it holds a byte that msgpack never uses"))
	}
	return python.None, 0
}

func isContainer(kind python.Kind) bool { return kind == python.List || kind == python.Dict }

// enter reports whether a container of that size can be real.
func (d *decoder) enter(size uint64, depth int) bool {
	if size > uint64(len(d.data)-d.at) {
		d.fail(errShort)
	} else if depth >= limit.Nesting {
		d.fail(limit.TooDeep("its values"))
	}
	return d.err == nil
}

func (d *decoder) text(size uint64) []byte {
	bytes := d.take(size)
	d.badText = d.badText || !utf8.Valid(bytes)
	return bytes
}

var errKey = errors.New("a list or mapping stands as a key")

// skip checks a value without building it.
func (d *decoder) skip(depth int) python.Kind {
	kind, _, size := d.header()
	switch kind {
	case python.Str:
		d.text(size)
	case python.Object:
		d.extension(d.take(size), depth)
	case python.List, python.Dict:
		for ok := d.enter(size, depth); ok && size > 0 && d.err == nil; size-- {
			if kind == python.Dict && isContainer(d.skip(depth+1)) {
				d.fail(errKey)
			}
			d.skip(depth + 1)
		}
	default:
		d.take(size)
	}
	return kind
}

func (d *decoder) value(pick Pick, depth int) python.Value {
	kind, code, size := d.header()
	switch kind {
	case python.Dict:
		return d.mapping(size, pick, depth)
	case python.List:
		const trusted = 256 // a greater size may be a lie that the bytes left do not yet show
		list := python.Value{Kind: python.List, Items: make([]python.Value, 0, min(size, trusted))}
		for ok := d.enter(size, depth); ok && size > 0 && d.err == nil; size-- {
			list.Items = append(list.Items, d.value(nil, depth+1))
		}
		return list
	case python.Str:
		return python.NewStr(string(d.text(size)))
	case python.Object:
		return d.extension(d.take(size), depth)
	}
	return scalar(kind, code, d.take(size))
}

func (d *decoder) mapping(size uint64, pick Pick, depth int) python.Value {
	var dict python.DictBuilder
	for ok := d.enter(size, depth); ok && size > 0 && d.err == nil; size-- {
		start := d.at
		var below Pick
		if kind, _, length := d.header(); kind == python.Str && pick != nil {
			var wanted bool
			if below, wanted = pick[string(d.text(length))]; !wanted {
				d.skip(depth + 1)
				continue
			}
		} else if isContainer(kind) {
			d.fail(errKey)
		}
		d.at = start
		dict.Set(d.value(nil, depth+1), d.value(below, depth+1))
	}
	return dict.Value()
}

func scalar(kind python.Kind, code byte, bytes []byte) python.Value {
	switch {
	case kind == python.Bytes:
		return python.Value{Kind: kind, Text: string(bytes)}
	case kind == python.Bool:
		return python.NewBool(code == msgpcode.True)
	case code == msgpcode.Float:
		return python.NewFloat(float64(math.Float32frombits(uint32(bigEndian(bytes)))))
	case code == msgpcode.Double:
		return python.NewFloat(math.Float64frombits(bigEndian(bytes)))
	case kind != python.Int:
		return python.Value{}
	case msgpcode.IsFixedNum(code):
		return python.Value{Kind: kind, Text: strconv.Itoa(int(int8(code)))}
	case code >= msgpcode.Int8:
		unused := 64 - 8*len(bytes)
		return python.Value{Kind: kind, Text: strconv.FormatInt(int64(bigEndian(bytes))<<unused>>unused, 10)}
	}
	return python.Value{Kind: kind, Text: strconv.FormatUint(bigEndian(bytes), 10)}
}

// Salt's own extension types.
const (
	timeType     = 78
	constantType = 79
)

// extension reads a type byte and its content.
func (d *decoder) extension(bytes []byte, depth int) python.Value {
	if len(bytes) == 0 {
		return python.Value{}
	}
	switch content := bytes[1:]; bytes[0] {
	case timeType:
		t, err := time.Parse("20060102T15:04:05.999999", string(content))
		if err != nil {
			d.fail(errors.New("it holds a time that is not one"))
		}
		return python.NewTime(t)
	case constantType:
		return d.constant(content, depth)
	default:
		return python.Value{Kind: python.Bytes, Text: string(content)}
	}
}

func (d *decoder) constant(content []byte, depth int) python.Value {
	if !d.enter(0, depth) {
		return python.Value{}
	}
	inner := decoder{data: content}
	pair := inner.value(nil, depth+1)
	d.badText = d.badText || inner.badText
	if inner.err != nil {
		d.fail(inner.err)
	}
	if pair.Kind != python.List || len(pair.Items) != 2 {
		d.fail(errors.New("it holds a constant that is not a name and a value"))
		return python.Value{}
	}
	if name, value := pair.Items[0], pair.Items[1]; value.IsTrue() {
		return python.Value{Kind: python.Object, Text: fmt.Sprintf("<Constant.%s value=%s>", name, value)}
	}
	return python.Value{Kind: python.Object, Text: fmt.Sprintf("<Constant.%s>", pair.Items[0])}
}
