// Package payload reads msgpack as Salt's module of that name does, into Python's values. It checks
// all of a document, since one bad byte changes Salt's answer, but builds only the parts that were
// asked for. No length is believed before the bytes are there.
package payload

import (
	"bytes"
	"errors"
	"io"
	"strconv"
	"unicode/utf8"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/nodetrust/nodetrust/internal/salt/python"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// Pick names the text keys of a mapping that are wanted, each with what is wanted below it.
// A nil Pick wants everything. Keys that are not text are always kept.
type Pick map[string]Pick

// ErrNotUTF8 is the error for a sound document that holds a string which is not UTF-8.
// Salt then reads every string in it as bytes.
var ErrNotUTF8 = errors.New("it contains text that is not UTF-8")

// ErrShort is the error for a document whose end has not been reached.
var ErrShort = errors.New("it is cut short")

var errContainerKey = errors.New("a list or mapping is used as a key")

// Decode reads one whole document. Its errors never quote the content.
func Decode(data []byte, pick Pick) (python.Value, error) {
	d := newDecoder(data)
	value, err := d.document(pick)
	if err == nil && d.hasBadText {
		return python.Value{}, ErrNotUTF8
	}
	return value, err
}

// DecodeMessage is Decode for what a daemon sends, in which a signature may stand as a string that is not UTF-8.
func DecodeMessage(data []byte) (python.Value, error) { return newDecoder(data).document(nil) }

func (d *decoder) document(pick Pick) (python.Value, error) {
	value, err := d.value(pick, 0)
	switch {
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return python.Value{}, ErrShort
	case err != nil:
		return python.Value{}, err
	case d.unread.Len() > 0:
		return python.Value{}, errors.New("it has extra bytes after its end")
	}
	return value, nil
}

// decoder adds to the library's Decoder the checks of depth and of text, which that does not make.
type decoder struct {
	library *msgpack.Decoder
	// unread is what the library reads from. The library does not read ahead in it, so the
	// content of a string can be taken from it without a copy.
	unread     *bytes.Buffer
	hasBadText bool
	// built counts the values that were built.
	built int
}

func newDecoder(data []byte) *decoder {
	unread := bytes.NewBuffer(data)
	return &decoder{library: msgpack.NewDecoder(unread), unread: unread}
}

// nextCode returns the first byte of the next value. At the end it returns that of nil, and
// the library reports the end when it is asked for the value.
func (d *decoder) nextCode() byte {
	if d.unread.Len() == 0 {
		return msgpcode.Nil
	}
	return d.unread.Bytes()[0]
}

func isList(code byte) bool {
	return msgpcode.IsFixedArray(code) || code == msgpcode.Array16 || code == msgpcode.Array32
}

func isMapping(code byte) bool {
	return msgpcode.IsFixedMap(code) || code == msgpcode.Map16 || code == msgpcode.Map32
}

// canHold reports whether enough is left for that many bytes or values.
// A length past 2 GiB is negative on a 32-bit system.
func (d *decoder) canHold(length int) bool { return length >= 0 && length <= d.unread.Len() }

// content reads the bytes of a string or of binary data.
func (d *decoder) content() ([]byte, error) {
	length, err := d.library.DecodeBytesLen()
	if err != nil || !d.canHold(length) {
		return nil, ErrShort
	}
	return d.unread.Next(length), nil
}

func (d *decoder) text() ([]byte, error) {
	text, err := d.content()
	if !utf8.Valid(text) {
		d.hasBadText = true
	}
	return text, err
}

// containerLength reads the number of a list's members or of a mapping's pairs.
func (d *decoder) containerLength(decodeLength func() (int, error), depth int) (int, error) {
	length, err := decodeLength()
	if err != nil || !d.canHold(length) {
		return 0, ErrShort
	}
	if depth >= limit.Nesting {
		return 0, limit.TooDeep("its values")
	}
	return length, nil
}

func (d *decoder) value(pick Pick, depth int) (python.Value, error) {
	if d.built++; d.built > limit.Values.Most {
		return python.Value{}, limit.Values.Check("it", d.built)
	}
	switch code := d.nextCode(); {
	case msgpcode.IsString(code):
		text, err := d.text()
		return python.NewStr(string(text)), err
	case msgpcode.IsBin(code):
		content, err := d.content()
		return python.Value{Kind: python.Bytes, Text: string(content)}, err
	case isMapping(code):
		return d.mapping(pick, depth)
	case isList(code):
		return d.list(depth)
	case msgpcode.IsExt(code):
		return d.extension(depth)
	default:
		return d.scalar(code)
	}
}

func (d *decoder) scalar(code byte) (python.Value, error) {
	const neverUsed = 0xc1
	switch code {
	case neverUsed:
		return python.Value{}, errors.New("it contains a byte that msgpack never uses")
	case msgpcode.Nil:
		return python.Value{}, d.library.DecodeNil()
	case msgpcode.False, msgpcode.True:
		truth, err := d.library.DecodeBool()
		return python.NewBool(truth), err
	case msgpcode.Float, msgpcode.Double:
		number, err := d.library.DecodeFloat64()
		return python.NewFloat(number), err
	case msgpcode.Uint64:
		number, err := d.library.DecodeUint64()
		return python.Value{Kind: python.Int, Text: strconv.FormatUint(number, 10)}, err
	}
	number, err := d.library.DecodeInt64()
	return python.Value{Kind: python.Int, Text: strconv.FormatInt(number, 10)}, err
}

func (d *decoder) list(depth int) (python.Value, error) {
	length, err := d.containerLength(d.library.DecodeArrayLen, depth)
	var items []python.Value // The length may be a lie that the bytes left do not yet show.
	for ; err == nil && length > 0; length-- {
		var item python.Value
		item, err = d.value(nil, depth+1)
		items = append(items, item)
	}
	return python.Value{Kind: python.List, Items: items}, err
}

func (d *decoder) mapping(pick Pick, depth int) (python.Value, error) {
	var dict python.DictBuilder
	length, err := d.containerLength(d.library.DecodeMapLen, depth)
	for ; err == nil && length > 0; length-- {
		err = d.pair(&dict, pick, depth+1)
	}
	return dict.Value(), err
}

// pair reads a key and its value, and adds them to dict if they are wanted.
func (d *decoder) pair(dict *python.DictBuilder, pick Pick, depth int) (err error) {
	var key python.Value
	var pickBelow Pick
	switch code := d.nextCode(); {
	case msgpcode.IsString(code) && pick != nil:
		name, err := d.text()
		if err != nil {
			return err
		}
		var wanted bool
		if pickBelow, wanted = pick[string(name)]; !wanted {
			return d.skip(depth)
		}
		key = python.NewStr(string(name))
	case isList(code) || isMapping(code):
		return errContainerKey
	default:
		if key, err = d.value(nil, depth); err != nil {
			return err
		}
	}
	item, err := d.value(pickBelow, depth)
	dict.Set(key, item)
	return err
}

// skip checks a value without building its strings, lists and mappings.
// The library's own Skip checks neither text nor depth.
func (d *decoder) skip(depth int) (err error) {
	var length int
	switch code := d.nextCode(); {
	case msgpcode.IsString(code):
		_, err = d.text()
	case isList(code):
		length, err = d.containerLength(d.library.DecodeArrayLen, depth)
		for ; err == nil && length > 0; length-- {
			err = d.skip(depth + 1)
		}
	case isMapping(code):
		length, err = d.containerLength(d.library.DecodeMapLen, depth)
		for ; err == nil && length > 0; length-- {
			if key := d.nextCode(); isList(key) || isMapping(key) {
				return errContainerKey
			}
			if err = d.skip(depth + 1); err == nil {
				err = d.skip(depth + 1)
			}
		}
	default:
		d.built-- // it is not kept
		_, err = d.value(nil, depth)
	}
	return err
}
