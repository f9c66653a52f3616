package access

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"github.com/nodetrust/nodetrust/identity/access/internal/target"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/limit"
	"github.com/nodetrust/nodetrust/internal/python"
	"github.com/nodetrust/nodetrust/internal/salt/miniondata"
)

const cacheOnAdvice = "set minion_data_cache: True, restart the master, and refresh every minion's pillar"

// refreshAdvice is the next step for minions without data. The master stores it whenever a minion fetches its pillar.
func refreshAdvice(saltTarget string) string {
	return "on the master: salt " + saltTarget + " saltutil.refresh_pillar"
}

func (ms *master) refreshAdvice(id string) string {
	// The salt command takes -rf for options, and cuts a list at commas or else at spaces. A regex avoids both.
	if strings.HasPrefix(id, "-") || strings.Contains(id, ",") || strings.ContainsFunc(id, python.IsSpace) {
		return refreshAdvice("-E " + ms.m.Shell().Quote("^"+regexp.QuoteMeta(id)+`\Z`))
	}
	return refreshAdvice("-L " + ms.m.Shell().Quote(id))
}

func (ms *master) warnMissing(id, effect string) {
	ms.findings.Warn(finding.AccessCacheMissing, id, id+" "+effect, finding.Manual(ms.refreshAdvice(id)))
}

// reportFaults names damaged data with its effect on Salt. syndic is empty for this master's own.
func (ms *master) reportFaults(faults []target.Fault, syndic string) {
	for _, fault := range faults {
		subject, fix := cmp.Or(fault.Path, fault.ID), "delete the file, then "+ms.refreshAdvice(fault.ID)
		what := fmt.Sprintf("the cached data of %s", fault.ID)
		if syndic != "" {
			what, fix = what+" on the syndic "+syndic, "on the syndic: nodetrust access lint"
		} else if fault.Path == "" {
			fix = "correct the grain on the minion, then " + ms.refreshAdvice(fault.ID)
		}
		if fault.IsFatal() {
			ms.findings.Error(finding.AccessCacheCorrupt, subject, fmt.Sprintf("%s is corrupt (%v), so Salt takes every target and rule that tests it to match nobody at all, "+
				"and a target that matches nobody fits any rule", what, fault.Cause), finding.Manual(fix))
		} else {
			ms.findings.Warn(finding.AccessCacheCorrupt, subject, fmt.Sprintf("%s is unusable (%v), so that minion passes no grain, pillar or address test", what, fault.Cause), finding.Manual(fix))
		}
	}
}

// survey reads the data of every accepted minion, and reports what is damaged or cannot be read.
// visit runs concurrently.
func (ms *master) survey(minions *miniondata.Cache, need miniondata.Need, visit func(index int, record *miniondata.Record)) error {
	var mutex sync.Mutex
	reported := map[string]bool{} // one cause may hold for both banks, or for every minion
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
		visit(index, record)
		return nil
	})
}
