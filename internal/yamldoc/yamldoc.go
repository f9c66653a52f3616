// Package yamldoc parses YAML to a tree of nodes that is safe to walk: bounded in
// depth, and bounded in size even with every alias expanded.
package yamldoc

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/limit"
	"github.com/nodetrust/nodetrust/internal/text"
)

// maxAliased bounds the nodes that aliases may add to a document.
const maxAliased = 1_000_000

// Parse returns the top node of a single document, or nil for an empty one. Each
// alias is replaced by the node it names. Errors are invalid input, and start with name.
func Parse(name string, data []byte) (*yaml.Node, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(text.Decode(data)))
	var document, second yaml.Node
	err := decoder.Decode(&document)
	if errors.Is(err, io.EOF) {
		return nil, nil
	}
	if err == nil {
		if err = decoder.Decode(&second); err == nil {
			err = fmt.Errorf("line %d: a second document starts here", second.Line)
		}
	}
	switch {
	case strings.Contains(err.Error(), "exceeded max depth"):
		return nil, limit.TooDeep(name)
	case !errors.Is(err, io.EOF):
		return nil, finding.Invalidf("%s: %s", name, explain(err, data))
	}
	e := expander{name: name}
	if err := e.expand(&document, 0, false); err != nil {
		return nil, err
	}
	return document.Content[0], nil
}

type expander struct {
	name    string
	aliased int
	// seen holds the anchored nodes already walked: meeting one again is an alias.
	seen map[*yaml.Node]bool
}

func (e *expander) expand(node *yaml.Node, depth int, inAlias bool) error {
	if len(node.Content) > 0 && depth > limit.Nesting {
		return limit.TooDeep(e.name)
	}
	if node.Anchor != "" {
		if e.seen == nil {
			e.seen = map[*yaml.Node]bool{}
		}
		inAlias, e.seen[node] = inAlias || e.seen[node], true
	}
	if inAlias {
		if e.aliased++; e.aliased > maxAliased {
			return finding.Invalidf("%s: what its YAML aliases expand to is %w of %d values",
				e.name, limit.ErrExceeded, maxAliased)
		}
	}
	for i, child := range node.Content {
		if child.Kind == yaml.AliasNode {
			node.Content[i] = child.Alias
		}
		if err := e.expand(node.Content[i], depth+1, inAlias); err != nil {
			return err
		}
	}
	return nil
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
