package access

import (
	"cmp"
	"errors"
	"fmt"
	"sync"

	"github.com/nodetrust/nodetrust/identity/access/internal/target"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/salt/miniondata"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// warnMissing reports the minions on which a lack of cached data has one effect.
func (ms *master) warnMissing(ids []string, effect string) {
	ms.findings = append(ms.findings, missingData(ids, effect, ms.refreshMinions)...)
}

// missingData has a finding for each minion. The first stands for them all, and the others follow from it.
func missingData(ids []string, effect string, remedy func(ids ...string) *finding.Remedy) (findings finding.List) {
	for i, id := range ids {
		message := "the minion " + id + " " + effect
		switch {
		case i > 0:
			findings = append(findings,
				finding.New(finding.AccessCacheMissing, id, message, remedy(id)).Following(finding.AccessCacheMissing))
		case len(ids) > 1:
			message += ". The same goes for " + text.Join(ids[1:])
			findings.Add(finding.AccessCacheMissing, id, message, remedy(ids...))
		default:
			findings.Add(finding.AccessCacheMissing, id, message, remedy(id))
		}
	}
	return findings
}

// reportFaults names damaged data with its effect on Salt. syndic is empty for this master's own.
func (ms *master) reportFaults(faults []target.Fault, syndic string) {
	for _, fault := range faults {
		subject, what := cmp.Or(fault.Path, fault.ID), "the cached data of "+fault.ID
		var remedy *finding.Remedy
		switch {
		case syndic != "":
			what, remedy = what+" on the syndic "+syndic, lintOnSyndic(syndic)
		case fault.Path == "":
			remedy = ms.refreshMinions(fault.ID).After(finding.Do("correct the grain on the minion"))
		default:
			remedy = ms.refreshMinions(fault.ID).After(finding.Do("delete the damaged cache file"))
		}
		if fault.IsFatal() {
			message := fmt.Sprintf("%s is corrupt (%v). As a result, every target and rule that tests this data "+
				"matches no minion at all, and any rule covers a target that matches no minion", what, fault.Cause)
			ms.findings.Add(finding.AccessCacheCorrupt, subject, message, remedy)
		} else {
			message := fmt.Sprintf("%s is unusable (%v), so no grain, pillar or IP address target matches that minion",
				what, fault.Cause)
			ms.findings.AddAs(finding.Warning, finding.AccessCacheCorrupt, subject, message, remedy)
		}
	}
}

// readEveryMinion reads the data of every accepted minion, and reports what is damaged or cannot be read.
// visit runs concurrently.
func (ms *master) readEveryMinion(
	minions *miniondata.Cache, need miniondata.Need, visit func(index int, record *miniondata.Record) error,
) error {
	var mutex sync.Mutex
	reported := map[string]bool{} // One cause may hold for both banks, or for every minion.
	report := func(id string, data miniondata.Data) {
		mutex.Lock()
		defer mutex.Unlock()
		key := data.Path + data.Cause.Error()
		if reported[key] {
			return
		}
		reported[key] = true
		if data.State == miniondata.Unknown {
			ms.findings.CouldNotCheck("the minion data cache", data.Cause)
		} else {
			ms.reportFaults([]target.Fault{{ID: id, Data: data}}, "")
		}
	}
	return minions.Each(need, miniondata.HasKey, func(index int, record *miniondata.Record) error {
		for _, data := range []miniondata.Data{record.Grains, record.Pillar} {
			if errors.Is(data.Cause, limit.ErrExceeded) {
				return data.Cause
			} else if data.Cause != nil {
				report(minions.Minions[index].ID, data)
			}
		}
		return visit(index, record)
	})
}
