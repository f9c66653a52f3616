package miniondata

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodetrust/nodetrust/internal/salt/payload"
	"github.com/nodetrust/nodetrust/internal/salt/python"
)

// Salt matches against the text that Python prints for a value, so an export must keep the
// types and the order of keys. What JSON cannot say is an object with one of these keys.
const (
	bytesTag  = "$bytes"  // base64
	timeTag   = "$time"   // 2022-09-02 10:30:00
	floatTag  = "$float"  // nan, inf or -inf
	objectTag = "$object" // what Python prints
	pairsTag  = "$pairs"  // key, value, key, value: a mapping with keys that are not plain text
)

// EncodeValue writes a value as JSON that DecodeValue turns back into it.
func EncodeValue(value python.Value) json.RawMessage { return appendValue(nil, value) }

func appendText(out []byte, s string) []byte {
	if !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' }) {
		return append(append(append(out, '"'), s...), '"')
	}
	quoted, _ := json.Marshal(s) // a string always can be
	return append(out, quoted...)
}

func appendTagged(out []byte, tag string, content python.Value) []byte {
	return append(appendValue(append(appendText(append(out, '{'), tag), ':'), content), '}')
}

func appendValue(out []byte, v python.Value) []byte {
	switch v.Kind {
	case python.None:
		return append(out, "null"...)
	case python.Str:
		return appendText(out, v.Text)
	case python.Bytes:
		return appendTagged(out, bytesTag, python.NewStr(base64.StdEncoding.EncodeToString([]byte(v.Text))))
	case python.Time:
		return appendTagged(out, timeTag, python.NewStr(v.Text))
	case python.Object:
		return appendTagged(out, objectTag, python.NewStr(v.Text))
	case python.List:
		return appendMembers(out, v, "[]")
	case python.Dict:
		if !slices.ContainsFunc(v.Keys, isNoPlainKey) {
			return appendMembers(out, v, "{}")
		}
		pairs := python.Value{Kind: python.List}
		for i, key := range v.Keys {
			pairs.Items = append(pairs.Items, key, v.Items[i])
		}
		return appendTagged(out, pairsTag, pairs)
	}
	if v.Kind == python.Float && strings.Contains(v.Text, "n") {
		return appendTagged(out, floatTag, python.NewStr(v.Text))
	}
	return append(out, strings.ToLower(v.Text)...)
}

func isNoPlainKey(key python.Value) bool {
	return key.Kind != python.Str || strings.HasPrefix(key.Text, "$")
}

func appendMembers(out []byte, v python.Value, brackets string) []byte {
	out = append(out, brackets[0])
	for i, item := range v.Items {
		if i > 0 {
			out = append(out, ',')
		}
		if v.Kind == python.Dict {
			out = append(appendText(out, v.Keys[i].Text), ':')
		}
		out = appendValue(out, item)
	}
	return append(out, brackets[1])
}

// DecodeValue reads what EncodeValue wrote, as far as pick wants it. Nothing at all is None.
// The caller has bounded the depth of the JSON.
func DecodeValue(data json.RawMessage, pick payload.Pick) (python.Value, error) {
	if len(data) == 0 {
		return python.Value{}, nil
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return readValue(decoder, pick)
}

func readValue(decoder *json.Decoder, pick payload.Pick) (python.Value, error) {
	token, err := decoder.Token()
	switch token := token.(type) {
	case bool:
		return python.NewBool(token), nil
	case string:
		return python.NewStr(token), nil
	case json.Number:
		if !strings.ContainsAny(string(token), ".eE") {
			return python.Value{Kind: python.Int, Text: string(token)}, nil
		}
		f, _ := token.Float64() // too large is infinity, in Python too
		return python.NewFloat(f), nil
	case json.Delim:
		if token == '[' {
			return readList(decoder)
		}
		return readObject(decoder, pick)
	}
	return python.Value{}, err
}

func readList(decoder *json.Decoder) (python.Value, error) {
	list := python.Value{Kind: python.List}
	for decoder.More() {
		item, err := readValue(decoder, nil)
		if err != nil {
			return list, err
		}
		list.Items = append(list.Items, item)
	}
	_, err := decoder.Token()
	return list, err
}

func readObject(decoder *json.Decoder, pick payload.Pick) (python.Value, error) {
	var builder python.DictBuilder
	for decoder.More() {
		key, err := readValue(decoder, nil)
		if below, wanted := pick[key.Text]; err == nil && (wanted || pick == nil || strings.HasPrefix(key.Text, "$")) {
			var item python.Value
			item, err = readValue(decoder, below)
			builder.Set(key, item)
		} else if err == nil {
			err = decoder.Decode(new(json.RawMessage))
		}
		if err != nil {
			return python.Value{}, err
		}
	}
	_, err := decoder.Token()
	dict := builder.Value()
	if err == nil && len(dict.Keys) == 1 && strings.HasPrefix(dict.Keys[0].Text, "$") {
		return untag(dict.Keys[0].Text, dict.Items[0])
	}
	return dict, err
}

func untag(tag string, content python.Value) (python.Value, error) {
	switch tag {
	case bytesTag:
		if data, err := base64.StdEncoding.DecodeString(content.Text); err == nil {
			return python.Value{Kind: python.Bytes, Text: string(data)}, nil
		}
	case timeTag:
		if t, err := time.Parse(time.DateTime, content.Text); err == nil {
			return python.NewTime(t.Truncate(time.Microsecond)), nil
		}
	case floatTag:
		asYAML := strings.NewReplacer("nan", ".nan", "inf", ".inf").Replace(content.Text)
		if f := python.Scalar(asYAML); f.Kind == python.Float {
			return f, nil
		}
	case objectTag:
		return python.Value{Kind: python.Object, Text: content.Text}, nil
	case pairsTag:
		return fromPairs(content.Items)
	}
	return python.Value{}, fmt.Errorf("it contains a %s value that cannot be read", tag)
}

func fromPairs(items []python.Value) (python.Value, error) {
	var dict python.DictBuilder
	for ; len(items) > 0; items = items[2:] {
		if len(items) == 1 || items[0].Kind == python.List || items[0].Kind == python.Dict {
			return python.Value{}, errors.New("it contains " + pairsTag + " that are not keys and values")
		}
		dict.Set(items[0], items[1])
	}
	return dict.Value(), nil
}
