package salt

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/salt/miniondata"
)

// heardSinceDenial tells, for each id that has both an accepted and a denied key, whether the master's records show
// an answer of the accepted minion after the denial.
func (a *storeAuditor) heardSinceDenial() map[string]bool {
	cacheDir, deniedAt, isHeard := a.daemon.config.CacheDir, map[string]time.Time{}, map[string]bool{}
	for _, id := range a.held[keydir.Denied].ids() {
		at, err := a.m.ModTime(a.m.Join(a.store.Dir(keydir.Denied), id))
		if err == nil && a.held[keydir.Accepted].has(id) {
			deniedAt[id] = at
			// A copy of a disk has its files in any order.
			isHeard[id] = !a.m.IsMounted() && a.cacheLayout().Written(a.m, cacheDir, id).After(at)
		}
	}
	if len(deniedAt) == 0 || cacheDir == "" {
		return nil
	}
	earliest := slices.MinFunc(slices.Collect(maps.Values(deniedAt)), time.Time.Compare)
	for id, at := range miniondata.Returns(a.m, cacheDir, earliest) {
		if denied, isDenied := deniedAt[id]; isDenied && at.After(denied) {
			isHeard[id] = true
		}
	}
	return isHeard
}

// excuseLeftoverDenials makes a warning of each denial after which the accepted minion has been heard from, and has
// repair clear it. For the others, repair finds out with a ping. What the operator has vouched for goes first.
func (a *storeAuditor) excuseLeftoverDenials() {
	isHeard := a.heardSinceDenial()
	var unheard []string
	var roll rollCall
	var once sync.Once
	for i, f := range a.Findings {
		id := f.Subject
		heard, isAccepted := isHeard[id]
		fact, isOfTwoKeys := strings.CutSuffix(f.Message, mayBeStale)
		if f.ID != finding.SaltDeniedOtherKey || !isAccepted || !isOfTwoKeys {
			continue
		}
		isUnproven := f.Remedy.Needs == finding.NeedsFingerprint && a.canRepair()
		clearDenied := a.clearDeniedOp(id)
		switch {
		case heard:
			f.Message, f.Severity = fact+". The accepted minion has answered since", finding.Warning
			if isUnproven {
				f = f.WithRemedy(finding.ByRepair(a.inquiry.RepairCommand(a.m, inquiry.Files), clearDenied).
					WithCaveat("This moves the denied key to a backup. " + otherMachineNeedsAnID))
			}
		case isUnproven && !a.m.IsMounted():
			unheard = append(unheard, id)
			f.Remedy.Attempt = plan.Op(func(ctx context.Context, mode plan.Mode) (plan.Done, error) {
				once.Do(func() { roll = a.daemon.callRoll(ctx, a.m, unheard, a.inquiry.Timeout) })
				if !roll.answered[id] {
					return plan.Done{}, nil
				}
				return clearDenied(ctx, mode)
			})
		}
		a.Findings[i] = f
	}
}

const otherMachineNeedsAnID = "If the machine that sent it still exists, it needs a minion id of its own."

// clearDeniedOp retires the denied key that was judged, and no later one.
func (a *storeAuditor) clearDeniedOp(id string) plan.Op {
	m, store, judged := a.m, a.store, a.store.Read(keydir.Denied, id)
	return keydir.Op(func(mode keydir.Mode) (keydir.Repair, error) {
		return edit(m, store.Path, mode, func(e editor) error {
			if denied := store.Read(keydir.Denied, id); !bytes.Equal(denied.Data, judged.Data) {
				return denied.Unread
			}
			e.Findings.Add(finding.KeyNote, id, "the minion with the accepted key of "+id+" answers, so the denied "+
				"key was another machine's, or an earlier one. "+otherMachineNeedsAnID, nil)
			return e.Retire(judged, store.Path, "a leftover, since the accepted minion answers")
		})
	})
}
