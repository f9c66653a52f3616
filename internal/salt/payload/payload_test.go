package payload

import (
	"bytes"
	"errors"
	"strconv"
	"strings"
	"testing"

	"github.com/vmihailenco/msgpack/v5"
	"pgregory.net/rapid"

	"github.com/nodetrust/nodetrust/internal/salt/python"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

func TestDecode(t *testing.T) {
	for data, want := range map[string]string{
		"\x93\xc0\xc2\xff":                          "[None, False, -1]",
		"\xca\x3d\xcc\xcc\xcd":                      "0.10000000149011612",
		"\xcf\xff\xff\xff\xff\xff\xff\xff\xff":      "18446744073709551615",
		"\x83\xa1a\x01\x02\x03\xa1a\x04":            "{'a': 4, 2: 3}",
		"\xdf\x00\x00\x00\x01\xc4\x01a\xdc\x00\x00": "{b'a': []}",
		"\xc7\x18\x4e20220902T10:30:00.000000":      "2022-09-02 10:30:00",
		"\xd6\x4f\x92\xa1X\xc0":                     "<Constant.X>",
		"\xd5\x01ab":                                "b'ab'",
		strings.Repeat("\x91", 99) + "\x90":         strings.Repeat("[", 100) + strings.Repeat("]", 100),
	} {
		if got, err := Decode([]byte(data), nil); err != nil || got.String() != want {
			t.Errorf("%q gives %s (%v), want %s", data, got, err, want)
		}
	}
}

func TestDamageIsFoundWhetherItIsWantedOrNot(t *testing.T) {
	for data, want := range map[string]string{
		"":                          "cut short",
		"\xdb\xff\xff\xff\xffa":     "cut short",
		"\xc6\xff\xff\xff\xffa":     "cut short",
		"\xdd\xff\xff\xff\xff\xc0":  "cut short",
		"\xdf\xff\xff\xff\xff\xc0":  "cut short",
		"\xc9\xff\xff\xff\xff\x01":  "cut short",
		"\xc0\xc0":                  "extra bytes",
		"\xc1":                      "never uses",
		"\x81\x90\xc0":              "as a key",
		"\xd4\x4ex":                 "time",
		"\xd4\x4f\x01":              "constant",
		"\xa1\xff":                  ErrNotUTF8.Error(),
		strings.Repeat("\x91", 1e6): limit.ErrExceeded.Error(),
	} {
		for _, pick := range []Pick{nil, {"other": nil}} {
			if _, err := Decode([]byte("\x81\xa1k"+data), pick); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%.20q with the pick %v gives %v, want %s", data, pick, err, want)
			}
		}
	}
}

func TestConstantsInsideConstantsAreBounded(t *testing.T) {
	data := []byte{0xc0}
	for range 200 {
		data = append([]byte{0xc8, byte(len(data) >> 8), byte(len(data)), constantType}, data...)
	}
	if _, err := Decode(data, nil); !errors.Is(err, limit.ErrExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestPickKeepsKeysThatAreNotText(t *testing.T) {
	got, err := Decode([]byte("\x82\xa1g\x83\xa1a\x01\xa1b\x02\x05\x03\xa1p\x04"), Pick{"g": {"b": nil}})
	if want := "{'g': {'b': 2, 5: 3}}"; err != nil || got.String() != want {
		t.Errorf("got %s (%v), want %s", got, err, want)
	}
}

// encodeSome writes a random value with the msgpack library, and returns what it should read as.
func encodeSome(t *rapid.T, e *msgpack.Encoder, depth int) (value python.Value, err error) {
	switch kind := rapid.IntRange(0, 6-min(depth, 2)).Draw(t, "kind"); kind {
	case 0:
		n := rapid.Int64().Draw(t, "int")
		return python.Value{Kind: python.Int, Text: strconv.FormatInt(n, 10)}, e.EncodeInt(n)
	case 1:
		f := rapid.Float64().Draw(t, "float")
		return python.NewFloat(f), e.EncodeFloat64(f)
	case 2, 3:
		s := strings.Repeat(rapid.StringN(1, 4, -1).Draw(t, "text"),
			rapid.SampledFrom([]int{0, 1, 40, 300, 66000}).Draw(t, "times"))
		if kind == 2 {
			return python.NewStr(s), e.EncodeString(s)
		}
		return python.Value{Kind: python.Bytes, Text: s}, e.EncodeBytes([]byte(s))
	case 4:
		return python.Value{}, e.EncodeNil()
	}
	size := rapid.SampledFrom([]int{0, 1, 2, 17}).Draw(t, "size")
	if value.Kind = python.List; depth == 0 {
		value.Kind, err = python.Dict, e.EncodeMapLen(size)
	} else {
		err = e.EncodeArrayLen(size)
	}
	for i := range size {
		if value.Kind == python.Dict {
			value.Keys, err = append(value.Keys, python.NewStr(strconv.Itoa(i))),
				errors.Join(err, e.EncodeString(strconv.Itoa(i)))
		}
		item, itemErr := encodeSome(t, e, depth+1)
		value.Items, err = append(value.Items, item), errors.Join(err, itemErr)
	}
	return value, err
}

func TestWhateverTheLibraryWritesIsRead(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var data bytes.Buffer
		want, encodeErr := encodeSome(t, msgpack.NewEncoder(&data), 0)
		if got, err := Decode(data.Bytes(), nil); errors.Join(encodeErr, err) != nil || !got.Equal(want) {
			t.Fatalf("got %.200s (%v, %v), want %.200s", got, encodeErr, err, want)
		}
		if _, err := Decode(data.Bytes()[:rapid.IntRange(0, data.Len()-1).Draw(t, "cut")], Pick{}); err == nil {
			t.Fatal("a document that is cut short is accepted")
		}
	})
}

func FuzzDecode(f *testing.F) {
	for _, seed := range []string{"\x82\xa1a\x93\x01\xcb12345678\xc4\x01x\xa1b\xd6\x4f\x92\xa1X\xc0",
		"\xdd\xff\xff\xff\xff", "\x81\xa1\xff\xc0"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		whole, err := Decode(data, nil)
		part, partErr := Decode(data, Pick{"a": nil})
		if (err == nil) != (partErr == nil) || !whole.Get("a").Equal(part.Get("a")) {
			t.Fatalf("all of it is %s (%v), but a part is %s (%v)", whole, err, part, partErr)
		}
		if err == nil {
			rest := bytes.NewReader(data)
			if err := msgpack.NewDecoder(rest).Skip(); err != nil || rest.Len() > 0 {
				t.Fatalf("the library leaves %d bytes (%v)", rest.Len(), err)
			}
		}
	})
}
