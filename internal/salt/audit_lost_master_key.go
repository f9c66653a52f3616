package salt

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt/keystore"
	"github.com/nodetrust/nodetrust/internal/salt/miniondata"
	"github.com/nodetrust/nodetrust/internal/salt/saltconf"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/keys"
)

const (
	// startUpTime is how long after its start a master may still be writing its keys.
	startUpTime = 2 * time.Minute
	// longestOutage is how long a whole fleet can be locked out. A key that is older has been put up with.
	longestOutage = 7 * 24 * time.Hour
	// abandonedMode is what Salt 3008 leaves on the pair of an earlier id, as it removes the links to it.
	abandonedMode machine.Mode = 0o200
)

const restoreMasterKey = "restore the master's key pair from a backup, or the whole directory if more was lost, and " +
	"restart salt-master. That cures every minion at once"

// checkLostMasterKey finds a master that does not have, or does not use, the key that its minions know.
// It reports whether that key is still here, so that minions should not be given the one that is shown.
func (a *storeAuditor) checkLostMasterKey(shown pair, isPlanned bool) (isUsurped bool) {
	switch d := a.daemon; {
	case !d.isConfigured(a.m) || shown.readError() != nil:
	case !shown.exists():
		a.reportMissingMasterKey(shown)
	case !shown.private.IsPrivate() || d.config.IsCluster():
	case a.isLeftoverLink(shown.private):
		a.Findings.Add(finding.SaltMasterKeyLost, d.Path,
			fmt.Sprintf("this master's id is now %s, but its key (%s) is saved under an earlier id. Salt %s does not "+
				"follow the link %s, so at its next start it generates a new key, which every minion refuses",
				d.bareID(), d.fingerprint(shown.private.Key), a.ownVersion, shown.private.Path),
			a.bringBackRemedy(shown, shown.private, true).Sparing(a.runningMaster()...))
	case isPlanned:
	case a.checkAbandonedKey(shown):
		return true
	case len(a.held[keydir.Accepted]) > 0 && a.checkReplacedMasterKey(shown.private):
		return true
	default:
		a.checkFreshKey(shown)
	}
	return false
}

// runningMaster names the service if it runs, and so has a key in memory that its next start would not find.
func (a *auditor) runningMaster() []string {
	if run, err := a.daemon.config.Running(a.m); err != nil || run.IsRunning {
		return []string{a.daemon.config.Service}
	}
	return nil
}

func (a *storeAuditor) reportMissingMasterKey(shown pair) {
	d, accepted, cached := a.daemon, len(a.held[keydir.Accepted]), len(a.cachedMinions(a.cacheLayout()))
	if accepted+cached == 0 {
		return
	}
	dir, running := a.m.Dir(shown.private.Path), a.runningMaster()
	message := fmt.Sprintf("this master knows %s, but has no key pair in %s. At its next start it generates "+
		"a new key, which every minion that knows the old one refuses",
		text.Count(max(accepted, cached), "minion"), dir)
	// A master writes .root_key at each start. Before the first, keys may have been accepted in advance.
	hasRun := cached+len(running) > 0 || a.m.Exists(a.m.Join(d.config.CacheDir, ".root_key"))
	remedy := finding.Manual(restoreMasterKey)
	switch candidates := a.earlierKeys(shown); {
	case a.reportAsSymptom(finding.SaltMasterKeyLost, dir, message):
		return
	case len(candidates) > 0 && !d.config.IsCluster():
		remedy = a.bringBackRemedy(shown, candidates[0], len(candidates) == 1 && !a.isBackup(candidates[0]))
	case !hasRun:
		a.Findings.AddAs(finding.Info, finding.SaltMasterKeyLost, dir,
			message+". If this master takes the place of another, copy "+
				"that master's key pair here before it starts", nil)
		return
	}
	a.Findings.Add(finding.SaltMasterKeyLost, dir, message, remedy.Sparing(running...))
}

