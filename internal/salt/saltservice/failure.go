package saltservice

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/machine/service"
	"github.com/nodetrust/nodetrust/internal/salt/saltconf"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// failure is an identity error in a log.
type failure struct {
	service.Failure
	// disprovedBy is how far the master must be asked to learn whether the failure is over.
	disprovedBy inquiry.Asked
}

// signInErrors are how the messages start with which a minion or a syndic fails to sign in.
// Only the start counts, since Salt also logs the output of jobs, which may quote one.
var signInErrors = []struct {
	start       string
	disprovedBy inquiry.Asked
}{
	{"The Salt Master has cached the public key for this node", inquiry.SignIn},
	{"The Salt Master has rejected this minion's public key", inquiry.SignIn},
	{"The master key has changed", inquiry.SignIn},
	{"The Salt Master server's public key did not authenticate", inquiry.SignIn},
	{"The specified fingerprint in the master configuration file", inquiry.SignIn},
	{"The payload signature did not validate", inquiry.SignIn},
	{"The master failed to decrypt the random minion token", inquiry.SignIn},
	{"The master did not send its public-key signature", inquiry.SignIn},
	{"The masters sent its public-key signature, but", inquiry.SignIn},
	{"The masters public could not be verified", inquiry.SignIn},
	{"Received signed public-key from master", inquiry.SignIn},
	{"Verification public key", inquiry.SignIn},
	{"This minion is using a encryption algorithm that is not supported", inquiry.SignIn},
	{"This minion is using a signing algorithm that is not supported", inquiry.SignIn},
	{"Sign-in attempt failed", inquiry.SignIn},
	{"No master could be reached or all masters denied", inquiry.SignIn},
	{"Master hostname: ", inquiry.Live},
	{"Error while bringing up minion for multi-master", inquiry.Live},
	{"Error while bringing up syndic for multi-syndic", inquiry.Live},
	{"Minion unable to successfully connect to a Salt Master", inquiry.Live},
}

var (
	// crash is how a message starts whose traceback has ended the daemon, or its attempt to connect.
	crash = regexp.MustCompile(`^(An un-handled exception was caught|Unexpected error while connecting)`)
	// keyException is the last line of such a traceback if a key could not be loaded.
	keyException = regexp.MustCompile(
		`^[\w.]+Error: .*(RSA key format|bad RSA \w+ key|Permission denied: '.*\.(pem|pub)'|Write access denied)`)
	// success is logged only at the level info or below.
	success = regexp.MustCompile(`^(Minion is ready to receive requests|Syndic successfully connected)`)
)

// failureIn looks for an identity error of the daemon itself. What a master logs about its minions is none.
func (l logTail) failureIn(r record) (failure, bool) {
	quoting := func(line string, disprovedBy inquiry.Asked) (failure, bool) {
		return failure{service.Failure{File: l.path, Line: strings.TrimSpace(line), Time: r.time}, disprovedBy}, true
	}
	if i := slices.IndexFunc(r.lines, keyException.MatchString); i >= 0 && crash.MatchString(r.lines[0]) {
		return quoting(r.lines[i], inquiry.SignIn)
	}
	for _, known := range signInErrors {
		if l.config.Role != saltconf.Master && strings.HasPrefix(r.lines[0], known.start) {
			return quoting(r.lines[0], known.disprovedBy)
		}
	}
	return failure{}, false
}

// oneAttempt is the time within which the errors of one sign-in are logged.
const oneAttempt = 500 * time.Millisecond

// unansweredFailure returns the first error of the last failed attempt, which is the one that names the cause,
// unless the daemon has succeeded since.
func (l logTail) unansweredFailure() (first failure, isFailing bool) {
	var last time.Time
	for _, r := range slices.Backward(l.records) {
		if success.MatchString(r.lines[0]) || isFailing && last.Sub(r.time).Abs() > oneAttempt {
			break
		}
		if found, isFailure := l.failureIn(r); isFailure {
			if first = found; !isFailing {
				last, isFailing = r.time, true
			}
		}
	}
	if !isFailing {
		return failure{}, false
	}
	// The line cannot be newer than its file, whatever zone or clock the daemon had.
	if written, err := l.m.ModTime(l.path); err == nil && written.Before(last) {
		last = written
	}
	return first, !slices.ContainsFunc(l.signsOfSuccess(), func(path string) bool {
		changed, _ := l.m.ModTime(path) // A sign that cannot be seen is none.
		return changed.After(last)
	})
}

// signsOfSuccess are the paths that a daemon changes when it works, since it logs no success at the default level.
func (l logTail) signsOfSuccess() []string {
	m, config := l.m, l.config
	settings, name := settingFor(m, config, "pidfile")
	// A daemon that is started again and fails again logs that after it has written this file.
	pidFile := settings.Path(m, name, "/var/run/salt-"+string(config.Role)+".pid")
	switch config.Role {
	case saltconf.Master:
		// A mounted disk has no pid file. A master rewrites the other file every minute.
		return []string{pidFile, m.Join(config.CacheDir, "roots", "mtime_map")}
	case saltconf.Syndic:
		return []string{pidFile, m.Join(config.PKIDir, "syndic_master.pub")}
	}
	// A minion saves its schedule once it has signed in at its start, and records each job while that runs.
	dropIns := m.Dir(m.Join(config.ConfigDir, config.Text("default_include", "minion.d/*.conf")))
	signs := []string{m.Join(dropIns, "_schedule.conf")}
	if jobs := m.Join(config.CacheDir, "proc"); !l.isLastChangedBySaltCall(jobs) {
		signs = append(signs, jobs)
	}
	return signs
}

// isLastChangedBySaltCall reports whether the newest job is one of salt-call that is still running.
// That needs no master, and may be what has started nodetrust.
func (l logTail) isLastChangedBySaltCall(jobs string) bool {
	changed, _ := l.m.ModTime(jobs)
	entries, _ := l.m.ReadDir(jobs)
	if len(entries) == 0 {
		return false
	}
	newest := l.m.Join(jobs, entries[len(entries)-1].Name) // A job's id is its time.
	written, _ := l.m.ModTime(newest)
	job, _ := l.m.ReadFile(newest, limit.Settings)
	const targetIsSaltCall = "\xa3tgt\xa9salt-call" // This is how msgpack spells that pair.
	return !written.Before(changed) && bytes.Contains(job, []byte(targetIsSaltCall))
}
