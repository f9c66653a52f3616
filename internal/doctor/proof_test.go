package doctor

import (
	"context"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

// minionWith returns a minion that runs and works, but for one link.
func minionWith(name finding.LinkName, status finding.LinkStatus) finding.Service {
	s := finding.Service{Name: "salt-minion", Reads: func(f finding.Finding) bool { return f.Subject == "minion.pem" }}
	s.Set(finding.RunningLink, finding.Proven, "")
	s.Set(finding.WorkingLink, finding.Proven, "")
	s.Set(name, status, "the evidence")
	return s
}

// examineWith has these results stand for the checks of the same names, and leaves the others out.
func examineWith(t *testing.T, options Options, results map[CheckName]Result) (Diagnosis, finding.List, []CheckName) {
	t.Helper()
	asked := make(chan CheckName, len(results))
	for _, check := range Checks() {
		if result, isGiven := results[check.Name]; isGiven {
			check.Run = func(context.Context, Env) (Result, error) {
				if check.IsLive() {
					asked <- check.Name
				}
				return result, nil
			}
			options.Checks = append(options.Checks, check)
		}
	}
	m := machinetest.Linux(t, machinetest.Files{"etc/os-release": ""})
	machinetest.Run(m)
	diagnosis, findings, err := Examine(t.Context(), m, options)
	machinetest.Must(t, err)
	close(asked)
	var names []CheckName
	for name := range asked {
		names = append(names, name)
	}
	return diagnosis, findings, names
}

func TestTheLinksDecideTheStatusWhateverTheCause(t *testing.T) {
	sound := minionWith(finding.CurrentLink, finding.Proven)
	stopped, untilRestart := minionWith(finding.RunningLink, finding.Broken), sound
	stopped.IsStopped, untilRestart.WorksUntilRestart = true, true
	stoppedAndFailing := stopped
	stoppedAndFailing.Set(finding.WorkingLink, finding.Broken, "the evidence")
	damaged := finding.New(finding.SaltKeyUnreadable, "minion.pem", "it is damaged", nil)
	for name, c := range map[string]struct {
		service finding.Service
		audit   finding.List
		state   finding.ServiceState
		status  Status
		ids     []finding.ID
	}{
		"all proven": {sound, nil, finding.Working, Passed, nil},
		"no known cause": {
			minionWith(finding.ServedLink, finding.Broken), nil, finding.Down, Failed,
			[]finding.ID{finding.ServiceFailing},
		},
		"no log": {
			minionWith(finding.WorkingLink, finding.Undecided), nil, finding.Unproven, Unknown,
			[]finding.ID{finding.Incomplete},
		},
		"stopped":             {stopped, nil, finding.Stopped, Warning, []finding.ID{finding.ServiceStopped}},
		"stopped and failing": {stoppedAndFailing, nil, finding.Down, Failed, []finding.ID{finding.ServiceFailing}},
		"a damaged key":       {sound, finding.List{damaged}, finding.Down, Failed, []finding.ID{damaged.ID}},
		"a key in memory":     {untilRestart, finding.List{damaged}, finding.Working, Failed, []finding.ID{damaged.ID}},
		"another's key": {
			sound, finding.List{finding.New(damaged.ID, "master.pem", "", nil)}, finding.Working, Failed,
			[]finding.ID{damaged.ID},
		},
		"dead, beside another fault": {
			minionWith(finding.RunningLink, finding.Broken),
			finding.List{finding.New(finding.SaltKeyText, "web2", "", nil)},
			finding.Down, Failed, []finding.ID{finding.SaltKeyText, finding.ServiceFailing},
		},
	} {
		t.Run(name, func(t *testing.T) {
			diagnosis, findings, _ := examineWith(t, Options{}, map[CheckName]Result{
				SaltKeys: {Findings: c.audit}, SaltService: {Services: []finding.Service{c.service}},
			})
			var ids []finding.ID
			for _, f := range findings {
				ids = append(ids, f.ID)
			}
			service := diagnosis.Services[0]
			if service.State != c.state || diagnosis.Status != c.status || !slices.Equal(ids, c.ids) ||
				len(service.Links) != len(finding.Chain) {
				t.Errorf("got %s with %v and %+v", diagnosis.Status, ids, service)
			}
		})
	}
}

func TestASparedServerIsAskedOnlyInTrouble(t *testing.T) {
	options := Options{
		Inquiry:       inquiry.Inquiry{Asked: inquiry.SignIn, IsUnprompted: true},
		OnlyInTrouble: []finding.Tool{finding.Salt},
	}
	accepted := finding.Service{Name: "salt-minion"}
	accepted.Set(finding.ReachableLink, finding.Proven, "")
	accepted.Set(finding.AcceptedLink, finding.Proven, "")
	for status, want := range map[finding.LinkStatus][]CheckName{
		finding.Proven: nil, finding.Broken: {liveSalt}, finding.Undecided: {liveSalt},
	} {
		diagnosis, _, asked := examineWith(t, options, map[CheckName]Result{
			SaltKeys:    {},
			SaltService: {Services: []finding.Service{minionWith(finding.WorkingLink, status)}},
			liveSalt:    {Services: []finding.Service{accepted}},
		})
		if diff := cmp.Diff(want, asked, cmpopts.EquateEmpty()); diff != "" ||
			(diagnosis.Asked == inquiry.Files) != (want == nil) {
			t.Errorf("with a link that is %s, the report says %s (-want +asked):\n%s", status, diagnosis.Asked, diff)
		}
	}
}
