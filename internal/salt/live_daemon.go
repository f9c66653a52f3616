package salt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry/dial"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/service"
	"github.com/nodetrust/nodetrust/internal/salt/saltconf"
	"github.com/nodetrust/nodetrust/internal/salt/saltservice"
	"github.com/nodetrust/nodetrust/internal/salt/wire"
)

// The masters are asked with what the files say now. This file holds their answers against the daemon that runs,
// which may have other keys, settings or addresses in memory.

// isConnectedElsewhere reports whether the daemon gets its jobs from an address that none of its masters has.
func (j judge) isConnectedElsewhere() bool {
	return j.seen.IsConnected() &&
		!slices.ContainsFunc(j.answers, func(a answer) bool { return j.seen.IsConnectedTo(a.addresses) })
}

// askFormerAddress asks where the daemon is still connected, since one master may have several addresses.
func (j *judge) askFormerAddress(ctx context.Context) {
	if i := slices.IndexFunc(j.answers, answer.isServed); i >= 0 && j.isConnectedElsewhere() {
		former := saltconf.Endpoint{Host: j.seen.Publishers[0].Addr().String(), Port: j.Masters[i].Port}
		a := j.ask(ctx, j.inquiry, former)
		if a.isServed() && a.session.Publisher == j.answers[i].session.Publisher {
			j.answers[i].addresses = append(j.answers[i].addresses, a.addresses...)
		}
	}
}

// judgeCutOff says whether a fault that the master has shown stops the running daemon too.
// It does not if it lies in a file, or a name, that the daemon has no need of until its next start.
func (j judge) judgeCutOff(proof *finding.Service, a answer) {
	changes := j.seen.Changes
	isSpared := changes.Any != ""
	if a.signIn.Verdict != "" && a.signIn.Verdict != wire.Accepted {
		isSpared = changes.HasNewIdentity()
	}
	isNameLost := dial.FailureOf(a.err) == dial.UnknownName
	// A master whose files were replaced or closed under it keeps the sessions that it has given.
	isOnlyNewSignIns := (errors.Is(a.err, wire.ErrForeignKey) || errors.Is(a.err, wire.ErrFailedRequest)) &&
		a.holds(j.cached.Key)
	proof.IsCutOff = !isSpared && !isNameLost && !isOnlyNewSignIns && !j.isConnectedElsewhere()
	if j.isConnectedElsewhere() {
		proof.Set(finding.CurrentLink, finding.Broken, j.describeElsewhere(a))
	}
}

func (j judge) describeElsewhere(a answer) string {
	return fmt.Sprintf("it is still connected to %s, and its settings now lead to %s", j.seen.Publishers[0].Addr(),
		a.master)
}

// judgeDaemon is for a master whose answer has no fault. Whatever still fails is then the daemon's own.
func (j judge) judgeDaemon(proof *finding.Service, a answer, hasOtherErrors bool) {
	seen := j.seen
	if why := j.whyStale(a); why != "" && a.isServed() && !hasOtherErrors {
		proof.Set(finding.CurrentLink, finding.Broken, why)
		proof.IsCutOff = true
		j.settleReplacedIdentity()
		j.report.settle(finding.ServiceStale, j.config.Service)
		remedy := restartRemedy(j.m, j.config)
		if seen.IsDisconnected() && seen.Changes.Any == "" {
			remedy = remedy.Then(finding.Do("if that does not help, look for what keeps it off the network, such as " +
				"PrivateNetwork in its unit, or a firewall rule for its account"))
		}
		j.Findings.AddAs(finding.Error, finding.ServiceStale, j.config.Service,
			fmt.Sprintf("the master at %s serves this %s's key and settings, but %s does not work with them: %s",
				a.master, j.noun(), j.config.Service, why), remedy)
		return
	}
	switch {
	case seen.HasOldKey() && a.signIn.Verdict == "":
		j.reportUnsentKey()
	case a.isServed() && seen.IsConnected():
		proof.Set(finding.CurrentLink, finding.Proven, "")
	}
	if !j.disprovesLoggedFailure(a) {
		return
	}
	j.report.settle(finding.ServiceFailing, j.config.Service)
	if seen.Run.IsRunning {
		status, detail := seen.WorkingButForFailure()
		proof.Set(finding.WorkingLink, status, detail)
		proof.WorksUntilRestart = status == finding.Proven
	} else if seen.HasDied() && a.isServed() {
		j.Findings.Add(finding.ServiceFailing, j.config.Service,
			fmt.Sprintf("%s exited on an error that is now over, since the master at %s accepts it. Nothing has "+
				"started it again. The error was %s", j.config.Service, a.master, service.Quote(seen.Failure.Line)),
			finding.ByRestart("start it", j.config.RestartCommand(j.m)))
	}
}

