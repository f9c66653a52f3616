package plan

import (
	"slices"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/windows/sddl"
)

// history is all the steps of a run on one location, in order.
type history []*Transition

// histories groups steps by location, in the order in which each was first changed.
func (p *Plan) histories(steps []Transition) []history {
	var all []history
	positions := make(map[location]int, len(steps))
	for i := range steps {
		s := &steps[i]
		at := p.locate(s.Target)
		if _, isKnown := positions[at]; !isKnown {
			positions[at], all = len(all), append(all, nil)
		}
		h := &all[positions[at]]
		if s.Contested && h.isContested() && h.last().Digest != s.Before.Digest {
			// A service wrote in between, and going back to the bytes before that would lose what it wrote.
			*h = slices.DeleteFunc(*h, func(earlier *Transition) bool { return earlier.Contested })
		}
		*h = append(*h, s)
	}
	return all
}

func (h history) isContested() bool {
	return slices.ContainsFunc(h, func(s *Transition) bool { return s.Contested })
}

// target is the file or entry, or its permissions if nothing else of it was changed.
func (h history) target() Target { return h.firstOfContent().Target }

// firstOfContent is the first step that changes more than access, or else the very first.
func (h history) firstOfContent() *Transition {
	return h[max(0, slices.IndexFunc(h, func(s *Transition) bool { return !s.Target.isAccess() }))]
}

func (h history) original() State {
	state := h.firstOfContent().Before
	state.Access = h[0].Before.Access
	return state
}

// states yields every state that the target passed through, from the original to the last.
func (h history) states(yield func(State) bool) {
	state := h.original()
	for _, s := range h {
		if !yield(state) {
			return
		}
		if s.Target.isAccess() {
			state.Access = s.After.Access
		} else {
			state = s.After
		}
	}
	yield(state)
}

func (h history) last() (last State) {
	for state := range h.states {
		last = state
	}
	return last
}

// explains reports whether the steps account for the target's present state.
// After an interrupted run that may be any state on the way, or one in the middle of a chown and chmod.
func (h history) explains(now State, wasInterrupted bool) bool {
	if !wasInterrupted {
		return h.original().Matches(now) || h.ended(h.last(), now)
	}
	var hasContent, hasOwner bool
	var widest machine.Mode
	for state := range h.states {
		hasContent = hasContent || state.hasContentOf(now)
		hasOwner = hasOwner || state.Exists && state.hasOwnerOf(now.Access)
		widest |= state.Mode
	}
	return hasContent && (now.Owner == nil || hasOwner && now.Mode&^widest == 0)
}

// isServicesDoing reports whether a service has changed the path since, as it does by itself.
func (h history) isServicesDoing(now State, r Reversal) bool {
	if r.IsServicesDoing == nil || !h.target().isOnDisk() || !now.Exists {
		return false
	}
	// A change has the path that the service knows, and the target the one that its links lead to.
	isItsDoing := func(c Change) bool { return r.IsServicesDoing(c.Path, h.last(), now) }
	return isItsDoing(Change{Path: h.target().Path}) ||
		slices.ContainsFunc(h, func(s *Transition) bool { return slices.ContainsFunc(s.Changes, isItsDoing) })
}

// ended reports whether the target is as the last step left it.
func (h history) ended(last, now State) bool {
	if step := h[len(h)-1]; step.Target.Kind == DACL {
		// Windows may spell a descriptor anew, so it is judged by its effect.
		before, _ := sddl.Parse(step.Before.Descriptor)
		after, _ := sddl.Parse(step.After.Descriptor)
		present, err := sddl.Parse(now.Descriptor)
		return err == nil && last.hasContentOf(now) && present.ShowsChange(before, after) &&
			present.NamesOnlyThoseOf(after)
	}
	return last.Matches(now)
}
