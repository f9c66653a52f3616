package fleet_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/nodetrust/nodetrust/internal/doctor"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

func TestMachinesAreToldApartByMoreThanTheirNames(t *testing.T) {
	disk := minion("web1", "hub", "hub")
	dayAgo, minuteAgo := now.Add(-24*time.Hour), now.Add(-time.Minute)
	marks := doctor.Marks{ID: "id", Hardware: "board", Cards: []string{"card"}, Boot: "1", Started: dayAgo}
	rebuilt := examine(t, with(disk, keyed("new"))).Result
	rebuild := func(r *doctor.Report) { r.Result.Evidence, r.Result.Uplinks = rebuilt.Evidence, rebuilt.Uplinks }
	const one, two = "web1 passed", "web1 failed,web1 failed"
	for title, tt := range map[string]struct {
		change func(r *doctor.Report, m *doctor.Marks)
		want   string
	}{
		"nothing has changed": {func(*doctor.Report, *doctor.Marks) {}, one},
		"rebooted":            {func(_ *doctor.Report, m *doctor.Marks) { m.Boot, m.Started = "2", minuteAgo }, one},
		"a new machine id":    {func(_ *doctor.Report, m *doctor.Marks) { m.ID = "new" }, one},
		"renamed":             {func(r *doctor.Report, _ *doctor.Marks) { r.Host = "www" }, "www passed"},
		"not run as root":     {func(_ *doctor.Report, m *doctor.Marks) { m.Hardware = "" }, one},
		"its disk is mounted": {func(_ *doctor.Report, m *doctor.Marks) { *m = doctor.Marks{ID: "id"} }, one},
		"rebuilt": {func(r *doctor.Report, m *doctor.Marks) {
			rebuild(r)
			*m = doctor.Marks{ID: "new", Hardware: "new", Boot: "2", Started: minuteAgo}
		}, one},
		"a clone that has run beside it": {func(_ *doctor.Report, m *doctor.Marks) { m.Boot = "2" }, two},
		"a clone of its memory":          {func(_ *doctor.Report, m *doctor.Marks) { m.Cards = []string{"new"} }, two},
		"a later clone on other hardware": {func(_ *doctor.Report, m *doctor.Marks) {
			m.Hardware, m.Boot, m.Started = "new", "2", minuteAgo
		}, two},
		"a clone's disk": {func(_ *doctor.Report, m *doctor.Marks) { *m = doctor.Marks{ID: "new"} }, two},
	} {
		t.Run(title, func(t *testing.T) {
			older, newer := examine(t, disk), examine(t, disk)
			older.Result.Time, older.Result.Machine, newer.Result.Machine = now.Add(-time.Hour), marks, marks
			older.Findings.Add(finding.SaltPairMismatch, "minion.pub", "it has since been repaired", nil)
			tt.change(&newer, &newer.Result.Machine)
			summary := merge(t, encode(older), encode(newer), encode(older), encode(newer))
			hasHosts(t, summary, strings.Split(tt.want, ",")...)
		})
	}
}

func TestManyClonesWithOneNameAreEachCountedOnce(t *testing.T) {
	report := examine(t, minion("web1", "hub", "hub"))
	var lines strings.Builder
	for i := range 100 {
		report.Result.Machine = doctor.Marks{ID: "image", Boot: fmt.Sprint(i), Started: now.Add(-time.Hour)}
		lines.WriteString(encode(report) + "\n")
	}
	summary := merge(t, lines.String(), lines.String())
	if len(summary.Hosts) != 100 || summary.Causes[0].Count != 100 || summary.Hosts[0].Label == summary.Hosts[1].Label {
		t.Errorf("%s: %v", summary.Verdict, summary.Causes[0].Labels)
	}
}

func TestARunningMachineHasTheSameMarksEachTime(t *testing.T) {
	report := func() doctor.Report {
		diagnosis, _, err := doctor.Examine(t.Context(), machine.Running(), doctor.Options{})
		machinetest.Must(t, err)
		return doctor.Report{Schema: finding.Schema, Command: "doctor", Host: "here", Result: diagnosis}
	}
	first := report()
	marks := first.Result.Machine
	if runtime.GOOS == "linux" && (marks.Boot == "" || !marks.Started.Before(now.Add(time.Second))) {
		t.Errorf("the marks are %+v", marks)
	}
	hasHosts(t, merge(t, encode(first), encode(report())), "here passed")
}

func TestAPartialReportKeepsWhatItDidNotCheck(t *testing.T) {
	disk := minion("web1", "hub", "old")
	older, partial := examine(t, disk), examine(t, disk)
	older.Result.Time = now.Add(-time.Hour)
	older.Findings.Add(finding.SaltPairMismatch, "minion.pub", "it was not looked at again", nil)
	older.Findings[len(older.Findings)-1].Check = "pki.salt"
	partial.Result.Evidence, partial.Result.Uplinks = nil, nil
	partial.Result.Checks = []doctor.CheckStatus{{Name: "pki.salt", Status: doctor.Skipped}}
	says(t, merge(t, encode(partial)).Verdict, "Some checks were left out on 1 host")
	if verdict := merge(t, encode(older), encode(partial)).Verdict; strings.Contains(verdict, "left out") {
		t.Errorf("with both reports, the verdict is %s", verdict)
	}
	summary := merge(t, encode(older), encode(partial), encode(older), encode(examine(t, master("hub", "hub"))))
	hasCauses(t, summary, "salt.master-key.changed web1", "salt.pair.mismatch web1")
}

func TestTwoMinionIDsAreTwoMachines(t *testing.T) {
	const report = `{"schema":1,"command":"doctor","host":"localhost","result":{"status":"passed"}}`
	hasHosts(t, merge(t, `{"app1":`+report+`}`, `{"app2":`+report+`}`), "localhost passed", "localhost passed")
}
