// Package saltservice tells, without the network, whether Salt's daemons are running, current and getting through.
package saltservice

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/service"
	"github.com/nodetrust/nodetrust/internal/salt/saltconf"
)

// effects say what it breaks when a daemon is not running.
var effects = map[saltconf.Role]string{
	saltconf.Minion: "this machine answers no jobs",
	saltconf.Master: "no minion can authenticate or get a job",
	saltconf.Syndic: "no job from the master above reaches this master's minions",
	saltconf.Proxy:  "its device answers no jobs",
}

// Check lists Salt's services, each with the links that this machine can show by itself.
func Check(m *machine.Machine, asked inquiry.Asked) (service.Report, error) {
	var report service.Report
	var failures error
	for _, role := range []saltconf.Role{saltconf.Minion, saltconf.Master, saltconf.Syndic, saltconf.Proxy} {
		configs, err := saltconf.Active(m, role, "")
		if role == saltconf.Proxy {
			configs, err = saltconf.Proxies(m, "")
		}
		failures = cmp.Or(failures, err)
		for _, config := range configs {
			d := Observe(m, config)
			proof := report.CheckState(m, config.Daemon(), effects[role])
			if d.IsService() {
				d.prove(&proof, asked, &report.Findings)
				report.Services = append(report.Services, proof)
			}
		}
	}
	if failures != nil {
		return report, failures
	}
	return report.Result()
}

func (d *Daemon) prove(proof *finding.Service, asked inquiry.Asked, findings *finding.List) {
	proof.ID, proof.Reads = d.ID, d.reads
	if d.logErr != nil && !errors.Is(d.logErr, errNoLog) {
		findings.CouldNotCheck(d.Service, d.logErr)
	}
	isRunning := proof.Link(finding.RunningLink).Status == finding.Proven
	remedy := d.failureRemedy(asked)
	if isRunning {
		proof.Remedy = remedy
		d.proveWorking(proof)
		d.proveCurrent(proof, findings)
		proof.IsSettling = d.awaitsMinions()
	} else if proof.Remedy != nil && !proof.IsStopped {
		remedy = proof.Remedy
	}
	if d.Failure != nil {
		failing := d.Failure.Finding(d.Service, remedy)
		if d.Role == saltconf.Master && d.Failure.About == JobsLost {
			failing.Message += ". " + d.describeJobCache()
		}
		if proof.Judge() != finding.Down {
			failing = failing.As(finding.Warning)
		}
		*findings = append(*findings, failing)
	}
	if d.Role == saltconf.Master && isRunning {
		d.checkDroppedResults(proof, findings)
	}
}

func (d *Daemon) failureRemedy(asked inquiry.Asked) *finding.Remedy {
	switch {
	case d.fullJobDir() != "":
		return finding.Manual("make room in the file system of " + d.fullJobDir() + ", which is full")
	case d.lostFile() != "":
		return finding.ByRestart("restart it", d.RestartCommand(d.m))
	case d.Role == saltconf.Master, d.isMasterless, d.Failure != nil && d.Failure.About == JobsLost:
		return finding.NeedsPerson.Remedy(
			finding.Do("put right what that error names, and start it again").
				By(d.RestartCommand(d.m)))
	case d.Failure != nil && d.Failure.About == JobsUnsigned:
		return finding.NeedsPerson.Remedy(
			finding.Do("give sign_pub_messages the same value here and on the master, and restart the one that you "+
				"have changed"),
			finding.Do("send this minion a job, such as test.ping"))
	case d.Failure != nil && d.Failure.About == Unreachable:
		return service.AskServer(d.m, asked, inquiry.Live)
	}
	return service.AskServer(d.m, asked, inquiry.SignIn)
}

// isFailing reports whether a logged failure stops the daemon, and is not that of one master among several.
func (d *Daemon) isFailing() bool {
	if d.Failure == nil || !d.IsConnected() || len(d.uplink.Masters) < 2 {
		return d.Failure != nil
	}
	lacksOne := !d.uplink.IsFailover && len(d.Publishers) < len(d.uplink.Masters)
	return d.Failure.About == JobsLost || d.Failure.About != Unreachable && !lacksOne
}

