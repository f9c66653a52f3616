//go:build integration && linux

package integration

import (
	"os"
	"sync"
	"testing"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig"
)

// repairTrial disturbs repair and undo on a disk that needs a file made, replaced, removed, and given away.
type repairTrial struct {
	*trial
	undo *trial
}

func newRepairTrial(t *testing.T) repairTrial {
	const minion, master = "etc/salt/pki/minion/", "etc/salt/pki/master/"
	w := writer{line: "repair --only pki.salt --fingerprint " + saltFingerprintA, disk: machinetest.Files{
		"etc/salt/minion": "user: salt\nid: hub", "etc/passwd": "salt:x:700:700::/:/bin/false\n",
		minion + "minion.pem":          keyFixture(t, "b-private-pkcs1.pem"),
		master + "minions/web1":        keyFixture(t, "c-rsa4096.pub"),
		master + "minions_denied/web1": keyFixture(t, "a-lf.pub"),
	}}
	return repairTrial{newTrial(t, w), &trial{writer: writer{line: "undo"}, t: t}}
}

// checkBothWaysOut shows that a disturbed repair can be finished, and on a copy of the disk that it can be undone.
func (tr repairTrial) checkBothWaysOut(root string, result testrig.Result) {
	tr.t.Helper()
	tr.checkUndo(root, result)
	tr.run(root, testrig.Binary(tr.t)).Exits(0)
	tr.want(root, tr.after, result)
}

func (tr repairTrial) repairedDisk() string {
	root := tr.freshDisk()
	tr.run(root, testrig.Binary(tr.t)).Exits(0)
	return root
}

func (tr repairTrial) checkUndoFinishes(root string, result testrig.Result) {
	tr.t.Helper()
	tr.undo.run(root, testrig.Binary(tr.t)).Exits(0)
	tr.want(root, tr.before, result)
}

func TestAFaultAtEachStepOfRepairAndUndo(t *testing.T) {
	for _, fault := range []string{"signal=KILL", "error=ENOSPC"} {
		t.Run("repair "+fault, func(t *testing.T) {
			t.Parallel()
			tr := newRepairTrial(t)
			tr.injectEverywhere(fault, tr.freshDisk, tr.checkBothWaysOut)
		})
		t.Run("undo "+fault, func(t *testing.T) {
			t.Parallel()
			tr := newRepairTrial(t)
			tr.undo.injectEverywhere(fault, tr.repairedDisk, tr.checkUndoFinishes)
		})
	}
}

func TestRepairAndUndoOnAFullDisk(t *testing.T) {
	tr := newRepairTrial(t)
	for pages := range 10 {
		root := tr.freshDisk()
		result := tr.runOnFullDisk(root, pages)
		if pages == 0 {
			result.Exits(1).Says("no space left", "no change that it could not undo")
			tr.want(root, tr.before, result)
		}
		tr.checkBothWaysOut(root, result)

		root = tr.repairedDisk()
		tr.checkUndoFinishes(root, tr.undo.runOnFullDisk(root, pages))
	}
}

func TestSeveralRepairsAtOnce(t *testing.T) {
	tr := newRepairTrial(t)
	for range 5 {
		root, results := tr.freshDisk(), make([]testrig.Result, 8)
		var runs sync.WaitGroup
		for i := range results {
			runs.Go(func() { results[i] = tr.run(root, testrig.Binary(t)) })
		}
		runs.Wait()
		for _, result := range results {
			result.Exits(0)
		}
		tr.want(root, tr.after, results[0])
		journals, err := os.ReadDir(root + "/var/lib/nodetrust/journal")
		machinetest.Must(t, err)
		for range journals {
			tr.undo.run(root, testrig.Binary(t)).Exits(0)
		}
		tr.want(root, tr.before, results[0])
	}
}
