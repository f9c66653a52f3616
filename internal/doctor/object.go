package doctor

import (
	"cmp"
	"errors"
	"hash/maphash"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// This file reads JSON where it lies. A tree of a large report would take ten times the memory of its text.

// deepestJSON is far more than a report and its carrier need.
const deepestJSON = 300

// ParseJSON returns the one value that a text holds, and whether it is sound.
func ParseJSON(text string) (value gjson.Result, isSound bool) {
	mayBeTooDeep := strings.Count(text, "{")+strings.Count(text, "[") > deepestJSON
	if mayBeTooDeep && !isShallow(text) || !gjson.Valid(text) {
		return value, false
	}
	return gjson.Parse(text), true
}

func isShallow(text string) bool {
	var shape limit.JSON
	piece := make([]byte, 4096)
	for text != "" {
		n := copy(piece, text)
		if !shape.Follow(piece[:n], deepestJSON) {
			return false
		}
		text = text[n:]
	}
	return true
}

// CutJSON is ParseJSON for the object or array that a text starts with. It also returns what follows that.
func CutJSON(text string) (value gjson.Result, after string, isSound bool) {
	gjson.ForEachLine(text, func(first gjson.Result) bool {
		value = first
		return false
	})
	after = text[len(value.Raw):]
	value, isSound = ParseJSON(value.Raw)
	return value, after, isSound
}

// reading is the state of reading one report.
type reading struct {
	// damaged is set to a key whose value has the wrong type.
	damaged string
	recent  *recentTexts
	// room is what is left of mostListBytes.
	room int64
}

// mostListBytes bounds the memory of one report's lists. A real report reaches its limit in bytes first,
// but an item that is only "{}" takes fifty times the memory of its text.
const mostListBytes = 320 << 20

func (r *reading) err() error {
	switch {
	case r.room < 0:
		return errors.New("it has more values than a report can have")
	case r.damaged != "":
		return errors.New("the report is damaged at " + r.damaged)
	}
	return nil
}

// recentTexts lets equal texts share their memory. Most of a report repeats itself, or the report before it.
type recentTexts [4096]string

var (
	recentTextsPool = sync.Pool{New: func() any { return new(recentTexts) }}
	recentTextsSeed = maphash.MakeSeed()
)

func (r *recentTexts) share(text string) string {
	slot := &r[maphash.String(recentTextsSeed, text)%uint64(len(r))]
	if *slot != text {
		*slot = strings.Clone(text)
	}
	return *slot
}

// object reads a JSON value. A key that is absent or null gives the zero value.
type object struct {
	*reading
	raw string
	// members are the first of them, so that the text is not searched again for each key.
	members []member
}

type member struct{ key, raw string }

// mostMembers is more keys than any object of a report has.
const mostMembers = 32

func (r *reading) open(raw string) object { return object{reading: r}.reopen(raw) }

// reopen uses the object's memory for another value.
func (o object) reopen(raw string) object {
	o.raw, o.members = raw, o.members[:0]
	if value := gjson.Parse(raw); value.IsObject() {
		value.ForEachRaw(func(key, raw string) bool {
			o.members = append(o.members, member{key, raw})
			return len(o.members) < mostMembers
		})
	}
	return o
}

// member returns the JSON text under a key.
func (o object) member(key string) string {
	for _, m := range o.members {
		if m.key == key {
			return m.raw
		}
	}
	if len(o.members) < mostMembers {
		return ""
	}
	return gjson.Get(o.raw, key).Raw
}

// get returns the value under a key, if it has the type that starts with this bracket or quote.
func (o object) get(key string, start byte) gjson.Result { return o.expect(key, o.member(key), start) }

func (r *reading) expect(key, raw string, start byte) gjson.Result {
	switch {
	case raw == "" || raw == "null":
	case raw[0] != start:
		r.damaged = cmp.Or(key, "an item of a list")
	default:
		return gjson.Parse(raw)
	}
	return gjson.Result{}
}

func (o object) object(key string) object { return o.open(o.get(key, '{').Raw) }

func (o object) isTrue(key string) bool { return o.member(key) == "true" }

func (o object) text(key string) string { return o.recent.share(o.get(key, '"').Str) }

// asText is for an item of a list that is itself a text.
func (o object) asText() string { return o.recent.share(o.expect("", o.raw, '"').Str) }

func (o object) texts(key string) []string { return each(o, key, object.asText) }

func (o object) time(key string) (t time.Time) {
	if value := o.get(key, '"'); value.Exists() && t.UnmarshalText([]byte(value.Str)) != nil {
		o.damaged = key
	}
	return t
}

// each reads the items of the array under a key. It counts them first, so that the list has no room to spare.
func each[T any](o object, key string, read func(object) T) []T {
	array, count := o.get(key, '['), 0
	for range array.ValuesRaw() {
		count++
	}
	if o.room -= int64(count) * int64(reflect.TypeFor[T]().Size()); o.room < 0 {
		return nil
	}
	items, item := make([]T, 0, count), object{reading: o.reading}
	for raw := range array.ValuesRaw() {
		item = item.reopen(raw)
		items = append(items, read(item))
	}
	return items
}
