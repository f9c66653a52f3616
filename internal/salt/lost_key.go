package salt

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text/glob"
	"github.com/nodetrust/nodetrust/internal/text/shell"
	"github.com/nodetrust/nodetrust/keys"
)

// filePlaceholder stands in a command for a file that only the operator can name.
const filePlaceholder = "FILE"

// canRepair reports whether the repair command finds the audited directory, which it cannot be told.
func (a *auditor) canRepair() bool { return a.options.ConfigDir+a.options.PKIDir == "" }

// lostKeyRemedy is for a pair whose private half is missing or damaged.
func (a *auditor) lostKeyRemedy(p pair) *finding.Remedy {
	repair := a.inquiry.RepairCommand(a.m, inquiry.Files)
	spares, isSearchWhole := a.spareKeys()
	fitting := slices.IndexFunc(spares, func(f keydir.File) bool { return p.public.Holds(f.Key) })
	running := a.daemon.servicesWithOldKey(a.m, p.private)
	// An encrypted key may lack only its passphrase.
	canRepair := a.canRepair() && p.readError() == nil && p.private.Key == nil &&
		!errors.Is(p.private.Damage, keys.ErrEncrypted)
	restore := finding.NeedsPerson.Remedy(a.restoreFrom(filePlaceholder, "if you have a backup of the private key"))
	switch {
	case canRepair && fitting >= 0:
		return finding.ByRepair(repair, a.restoreOp(p, spares[fitting].Key)).
			WithCaveat("This restores the private key from " + spares[fitting].Path + ".")
	case a.daemon.Role == keydir.Master:
		return finding.Manual("restore the master's key pair from a backup, because every minion would refuse " +
			"a new one").Sparing(running...)
	case !canRepair || a.Findings.Has(finding.SaltSplit):
		return restore.Sparing(running...)
	}
	// A crash leaves an empty file, or one that holds only zeros. Anything else may still be of use to someone.
	info, _ := a.m.Lstat(p.private.Path)
	isBlank := len(bytes.Trim(p.private.Data, "\x00 \r\n")) == 0 && info.Size == int64(len(p.private.Data))
	if isSearchWhole && isBlank && info.Kind == machine.File && len(running) == 0 {
		return finding.ByRepair(repair, a.newPairOp(p)).AsNewIdentity().WithCaveat(
			"No backup of the key was found, so this generates a new key pair, which the master then has to accept.")
	}
	return finding.NeedsDecision.Remedy(restore.Steps...).
		Then(finding.Do("if you have none, run repair at a terminal and agree to a new key pair, which the master "+
			"then has to accept").By(a.m.Nodetrust("repair"))).
		Asking("Generate a new key pair? From its next start, the minion gets no jobs until the master has accepted "+
			"the new key.", a.newPairOp(p)).
		Sparing(running...)
}

// restoreFrom is the step that installs a minion's private key from a file, on a condition.
func (a *auditor) restoreFrom(file, condition string) finding.Step {
	return finding.Do(condition + ", install it").By(a.pkiCommand("seed").Flag("key-file", file))
}

// mismatchRemedy is for a minion whose two halves are sound, and of two keys. Either may be the stranger.
func (a *auditor) mismatchRemedy(p pair) *finding.Remedy {
	d, proof := a.daemon, a.proofAbout(finding.AcceptedKey, a.daemon.ID)
	spares, isSearchWhole := a.spareKeys()
	running, keepPrivate := d.servicesWithOldKey(a.m, p.private), finding.Automatic(a.seeding(p.private, ""))
	forPrivate, forPublic := proof.whoVouchesFor(p.private.Key) != "", proof.whoVouchesFor(p.public.Key) != ""
	var spare keydir.File
	backup := filePlaceholder
	if i := slices.IndexFunc(spares, func(f keydir.File) bool { return p.public.Holds(f.Key) }); i >= 0 {
		spare, backup = spares[i], a.m.CallerPath(spares[i].Path)
	}
	switch {
	case forPrivate && !forPublic:
		return proof.remedy(p.private.Key, keepPrivate, "the master has accepted the key in "+p.private.Path).
			Sparing(running...)
	case forPublic && !forPrivate && spare.Key != nil:
		return proof.remedy(spare.Key, finding.Automatic(a.seeding(spare, "")),
			"the master has accepted the key in "+p.public.Path).Sparing(running...)
	case !forPublic && spare.Key == nil && isSearchWhole && len(running) == 0:
		return keepPrivate.AsNewIdentity().WithCaveat(
			"If the master has accepted the key in " + p.public.Path + ", it denies the minion after this change, " +
				"until the other key is accepted.")
	}
	return finding.NeedsDecision.Remedy(
		d.readAcceptedKey(),
		a.restoreFrom(backup, "if it is "+d.fingerprint(p.public.Key)+" and you have a backup of that private key"),
		finding.Do("otherwise, write the public key again from the private key that is here. Unless that key is the "+
			"accepted one, the master then denies the minion").By(a.seedCommand(p)),
	).Asking("Write the public key again from the private key? Unless the master has accepted that key, it then "+
		"denies the minion.", keepPrivate.Op).Sparing(running...)
}

