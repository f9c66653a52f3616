package python

import (
	"encoding/base64"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/text/yamldoc"
)

// LoadYAML reads a document as Salt's loader does: the types of YAML 1.1, except that
// dates stay text and leading zeros are dropped. A key that stands twice is an error.
func LoadYAML(file string, data []byte) (Value, error) {
	node, err := yamldoc.Parse(file, data)
	if node == nil {
		return Value{}, err
	}
	return fromNode(file, node)
}

func invalidAt(file string, node *yaml.Node, format string, args ...any) error {
	return finding.Invalidf("%s: line %d: %s", file, node.Line, fmt.Sprintf(format, args...))
}

func fromNode(file string, node *yaml.Node) (value Value, err error) {
	switch node.Kind {
	case yaml.MappingNode:
		value, err = fromMapping(file, node)
	case yaml.SequenceNode:
		value = Value{Kind: List, Items: make([]Value, len(node.Content))}
		for i := 0; i < len(node.Content) && err == nil; i++ {
			value.Items[i], err = fromNode(file, node.Content[i])
		}
	default:
		value, err = fromScalar(file, node)
	}
	value.Origin = &Origin{File: file, Line: node.Line}
	return value, err
}

// identity tells scalar keys apart.
type identity struct {
	kind Kind
	text string
}

func fromMapping(file string, node *yaml.Node) (Value, error) {
	own := Value{Kind: Dict}
	var merged []Value
	lines := map[identity]int{}
	for i := 0; i+1 < len(node.Content); i += 2 {
		keyNode := node.Content[i]
		key, err := fromNode(file, keyNode)
		if err != nil {
			return Value{}, err
		}
		item, err := fromNode(file, node.Content[i+1])
		if err != nil {
			return Value{}, err
		}
		switch first, repeated := lines[identity{key.Kind, key.Text}]; {
		case keyNode.ShortTag() == "!!merge":
			merged = append(merged, item.Members()...)
		case key.Kind == List || key.Kind == Dict:
			return Value{}, invalidAt(file, keyNode, "a list or mapping cannot be a key")
		case repeated:
			return Value{}, invalidAt(file, keyNode, "the key %s stands twice, first on line %d", key.Repr(), first)
		default:
			lines[identity{key.Kind, key.Text}] = keyNode.Line
			own.Keys, own.Items = append(own.Keys, key), append(own.Items, item)
		}
	}
	for _, base := range merged {
		if base.Kind != Dict {
			return Value{}, invalidAt(file, node, "only a mapping can be merged with <<")
		}
		for i, key := range base.Keys {
			if _, overridden := lines[identity{key.Kind, key.Text}]; !overridden {
				lines[identity{key.Kind, key.Text}] = node.Line
				own.Keys, own.Items = append(own.Keys, key), append(own.Items, base.Items[i])
			}
		}
	}
	return own, nil
}

func fromScalar(file string, node *yaml.Node) (Value, error) {
	if node.Style&yaml.TaggedStyle == 0 {
		if node.Style != 0 {
			return NewStr(node.Value), nil
		}
		return Scalar(node.Value), nil
	}
	switch node.ShortTag() {
	case "!!str", "!!timestamp", "!!python/unicode":
		return NewStr(node.Value), nil
	case "!!int", "!!float", "!!bool", "!!null":
		return Scalar(node.Value), nil
	case "!!binary":
		if data, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(node.Value), "")); err == nil {
			return Value{Kind: Bytes, Text: string(data)}, nil
		}
	}
	// The tag is not shown: it may be a password that starts with "!".
	return Value{}, invalidAt(file, node,
		"Salt cannot load a value with this tag; put text that starts with ! in quotes")
}

var (
	intPattern   = regexp.MustCompile(`^[-+]?(0b[01_]+|0x[0-9a-fA-F_]+|0[0-7_]*|[1-9][0-9_]*(:[0-5]?[0-9])*)$`)
	floatPattern = regexp.MustCompile(`^(([-+]?[0-9][0-9_]*\.[0-9_]*|\.[0-9][0-9_]*)([eE][-+][0-9]+)?|` +
		`[-+]?[0-9][0-9_]*(:[0-5]?[0-9])+\.[0-9_]*)$`)
)

// Scalar gives an unquoted YAML scalar its type.
func Scalar(s string) Value {
	const longestNumber = 4300 // Python's own bound on digits
	switch s {
	case "", "~", "null", "Null", "NULL":
		return Value{}
	case "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON":
		return NewBool(true)
	case "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF":
		return NewBool(false)
	case ".inf", ".Inf", ".INF", "+.inf", "+.Inf", "+.INF":
		return NewFloat(math.Inf(1))
	case "-.inf", "-.Inf", "-.INF":
		return NewFloat(math.Inf(-1))
	case ".nan", ".NaN", ".NAN":
		return NewFloat(math.NaN())
	}
	switch {
	case len(s) > longestNumber || !strings.ContainsAny(s[:1], "0123456789+-."):
	case intPattern.MatchString(s):
		return integer(s)
	case floatPattern.MatchString(s):
		return float(strings.ReplaceAll(s, "_", ""))
	}
	return NewStr(s)
}

func integer(written string) Value {
	s := strings.ReplaceAll(written, "_", "")
	digits := strings.TrimLeft(s, "+-")
	base := 0
	if digits == s && !strings.ContainsAny(s, "bx") {
		base = 10 // Salt drops leading zeros, so 010 is ten; after a sign it is still octal
	}
	total := new(big.Int)
	for part := range strings.SplitSeq(digits, ":") {
		if strings.Contains(s, ":") {
			base = 10
		}
		n, ok := new(big.Int).SetString(part, base)
		if !ok {
			return NewStr(written)
		}
		total.Add(total.Mul(total, big.NewInt(60)), n)
	}
	if s[0] == '-' {
		total.Neg(total)
	}
	return Value{Kind: Int, Text: total.String()}
}

func float(s string) Value {
	var total float64
	for part := range strings.SplitSeq(strings.TrimLeft(s, "+-"), ":") {
		n, _ := strconv.ParseFloat(part, 64) // too large is infinity, in Python too
		total = total*60 + n
	}
	if s[0] == '-' {
		total = -total
	}
	return NewFloat(total)
}
