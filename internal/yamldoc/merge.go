package yamldoc

import (
	"slices"

	"go.yaml.in/yaml/v4"
)

const mergeKey = "<<"

// Entry is one key of a mapping, with its value.
type Entry struct {
	Key, Value *yaml.Node
	// Mapping is where the entry is written, which may be a mapping that was merged in.
	Mapping *yaml.Node
}

// Entries returns a mapping's own entries, and then those that it merges in with "<<". So where two
// mappings give one key, the one that YAML prefers comes first. Anything but a mapping has no entries.
func Entries(mapping *yaml.Node) []Entry {
	if mapping == nil || mapping.Kind != yaml.MappingNode {
		return nil
	}
	var entries []Entry
	for pair := range slices.Chunk(mapping.Content, 2) {
		if pair[0].Value != mergeKey {
			entries = append(entries, Entry{Key: pair[0], Value: pair[1], Mapping: mapping})
		}
	}
	for _, merged := range Items(Get(mapping, mergeKey)) {
		if merged.Kind != yaml.MappingNode {
			// Only a mapping can be merged. Anything else is the value of an ordinary key, as in Ruby.
			key := &yaml.Node{Kind: yaml.ScalarNode, Value: mergeKey, Line: merged.Line}
			entries = append(entries, Entry{Key: key, Value: merged, Mapping: mapping})
		}
		entries = append(entries, Entries(merged)...)
	}
	return entries
}

// GetMerged is Get for a key that may have several spellings, and that may be merged in with "<<".
func GetMerged(mapping *yaml.Node, spellings ...string) *yaml.Node {
	for _, entry := range Entries(mapping) {
		if slices.Contains(spellings, entry.Key.Value) {
			return Get(entry.Mapping, entry.Key.Value)
		}
	}
	return nil
}