// isLeftoverLink reports whether master.pem is the link that Salt 3008 left to the key of an id that it no longer has.
func (a *auditor) isLeftoverLink(link keydir.File) bool {
	d := a.daemon
	target, isBeside := a.targetBeside(link)
	if !hasSalt3008(a.m) || !isBeside || d.config.ID == "" {
		return false
	}
	if d.config.IDSource != saltconf.FromHostname {
		return true
	}
	// Through DNS, Salt may know the host by another name than its files show.
	if earlier := strings.TrimSuffix(a.m.Base(target), ".pem"); strings.HasPrefix(earlier, d.bareID()+".") {
		return false
	}
	run, _ := d.config.Running(a.m)
	hasStartedWithIt := run.IsRunning && !mayHaveChanged(a.m, target, run.Since.Add(startUpTime)) &&
		!mayHaveChanged(a.m, "/etc/hostname", run.Since)
	return !hasStartedWithIt
}

// earlierKeys returns each other key that this master may have had: the one that the operator names first,
// and then the newest. The keys of minions, and those for other uses, are left out.
func (a *storeAuditor) earlierKeys(shown pair) []keydir.File {
	spares, _ := a.spareKeys() // What was not found is left to the operator.
	otherUses := []string{"cluster", "minion", a.daemon.config.Text("master_sign_key_name", "master_sign")}
	spares = slices.DeleteFunc(spares, func(f keydir.File) bool {
		name := strings.TrimSuffix(plan.OriginalName(a.m.Base(f.Path)), ".pem")
		isMinions := func(state keydir.State) bool { return a.store.Read(state, name).Holds(f.Key) }
		return shown.private.Holds(f.Key) || slices.Contains(otherUses, name) ||
			slices.ContainsFunc(keystore.States, isMinions)
	})
	slices.SortStableFunc(spares, func(x, y keydir.File) int { return a.written(y).Compare(a.written(x)) })
	var distinct []keydir.File
	for _, f := range spares {
		switch {
		case isGiven(a.inquiry, f.Key):
			return []keydir.File{f}
		case !slices.ContainsFunc(distinct, func(other keydir.File) bool { return other.Holds(f.Key) }):
			distinct = append(distinct, f)
		}
	}
	return distinct
}

// written is zero for a file that has gone since it was read.
func (a *auditor) written(f keydir.File) time.Time {
	written, _ := a.m.ModTime(f.Path)
	return written
}

func (a *auditor) isBackup(f keydir.File) bool { return a.m.Base(a.m.Dir(f.Path)) == plan.BackupDir }

// checkAbandonedKey finds the pair of an earlier id beside the new one that Salt 3008 has made in its place.
// It reports whether most minions are locked out by that.
func (a *storeAuditor) checkAbandonedKey(shown pair) bool {
	d, made, accepted := a.daemon, a.written(shown.private), len(a.held[keydir.Accepted])
	if accepted == 0 || !a.ownVersion.AtLeast(3008, 0) {
		return false
	}
	isMarked := func(f keydir.File) bool {
		info, err := a.m.Stat(f.Path)
		return err == nil && info.Mode == abandonedMode
	}
	candidates := slices.DeleteFunc(a.earlierKeys(shown), func(f keydir.File) bool {
		isOfAnID := a.m.SamePath(a.m.Dir(f.Path), d.Path) && a.m.Base(f.Path) != "master.pem"
		return !isOfAnID || !isMarked(f) && !a.written(f).Before(made)
	})
	if len(candidates) == 0 {
		return false
	}
	old := candidates[0]
	seen, areMostSeen := a.seenSince(made)
	if areMostSeen && !isMarked(old) || seen == accepted {
		return false
	}
	severity := finding.Error
	if areMostSeen {
		severity = finding.Warning
	}
	// Without the cache, or after a long time, it shows nothing that no minion was seen.
	isCached := d.config.Flag("minion_data_cache", true) &&
		d.config.Text("cache", miniondata.LocalDriver) == miniondata.LocalDriver
	isCertain := seen == 0 && len(candidates) == 1 && isMarked(old) && isCached && a.m.Now().Sub(made) < longestOutage
	a.Findings.AddAs(severity, finding.SaltMasterKeyLost, d.Path,
		fmt.Sprintf("this master has had a new key (%s) since %s, because Salt 3008 names the key after the master's "+
			"id, and that has changed. Each minion that knows the earlier key (%s, in %s) refuses this master",
			d.fingerprint(shown.private.Key), text.Timestamp(made), d.fingerprint(old.Key), old.Path),
		a.bringBackRemedy(shown, old, isCertain))
	return !areMostSeen
}

