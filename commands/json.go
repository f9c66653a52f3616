package commands

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"reflect"
	"slices"
	"strings"
	"unicode/utf16"
)

// encodeJSON writes one line of ASCII, which no console code page can garble.
func encodeJSON[T any](value T) ([]byte, error) {
	replaceNilWithEmpty(reflect.ValueOf(&value).Elem())
	var plain bytes.Buffer
	encoder := json.NewEncoder(&plain)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return nil, err
	}
	return escapeToASCII(plain.Bytes()), nil
}

// escapeToASCII spells the other characters of a JSON text as \u escapes.
func escapeToASCII(data []byte) []byte {
	if !slices.ContainsFunc(data, func(b byte) bool { return b > '~' }) {
		return data
	}
	ascii := make([]byte, 0, len(data))
	for _, r := range string(data) {
		if r <= '~' {
			ascii = append(ascii, byte(r))
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			ascii = fmt.Appendf(ascii, `\u%04x`, unit)
		}
	}
	return ascii
}

// asciiWriter is escapeToASCII for a stream in which no write ends within a character.
type asciiWriter struct{ out io.Writer }

func (w asciiWriter) Write(data []byte) (int, error) {
	_, err := w.out.Write(escapeToASCII(data))
	return len(data), err
}

// withLargeResult returns what writes a rendered report, with a large result in the place of its empty one.
// A report that was rendered as text is empty, and then the result stands alone on its line.
func withLargeResult(rendered []byte, writeResult func(io.Writer) error) func(io.Writer) error {
	const key = `"result":` // within a string its quotes would be escaped
	before, after := "", "\n"
	if head, tail, found := strings.Cut(string(rendered), key+"{}"); found {
		before, after = head+key, tail
	}
	return func(out io.Writer) error {
		buffered := bufio.NewWriterSize(out, 64<<10) // it keeps its first error, for Flush to return
		_, _ = buffered.WriteString(before)
		err := writeResult(asciiWriter{buffered})
		_, _ = buffered.WriteString(after)
		return cmp.Or(err, buffered.Flush())
	}
}

// writeJSON writes a value that is part of a larger one.
func writeJSON[T any](out io.Writer, value T) error { return startJSON(out, value).finish() }

// outline is the JSON of an object that is being written, and whose long lists were left empty.
type outline struct {
	out  io.Writer
	rest []byte
	err  error
}

func startJSON[T any](out io.Writer, value T) *outline {
	line, err := encodeJSON(value)
	return &outline{out, bytes.TrimSuffix(line, []byte("\n")), err}
}

// fillList writes up to the empty list under a key, and then its items. Take the keys in their order.
func fillList[T any](o *outline, key string, items iter.Seq[T], write func(io.Writer, T) error) {
	start := []byte(`"` + key + `":[`) // within a string its quotes would be escaped
	before, after, _ := bytes.Cut(o.rest, start)
	o.write(before)
	o.write(start)
	o.rest = after
	var separator []byte
	for item := range items {
		if o.write(separator); o.err != nil {
			return
		}
		o.err, separator = write(o.out, item), []byte(",")
	}
}

func (o *outline) write(data []byte) {
	if o.err == nil {
		_, o.err = o.out.Write(data)
	}
}

func (o *outline) finish() error {
	o.write(o.rest)
	return o.err
}

// replaceNilWithEmpty makes every nil slice and map in v empty, so that a script never meets null for a list.
func replaceNilWithEmpty(v reflect.Value) {
	switch v.Kind() {
	case reflect.Slice:
		if v.IsNil() && v.CanSet() {
			v.Set(reflect.MakeSlice(v.Type(), 0, 0))
		}
		for i := range v.Len() {
			replaceNilWithEmpty(v.Index(i))
		}
	case reflect.Map:
		if v.IsNil() && v.CanSet() {
			v.Set(reflect.MakeMap(v.Type()))
		}
	case reflect.Struct:
		for i := range v.NumField() {
			if field := v.Field(i); field.CanSet() || v.Type().Field(i).Anonymous {
				replaceNilWithEmpty(field)
			}
		}
	case reflect.Pointer:
		replaceNilWithEmpty(v.Elem())
	case reflect.Interface:
		if !v.IsNil() && v.CanSet() {
			settable := reflect.New(v.Elem().Type()).Elem()
			settable.Set(v.Elem())
			replaceNilWithEmpty(settable)
			v.Set(settable)
		}
	}
}
