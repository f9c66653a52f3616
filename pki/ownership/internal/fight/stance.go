package fight

import (
	"slices"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/pki/ownership/internal/chmod"
	"github.com/nodetrust/nodetrust/pki/ownership/internal/command"
)

// stance is all that one actor does to one attribute of one file, in order.
type stance struct {
	*actor
	at      spot
	reaches []reach
}

func stancesOn(attribute Attribute, at spot, reaches []reach) []stance {
	var stances []stance
	for _, r := range reaches {
		if r.attribute != attribute {
			continue
		}
		// An actor's claims are made together.
		if n := len(stances); n == 0 || stances[n-1].actor != r.actor {
			stances = append(stances, stance{actor: r.actor, at: at})
		}
		last := &stances[len(stances)-1]
		last.reaches = append(last.reaches, r)
	}
	return stances
}

// last is the claim whose owner or group is left in the end.
func (s stance) last() *claim { return s.reaches[len(s.reaches)-1].claim }

func (s stance) isDir() bool { return s.at.kind == machine.Directory }

func (s stance) modes() chmod.Sequence {
	var modes chmod.Sequence
	for _, r := range s.reaches {
		spec, _ := chmod.Parse(r.values[0]) // a claim is made only with a mode that parses
		if r.isFile {
			spec = spec.OfPuppet()
		}
		modes = append(modes, spec)
	}
	return modes
}

// undoes reports whether s changes a file that is as other leaves it.
func (f *Field) undoes(s, other stance) command.Truth {
	attribute := s.last().attribute
	// A find that tests the very attribute that it sets may pass over such a file.
	s.reaches = slices.DeleteFunc(slices.Clone(s.reaches), func(r reach) bool {
		return r.filter != nil && !r.filter.MaySelect(f.asLeftBy(other, r.file))
	})
	switch {
	case len(s.reaches) == 0:
		return command.No
	case attribute == Mode:
		return command.TruthOf(!s.modes().Agrees(other.modes(), s.isDir()))
	}
	content := command.No
	for _, allowed := range s.last().values {
		content = max(content, f.names.same(attribute, allowed, other.last().values[0]))
	}
	return command.Yes - content
}

func (f *Field) asLeftBy(s stance, file command.File) command.File {
	set := s.last()
	if set.attribute == Mode {
		if mode, fixed := s.modes().Result(s.isDir()); fixed {
			file.Mode = &mode
		}
		return file
	}
	file.Has = func(attribute Attribute, value string) command.Truth {
		if attribute != set.attribute {
			return command.Maybe
		}
		return f.names.same(attribute, value, set.values[0])
	}
	return file
}

func (f *Field) party(s stance) Party {
	party, last := s.Party, s.last()
	if last.attribute != Mode {
		party.Value = f.names.nameOf(last.attribute, last.values[0])
	} else if mode, fixed := s.modes().Result(s.isDir()); fixed {
		party.Value = mode.String()
	} else {
		party.Value = last.values[0]
	}
	return party
}