// checkFreshKey finds a running master whose key is newer than the last word from any of its minions.
// That is no fault if the operator names this key, or if minions follow a signed one.
func (a *storeAuditor) checkFreshKey(shown pair) {
	d, made, layout := a.daemon, a.written(shown.private), a.cacheLayout()
	run, _ := d.config.Running(a.m) // Then it is not known who wrote the key.
	if !run.IsRunning || a.m.Now().Sub(made) > longestOutage || isGiven(a.inquiry, shown.private.Key) ||
		d.config.Flag("master_sign_pubkey", false) {
		return
	}
	isEarlier := func(id string) bool { return layout.Written(a.m, d.config.CacheDir, id).Before(made) }
	if !slices.ContainsFunc(a.cachedMinions(layout), isEarlier) {
		return
	}
	// Salt 3008 also writes the key when it only moves it to the name of its id: after an upgrade, or a restore.
	isUpgraded := hasSalt3008(a.m) && layout == miniondata.Classic
	// A master that was running when the key was written went on with its old one.
	inUseSince := slices.MaxFunc([]time.Time{made, run.Since}, time.Time.Compare)
	if seen, _ := a.seenSince(inUseSince); seen > 0 || isUpgraded || a.hasOlderCopy(shown.private) {
		return
	}
	severity, when := finding.Warning, "was written" // It may as well have been restored.
	if made.After(run.Since) && made.Before(run.Since.Add(startUpTime)) {
		severity, when = finding.Error, "was written as it started"
	}
	a.Findings.AddAs(severity, finding.SaltMasterKeyLost, d.Path,
		fmt.Sprintf("this master's key (%s) %s at %s, and no minion has answered under that key. "+
			"A master generates a key when it finds none, and every minion that knows the old one refuses it",
			d.fingerprint(shown.private.Key), when, text.Timestamp(made)),
		finding.NeedsDecision.Remedy(
			finding.Do("ping the minions. If they answer, they trust this key, and there is nothing more to do").
				By(d.saltCommand(a.m).Args("*", "test.ping")),
			finding.Do("if they do not, "+restoreMasterKey),
			finding.Do("if the old key is gone for good, or was meant to change, run `nodetrust doctor --live` on "+
				"each minion, which says how to trust the new one")))
}

// bringBackRemedy makes old the master's key again: at once if that is certain, or the operator names the key.
func (a *auditor) bringBackRemedy(shown pair, old keydir.File, isCertain bool) *finding.Remedy {
	d, fingerprint := a.daemon, a.daemon.fingerprint(old.Key)
	op := a.replacePairOp(shown, func(e editor, now pair) error { return e.bringBack(d, now, old.Key) })
	switch {
	case !a.canRepair():
		return finding.Decide(fmt.Sprintf("if the minions know the key %s, copy %s and its public key over the "+
			"master's own pair, and restart salt-master", fingerprint, old.Path))
	case isCertain || isGiven(a.inquiry, old.Key):
		return finding.ByRepair(a.inquiry.RepairCommand(a.m, inquiry.Files), op).
			WithCaveat("This brings back the key in " + old.Path + ", so no minion has to trust a new one.")
	}
	return finding.NeedsDecision.Remedy(
		readCachedMasterKey(),
		finding.Do("if the minions know the key with this fingerprint, bring it back").
			By(a.m.Nodetrust("repair").Flag("fingerprint", fingerprint)),
	).Then(finding.Do("if they know another key, move "+old.Path+" to a safe place")).
		Asking("Bring back the key in "+old.Path+"? Each minion that knows another key then refuses this master.", op)
}

// bringBack installs a master's earlier key. In place of Salt 3008's links it puts files, which Salt takes over
// under whichever id it finds for itself.
func (e editor) bringBack(d daemon, now pair, key *keys.Key) error {
	if info, _ := e.m.Lstat(now.private.Path); info.Kind != machine.Link || !hasSalt3008(e.m) {
		return e.replacePair(d, now, key)
	}
	if d.config.ID != "" {
		if err := e.replacePair(d, readPair(e.m, d.Path, d.bareID()), key); err != nil {
			return err
		}
	}
	target, err := e.prepareDir(d)
	if err != nil {
		return err
	}
	private, err := key.PrivatePEM()
	if err != nil {
		return err
	}
	if err := e.WriteOverLink(now.public.Path, target.publicKey(key.PublicPEM()), "the public key"); err != nil {
		return err
	}
	return e.WriteOverLink(now.private.Path, target.privateKey(private), "the private key")
}
