// Package truth is the logic of answers that may be unknown.
package truth

// Value is an answer that may be unknown. The values are ordered, from No to Yes.
type Value uint8

// The answers.
const (
	No Value = iota
	Maybe
	Yes
)

// Of returns Yes or No.
func Of(b bool) Value {
	if b {
		return Yes
	}
	return No
}

// And is No if either answer is, and Yes only if both are.
func (v Value) And(other Value) Value { return min(v, other) }

// Or is Yes if either answer is, and No only if both are.
func (v Value) Or(other Value) Value { return max(v, other) }

// Not swaps Yes and No, and leaves Maybe as it is.
func (v Value) Not() Value { return Yes - v }
