package repair

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/internal/change/journal"
	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/lists"
)

// errLeftStopped is no failure.
var errLeftStopped = errors.New("somebody has stopped or masked it, or it has never been started")

// revivals returns the restarts that are all that a service needs: it has died, or it is not current.
func (l look) revivals() (restarts []plan.Restart) {
	isUntried := map[string]bool{}
	for _, f := range faults(l.findings) {
		s, isService := l.service(f.Subject)
		fault, isPastHope := lastingFault(s)
		if f.ID == finding.ServiceStale { // It may be refused just because of what it has in memory.
			isPastHope = fault.Name == finding.SettingsLink || fault.Name == finding.KeysLink
		}
		// A daemon that works is moved only to settings that a server has been seen to serve.
		isWorthIt := s.State == finding.Down && !isPastHope ||
			s.State == finding.Working && s.Link(finding.ServedLink).Status == finding.Proven
		if f.Remedy.IsUntried && s.State == finding.Working {
			isUntried[s.Name] = true
		} else if isService && f.Remedy.IsRestart && isWorthIt {
			restarts = append(restarts, plan.Restart{Service: s.Name, Argv: f.Remedy.Argv})
		}
	}
	return slices.DeleteFunc(restarts, func(r plan.Restart) bool { return isUntried[r.Service] })
}

// whyNotRestart returns what speaks against a restart of a service, or nil.
func (l look) whyNotRestart(name string) error {
	s, _ := l.service(name)
	isSpared := func(f finding.Finding) bool { return slices.Contains(f.Remedy.Spared, name) }
	if f, found := lists.Find(faults(l.findings), isSpared); found {
		return fmt.Errorf("%s has to be settled first", f.ID)
	}
	if s.IsStopped {
		return errLeftStopped
	}
	for _, link := range s.Links {
		isOfFiles := link.Name == finding.SettingsLink || link.Name == finding.KeysLink
		isUnread := isOfFiles && link.Status == finding.Undecided
		isBroken := link.Status == finding.Broken && link.Name != finding.CurrentLink
		if (isUnread || isBroken) && s.State != finding.Down {
			return errors.New("it runs now, and might not work after a restart: " + link.Detail)
		}
	}
	return nil
}

// chooseRestarts settles which services to restart, and says why it leaves others.
// chosen is the look that the operator has asked for, and whole one that judges every service.
func (f *finisher) chooseRestarts(chosen, whole look) (restarts []plan.Restart) {
	for _, revival := range chosen.revivals() {
		s, _ := chosen.service(revival.Service)
		isWanted := f.options.gate.mayRevive(s) && whole.whyNotRestart(s.Name) == nil
		if isWanted && !slices.Contains(f.Services(), s.Name) {
			f.Restart = append(f.Restart, revival)
		}
	}
	for _, restart := range f.Restart {
		// In a dry run, the faults that would be cured are still there.
		why := whole.whyNotRestart(restart.Service)
		mayBeCured := f.options.DryRun && len(f.Changes) > 0 && !errors.Is(why, errLeftStopped)
		if why != nil && !mayBeCured {
			f.noteNotRestarted(restart.Service, why)
		} else {
			restarts = append(restarts, restart)
		}
	}
	return restarts
}

// noteNotRestarted replaces the advice to restart a service.
func (f *finisher) noteNotRestarted(service string, why error) {
	f.dropRestartAdvice(service)
	f.remarks.Add(finding.Restart, service, fmt.Sprintf("%s was not restarted: %v", service, why), nil)
}

func (f *finisher) dropRestartAdvice(service string) {
	f.remarks = slices.DeleteFunc(f.remarks, func(remark finding.Finding) bool {
		return remark.Subject == service && remark.ID == finding.Restart
	})
}

// restart has the service manager restart services, and returns those for which it has tried, with or without success.
func (f *finisher) restart(ctx context.Context, restarts []plan.Restart) (tried []string) {
	for _, restart := range restarts {
		name := restart.Service
		err := restartService(ctx, f.m, restart, f.Result == journal.TakenBack)
		if errors.Is(err, errLeftStopped) {
			f.noteNotRestarted(name, err)
			continue
		}
		tried = append(tried, name)
		f.dropRestartAdvice(name)
		if err != nil {
			f.failedRestarts[name] = finding.New(finding.Incomplete, name,
				fmt.Sprintf("%s was not restarted: %v", name, err),
				finding.NeedsPerson.Remedy(finding.Run(f.m.Shell().Call(restart.Argv...))))
			continue
		}
		delete(f.failedRestarts, name)
		if !slices.Contains(f.Restarted, name) {
			f.Restarted = append(f.Restarted, name)
		}
		if f.options.Journal != nil { // A sequel has nobody to tell of a panic.
			plan.Mode{Journal: f.options.Journal}.Note(plan.Change{Action: "restart", Path: name})
		}
	}
	return tried
}
