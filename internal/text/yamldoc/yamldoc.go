// Package yamldoc parses YAML to a tree of nodes that is safe to walk: bounded in
// depth, and bounded in size even with every alias expanded.
package yamldoc

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"regexp"

	"go.yaml.in/yaml/v4"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// maxAliased bounds the nodes that aliases may add to a document.
const maxAliased = 1_000_000

// version12 finds a %YAML 1.2 directive in front of a document.
var version12 = regexp.MustCompile(`\A((?:(?:[ \t]*#|%TAG)[^\r\n]*|\s)*%YAML[ \t]+1\.)2`)

// Parse reads another tool's file as libyaml does, which Salt and Ruby use. It returns the top node of
// a single document, or nil for an empty one. Each alias is replaced by the node it names.
// Errors are invalid input, and start with name.
func Parse(name string, data []byte) (*yaml.Node, error) {
	decoded := asLibYAMLReads(text.Decode(data))
	if err := checkSize(name, decoded); err != nil {
		return nil, err
	}
	decoder := yaml.NewDecoder(bytes.NewReader(decoded))
	var document, second yaml.Node
	err := decoder.Decode(&document)
	if errors.Is(err, io.EOF) {
		return nil, nil
	}
	if err == nil {
		if err = decoder.Decode(&second); errors.Is(err, io.EOF) {
			return expand(name, &document, func(n *yaml.Node) ([]*yaml.Node, *yaml.Node) { return n.Content, n.Alias })
		} else if err == nil {
			return nil, syntaxError{second.Line, secondDocument}.explain(name, data)
		}
	}
	problem := syntaxError{cause: err.Error()}
	if failure, ok := errors.AsType[*yaml.LoadError](err); ok {
		problem = syntaxError{failure.Mark.Line, failure.Message}
		if failure.Mark.Line > len(text.Lines(data)) { // what was left open says more than the end of the file
			problem.line = cmp.Or(failure.ContextMark.Line, problem.line)
		}
	}
	return nil, problem.explain(name, data)
}

// asLibYAMLReads makes up for two differences: libyaml takes %YAML 1.2 for 1.1, and it counts
// a byte order mark that is not the first thing in the file, but starts a line, as one column of indentation.
func asLibYAMLReads(data []byte) []byte {
	if bytes.Contains(data, []byte("%YAML")) {
		data = version12.ReplaceAll(data, []byte("${1}1"))
	}
	if bytes.HasPrefix(data, []byte(text.BOM)) { // text.Decode has taken the first one away
		data = append([]byte(" "), data[len(text.BOM):]...)
	}
	for _, lineEnd := range []string{"\n", "\r"} {
		if marked := []byte(lineEnd + text.BOM); bytes.Contains(data, marked) {
			data = bytes.ReplaceAll(data, marked, []byte(lineEnd+" "))
		}
	}
	return data
}

// expand replaces each alias by the node that it names, and returns the document's top node.
// parts gives a node's children, and what it names if it is an alias.
func expand[Node any](name string, document *Node, parts func(*Node) (children []*Node, named *Node)) (*Node, error) {
	aliased := 0
	var walk func(node *Node, depth int, inAlias bool) error
	walk = func(node *Node, depth int, inAlias bool) error {
		children, _ := parts(node)
		if len(children) > 0 && depth > limit.Nesting {
			return limit.TooDeep(name)
		}
		if inAlias {
			if aliased++; aliased > maxAliased {
				return finding.Invalidf("%s: what its YAML aliases expand to is %w of %d values",
					name, limit.ErrExceeded, maxAliased)
			}
		}
		for i, child := range children {
			_, named := parts(child)
			children[i] = cmp.Or(named, child)
			if err := walk(children[i], depth+1, inAlias || named != nil); err != nil {
				return err
			}
		}
		return nil
	}
	if err := walk(document, 0, false); err != nil {
		return nil, err
	}
	top, _ := parts(document)
	return top[0], nil
}

// Get returns the value of a mapping's key, or nil. A nil node has no keys.
func Get(mapping *yaml.Node, key string) *yaml.Node {
	if mapping == nil || mapping.Kind != yaml.MappingNode {
		return nil
	}
	var value *yaml.Node
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			value = mapping.Content[i+1] // the last of two wins, as in Ruby
		}
	}
	return value
}

// Text returns a scalar as it is written, and "" for null, nil or anything else.
func Text(node *yaml.Node) string {
	if node == nil || node.Kind != yaml.ScalarNode || node.ShortTag() == "!!null" {
		return ""
	}
	return node.Value
}
