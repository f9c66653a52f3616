package yamldoc

import (
	"slices"

	"go.yaml.in/yaml/v4"
)

// GetMerged is Get for a key that may have several spellings, and that may be merged in with "<<".
// A mapping's own key comes first, and then those of the merged mappings in their order.
func GetMerged(mapping *yaml.Node, spellings ...string) *yaml.Node {
	if mapping == nil || mapping.Kind != yaml.MappingNode {
		return nil
	}
	for pair := range slices.Chunk(mapping.Content, 2) {
		if slices.Contains(spellings, pair[0].Value) {
			return Get(mapping, pair[0].Value)
		}
	}
	for _, merged := range Items(Get(mapping, "<<")) {
		if value := GetMerged(merged, spellings...); value != nil {
			return value
		}
	}
	return nil
}