// readAcceptedKey is the step that shows which key a minion's master has accepted.
func (d daemon) readAcceptedKey() finding.Step {
	return finding.Do("see which key is accepted for this minion").
		By(shell.POSIX.Call("nodetrust", "pki", "audit", "--list")).On(d.masterName())
}

// spareKeys returns the private keys in the backups, in a minion's copies such as minion.pem.bak, and in the
// directories that the daemon does not use.
// A master's may bear any name, since 3008 names it after the id.
func (a *auditor) spareKeys() (spares []keydir.File, isWhole bool) {
	// What operators add to the name of a copy. A master's are left out, since nothing shows which of them is right.
	name, copies := "minion.pem", "*"
	if a.daemon.Role == keydir.Master {
		name, copies = "*.pem", ""
	}
	daemons, err := withUnusedDirs(a.m, a.daemon.Role, []daemon{a.daemon})
	isWhole = err == nil
	for _, d := range daemons {
		backups, backupsErr := a.m.Glob(a.m.Join(glob.Literal(d.Path), plan.BackupDir, name+".*.bak"))
		files, filesErr := a.m.Glob(a.m.Join(glob.Literal(d.Path)+copies, name+copies))
		isWhole = isWhole && backupsErr == nil && filesErr == nil
		for _, path := range append(backups, files...) {
			f := keydir.Read(a.m, path)
			if isWhole = isWhole && f.Unread == nil; f.IsPrivate() && f.Key.Algorithm == keys.RSA {
				spares = append(spares, f)
			}
		}
	}
	return spares, isWhole
}

// replacePairOp plans with the daemon's pair, unless its private half has changed since it was judged.
func (a *auditor) replacePairOp(judged pair, replace func(e editor, old pair) error) finding.Op {
	m, d := a.m, a.daemon
	return keydir.Op(func(mode keydir.Mode) (keydir.Repair, error) {
		return edit(m, d.Path, mode, func(e editor) error {
			old := d.ownPair(m)
			if err := old.readError(); err != nil || !bytes.Equal(old.private.Data, judged.private.Data) {
				return err
			}
			err := replace(e, old)
			e.adviseRestart(d.config)
			return err
		})
	})
}

// restoreOp puts back a key that the daemon has had.
func (a *auditor) restoreOp(judged pair, key *keys.Key) finding.Op {
	d := a.daemon
	return a.replacePairOp(judged, func(e editor, old pair) error { return e.replacePair(d, old, key) })
}

// newPairOp gives a minion a new identity.
func (a *auditor) newPairOp(judged pair) finding.Op {
	d, generate := a.daemon, sync.OnceValues(func() (*keys.Key, error) { return keys.Generate(defaultBits) })
	return a.replacePairOp(judged, func(e editor, old pair) error {
		key, err := generate()
		if err != nil {
			return err
		}
		if err := e.replacePair(d, old, key); err != nil {
			return err
		}
		private, err := key.PrivatePEM()
		e.MarkOnlyCopy(private)
		e.warnOfNewKey(d, key, old.public)
		return err
	})
}

func (e editor) replacePair(d daemon, old pair, key *keys.Key) error {
	private, err := key.PrivatePEM()
	if err != nil {
		return err
	}
	public := key.PublicPEM()
	if old.public.Holds(key) {
		public = old.public.Data // the other side holds this very text
	}
	return e.installPair(d, old, private, public)
}

// warnOfNewKey is for a minion that will send key in place of the one in its old public file.
func (e editor) warnOfNewKey(d daemon, key *keys.Key, old keydir.File) {
	earlier := "the old key"
	if old.Key != nil {
		earlier += " (" + d.fingerprint(old.Key) + ")"
	}
	accept := shell.POSIX.Call("nodetrust", "repair").Flag("fingerprint", d.fingerprint(key))
	e.Findings.AddAs(finding.Warning, finding.KeyNote, d.Path,
		fmt.Sprintf("this gives the minion a new key. A master that has accepted %s will deny the new one", earlier),
		finding.NeedsPerson.Remedy(
			finding.Do("restart the minion, so that it sends the new key to the master").
				By(d.config.RestartCommand(e.m)),
			finding.Do("if the master denies it, accept the new key").By(accept).On(d.masterName())))
}
