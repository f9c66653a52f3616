package fleet

import (
	"cmp"
	"strings"
	"time"

	"github.com/valyala/fastjson"
)

// object reads a JSON value. A key that is absent or null gives the zero value.
type object struct {
	value *fastjson.Value
	// damaged is set to a key whose value has the wrong type.
	damaged *string
}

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

func (o object) object(key string) object { return object{o.get(fastjson.TypeObject, key), o.damaged} }

func (o object) text(key ...string) string {
	return string(o.get(fastjson.TypeString, key...).GetStringBytes())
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
		items[i] = read(object{value, o.damaged})
	}
	return items
}
