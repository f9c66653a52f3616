package yamldoc

import "go.yaml.in/yaml/v4"

// Items is a list's members, or a lone value as a list of one.
func Items(node *yaml.Node) []*yaml.Node {
	switch {
	case node == nil:
		return nil
	case node.Kind == yaml.SequenceNode:
		return node.Content
	}
	return []*yaml.Node{node}
}
