package claims

import (
	"slices"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/truth"
	"github.com/nodetrust/nodetrust/pki/ownership/internal/chmod"
	"github.com/nodetrust/nodetrust/pki/ownership/internal/command"
)

// actorClaims is all that one actor does to one attribute of one file, in order.
type actorClaims struct {
	*actor
	at      targetFile
	applied []appliedClaim
}

func groupByActor(attribute Attribute, at targetFile, applied []appliedClaim) []actorClaims {
	var sides []actorClaims
	for _, r := range applied {
		if r.attribute != attribute {
			continue
		}
		// An actor's claims are made together.
		if n := len(sides); n == 0 || sides[n-1].actor != r.actor {
			sides = append(sides, actorClaims{actor: r.actor, at: at})
		}
		last := &sides[len(sides)-1]
		last.applied = append(last.applied, r)
	}
	return sides
}

// last is the claim whose owner or group is left in the end.
func (s actorClaims) last() *claim { return s.applied[len(s.applied)-1].claim }

func (s actorClaims) isDir() bool { return s.at.kind == machine.Directory }

func (s actorClaims) modes() chmod.Sequence {
	var modes chmod.Sequence
	for _, r := range s.applied {
		spec, _ := chmod.Parse(r.values[0]) // a claim is made only with a mode that parses
		if r.isFile {
			spec = spec.OfPuppet()
		}
		modes = append(modes, spec)
	}
	return modes
}

// undoes reports whether s changes a file that is as other leaves it.
func (ix *Index) undoes(s, other actorClaims) truth.Value {
	attribute := s.last().attribute
	// A find that tests the very attribute that it sets may pass over such a file.
	s.applied = slices.DeleteFunc(slices.Clone(s.applied), func(r appliedClaim) bool {
		return r.filter != nil && !r.filter.MaySelect(ix.asLeftBy(other, r.file))
	})
	switch {
	case len(s.applied) == 0:
		return truth.No
	case attribute == Mode:
		return truth.Of(!s.modes().Agrees(other.modes(), s.isDir()))
	}
	isAllowed := truth.No
	for _, allowed := range s.last().values {
		isAllowed = isAllowed.Or(ix.names.same(attribute, allowed, other.last().values[0]))
	}
	return isAllowed.Not()
}

func (ix *Index) asLeftBy(s actorClaims, file command.File) command.File {
	set := s.last()
	if set.attribute == Mode {
		if mode, fixed := s.modes().Result(s.isDir()); fixed {
			file.Mode = &mode
		}
		return file
	}
	file.Has = func(attribute Attribute, value string) truth.Value {
		if attribute != set.attribute {
			return truth.Maybe
		}
		return ix.names.same(attribute, value, set.values[0])
	}
	return file
}

func (ix *Index) party(s actorClaims) Party {
	party, last := s.Party, s.last()
	if last.attribute != Mode {
		party.Value = ix.names.nameOf(last.attribute, last.values[0])
	} else if mode, fixed := s.modes().Result(s.isDir()); fixed {
		party.Value = mode.String()
	} else {
		party.Value = last.values[0]
	}
	return party
}
