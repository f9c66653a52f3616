package saltservice

import (
	"errors"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/service"
	"github.com/nodetrust/nodetrust/internal/salt/saltconf"
)

// startingTime is how long after its start a daemon may lack its sockets without being called down.
const startingTime = 10 * time.Second

// Daemon is what this machine shows of one of Salt's daemons. It takes no socket to find out.
type Daemon struct {
	*saltconf.Config
	Run machine.Run
	// Changes are those since it started.
	Changes Changes
	// Failure, unless nil, is the last in its log, and no success has followed it.
	Failure *Failure
	// HasTried means that it runs, or has turned to a master with the key and the id that it has now.
	HasTried bool
	// SeesSockets means that Publishers, or for a master Listeners, are known.
	SeesSockets           bool
	Publishers, Listeners []netip.AddrPort

	m            *machine.Machine
	uplink       saltconf.Uplink
	isMasterless bool
	log          logTail
	// logErr and socketErr say why the log or the sockets could not be read.
	logErr, socketErr error
}

// Observe looks at the daemon that has these settings.
func Observe(m *machine.Machine, config *saltconf.Config) *Daemon {
	type observed struct{ *saltconf.Config }
	d, _ := machine.Cached(m, observed{config}, func() (*Daemon, error) { return observe(m, config), nil })
	return d
}

func observe(m *machine.Machine, config *saltconf.Config) *Daemon {
	d := &Daemon{Config: config, m: m}
	d.Run, _ = config.Running(m) // The running link reports a failure.
	complaintOf := clientComplaint
	if config.Role != saltconf.Master {
		var err error
		d.uplink, err = config.Uplink(m) // Where only Salt can tell its masters, the log is all there is.
		d.isMasterless = errors.Is(err, saltconf.ErrMasterless)
	}
	if config.Role == saltconf.Master || d.isMasterless {
		complaintOf = ownComplaint
	}
	d.socketErr = d.findSockets()
	d.log, d.logErr = readLog(m, config)
	d.Failure = d.log.lastFailure(complaintOf)
	if d.Failure != nil && (d.hasSucceededSince(d.Failure) || d.hasDiedOfAnother(d.Failure)) {
		d.Failure = nil
	}
	d.Changes = d.findChanges()
	d.HasTried = d.Run.IsRunning || config.Role != saltconf.Master && d.hasTried(d.log)
	return d
}

// IsStarting reports whether the daemon has started too recently to be blamed for having no sockets.
func (d *Daemon) IsStarting() bool {
	delay, _ := strconv.Atoi(d.Text("random_startup_delay", "")) // Without it there is none.
	return d.m.Now().Sub(d.Run.Since) < startingTime+time.Duration(delay)*time.Second
}

// HasDied reports whether the daemon has exited though nobody stopped it.
func (d *Daemon) HasDied() bool {
	proof := new(service.Report).CheckState(d.m, d.Daemon(), "")
	return !d.Run.IsRunning && proof.Link(finding.RunningLink).Status == finding.Broken && !proof.IsStopped
}

// hasDiedOfAnother reports whether a failure is that of an earlier process than the one which has died.
// That one has ended before it could open its log, and its last words are in the journal.
func (d *Daemon) hasDiedOfAnother(failure *Failure) bool {
	return !d.Run.IsRunning && service.LastStart(d.m, d.Service).After(failure.Time) && d.HasDied()
}

// IsFormerSyndic reports whether a minion's files are only what a syndic has, or has left behind.
func (d *Daemon) IsFormerSyndic() bool {
	unit, _ := d.m.Unit(d.Service) // A unit that cannot be read is reported with the settings.
	hasCached := func(name string) bool { return d.m.MayExist(d.m.Join(d.PKIDir, name)) }
	return d.Role == saltconf.Minion && !unit.Enabled && !d.Run.IsRunning && hasCached("syndic_master.pub") &&
		(unit.Path == "" || !hasCached("minion_master.pub"))
}

// IsService reports whether the machine uses the daemon, and does not only have the settings that a package left.
func (d *Daemon) IsService() bool {
	isExpected, _ := d.Daemon().IsExpected(d.m) // Check reports a failure.
	unit, _ := d.m.Unit(d.Service)
	switch {
	case d.Role == saltconf.Proxy && !strings.Contains(d.Service, "@") && !d.Run.IsRunning:
		return false
	case isExpected, d.Run.IsRunning, unit.Enabled:
		return true
	case d.isMasterless, d.IsFormerSyndic():
		return false
	case unit.Path != "" && d.HasDied():
		return true
	case d.Role == saltconf.Master:
		return d.m.Exists(d.m.Join(d.CacheDir, ".root_key")) || d.Failure != nil
	case !service.IsObservable(d.m) && d.Role == saltconf.Minion:
		return d.m.MayExist(d.m.Join(d.PKIDir, "minion.pem")) || d.Failure != nil
	}
	return d.HasTried || d.Failure != nil
}

// reads reports whether a finding is about the daemon's own settings, keys or working directories.
// The subject of one about a minion's key on a master is that minion's id, and so is none of them.
func (d *Daemon) reads(f finding.Finding) bool {
	m := d.m
	for _, file := range append([]string{d.IDFile}, d.Files...) {
		if f.Subject == file || strings.HasPrefix(f.Subject, file+":") {
			return d.Role != saltconf.Master || file != d.IDFile
		}
	}
	for _, own := range d.Findings {
		if own.Subject == f.Subject {
			return true
		}
	}
	isOthersCopy := m.Base(f.Subject) == "syndic_master.pub" && d.Role != saltconf.Syndic ||
		m.Base(f.Subject) == "minion_master.pub" && d.Role == saltconf.Syndic
	if !m.IsAbs(f.Subject) || isOthersCopy {
		return false
	}
	for _, path := range []string{
		d.PKIDir, d.KeyStore, d.CacheDir, d.socketDir(), d.dropInDir(), d.pidFile(), d.log.source,
	} {
		if m.IsAbs(path) && (m.Within(path, f.Subject) || m.Within(f.Subject, path)) {
			return true
		}
	}
	return false
}
