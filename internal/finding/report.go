package finding

// Schema is the version of the JSON that every command prints.
const Schema = 1

// Report is the JSON that every command prints. Result is the command's own part.
type Report[Result any] struct {
	Schema   int      `json:"schema"`
	Command  string   `json:"command"`
	Host     string   `json:"host"`
	OK       bool     `json:"ok"`
	Changed  bool     `json:"changed"`
	Findings List     `json:"findings"`
	Result   Result   `json:"result"`
	Error    *Failure `json:"error,omitempty"`
}

// Failure is why a command could give no answer.
type Failure struct {
	Message string `json:"message"`
}

// Tally counts findings by their cause, so a symptom is not counted again.
type Tally struct{ Errors, Warnings, Unchecked int }

// Tally counts the errors, the warnings, and what could not be checked.
func (l List) Tally() Tally {
	var tally Tally
	for _, f := range l.Causes() {
		switch {
		case f.ID == Incomplete:
			tally.Unchecked++
		case f.Severity == Error:
			tally.Errors++
		case f.Severity == Warning:
			tally.Warnings++
		}
	}
	return tally
}
