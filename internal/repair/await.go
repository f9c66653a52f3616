package repair

import (
	"context"
	"slices"
	"time"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/doctor"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
)

// AddRevivals adds to the restarts each service that is down for want of nothing else. None of them works,
// so none can be taken down.
func (o *Outcome) AddRevivals() {
	remaining := faults(o.Findings)
	for _, s := range o.Diagnosis.Services {
		cure := slices.IndexFunc(remaining, func(f finding.Finding) bool {
			return f.Subject == s.Name && f.Remedy.IsRestart
		})
		isSpared := slices.ContainsFunc(remaining, func(f finding.Finding) bool {
			return slices.Contains(f.Remedy.Spared, s.Name)
		})
		if cure >= 0 && s.State == finding.Down && !isSpared && !isHeldBack(s) &&
			!slices.Contains(o.Services(), s.Name) {
			o.Restart = append(o.Restart, plan.Restart{Service: s.Name, Argv: remaining[cure].Remedy.Argv})
		}
	}
}

// isHeldBack reports whether a link is broken that no start of the daemon, and no waiting, can mend.
func isHeldBack(s finding.Service) bool {
	lasting := []finding.LinkName{finding.SettingsLink, finding.KeysLink, finding.TrustedLink, finding.AcceptedLink}
	return slices.ContainsFunc(s.LinksThat(finding.Broken), func(l finding.Link) bool {
		return slices.Contains(lasting, l.Name)
	})
}

// AwaitProof looks at the machine again until the services that were restarted, and those that worked before, are
// shown to work or to be past hope, or until patience has run out. The last look replaces the outcome's own.
func (o *Outcome) AwaitProof(
	ctx context.Context, m *machine.Machine, options doctor.Options, restarted []string, patience time.Duration,
) error {
	const longestPause = 4 * time.Second
	awaited, deadline := slices.Concat(restarted, o.Diagnosis.ServicesThat(finding.Working)), time.Now().Add(patience)
	isComingUp := func(s finding.Service) bool {
		return slices.Contains(awaited, s.Name) && s.State != finding.Working && !isHeldBack(s) &&
			s.Link(finding.RunningLink).Status == finding.Proven
	}
	for pause := time.Second; ; pause = min(pause+time.Second/2, longestPause) {
		time.Sleep(min(pause, time.Until(deadline)))
		diagnosis, findings, err := doctor.Examine(ctx, m, options)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(diagnosis.Services, isComingUp) || time.Now().After(deadline) {
			isOfEarlierLook := func(f finding.Finding) bool { return f.Check != "" }
			o.Diagnosis, o.Findings = diagnosis, append(slices.DeleteFunc(o.Findings, isOfEarlierLook), findings...)
			return nil
		}
	}
}
