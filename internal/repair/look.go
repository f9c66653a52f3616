package repair

import (
	"context"
	"slices"
	"time"

	"github.com/nodetrust/nodetrust/internal/doctor"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/machine"
)

// look is one examination of the machine.
type look struct {
	doctor.Diagnosis
	findings finding.List
}

func examine(ctx context.Context, m *machine.Machine, options doctor.Options) (l look, err error) {
	l.Diagnosis, l.findings, err = doctor.Examine(ctx, m, options)
	return l, err
}

// service reports false for one that the machine does not use.
func (l look) service(name string) (finding.Service, bool) {
	return lists.Find(l.Services, func(s finding.Service) bool { return s.Name == name })
}

// proofOptions adds the checks that --only or --skip have left out, and without which no service can be judged.
// It adds none that asks a server, and reports whether it has added any.
func proofOptions(options doctor.Options) (_ doctor.Options, isWider bool) {
	chosen := options.Checks
	for _, check := range doctor.Checks() {
		if !check.IsLive() && !slices.ContainsFunc(chosen, func(c doctor.Check) bool { return c.Name == check.Name }) {
			options.Checks = append(slices.Clip(options.Checks), check)
		}
	}
	return options, len(options.Checks) > len(chosen)
}

// lastingFault returns a broken link that no start of the daemon, and no waiting, can mend.
func lastingFault(s finding.Service) (finding.Link, bool) {
	lasting := []finding.LinkName{finding.SettingsLink, finding.KeysLink, finding.TrustedLink, finding.AcceptedLink}
	isLasting := func(l finding.Link) bool { return slices.Contains(lasting, l.Name) }
	return lists.Find(s.LinksThat(finding.Broken), isLasting)
}

// awaitProof looks at the machine until the services that were restarted, and those that worked before, are shown
// to work or to be past hope, or until patience has run out. It returns the last look.
func awaitProof(
	ctx context.Context, m *machine.Machine, options doctor.Options, restarted, worked []string, patience time.Duration,
) (look, error) {
	const longestPause = 3 * time.Second
	isComingUp := func(s finding.Service) bool {
		_, isPastHope := lastingFault(s)
		isRestarted := slices.Contains(restarted, s.Name)
		if s.State == finding.Working {
			return isRestarted && s.IsSettling
		}
		return (isRestarted || slices.Contains(worked, s.Name)) && !isPastHope &&
			s.Link(finding.RunningLink).Status == finding.Proven
	}
	deadline := time.Now().Add(patience)
	for pause := time.Second; ; pause = min(pause+time.Second/2, longestPause) {
		time.Sleep(min(pause, time.Until(deadline)))
		now, err := examine(ctx, m, options)
		if err != nil || !slices.ContainsFunc(now.Services, isComingUp) || time.Now().After(deadline) {
			return now, err
		}
	}
}
