package saltservice

import (
	"bytes"
	"time"

	"github.com/nodetrust/nodetrust/internal/salt/miniondata"
	"github.com/nodetrust/nodetrust/internal/salt/saltconf"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// A daemon logs no success at the default level, so the files that it writes as it works stand for that.

// written is zero for a file that cannot be seen.
func (d *Daemon) written(path string) time.Time {
	written, _ := d.m.ModTime(path)
	return written
}

func (d *Daemon) pidFile() string {
	settings, name := settingFor(d.m, d.Config, "pidfile")
	return settings.Path(d.m, name, d.DefaultPIDFile())
}

func (d *Daemon) dropInDir() string {
	if d.Role == saltconf.Proxy {
		return d.m.Join(d.ConfigDir, "proxy.d", d.ID)
	}
	pattern := "minion.d/*.conf"
	if d.Role == saltconf.Master {
		pattern = "master.d/*.conf"
	}
	return d.m.Dir(d.m.From(d.ConfigDir, d.Text("default_include", pattern)))
}

// signedInAt is when a minion saved its schedule, as it does once it has signed in at its start.
func (d *Daemon) signedInAt() time.Time {
	if d.Role == saltconf.Syndic {
		return time.Time{} // The schedule is that of the minion beside it.
	}
	return d.written(d.m.Join(d.dropInDir(), scheduleFile))
}

// lastJobAt is when a minion last started or ended a job, which it records while that runs.
func (d *Daemon) lastJobAt() time.Time {
	jobs := d.m.Join(d.CacheDir, "proc")
	if d.Role == saltconf.Syndic || d.isLastChangedBySaltCall(jobs) {
		return time.Time{}
	}
	return d.written(jobs)
}

// isLastChangedBySaltCall reports whether the newest job is one of salt-call that is still running.
// That needs no master, and may be what has started nodetrust.
func (d *Daemon) isLastChangedBySaltCall(jobs string) bool {
	entries, _ := d.m.ReadDir(jobs)
	if len(entries) == 0 {
		return false
	}
	newest := d.m.Join(jobs, entries[len(entries)-1].Name) // A job's id is its time.
	job, _ := d.m.ReadFile(newest, limit.Cache)
	const targetIsSaltCall = "\xa3tgt\xa9salt-call" // This is how msgpack spells that pair.
	return !d.written(newest).Before(d.written(jobs)) && bytes.Contains(job, []byte(targetIsSaltCall))
}

// isProtectedAnew reports whether a directory's owner or mode has been set since a time. Whether the daemon can now
// write it is then for the check of owners to prove.
func (d *Daemon) isProtectedAnew(dir string, since time.Time) bool {
	return d.firstTouched([]string{dir}, since) != "" && d.written(dir).Before(since)
}

// hasSucceededSince reports whether the daemon has done what a failure says that it could not.
func (d *Daemon) hasSucceededSince(failure *Failure) bool {
	at := failure.Time
	isRestarted := d.Run.Since.After(at)
	// A daemon that is started again and fails again logs that after it has written its pid file.
	hasStartedAgain := isRestarted || d.written(d.pidFile()).After(at)
	switch {
	case d.Role == saltconf.Master && failure.About == JobsLost:
		for range miniondata.Returns(d.m, d.CacheDir, at) {
			return true
		}
		return isRestarted || d.isProtectedAnew(d.jobCache(), at)
	case d.Role == saltconf.Master: // A mounted disk has no pid file. A master rewrites the other file every minute.
		return hasStartedAgain || d.written(d.m.Join(d.CacheDir, "roots", "mtime_map")).After(at)
	case d.lastJobAt().After(at):
		return true
	case failure.About == JobsUnsigned: // The same settings would drop the next job too.
		return isRestarted && d.settingsWrittenSince(at, everySetting) != ""
	case isRestarted && d.IsConnected():
		return true // It connects to a publisher only once it has signed in.
	case d.Role == saltconf.Syndic:
		return hasStartedAgain && !d.SeesSockets || d.written(d.m.Join(d.PKIDir, "syndic_master.pub")).After(at)
	}
	return d.signedInAt().After(at) || d.isMasterless && hasStartedAgain
}

// hasTried reports whether the daemon has turned to a master since its key and its id were written.
func (d *Daemon) hasTried(log logTail) bool {
	tried := d.signedInAt()
	if failure := log.lastFailure(clientComplaint); failure != nil && failure.Time.After(tried) {
		tried = failure.Time
	}
	keyWritten := d.written(d.m.Join(d.PKIDir, "minion.pem"))
	isIDNewer := d.IDSource == saltconf.FromCache && d.written(d.IDFile).After(tried)
	return !keyWritten.IsZero() && !keyWritten.After(tried) && !isIDNewer
}
