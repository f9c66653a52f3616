package python

// DictBuilder fills a Dict as Python does: a key that comes again keeps its place and takes the new value.
type DictBuilder struct {
	keys, items []Value
	// places holds the index of each key, since searching the keys would take quadratic time.
	places map[identity]int
}

// Set adds a pair. The key must be a scalar.
func (b *DictBuilder) Set(key, item Value) {
	if at, isKnown := b.places[identity{key.Kind, key.Text}]; isKnown {
		b.items[at] = item
		return
	}
	if b.places == nil {
		b.places = map[identity]int{}
	}
	b.places[identity{key.Kind, key.Text}] = len(b.keys)
	b.keys, b.items = append(b.keys, key), append(b.items, item)
}

// Value returns the Dict.
func (b *DictBuilder) Value() Value { return Value{Kind: Dict, Keys: b.keys, Items: b.items} }
