package keydir

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text/limit"
	"github.com/nodetrust/nodetrust/internal/text/shell"
)

// Correction changes one value in a settings file, and keeps every other byte.
type Correction struct {
	finding.Setting
	// Line has the value, which is written there as Old.
	Line int
	Old  string
	// IsRight reports whether the tool would read the new text as it reads the old, but for that value.
	IsRight func(before, after []byte) bool
}

var wholeLine = regexp.MustCompile(`[^\r\n]*(?:\r\n|\r|\n|$)`)

// apply reports false if the value is not spelt out on its line, as with an alias or a variable.
func (c Correction) apply(data []byte) ([]byte, bool) {
	lines := wholeLine.FindAllIndex(data, c.Line)
	if c.Line < 1 || len(lines) < c.Line || c.Old == "" {
		return nil, false
	}
	for from, end := lines[c.Line-1][0], lines[c.Line-1][1]; ; from++ {
		at := bytes.Index(data[from:end], []byte(c.Old))
		if at < 0 {
			return nil, false
		}
		from += at
		if after := slices.Concat(data[:from], []byte(c.Value), data[from+len(c.Old):]); c.IsRight(data, after) {
			return after, true
		}
	}
}

// Remedy is nil if the value cannot be changed by itself. The backup goes to the key directory dir if there is one,
// since a service may read whatever lies beside its settings. after, unless nil, adds to the plan.
func (c Correction) Remedy(m *machine.Machine, repair shell.Call, dir string, after func(*Editor)) *finding.Remedy {
	judged, err := m.ReadFile(c.Path, limit.Settings)
	corrected, isPossible := c.apply(judged)
	if err != nil || !isPossible {
		return nil
	}
	if !m.IsDir(dir) {
		dir = m.Dir(c.Path)
	}
	remedy := finding.ByRepair(repair, Op(func(mode Mode) (Repair, error) {
		return Edit(m, dir, mode, func(e *Editor) error {
			if now, err := m.ReadFile(c.Path, limit.Settings); err != nil || !bytes.Equal(now, judged) {
				return err // The next look judges what somebody has written since.
			}
			if err := e.BackUp(c.Path, dir); err != nil {
				return err
			}
			err := e.Write(c.Path, machine.Content{Data: corrected}, fmt.Sprintf("%s, on line %d", c.Name, c.Line))
			if after != nil {
				after(e)
			}
			return err
		})
	}))
	remedy.Setting = &c.Setting
	return remedy
}
