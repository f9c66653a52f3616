package finding

import (
	"cmp"
	"maps"
	"slices"
)

// ID names a kind of finding. Scripts match on it, so an id never changes. ids.go declares them all.
type ID string

// topic is a kind of trouble, and the heading under which doctor groups its findings.
type topic string

// declaration is what holds for every finding of one id.
type declaration struct {
	topic    topic
	severity Severity
	// causes are in the order in which they are preferred.
	causes []ID
}

var declarations = map[ID]declaration{}

func (t topic) declare(id ID, severity Severity, causes ...ID) ID {
	declarations[id] = declaration{t, severity, causes}
	return id
}

// IDs returns all ids, in order.
func IDs() []ID { return slices.Sorted(maps.Keys(declarations)) }

// Heading is that of the id's topic. A report of a later release may have ids that have none here.
func (id ID) Heading() string { return cmp.Or(string(declarations[id].topic), "Other") }

// Severity is what a finding of this id has, unless Finding.As says otherwise.
func (id ID) Severity() Severity { return declarations[id].severity }
