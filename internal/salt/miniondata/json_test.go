package miniondata

import (
	"encoding/json"
	"testing"

	"github.com/nodetrust/nodetrust/internal/salt/payload"
)

// FuzzExportKeepsValues requires that whatever a cache file can hold prints the same after an export.
func FuzzExportKeepsValues(f *testing.F) {
	for _, seed := range []string{
		// 2.0 and 2, with the keys out of order
		"\x82\xa1b\xcb\x40\x00\x00\x00\x00\x00\x00\x00\xa1a\x02",
		// nan, -inf, 1.7e+38, True
		"\x94\xca\x7f\xc0\x00\x00\xca\xff\x80\x00\x00\xca\x7f\x00\x00\x00\xc3",
		// keys that are not text, bytes, a time
		"\x82\x01\xc4\x01\xff\xc0\xc7\x18\x4e20220902T10:30:00.000500",
		// a key like a tag, a constant, 2^64-1
		"\x81\xa6$bytes\xd6\x4f\x92\xa1X\xc0", "\xcf\xff\xff\xff\xff\xff\xff\xff\xff",
	} {
		if _, err := payload.Decode([]byte(seed), nil); err != nil {
			f.Fatalf("%q: %v", seed, err)
		}
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		want, err := payload.Decode(data, nil)
		if err != nil {
			return
		}
		encoded := EncodeValue(want)
		if got, err := DecodeValue(encoded, nil); err != nil || !json.Valid(encoded) || got.Repr() != want.Repr() {
			t.Fatalf("%s becomes %s, and then %s (%v)", want.Repr(), encoded, got.Repr(), err)
		}
		if got, err := DecodeValue(encoded, payload.Pick{"a": nil}); err != nil || !got.Get("a").Equal(want.Get("a")) {
			t.Fatalf("a part of %s is %s (%v)", encoded, got.Repr(), err)
		}
	})
}

func TestDecodeValueRefusesBadTags(t *testing.T) {
	for _, data := range []string{`{"$bytes":"!"}`, `{"$time":"noon"}`, `{"$float":"x"}`, `{"$pairs":[1]}`,
		`{"$pairs":[[],1]}`, `[{"$set":[]}]`} {
		if got, err := DecodeValue([]byte(data), nil); err == nil {
			t.Errorf("%s is read as %s", data, got)
		}
	}
}
