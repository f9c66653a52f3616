package target

import (
	"github.com/nodetrust/nodetrust/internal/salt/miniondata"
	"github.com/nodetrust/nodetrust/internal/salt/python"
	"github.com/nodetrust/nodetrust/internal/truth"
)

type op uint8

const (
	opOr op = iota
	opAnd
	opNot
	opID
	opKey
	opData
)

// dataTest looks at one bank of one minion. A malformedError means that Salt fails on it.
type dataTest func(python.Value) (bool, error)

// node is a part of an expression. Salt works with sets, and this with one minion at a
// time, so that each cache file is read once however many tests there are.
type node struct {
	op       op
	operands []*node
	matchID  func(id string) bool

	test dataTest
	bank miniondata.Bank
	// keys are the top-level keys that test reads, or nil for all.
	keys []string
	// slot is the node's place in its expression's tests.
	slot int
	// byAddress marks ipcidr, which starts from the listed minions and reads every cache entry.
	byAddress bool
	// withoutData is the test's answer for a minion that has no cached data.
	withoutData truth.Value
}

func byID(match func(string) bool) *node { return &node{op: opID, matchID: match} }

func nobody() *node { return &node{op: opOr} }

func everyone() *node { return byID(func(string) bool { return true }) }

func (n *node) reaches(minion miniondata.Minion) bool {
	if n.byAddress {
		return minion.Listed
	}
	return minion.HasKey
}

// evaluate takes the answers of the data tests by slot.
func (n *node) evaluate(minion miniondata.Minion, tests []truth.Value) truth.Value {
	switch n.op {
	case opID:
		return truth.Of(minion.Listed && n.matchID(minion.ID))
	case opKey:
		return truth.Of(n.reaches(minion))
	case opData:
		return truth.Of(n.reaches(minion)).And(tests[n.slot])
	case opNot:
		return truth.Of(minion.Listed).And(n.operands[0].evaluate(minion, tests).Not())
	case opAnd:
		all := truth.Yes
		for i := 0; i < len(n.operands) && all != truth.No; i++ {
			all = all.And(n.operands[i].evaluate(minion, tests))
		}
		return all
	}
	some := truth.No
	for i := 0; i < len(n.operands) && some != truth.Yes; i++ {
		some = some.Or(n.operands[i].evaluate(minion, tests))
	}
	return some
}
