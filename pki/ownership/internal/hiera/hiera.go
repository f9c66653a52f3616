// Package hiera finds the eyaml keys that a hiera.yaml of version 3 or 5 names.
package hiera

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/nodetrust/nodetrust/internal/limit"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/yamldoc"
)

// Key is a key file.
type Key struct {
	IsPrivate bool
	// Written is the path as the file has it, and Pattern has a wildcard for each %{variable}.
	Written, Pattern string
}

// Varies reports whether the path holds a variable.
func (k Key) Varies() bool { return k.Written != k.Pattern }

// EyamlKeys reads a hiera.yaml of the machine.
func EyamlKeys(m *machine.Machine, path string) ([]Key, error) {
	data, err := m.ReadFile(path, limit.Settings)
	if err != nil {
		return nil, err
	}
	return parse(path, data)
}

func parse(name string, data []byte) ([]Key, error) {
	top, err := yamldoc.Parse(name, data)
	if err != nil {
		return nil, err
	}
	if text(top, "version") != "5" {
		if backends := get(top, "backends"); backends != nil && !holds(backends, "eyaml") {
			return nil, nil
		}
		return keysOf(get(top, "eyaml")), nil
	}
	var keys []Key
	defaults := get(top, "defaults")
	for _, level := range yamldoc.Items(get(top, "hierarchy")) {
		options := get(level, "options")
		if options == nil {
			options = get(defaults, "options") // a level's own options replace these, and are not merged with them
		}
		if backend := backendOf(level, defaults); strings.Contains(backend, "eyaml") {
			keys = append(keys, keysOf(options)...)
		}
	}
	return keys, nil
}

func backendOf(level, defaults *yaml.Node) string {
	for _, node := range []*yaml.Node{level, defaults} {
		for _, kind := range []string{"lookup_key", "data_hash", "data_dig", "hiera3_backend"} {
			if name := text(node, kind); name != "" {
				return name
			}
		}
	}
	return ""
}

func keysOf(options *yaml.Node) []Key {
	var keys []Key
	for _, half := range []string{"private", "public"} {
		// A key in the environment beats a path.
		inEnvironment := text(options, "pkcs7_"+half+"_key_env_var")+
			text(options, "pkcs7_b64_"+half+"_key_env_var") != ""
		if path := text(options, "pkcs7_"+half+"_key"); path != "" && !inEnvironment {
			keys = append(keys, Key{IsPrivate: half == "private", Written: path, Pattern: withWildcards(path)})
		}
	}
	return keys
}

func withWildcards(path string) string {
	var pattern strings.Builder
	for {
		before, rest, _ := strings.Cut(path, "%{")
		_, after, closed := strings.Cut(rest, "}")
		if !closed {
			return pattern.String() + path
		}
		pattern.WriteString(before + "*")
		path = after
	}
}

// get finds a key that is a string or a Ruby symbol, also through a YAML merge.
func get(mapping *yaml.Node, key string) *yaml.Node {
	return yamldoc.GetMerged(mapping, key, ":"+key)
}

func text(mapping *yaml.Node, key string) string { return yamldoc.Text(get(mapping, key)) }

func holds(list *yaml.Node, name string) bool {
	return slices.ContainsFunc(yamldoc.Items(list), func(item *yaml.Node) bool {
		return strings.TrimPrefix(item.Value, ":") == name
	})
}
