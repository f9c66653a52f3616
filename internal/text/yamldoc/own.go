package yamldoc

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/nodetrust/nodetrust/internal/text"
)

// ParseOwn is Parse for a file in one of nodetrust's own formats. Those are defined by
// what yaml.v3 reads, so that a file which one release took means the same in the next.
func ParseOwn(name string, data []byte) (*yaml.Node, error) {
	decoded := text.Decode(data)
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
	problem := syntaxError{cause: strings.TrimPrefix(err.Error(), "yaml: ")}
	if _, err := fmt.Sscanf(problem.cause, "line %d:", &problem.line); err == nil {
		_, problem.cause, _ = strings.Cut(problem.cause, ": ")
	}
	return nil, problem.explain(name, data)
}
