package repair

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
)

// errRestartDeferred is no failure. It is how a service that is running nodetrust is restarted.
var errRestartDeferred = errors.New("the service will be restarted when the job that is running nodetrust has ended")

// errLeftStopped is no failure either.
var errLeftStopped = errors.New("its unit is not running, and is disabled or masked")

// RestartServices has the running system's service manager restart the services whose files a repair changed.
// It returns their names, less those that failed or were left stopped, and brings the findings up to date.
func RestartServices(ctx context.Context, m *machine.Machine, mode plan.Mode, o *Outcome) (restarted []string) {
	for _, restart := range o.Restart {
		service, command := restart.Service, finding.Run(m.Shell().Call(restart.Argv...))
		err := restartService(ctx, m, restart)
		if errors.Is(err, errLeftStopped) {
			o.Findings = slices.DeleteFunc(o.Findings, func(f finding.Finding) bool {
				return f.Subject == service && f.ID == finding.Restart
			})
			o.Findings.Add(finding.Restart, service, fmt.Sprintf("%s was not restarted: %v", service, err), nil)
			continue
		} else if err != nil && !errors.Is(err, errRestartDeferred) {
			o.Findings.Add(finding.Incomplete, service, fmt.Sprintf("%s was not restarted: %v", service, err),
				finding.NeedsPerson.Remedy(command))
			continue
		}
		restarted = append(restarted, service)
		mode.Note(plan.Change{Action: "restart", Path: service})
		// These were about the process that has now been replaced.
		ended := []finding.ID{
			finding.Restart, finding.ServiceStopped, finding.ServiceStale, finding.ServiceFailing, finding.Incomplete,
		}
		o.Findings = slices.DeleteFunc(o.Findings, func(f finding.Finding) bool {
			return f.Subject == service && slices.Contains(ended, f.ID)
		})
		if err != nil {
			o.Findings.Add(finding.Restart, service, err.Error(), nil)
		}
	}
	return restarted
}
