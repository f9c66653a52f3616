// Package chmod works out what a mode, octal or symbolic, makes of a file's permissions.
package chmod

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/nodetrust/nodetrust/internal/machine"
)

const (
	all      machine.Mode = 0o7777
	setIDs   machine.Mode = 0o6000
	searches machine.Mode = 0o111
	// umask is root's usual one, which limits a clause that names no one, such as +x.
	umask machine.Mode = 0o022
)

// Spec is a mode as chmod or a File resource takes it.
type Spec struct {
	text    string
	octal   machine.Mode
	actions []action
	// ofPuppet follows the File type, where a directory may be searched by whoever may read it.
	ofPuppet bool
}

type action struct {
	who    machine.Mode
	op     byte
	rights string
}

// Parse reads chmod's argument.
func Parse(text string) (Spec, error) {
	spec := Spec{text: text}
	if octal, err := strconv.ParseUint(text, 8, 12); err == nil {
		spec.octal = machine.Mode(octal)
		return spec, nil
	}
	for clause := range strings.SplitSeq(text, ",") {
		rest := strings.TrimLeft(clause, "ugoa")
		var who machine.Mode
		for _, letter := range clause[:len(clause)-len(rest)] {
			who |= map[rune]machine.Mode{'u': 0o4700, 'g': 0o2070, 'o': 0o1007, 'a': all}[letter]
		}
		for first := true; first || rest != ""; first = false {
			if rest == "" || !strings.ContainsAny(rest[:1], "+-=") {
				return Spec{}, fmt.Errorf("%q is not a mode", text)
			}
			after := strings.TrimLeft(rest[1:], "rwxXstugo")
			spec.actions = append(spec.actions, action{who: who, op: rest[0], rights: rest[1 : len(rest)-len(after)]})
			rest = after
		}
	}
	return spec, nil
}

// OfPuppet returns the mode as a File resource applies it.
func (s Spec) OfPuppet() Spec {
	s.ofPuppet = true
	return s
}

// IsOctal reports whether the mode names every bit.
func (s Spec) IsOctal() bool { return s.actions == nil }

// Apply returns the mode that a file has afterwards.
func (s Spec) Apply(mode machine.Mode, isDir bool) machine.Mode {
	switch {
	case !s.IsOctal():
	case isDir && s.ofPuppet:
		return s.octal | s.octal&0o444>>2
	case isDir && len(s.text) < 5:
		return s.octal | mode&setIDs // GNU chmod takes these off a directory only for five digits
	default:
		return s.octal
	}
	for _, a := range s.actions {
		mode = a.apply(mode, isDir)
	}
	return mode
}

func (a action) apply(mode machine.Mode, isDir bool) machine.Mode {
	var bits machine.Mode
	for _, letter := range a.rights {
		switch letter {
		case 'r':
			bits |= 0o444
		case 'w':
			bits |= 0o222
		case 's':
			bits |= setIDs
		case 't':
			bits |= 0o1000
		case 'u', 'g', 'o':
			bits |= mode >> (3 * strings.IndexRune("ogu", letter)) & 7 * searches
		default:
			if letter == 'x' || isDir || mode&searches != 0 {
				bits |= searches
			}
		}
	}
	cleared := a.who
	if a.who == 0 {
		bits, cleared = bits&^umask, all
	}
	bits &= cleared
	if isDir {
		cleared &^= setIDs
	}
	switch a.op {
	case '+':
		return mode | bits
	case '-':
		return mode &^ bits
	}
	return mode&^cleared | bits
}

// Sequence is modes that are applied one after another.
type Sequence []Spec

// Apply returns the mode that a file has after all of them.
func (s Sequence) Apply(mode machine.Mode, isDir bool) machine.Mode {
	for _, spec := range s {
		mode = spec.Apply(mode, isDir)
	}
	return mode
}

// Result is the mode that the sequence leads to, if that does not depend on what the file had.
func (s Sequence) Result(isDir bool) (machine.Mode, bool) {
	result := s.Apply(0, isDir)
	return result, result == s.Apply(0o777, isDir)
}

// Agrees reports whether there is a mode that neither sequence would change.
func (s Sequence) Agrees(other Sequence, isDir bool) bool {
	rests := func(mode machine.Mode) bool { return s.Apply(mode, isDir) == mode && other.Apply(mode, isDir) == mode }
	// Only the special bits are left to try once either side fixes the other nine.
	start, step := machine.Mode(0), machine.Mode(1)
	for _, side := range []Sequence{s, other} {
		if result, fixed := side.Result(isDir); fixed {
			start, step = result&0o777, 0o1000
		}
	}
	for mode := start; mode <= all; mode += step {
		if rests(mode) {
			return true
		}
	}
	return false
}
