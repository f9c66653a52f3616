package yamldoc

import "gopkg.in/yaml.v3"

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
