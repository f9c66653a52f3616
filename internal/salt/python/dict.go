package python

import "slices"

// DictBuilder fills a Dict as Python does: a key that comes again keeps its place and takes the new value.
type DictBuilder struct {
	keys, items []Value
	// places is made only for a large Dict, where searching the keys would take quadratic time.
	places map[identity]int
}

// Set adds a pair. The key must be a scalar.
func (b *DictBuilder) Set(key, item Value) {
	const small = 16
	if b.places == nil && len(b.keys) >= small {
		b.places = make(map[identity]int, 2*small)
		for i, known := range b.keys {
			b.places[identity{known.Kind, known.Text}] = i
		}
	}
	at, found := b.places[identity{key.Kind, key.Text}]
	if b.places == nil {
		at = slices.IndexFunc(b.keys, key.Equal)
		found = at >= 0
	} else if !found {
		b.places[identity{key.Kind, key.Text}] = len(b.keys)
	}
	if found {
		b.items[at] = item
	} else {
		b.keys, b.items = append(b.keys, key), append(b.items, item)
	}
}

// Value returns the Dict.
func (b *DictBuilder) Value() Value { return Value{Kind: Dict, Keys: b.keys, Items: b.items} }