// describeSockets is the evidence that jobs can pass, or cannot. It is empty where the sockets cannot be seen.
func (d *Daemon) describeSockets() string {
	switch {
	case !d.SeesSockets:
		return ""
	case d.IsConnected():
		return fmt.Sprintf("it is connected to %s", d.Publishers[0])
	case d.Role != saltconf.Master:
		return "it is not connected to a master's publish port, so it gets no jobs"
	case d.IsDisconnected():
		return "it does not listen on both its request port and its publish port"
	}
	return "it listens on its ports"
}

func (d *Daemon) proveWorking(proof *finding.Service) {
	status, detail := d.WorkingButForFailure()
	if d.isFailing() {
		status, detail = finding.Broken, d.Failure.Describe()
	}
	proof.Set(finding.WorkingLink, status, detail)
	// Where its sockets cannot be seen, a quiet log does not show that it got as far as loading its key.
	hasLoaded := d.SeesSockets || d.isMasterless || d.signedInAt().After(d.Run.Since)
	proof.WorksUntilRestart = hasLoaded && status != finding.Broken && !d.IsDisconnected()
}

// WorkingButForFailure is the working link of a running daemon, once a logged failure is shown to be over.
func (d *Daemon) WorkingButForFailure() (status finding.LinkStatus, detail string) {
	switch unread := cmp.Or(d.socketErr, d.logErr); {
	case d.IsDisconnected() && d.IsStarting():
		return finding.Undecided, "it has only just started. Try again in a few seconds"
	case d.IsDisconnected():
		return finding.Broken, d.describeSockets()
	case d.lostFile() != "":
		return finding.Broken, "no job can pass without " + d.lostFile() + ", which it makes only at its start"
	case d.fullJobDir() != "":
		return finding.Broken, "no job can start, because the file system of " + d.fullJobDir() + " is full"
	case d.Flag("zmq_filtering", false) && d.Role == saltconf.Minion && d.lastJobAt().Before(d.Run.Since):
		return finding.Undecided, "it has run no job since it started, and with zmq_filtering it gets none unless " +
			"its master has that setting too. Send it a test.ping"
	case d.isHalfStarted():
		return finding.Undecided, "it has signed in, but shows no sign of having finished its start or run a job"
	case unread != nil:
		return finding.Undecided, unread.Error()
	}
	return finding.Proven, cmp.Or(d.describeSockets(), "its log ends in no failure")
}

// proveCurrent blames a change only where the daemon fails, since a file's time does not say what has changed in it.
func (d *Daemon) proveCurrent(proof *finding.Service, findings *finding.List) {
	changed := cmp.Or(d.Changes.Pair, d.Changes.Settings, d.Changes.ID)
	switch {
	case d.Run.Since.IsZero():
	case changed != "" && proof.Link(finding.WorkingLink).Status == finding.Broken:
		proof.Set(finding.CurrentLink, finding.Broken, changed+" was written after it had started")
	case d.HasOldKey():
		proof.Set(finding.CurrentLink, finding.Undecided,
			"its key pair was written after it had started, and it has run no job since")
	case d.isConnectedElsewhere():
		proof.Set(finding.CurrentLink, finding.Undecided,
			fmt.Sprintf("it is connected to %s, which is no longer where its settings point", d.Publishers[0]))
	case d.Changes.Settings != "":
		proof.Set(finding.CurrentLink, finding.Proven, "it works with the settings that it started with")
		findings.Add(finding.ServiceStale, d.Service,
			fmt.Sprintf("%s still runs with its earlier settings, because %s was written after it had started",
				d.Service, d.Changes.Settings),
			d.staleRemedy())
	default:
		proof.Set(finding.CurrentLink, finding.Proven, "")
	}
}
