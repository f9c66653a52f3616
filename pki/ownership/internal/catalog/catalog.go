// Package catalog reads a Puppet catalog. A cached one holds Sensitive values in
// the clear, so no error from here quotes any of its content.
package catalog

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// Catalog is the resources of one node, and what contains and notifies what.
type Catalog struct {
	// Name is the node's certname.
	Name      string
	Resources []*Resource

	byRef map[string]*Resource
	graph graph
}

// Resource is one resource, class or instance of a defined type.
type Resource struct {
	Type       string     `json:"type"`
	Title      string     `json:"title"`
	File       string     `json:"file"`
	Line       int        `json:"line"`
	Parameters Parameters `json:"parameters"`
	Sensitive  []string   `json:"sensitive_parameters"`
}

// Parameters holds those of a resource's parameters that are in keptParameters.
type Parameters map[string]Value

// keptParameters are the ones that bear on ownership, or say which settings a resource writes. The others, such as
// a File's content, are most of a catalog.
var keptParameters = []string{
	"name", "alias", "noop", "notify", "subscribe", "reinstall_on_refresh", "uid", "gid",
	"path", "ensure", "owner", "group", "mode", "recurse", "recurselimit", "ignore", "links", "target",
	"command", "provider", "cwd", "environment", "creates", "unless", "onlyif", "refreshonly",
	"source", "replace", "setting", "key", "line", "match", "changes",
}

// UnmarshalJSON implements json.Unmarshaler.
func (p *Parameters) UnmarshalJSON(data []byte) error {
	var all map[string]json.RawMessage
	if err := json.Unmarshal(data, &all); err != nil {
		return err
	}
	*p = Parameters{}
	for name, raw := range all {
		if name == "content" {
			(*p)[name] = Value{IsOpaque: true}
		} else if slices.Contains(keptParameters, name) {
			var value Value
			if err := value.UnmarshalJSON(raw); err != nil {
				return err
			}
			(*p)[name] = value
		}
	}
	return nil
}

// Ref is how Puppet names the resource: Type[title].
func (r *Resource) Ref() string { return r.Type + "[" + r.Title + "]" }

// Text is a parameter's first value, or "".
func (r *Resource) Text(name string) string {
	if items := r.Parameters[name].Items; len(items) > 0 {
		return items[0]
	}
	return ""
}

// Path is the path of a File.
func (r *Resource) Path() string { return cmp.Or(r.Text("path"), r.Title) }

// HasContent reports whether a File says what it is to hold.
func (r *Resource) HasContent() bool { return r.Parameters["content"].IsOpaque }

// Is reports whether a parameter is true.
func (r *Resource) Is(name string) bool { return r.Text(name) == "true" || r.Text(name) == "yes" }

// Value is a parameter, with numbers and booleans as text and nested lists flattened.
type Value struct {
	Items  []string
	IsList bool
	// IsSensitive marks a value that is wrapped as Sensitive, and IsOpaque one that is
	// or holds a hash, such as a Deferred call whose result only the agent knows.
	IsSensitive, IsOpaque bool
}

// UnmarshalJSON implements json.Unmarshaler.
func (v *Value) UnmarshalJSON(data []byte) error {
	switch data[0] {
	case 'n':
	case '"':
		v.Items = make([]string, 1)
		return json.Unmarshal(data, &v.Items[0])
	case '[':
		var members []Value
		v.IsList = true
		err := json.Unmarshal(data, &members)
		for _, member := range members {
			v.Items = append(v.Items, member.Items...)
			v.IsSensitive, v.IsOpaque = v.IsSensitive || member.IsSensitive, v.IsOpaque || member.IsOpaque
		}
		return err
	case '{':
		var rich struct {
			Type  Value `json:"__ptype"`
			Value Value `json:"__pvalue"`
		}
		err := json.Unmarshal(data, &rich)
		if v.IsOpaque = true; len(rich.Type.Items) == 1 && rich.Type.Items[0] == "Sensitive" {
			*v, v.IsSensitive = rich.Value, true
		}
		return err
	default:
		v.Items = []string{string(data)}
	}
	return nil
}

type document struct {
	Name      string      `json:"name"`
	Resources []*Resource `json:"resources"`
	Edges     []edge      `json:"edges"`
	// Data wraps the catalog of Puppet 3, and Catalog that of the v4 API.
	Data    *document `json:"data"`
	Catalog *document `json:"catalog"`
}

type edge struct {
	Source string `json:"source"`
	Target string `json:"target"`
}

// Parse reads a catalog in JSON. Its errors are invalid input.
func Parse(name string, data []byte) (*Catalog, error) {
	data = text.Decode(data)
	start := 0
	if bytes.HasPrefix(bytes.TrimLeft(data, "\x1b[0123456789;m"), []byte("Notice: ")) {
		start = max(bytes.IndexByte(data, '{'), 0) // `puppet catalog compile` prints a notice first
	}
	if err := checkLimits(name, data[start:]); err != nil {
		return nil, err
	}
	doc := &document{}
	if err := json.Unmarshal(data[start:], doc); err != nil {
		offset := int64(0)
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			offset = syntax.Offset
		} else if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			offset = mistyped.Offset
		}
		line := 1 + bytes.Count(data[:min(start+int(offset), len(data))], []byte("\n"))
		return nil, finding.Invalidf("%s is not a Puppet catalog in JSON: it has an error on line %d, at byte %d", name,
			line, offset)
	}
	for _, inner := range []*document{doc.Data, doc.Catalog} {
		if doc.Resources == nil && inner != nil {
			doc = inner
		}
	}
	if doc.Resources == nil {
		return nil, finding.Invalidf("%s is not a Puppet catalog: it has no resources", name)
	}
	for i, r := range doc.Resources {
		if r == nil || r.Type == "" {
			return nil, finding.Invalidf("%s is not a Puppet catalog: its resource %d has no type", name, i+1)
		}
	}
	c := &Catalog{Name: doc.Name, Resources: doc.Resources}
	c.index()
	c.link(doc.Edges)
	return c, nil
}

// checkLimits refuses a catalog that would not fit in memory, before any of it is built.
func checkLimits(name string, data []byte) error {
	var shape limit.JSON
	if !shape.Follow(data, limit.Nesting) {
		return limit.TooDeep(name)
	}
	resources := bytes.Count(data, []byte(`"title"`))
	return cmp.Or(limit.Resources.Check(name, resources), limit.CatalogValues.Check(name, shape.Values))
}

func (c *Catalog) index() {
	c.byRef = make(map[string]*Resource, len(c.Resources))
	for _, r := range c.Resources {
		aliases := r.Parameters["alias"].Items
		name := r.Text("name")
		if r.Type == "File" {
			name = r.Text("path")
		}
		if name != "" {
			aliases = append([]string{name}, aliases...)
		}
		for _, alias := range aliases {
			c.byRef[refKey(r.Type+"["+alias+"]")] = r
		}
	}
	for _, r := range c.Resources {
		c.byRef[refKey(r.Ref())] = r
	}
}

func refKey(ref string) string {
	if strings.HasPrefix(ref, "Class[") {
		return strings.ToLower(strings.Replace(ref, "[::", "[", 1))
	}
	return ref
}

// Find returns the resource with that title, name or alias, or nil.
func (c *Catalog) Find(ref string) *Resource { return c.byRef[refKey(ref)] }
