package hocon

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// parser turns one file into nodes.
type parser struct {
	scanner
	*budget
	include Include
	// includedAt is the path of the object that includes this file, and inside that of the object being read.
	includedAt, inside []string
}

func (p *parser) document(path string, data []byte) (*node, error) {
	p.scanner = scanner{string(data), Position{path, 1}}
	if encoding := text.EncodingOf(data); encoding.IsUTF16() {
		return nil, p.fail(fmt.Sprintf("it is saved as %s, and must be UTF-8", encoding))
	}
	if err := p.spend(len(data) / bytesPerUnit); err != nil {
		return nil, err
	}
	if p.skipBlank(); !p.accept("{") {
		return p.object("")
	}
	root, err := p.object("}")
	if p.skipBlank(); err == nil && p.rest != "" {
		err = p.fail("there is more after the last closing brace")
	}
	return root, err
}

// sequence reads the members of an object or a list up to its closing bracket, which is empty for a whole file.
func (p *parser) sequence(closing string, member func() error) error {
	defer p.leave()
	if err := p.enter(); err != nil {
		return err
	}
	opened := p.at
	p.skipBlank()
	for isSeparated := true; ; {
		switch {
		case closing == "" && p.rest == "", closing != "" && p.accept(closing):
			return nil
		case p.rest == "":
			return &SyntaxError{opened, "the bracket that opens here has no closing " + closing}
		case !isSeparated:
			return p.fail("a comma or a closing bracket is missing or out of place, or a value needs double quotes")
		}
		if err := member(); err != nil {
			return err
		}
		if isSeparated = p.skipBlank(); p.accept(",") {
			isSeparated = true
			p.skipBlank()
		}
	}
}

func (p *parser) object(closing string) (*node, error) {
	object := newObject(p.at)
	return object, p.sequence(closing, func() error {
		read := p.field
		if ahead := p.scanner; ahead.unquoted() == "include" {
			p.scanner, read = ahead, p.included
		}
		member, err := read()
		if err == nil {
			object.absorb(member)
		}
		return err
	})
}

func (p *parser) list() (*node, error) {
	list := &node{kind: List, at: p.at}
	return list, p.sequence("]", func() error {
		item, err := p.value()
		list.items = append(list.items, item)
		return err
	})
}

// field reads one setting, and returns an object that holds only that.
func (p *parser) field() (*node, error) {
	at := p.at
	path, err := p.path()
	if err != nil {
		return nil, err
	}
	p.skipBlank()
	read, appends := p.value, p.accept("+=")
	if !appends && p.sees("{") {
		read = p.part // without a separator, nothing may be joined to the object
	} else if !appends && !p.accept(":") && !p.accept("=") {
		return nil, &SyntaxError{at, "a name is not followed by a colon, an equals sign or a brace"}
	}
	outside := p.inside
	defer func() { p.inside = outside }()
	if p.inside = slices.Concat(outside, path); len(p.inside) > limit.Nesting {
		return nil, limit.TooDeep(p.file)
	}
	p.skipBlank()
	value, err := read()
	if err != nil {
		return nil, err
	}
	if appends {
		earlier := &node{at: at, reference: &reference{path: p.inside, isOptional: true}}
		value = &node{at: at, parts: []*node{earlier, {kind: List, at: at, items: []*node{value}}}}
	}
	for _, name := range slices.Backward(path) {
		holder := newObject(at)
		holder.fields[name], value = value, holder
	}
	return value, nil
}

// value reads the parts that stand side by side on a line.
func (p *parser) value() (*node, error) {
	whole := &node{at: p.at}
	for gap := ""; ; gap = p.spaces() {
		part, err := p.part()
		switch {
		case err != nil:
			return nil, err
		case part.isAbsent() && len(whole.parts) == 0:
			return nil, p.fail("a value is missing, or needs double quotes")
		case part.isAbsent() && len(whole.parts) == 1:
			return whole.parts[0], nil
		case part.isAbsent():
			return whole, nil
		case gap != "":
			whole.parts = append(whole.parts, &node{kind: Scalar, at: p.at, text: gap, isBare: true})
		}
		whole.parts = append(whole.parts, part)
	}
}

func (p *parser) part() (*node, error) {
	part := &node{at: p.at}
	err := p.spend(1)
	switch {
	case err != nil:
	case p.accept("{"):
		return p.object("}")
	case p.accept("["):
		return p.list()
	case p.accept("${"):
		part.reference = &reference{isOptional: p.accept("?"), includedAt: p.includedAt}
		if part.reference.path, err = p.path(); err == nil && !p.accept("}") {
			err = p.fail("a substitution has no closing brace")
		}
	case p.sees(`"`):
		part.kind = Scalar
		part.text, err = p.quoted()
	default:
		if part.text = p.unquoted(); part.text == "null" {
			part.kind = Null
		} else if part.text != "" {
			part.kind, part.isBare = Scalar, true
		}
	}
	return part, err
}

// included reads what follows the word include, and returns the object in the file that it names.
func (p *parser) included() (*node, error) {
	var wrappers []string
	for _, wrapper := range []string{"required(", "file(", "url(", "classpath("} {
		if p.skipBlank(); p.accept(wrapper) {
			wrappers = append(wrappers, wrapper)
		}
	}
	has := func(wrapper string) bool { return slices.Contains(wrappers, wrapper) }
	if p.skipBlank(); !p.sees(`"`) {
		return nil, p.fail("include is not followed by a name in double quotes")
	}
	name, err := p.quoted()
	if err != nil {
		return nil, err
	}
	for range wrappers {
		if p.skipBlank(); !p.accept(")") {
			return nil, p.fail("an include has no closing parenthesis")
		}
	}
	// Inside file(), a relative name starts from the working directory of the program.
	needsWorkingDir := has("file(") && !strings.HasPrefix(name, "/")
	if needsWorkingDir || has("url(") || has("classpath(") || strings.Contains(name, ":/") {
		return nil, fmt.Errorf("%s: %w", p.at, ErrNotFollowed)
	}
	path, data, err := p.include(p.at.File, name)
	switch isAbsent := errors.Is(err, fs.ErrNotExist); {
	case isAbsent && has("required("):
		return nil, p.fail("the file that it requires does not exist")
	case isAbsent:
		return newObject(p.at), p.spend(1)
	case err != nil:
		return nil, fmt.Errorf("%s: %w", p.at, err)
	}
	inner := &parser{budget: p.budget, include: p.include, includedAt: p.inside, inside: p.inside}
	return inner.document(path, data)
}
