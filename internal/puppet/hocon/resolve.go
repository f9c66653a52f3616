package hocon

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// node is a value as it is written. One that has a reference, parts or layers has no kind until it is evaluated.
type node struct {
	kind   Kind
	at     Position
	text   string
	isBare bool
	items  []*node
	fields map[string]*node

	reference *reference
	// parts stand side by side, and are joined.
	parts []*node
	// layers are the values that one setting is given, in order.
	layers []*node

	// evaluated is the result once it is known, and isBusy is set while it is worked out.
	evaluated *node
	isBusy    bool
	// earlier is what the layers so far amount to, which is what a setting that names itself means.
	earlier *node
}

// reference is a substitution: ${path}, or ${?path} if it is optional.
type reference struct {
	path, includedAt []string
	isOptional       bool
}

func newObject(at Position) *node { return &node{kind: Object, at: at, fields: map[string]*node{}} }

func (n *node) isPending() bool { return n.reference != nil || n.parts != nil || n.layers != nil }

func (n *node) isAbsent() bool { return n.kind == Absent && !n.isPending() }

// absorb lays the fields of an object that was just parsed over those of n.
func (n *node) absorb(later *node) {
	for name, value := range later.fields {
		switch old := n.fields[name]; {
		case old == nil:
			n.fields[name] = value
		case old.kind == Object && value.kind == Object:
			old.absorb(value)
		case !value.isPending() && value.kind != Object:
			n.fields[name] = value
		case old.layers != nil:
			old.layers = append(old.layers, value)
		default:
			n.fields[name] = &node{at: value.at, layers: []*node{old, value}}
		}
	}
}

// overlay is absorb for evaluated objects, which other settings may share and which so stay unchanged.
func overlay(earlier, later *node) *node {
	merged := &node{kind: Object, at: later.at, fields: maps.Clone(earlier.fields)}
	for name, value := range later.fields {
		if old := merged.fields[name]; old != nil && old != value {
			value = &node{at: value.at, layers: []*node{old, value}}
		}
		merged.fields[name] = value
	}
	return merged
}

// resolver fills in the substitutions of one file.
type resolver struct {
	*budget
	root *node
}

// value evaluates a node and all that is below it.
func (r *resolver) value(written *node) (Value, error) {
	defer r.leave()
	if err := r.enter(); err != nil {
		return Value{}, err
	}
	n, err := r.evaluate(written)
	if err != nil {
		return Value{}, err
	}
	value := Value{Kind: n.kind, Text: n.text, Origin: written.at, IsBare: n.isBare}
	for _, item := range n.items {
		if resolved, err := r.value(item); err != nil {
			return Value{}, err
		} else if resolved.Kind != Absent {
			value.Items = append(value.Items, resolved)
		}
	}
	if n.kind == Object {
		value.Fields = map[string]Value{}
	}
	for _, name := range slices.Sorted(maps.Keys(n.fields)) {
		if resolved, err := r.value(n.fields[name]); err != nil {
			return Value{}, err
		} else if resolved.Kind != Absent {
			value.Fields[name] = resolved
		}
	}
	return value, nil
}

// evaluate gives a node its kind. What is below it stays as written, so that its fields can name each other.
func (r *resolver) evaluate(n *node) (result *node, err error) {
	switch {
	case !n.isPending():
		return n, nil
	case n.evaluated != nil:
		return n.evaluated, nil
	case n.isBusy && n.earlier != nil:
		return n.earlier, nil
	case n.isBusy:
		return &node{isBusy: true}, nil // absent, and marked as the end of a circle
	}
	defer r.leave()
	if err := r.enter(); err != nil {
		return nil, err
	}
	n.isBusy = true
	switch {
	case n.reference != nil:
		result, err = r.substitute(n)
	case n.parts != nil:
		result, err = r.join(n)
	default:
		result, err = r.stack(n)
	}
	n.isBusy, n.evaluated = false, result
	return result, err
}

func (r *resolver) lookUp(path []string) (n *node, err error) {
	n = r.root
	for _, name := range path {
		if n.kind == FromEnvironment {
			break
		}
		if n = n.fields[name]; n == nil {
			return &node{}, nil
		}
		if n, err = r.evaluate(n); err != nil {
			return nil, err
		}
	}
	return n, nil
}

func (r *resolver) substitute(n *node) (*node, error) {
	ref := n.reference
	found, err := r.lookUp(slices.Concat(ref.includedAt, ref.path))
	if err == nil && found.isAbsent() && len(ref.includedAt) > 0 {
		found, err = r.lookUp(ref.path)
	}
	switch {
	case err != nil || !found.isAbsent():
		return found, err
	case len(ref.path) == 1 && !found.isBusy: // the name of a variable has no dot
		return &node{kind: FromEnvironment, at: n.at}, nil
	case ref.isOptional:
		return &node{}, nil
	}
	return nil, &SyntaxError{n.at, "a substitution names itself, or a setting that this file does not have"}
}

func (r *resolver) stack(n *node) (*node, error) {
	for _, layer := range n.layers {
		switch later, err := r.evaluate(layer); {
		case err != nil:
			return nil, err
		case later.isAbsent():
		case later.kind == Object && n.earlier != nil && n.earlier.kind == Object:
			n.earlier = overlay(n.earlier, later)
			if err := r.spend(len(n.earlier.fields)); err != nil {
				return nil, err
			}
		default:
			n.earlier = later
		}
	}
	return cmp.Or(n.earlier, &node{}), nil
}

func (r *resolver) join(n *node) (*node, error) {
	whole := &node{}
	var text strings.Builder
	isText := func(n *node) bool { return n.kind == Scalar || n.kind == Null }
	for _, written := range n.parts {
		part, err := r.evaluate(written)
		switch {
		case err != nil:
			return nil, err
		case part.isAbsent():
		case part.kind == FromEnvironment:
			return part, nil
		case isText(part) && (whole.isAbsent() || isText(whole)):
			whole = &node{kind: Scalar, at: n.at}
			text.WriteString(part.text)
		case whole.isAbsent():
			whole = part
		case part.isBare: // the real library drops bare text after a list or an object
		case whole.kind == Object && part.kind == Object:
			whole = overlay(whole, part)
		case whole.kind == List && part.kind == List:
			whole = &node{kind: List, at: n.at, items: slices.Concat(whole.items, part.items)}
		default:
			return nil, &SyntaxError{n.at, "text, a list and an object cannot be joined; a comma may be missing"}
		}
		if err := r.spend(len(part.text)/bytesPerUnit + len(whole.items) + len(whole.fields)); err != nil {
			return nil, err
		}
	}
	if isText(whole) {
		whole.text = text.String()
	}
	return whole, nil
}
