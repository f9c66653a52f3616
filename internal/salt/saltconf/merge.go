package saltconf

import (
	"slices"

	"github.com/nodetrust/nodetrust/internal/salt/python"
)

// merge returns one mapping with the keys of all. resolve gets the values of a key that several have, in their order.
// All are merged in one pass, since a thousand files may each add to the same mapping.
func merge(resolve func(values []python.Value) python.Value, mappings ...python.Value) python.Value {
	merged := python.Value{Kind: python.Dict, Origin: mappings[0].Origin}
	mappings = slices.DeleteFunc(slices.Clone(mappings), func(m python.Value) bool { return len(m.Keys) == 0 })
	if len(mappings) == 1 {
		merged.Keys, merged.Items = slices.Clip(mappings[0].Keys), slices.Clip(mappings[0].Items)
		return merged
	}
	place, rivals := map[string]int{}, map[int][]python.Value{}
	for _, mapping := range mappings {
		for i, key := range mapping.Keys {
			at, isKnown := place[key.Repr()]
			switch {
			case !isKnown:
				place[key.Repr()] = len(merged.Keys)
				merged.Keys, merged.Items = append(merged.Keys, key), append(merged.Items, mapping.Items[i])
			case rivals[at] == nil:
				rivals[at] = []python.Value{merged.Items[at], mapping.Items[i]}
			default:
				rivals[at] = append(rivals[at], mapping.Items[i])
			}
		}
	}
	for at, values := range rivals {
		merged.Items[at] = resolve(values)
	}
	return merged
}

func replace(values []python.Value) python.Value { return values[len(values)-1] }

// combine is how included files meet each other: mappings merge, and lists gain what they lack.
// A value of another type than the one before it replaces all that came before.
func combine(values []python.Value) python.Value {
	last, first := replace(values), len(values)-1
	for first > 0 && values[first-1].Kind == last.Kind {
		first--
	}
	switch last.Kind {
	case python.Dict:
		return merge(combine, values[first:]...)
	case python.List:
		return extend(values[first:])
	}
	return last
}

// extend adds to the first list what each later one has and those before it lack.
func extend(lists []python.Value) python.Value {
	whole := python.Value{Kind: python.List, Origin: lists[0].Origin}
	firstList := map[string]int{}
	for i, list := range lists {
		for _, item := range list.Items {
			if first, isKnown := firstList[item.Repr()]; !isKnown || first == i {
				firstList[item.Repr()], whole.Items = i, append(whole.Items, item)
			}
		}
	}
	return whole
}
