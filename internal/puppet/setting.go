package puppet

import (
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
)

// settingRemedy gives a setting of puppet.conf a value that the evidence proves. An agent reads the file for each run.
// It leaves to a person a value that the unit gives, or that is not spelt out.
func (d directory) settingRemedy(
	m *machine.Machine, q inquiry.Inquiry, needed inquiry.Asked, name, value string,
) *finding.Remedy {
	correction := keydir.Correction{
		Setting: finding.Setting{Path: d.config.File, Name: name, Value: value},
		Line:    d.config.LineOf(name), Old: d.config.Get(name),
		IsRight: func(before, after []byte) bool { return d.config.DiffersOnlyIn(before, after, name, value) },
	}
	if remedy := correction.Remedy(m, q.RepairCommand(m, needed), d.Path, nil); remedy != nil && !d.isElsewhere {
		return remedy
	}
	return finding.Manual(d.config.LineToSet(name, value))
}
