package salt

import (
	"errors"
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt/saltconf"
	"github.com/nodetrust/nodetrust/internal/text/shell"
)

// jobsDir is where a minion records each job while that runs. It makes the directory when it starts.
func (d daemon) jobsDir(m *machine.Machine) string { return m.Join(d.config.CacheDir, "proc") }

// signOfSignIn returns a file which shows that a minion with no pair has signed in under its present id, or nothing.
// An image keeps the master's key, but has no id, or was given one later.
func (d daemon) signOfSignIn(m *machine.Machine, isRunning bool) string {
	cached := d.cachedMasterKey(m)
	idFile, signs := d.config.IDFile, []string{d.jobsDir(m)}
	switch {
	case !cached.Exists(): // A minion saves its schedule once it has signed in.
		signs = []string{m.Join(d.config.ConfigDir, dropInDir, "_schedule.conf")}
	case isRunning || d.config.IDSource == saltconf.FromCache:
		signs = []string{cached.Path, d.jobsDir(m)}
	}
	if d.config.IDSource == saltconf.FromSettings {
		idFile = d.config.Settings.Get("id").Origin.File
	}
	named, idErr := m.ModTime(idFile)
	for _, path := range signs {
		if written, err := m.ModTime(path); err == nil && (isRunning || idErr == nil && !written.Before(named)) {
			return path
		}
	}
	return ""
}

// checkLostPair reports a minion that has run, and has no pair. It returns whether it has done so.
func (a *auditor) checkLostPair(p pair) bool {
	d := a.daemon
	if p.exists() || d.config.Role == saltconf.Proxy || !d.isConfigured(a.m) {
		return false
	}
	running := d.servicesWithOldKey(a.m, p.private)
	sign := d.signOfSignIn(a.m, len(running) > 0)
	if _, err := d.config.Uplink(a.m); sign == "" || errors.Is(err, saltconf.ErrMasterless) {
		return false
	}
	message := fmt.Sprintf("there is no key pair in %s, though %s shows that this minion has run. At its next start "+
		"it generates a new key, which a master that has accepted the old one denies", d.Path, sign)
	if !a.reportAsSymptom(finding.SaltPairLost, d.Path, message) {
		a.Findings.Add(finding.SaltPairLost, d.Path, message, a.lostPairRemedy().Sparing(running...))
	}
	return true
}

func (a *auditor) lostPairRemedy() *finding.Remedy {
	d, proof := a.daemon, a.proofAbout(finding.AcceptedKey, a.daemon.ID)
	spares, _ := a.spareKeys() // What was not found is left to the operator.
	if i := slices.IndexFunc(spares, func(f keydir.File) bool { return proof.whoVouchesFor(f.Key) != "" }); i >= 0 {
		return proof.remedy(spares[i].Key, finding.Automatic(a.seeding(spares[i], "")),
			"the master has accepted this key")
	}
	steps := []finding.Step{d.readAcceptedKey()}
	for _, spare := range spares {
		steps = append(steps, a.restoreFrom(a.m.CallerPath(spare.Path), "if it is "+d.fingerprint(spare.Key)))
	}
	steps = append(steps, a.restoreFrom(filePlaceholder, "if you have a backup of that private key"))
	return finding.NeedsDecision.Remedy(steps...).Then(
		finding.Do("otherwise, restart the minion, which generates a new key").By(d.config.RestartCommand(a.m)),
		finding.Do("see how to have the master accept that new key").
			By(shell.POSIX.Call("nodetrust", "doctor")).On(d.masterName()))
}
