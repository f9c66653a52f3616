// Package hiera finds the eyaml keys that a hiera.yaml of version 3 or 5 names.
package hiera

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/nodetrust/nodetrust/internal/text/yamldoc"
)

// Key is a key file. The zero Key is a half that no file holds.
type Key struct {
	// Written is the path as the file has it, and Pattern has a wildcard for each %{variable}.
	Written, Pattern string
}

// Varies reports whether the path holds a variable.
func (k Key) Varies() bool { return k.Written != k.Pattern }

// Pair is the keys of one level of a hierarchy. The public one is a certificate.
type Pair struct{ Private, Public Key }

func parse(name string, data []byte) ([]Pair, error) {
	top, err := yamldoc.Parse(name, data)
	if err != nil {
		return nil, err
	}
	if text(top, "version") != "5" {
		isEyaml := func(item *yaml.Node) bool { return strings.TrimPrefix(item.Value, ":") == "eyaml" }
		if backends := get(top, "backends"); backends != nil && !slices.ContainsFunc(yamldoc.Items(backends), isEyaml) {
			return nil, nil
		}
		return []Pair{pairOf(get(top, "eyaml"))}, nil
	}
	var pairs []Pair
	defaults := get(top, "defaults")
	for _, level := range yamldoc.Items(get(top, "hierarchy")) {
		// A level's own options replace the default ones, and are not merged with them.
		options := cmp.Or(get(level, "options"), get(defaults, "options"))
		if backend := backendOf(level, defaults); strings.Contains(backend, "eyaml") {
			pairs = append(pairs, pairOf(options))
		}
	}
	return pairs, nil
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

func pairOf(options *yaml.Node) Pair {
	keyOf := func(half string) Key {
		// A key in the environment beats a path.
		if text(options, "pkcs7_"+half+"_key_env_var")+text(options, "pkcs7_b64_"+half+"_key_env_var") != "" {
			return Key{}
		}
		path := text(options, "pkcs7_"+half+"_key")
		return Key{Written: path, Pattern: fillIn(path, func(string) string { return "*" })}
	}
	return Pair{keyOf("private"), keyOf("public")}
}

// get finds a key that is a string or a Ruby symbol, also through a YAML merge.
func get(mapping *yaml.Node, key string) *yaml.Node {
	return yamldoc.GetMerged(mapping, key, ":"+key)
}

func text(mapping *yaml.Node, key string) string { return yamldoc.Text(get(mapping, key)) }
