package machine

// Attribute is an extended attribute that belongs with a file's bytes: a user.* one, or the SELinux label.
type Attribute struct {
	Name  ExactName `json:"name"`
	Value []byte    `json:"value"`
}

// Attributes returns those that the caller can read at a path without links, sorted by name. Only Linux's are known.
func (m *Machine) Attributes(resolved string) []Attribute { return attributesAt(m.hostPath(resolved)) }
