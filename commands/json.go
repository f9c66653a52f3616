package commands

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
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
// It makes at most one copy, since an export is large.
func escapeToASCII(data []byte) []byte {
	others := 0
	for _, b := range data {
		if b > '~' {
			others++
		}
	}
	if others == 0 {
		return data
	}
	ascii := make([]byte, 0, len(data)+others*len(`\u0000`))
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