func restartRemedy(m *machine.Machine, config *saltconf.Config) *finding.Remedy {
	return finding.ByRestart("restart it", config.RestartCommand(m))
}

// whyStale says what keeps the running daemon from doing what nodetrust has just done in its name, or is empty.
func (j judge) whyStale(a answer) string {
	seen, changed := j.seen, j.seen.Changes.Any
	var about saltservice.Complaint
	if seen.Failure != nil {
		about = seen.Failure.About
	}
	switch {
	case !seen.Run.IsRunning || seen.Run.IsFrozen:
	case seen.HasOldKey():
		return "it still has the key that was in " + seen.Changes.Pair + " when it started"
	case j.isConnectedElsewhere():
		return j.describeElsewhere(a)
	case about == saltservice.Unadmitted && seen.Changes.HasNewIdentity():
		return cmp.Or(seen.Changes.Pair, seen.Changes.ID) + " has changed since it started"
	case (about == saltservice.SignInFailed || about == saltservice.Crashed) && changed != "":
		return changed + " has changed since it started"
	case !seen.IsDisconnected() || seen.IsStarting():
	case about == saltservice.Unadmitted:
		return "it has not signed in again since its key was accepted, which it may yet do within acceptance_wait_time"
	default:
		return fmt.Sprintf("it is not connected to %s. It may still be trying an earlier address or port, or have "+
			"given up after an error", a.addresses[0])
	}
	return ""
}

// disprovesLoggedFailure reports whether an answer with no fault proves the very thing that the log complains of.
func (j judge) disprovesLoggedFailure(a answer) bool {
	if j.seen.Failure == nil {
		return false
	}
	switch j.seen.Failure.About {
	case saltservice.Unreachable:
		return true
	case saltservice.JobsLost, saltservice.JobsUnsigned:
		return false
	case saltservice.Crashed: // A daemon does not try again after one.
		return a.isServed() && (j.seen.IsConnected() || !j.seen.Run.IsRunning)
	}
	return a.isServed()
}

// reportUnsentKey is for a new pair that nodetrust may not try unprompted. Whichever key the master has,
// the daemon fails now or at its next start.
func (j judge) reportUnsentKey() {
	j.settleReplacedIdentity()
	if j.isKeyMeant(j.m, j.inquiry, j.own) {
		j.Findings.AddAs(finding.Error, finding.ServiceStale, j.config.Service,
			fmt.Sprintf("%s has yet to be restarted with the key in %s", j.config.Service, j.seen.Changes.Pair),
			restartRemedy(j.m, j.config))
		return
	}
	j.Findings.AddAs(finding.Error, finding.ServiceStale, j.config.Service,
		fmt.Sprintf("%s still has the key that was in %s when it started. If the master has accepted the new one "+
			"(%s), it gets no jobs until it is restarted. If not, a restart locks it out", j.config.Service,
			j.seen.Changes.Pair, j.fingerprint(j.own.presented())),
		finding.NeedsDecision.Remedy(
			j.readAcceptedKey(),
			finding.Do("if that is another key, restore the pair from a backup, or have the master accept the new one"),
			finding.Do("once it is the same, restart the "+j.noun()).By(j.config.RestartCommand(j.m)),
		).Sparing(j.config.Service))
}

// settleReplacedIdentity withdraws the audit's warning that a restart may lock the daemon out.
func (j judge) settleReplacedIdentity() {
	j.report.settle(finding.ServiceStale, j.own.private.Path)
	j.report.settle(finding.ServiceStale, j.config.IDFile)
}
