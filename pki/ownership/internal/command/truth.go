package command

// Truth is the outcome of a test on a file of which only some things are known.
type Truth int

// The outcomes.
const (
	No Truth = iota
	Maybe
	Yes
)

// TruthOf returns Yes or No.
func TruthOf(b bool) Truth {
	if b {
		return Yes
	}
	return No
}

// Not swaps Yes and No.
func (t Truth) Not() Truth {
	if t == Maybe {
		return Maybe
	}
	return TruthOf(t == No)
}

// And is No if either is No, and Yes only if both are Yes.
func (t Truth) And(other Truth) Truth {
	switch {
	case t == No || other == No:
		return No
	case t == Yes && other == Yes:
		return Yes
	}
	return Maybe
}

// Or is Yes if either is Yes, and No only if both are No.
func (t Truth) Or(other Truth) Truth { return t.Not().And(other.Not()).Not() }
