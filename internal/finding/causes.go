package finding

import "slices"

// MayFollow reports whether the table lets a finding of this id follow from that cause.
// Any id may follow from itself, as a fault that repeats over many paths does.
func (id ID) MayFollow(cause ID) bool {
	return id == cause || slices.Contains(declarations[id].causes, cause)
}

// Following returns the finding as a symptom, which is shown and counted under its cause.
func (f Finding) Following(cause ID) Finding {
	f.CausedBy = cause
	return f
}

// CauseOf returns the first of the id's declared causes that is in the list, or "".
func (l List) CauseOf(id ID) ID { return id.FirstCause(l.Has) }

// FirstCause returns the first of the id's declared causes that holds, or "".
func (id ID) FirstCause(holds func(cause ID) bool) ID {
	for _, cause := range declarations[id].causes {
		if holds(cause) {
			return cause
		}
	}
	return ""
}

// FoldUnder makes a symptom of each finding that may follow from the cause and is affected by it, and reports whether
// there was one. They lose their remedies, since that of the cause cures them.
func (l List) FoldUnder(cause ID, isAffected func(Finding) bool) (found bool) {
	for i, f := range l {
		if f.ID.MayFollow(cause) && isAffected(f) {
			l[i], found = f.Following(cause).WithRemedy(nil), true
		}
	}
	return found
}

// Causes returns the findings that do not follow from another.
func (l List) Causes() List {
	var causes List
	for _, f := range l {
		if f.CausedBy == "" {
			causes = append(causes, f)
		}
	}
	return causes
}
