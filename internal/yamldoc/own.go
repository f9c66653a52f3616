package yamldoc

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v4"
	yamlv3 "gopkg.in/yaml.v3"

	"github.com/nodetrust/nodetrust/internal/text"
)

// ParseOwn is Parse for a file in one of nodetrust's own formats. Those are defined by
// what yaml.v3 reads, so that a file which one release took means the same in the next.
func ParseOwn(name string, data []byte) (*yaml.Node, error) {
	decoded := text.Decode(data)
	if err := checkSize(name, decoded); err != nil {
		return nil, err
	}
	decoder := yamlv3.NewDecoder(bytes.NewReader(decoded))
	var document, second yamlv3.Node
	err := decoder.Decode(&document)
	if errors.Is(err, io.EOF) {
		return nil, nil
	}
	if err == nil {
		if err = decoder.Decode(&second); errors.Is(err, io.EOF) {
			return expand(name, fromV3(&document, map[*yamlv3.Node]*yaml.Node{}))
		} else if err == nil {
			return nil, secondDocument(name, second.Line, data)
		}
	}
	problem := syntaxError{cause: strings.TrimPrefix(err.Error(), "yaml: ")}
	if _, err := fmt.Sscanf(problem.cause, "line %d:", &problem.line); err == nil {
		_, problem.cause, _ = strings.Cut(problem.cause, ": ")
	}
	return nil, problem.explain(name, data)
}

func fromV3(node *yamlv3.Node, converted map[*yamlv3.Node]*yaml.Node) *yaml.Node {
	if node == nil || converted[node] != nil {
		return converted[node]
	}
	twin := &yaml.Node{
		Kind: yaml.Kind(node.Kind), Style: yaml.Style(node.Style), Tag: node.Tag, Value: node.Value,
		Anchor: node.Anchor, Line: node.Line, Column: node.Column,
	}
	converted[node] = twin
	twin.Alias = fromV3(node.Alias, converted)
	for _, child := range node.Content {
		twin.Content = append(twin.Content, fromV3(child, converted))
	}
	return twin
}
