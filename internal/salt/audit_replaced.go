package salt

import (
	"fmt"
	"slices"
	"time"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt/saltconf"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/text/glob"
)

// A daemon works with the key and the id that it read at its start, so while it runs no ping shows
// whether those on the disk are still the ones that the other side knows.

// loadedAt returns when the running daemon had read its key, or had made one. It is zero if that is not known.
func (a *auditor) loadedAt() time.Time {
	d := a.daemon
	// A master writes this as soon as it has its key, and a minion once it has signed in.
	sign := a.m.Join(d.config.CacheDir, ".root_key")
	if d.Role != keydir.Master {
		sign = a.m.Join(d.config.ConfigDir, dropInDir, "_schedule.conf")
	}
	written, err := a.m.ModTime(sign)
	if run, _ := d.config.Running(a.m); err != nil || !run.IsRunning || written.Before(run.Since) {
		return time.Time{}
	}
	return written
}

// isReplacedSince reports whether a file was written after a time, other than by nodetrust, which leaves a backup.
func (a *auditor) isReplacedSince(loaded time.Time, path string) bool {
	resolved, _ := a.m.Resolve(path)
	if written, err := a.m.ModTime(resolved); loaded.IsZero() || err != nil || !written.After(loaded) {
		return false
	}
	backups, _ := a.m.Glob(glob.Literal(a.m.Join(a.daemon.Path, plan.BackupDir, a.m.Base(resolved))) + ".*.bak")
	return !slices.ContainsFunc(backups, func(backup string) bool { return mayHaveChanged(a.m, backup, loaded) })
}

// isKeyReplacedSince passes over a key that the operator has named, or that has been restored from a copy here.
func (a *auditor) isKeyReplacedSince(loaded time.Time, private keydir.File) bool {
	return a.isReplacedSince(loaded, private.Path) && !isGiven(a.inquiry, private.Key) && !a.hasOlderCopy(private)
}

// isKeyMeant reports whether the key that has been written under a running daemon is known to be the right one.
func (d daemon) isKeyMeant(m *machine.Machine, q inquiry.Inquiry, p pair) bool {
	a := &auditor{m: m, daemon: d, inquiry: q}
	run, _ := d.config.Running(m) // The caller has seen it run.
	// An empty private key leaves no backup when nodetrust replaces it, but its public key does.
	isPublicOurs := a.written(p.public).After(run.Since) && !a.isReplacedSince(run.Since, p.public.Path)
	return a.written(p.private).After(run.Since) && (isPublicOurs || !a.isKeyReplacedSince(run.Since, p.private))
}

func (a *auditor) hasOlderCopy(private keydir.File) bool {
	spares, _ := a.spareKeys()
	return slices.ContainsFunc(spares, func(f keydir.File) bool {
		return f.Holds(private.Key) && a.written(f).Before(a.written(private))
	})
}

// checkReplacedMasterKey reports a key that was written under the running master, and whether there is one.
func (a *auditor) checkReplacedMasterKey(private keydir.File) bool {
	d := a.daemon
	if d.config.Flag("master_sign_pubkey", false) || !a.isKeyReplacedSince(a.loadedAt(), private) {
		return false
	}
	a.Findings.Add(finding.Incomplete, private.Path,
		fmt.Sprintf("this master's key (%s) was written at %s, while the master was running. If it is not the key "+
			"that the master started with, every minion refuses the master after its next start",
			d.fingerprint(private.Key), text.Timestamp(a.written(private))),
		finding.NeedsDecision.Remedy(
			readCachedMasterKey(),
			finding.Do("if that is another key, "+restoreMasterKey),
			finding.Do("if it is this key, or the key was meant to change, restart the master").
				By(d.config.RestartCommand(a.m)),
		).Sparing(d.config.Service))
	return true
}

// checkReplacedIdentity warns of a minion that has signed in, and whose key or cached id has been written since.
func (a *auditor) checkReplacedIdentity(p pair) {
	d := a.daemon
	if d.config.Role != saltconf.Minion || !d.isConfigured(a.m) || !p.private.IsPrivate() ||
		!p.public.Holds(p.private.Key) && p.public.Exists() {
		return
	}
	loaded, path := a.loadedAt(), p.private.Path
	if !a.isKeyReplacedSince(loaded, p.private) {
		if path = d.config.IDFile; d.config.IDSource != saltconf.FromCache || !a.isReplacedSince(loaded, path) {
			return
		}
	}
	a.Findings.Add(finding.ServiceStale, path,
		fmt.Sprintf("the file %s was written after the minion had signed in. At its next start the minion signs in "+
			"as %s with the key %s, and gets no jobs unless the master has accepted that",
			path, d.ID, d.fingerprint(p.private.Key)),
		finding.NeedsDecision.Remedy(
			d.readAcceptedKey(),
			finding.Do("if that is another key or id, restore "+path+" from a backup"),
			finding.Do("if it is the same, or the change is meant, restart the minion").
				By(d.config.RestartCommand(a.m)),
		).Sparing(d.config.Service))
}
