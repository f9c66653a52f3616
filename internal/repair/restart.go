package repair

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/change/journal"
	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/doctor"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/lists"
)

// errLeftStopped is no failure.
var errLeftStopped = errors.New("somebody has stopped, disabled or masked it, or it has never been started")

// revivals returns the restarts that are all that a service needs: it has died, or it is not current.
func (l look) revivals() (restarts []plan.Restart) {
	for _, f := range faults(l.findings) {
		s, _ := l.service(f.Subject)
		fault, isPastHope := lastingFault(s)
		if f.ID == finding.ServiceStale { // It may be refused just because of what it has in memory.
			isPastHope = fault.Name == finding.SettingsLink || fault.Name == finding.KeysLink
		}
		if f.Remedy.IsRestart && (s.State == finding.Working || s.State == finding.Down && !isPastHope) {
			restarts = append(restarts, plan.Restart{Service: s.Name, Argv: f.Remedy.Argv})
		}
	}
	return restarts
}

// whyNotRestart returns what speaks against a restart of a service, or nil.
func (f *finisher) whyNotRestart(name string, now look) error {
	s, _ := now.service(name)
	isSpared := func(fault finding.Finding) bool { return slices.Contains(fault.Remedy.Spared, name) }
	switch spared, isFound := lists.Find(faults(now.findings), isSpared); {
	case isFound:
		return fmt.Errorf("%s has to be settled first", spared.ID)
	case s.IsStopped:
		return errLeftStopped
	case s.State == finding.Down:
		return nil
	}
	if doubt := f.doubtAboutStart(name, now); doubt != "" {
		return errors.New("it runs now, and might not work after a restart: " + doubt)
	}
	return nil
}

// doubtAboutStart is empty if all that a daemon would start with has been read, and is sound.
func (f *finisher) doubtAboutStart(name string, now look) string {
	s, _ := now.service(name)
	for _, link := range s.Links {
		isOfFiles := link.Name == finding.SettingsLink || link.Name == finding.KeysLink
		if isOfFiles && link.Status == finding.Undecided ||
			link.Status == finding.Broken && link.Name != finding.CurrentLink {
			return link.Detail
		}
	}
	// Changed settings count as sound only if a server has been seen to serve them, and a person is there to see.
	isServed := s.Link(finding.ServedLink).Status == finding.Proven && !f.options.IsUnattended
	for _, fault := range now.findings {
		_, isOfProof := now.service(fault.Subject)
		isUnread := fault.ID == finding.Incomplete && !isOfProof && readsFilesOf(doctor.CheckName(fault.Check), name)
		isStale := fault.ID == finding.ServiceStale && fault.Subject == name && fault.Remedy != nil
		if isUnread || isStale && (!fault.Remedy.IsRestart || fault.Remedy.NewSettings == finding.Untried ||
			fault.Remedy.NewSettings == finding.TriedByAsking && !isServed) {
			return fault.Message
		}
	}
	return ""
}

// readsFilesOf reports whether a check reads the settings or the keys that a service starts with.
func readsFilesOf(check doctor.CheckName, service string) bool {
	if strings.Contains(service, string(finding.Salt)) {
		return check == doctor.SaltKeys || check == doctor.SaltService || check == doctor.Owners
	}
	return check == doctor.PuppetKeys || check == doctor.PuppetService || check == doctor.Owners
}

// chooseRestarts settles which services to restart, and says why it leaves others.
// chosen is the look that the operator has asked for, and whole one that judges every service.
func (f *finisher) chooseRestarts(chosen, whole look) (restarts []plan.Restart) {
	for _, revival := range chosen.revivals() {
		s, _ := chosen.service(revival.Service)
		isWanted := f.options.gate.mayRevive(s) && f.whyNotRestart(s.Name, whole) == nil
		if isWanted && !slices.Contains(f.Services(), s.Name) {
			f.Restart = append(f.Restart, revival)
		}
	}
	for _, restart := range f.Restart {
		// In a dry run, the faults that would be cured are still there.
		why := f.whyNotRestart(restart.Service, whole)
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

func (f *finisher) noteFailedRestart(restart plan.Restart, why error) {
	f.failedRestarts[restart.Service] = finding.New(finding.Incomplete, restart.Service,
		fmt.Sprintf("%s was not restarted: %v", restart.Service, why),
		finding.NeedsPerson.Remedy(finding.Run(f.m.Shell().Call(restart.Argv...))))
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
			f.noteFailedRestart(restart, err)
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
