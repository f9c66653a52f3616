package commands

import (
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/repair"
	"github.com/nodetrust/nodetrust/internal/rotate"
)

// undo is repair.Undo, with what a run of pki rotate needs beyond its files.
func (c *call) undo(options repair.UndoOptions) (done repair.Outcome, err error) {
	preview := options
	preview.DryRun = true
	if options.DryRun || c.m.IsMounted() || !rotate.IsUnderWay(c.m) {
		return repair.Undo(c.m, options)
	}
	planned, err := repair.Undo(c.m, preview)
	isRefused := planned.Findings.Proves(finding.Error)
	if err != nil || isRefused || planned.Undone.Command != "pki rotate" {
		return repair.Undo(c.m, options)
	}
	rotating := c.rotateOptions()
	options.Run, rotating.Timeout = planned.Run, rotateTimeoutFlag.Value
	around, err := rotate.AroundUndo(c.ctx, c.m, planned.Changes, rotating, func() (err error) {
		done, err = repair.Undo(c.m, options)
		return err
	})
	done.Changes = slices.Concat(done.Changes, around.Changes)
	done.Findings = slices.Concat(done.Findings, around.Findings)
	return done, err
}
