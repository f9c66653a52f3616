package doctor

import (
	"cmp"
	"hash/maphash"
	"strings"
	"sync"
	"time"

	"github.com/valyala/fastjson"
)

// object reads a JSON value. A key that is absent or null gives the zero value.
type object struct {
	value *fastjson.Value
	// damaged is set to a key whose value has the wrong type.
	damaged *string
	recent  *recentTexts
}

// recentTexts lets equal texts share their memory. Most of a report repeats itself, or the report before it.
type recentTexts [1024]string

var (
	recentTextsPool = sync.Pool{New: func() any { return new(recentTexts) }}
	recentTextsSeed = maphash.MakeSeed()
)

func (r *recentTexts) share(text []byte) string {
	slot := &r[maphash.Bytes(recentTextsSeed, text)%uint64(len(r))]
	if *slot != string(text) {
		*slot = string(text)
	}
	return *slot
}

func (o object) at(value *fastjson.Value) object { return object{value, o.damaged, o.recent} }

// get returns the value under a key or, without one, the value itself.
func (o object) get(want fastjson.Type, key ...string) *fastjson.Value {
	value := o.value.Get(key...)
	if value == nil || value.Type() == fastjson.TypeNull {
		return nil
	}
	if value.Type() != want {
		*o.damaged = cmp.Or(strings.Join(key, ""), "an item of a list")
		return nil
	}
	return value
}

func (o object) object(key string) object { return o.at(o.get(fastjson.TypeObject, key)) }

func (o object) text(key ...string) string {
	return o.recent.share(o.get(fastjson.TypeString, key...).GetStringBytes())
}

func (o object) texts(key string) []string {
	return each(o, key, func(item object) string { return item.text() })
}

func (o object) time(key string) (t time.Time) {
	if value := o.get(fastjson.TypeString, key); value != nil && t.UnmarshalText(value.GetStringBytes()) != nil {
		*o.damaged = key
	}
	return t
}

// each reads the items of the array under a key.
func each[T any](o object, key string, read func(object) T) []T {
	values := o.get(fastjson.TypeArray, key).GetArray()
	items := make([]T, len(values))
	for i, value := range values {
		items[i] = read(o.at(value))
	}
	return items
}
