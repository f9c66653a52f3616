package salt

import (
	"bytes"
	"errors"
	"slices"
	"sync"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/glob"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/plan"
	"github.com/nodetrust/nodetrust/internal/shell"
	"github.com/nodetrust/nodetrust/keys"
)

// lostKeyRemedy is for a pair whose private half is missing or damaged.
func (a *auditor) lostKeyRemedy(p pair) *finding.Remedy {
	repair := finding.Automatic(a.inquiry.RepairCommand(a.m, inquiry.Files))
	spares, isSearchWhole := a.spareKeys()
	fitting := slices.IndexFunc(spares, func(f keydir.File) bool { return p.public.Holds(f.Key) })
	// Repair finds the directory by itself, and an encrypted key may lack only its passphrase.
	canRepair := a.options.ConfigDir+a.options.PKIDir == "" && p.readError() == nil && p.private.Key == nil &&
		!errors.Is(p.private.Damage, keys.ErrEncrypted)
	switch {
	case canRepair && fitting >= 0:
		return repair.WithCaveat("This restores the private key from " + spares[fitting].Path + ".").
			Doing(a.replacePairOp(p, func() (*keys.Key, error) { return spares[fitting].Key, nil }))
	case a.daemon.Role == keydir.Master:
		return finding.Manual("restore the master's key pair from a backup, because every minion would refuse " +
			"a new one")
	case !canRepair || len(a.Findings.With(finding.SaltSplit)) > 0:
		return finding.Manual("restore the key pair from a backup, or install one with `nodetrust pki seed`")
	}
	newPair := a.replacePairOp(p, sync.OnceValues(func() (*keys.Key, error) { return keys.Generate(defaultBits) }))
	// A crash leaves an empty file, or one that holds only zeros. Anything else may still be of use to someone.
	info, _ := a.m.Lstat(p.private.Path)
	isBlank := len(bytes.Trim(p.private.Data, "\x00 \r\n")) == 0 && info.Size == int64(len(p.private.Data))
	if isSearchWhole && isBlank && info.Kind == machine.File {
		return repair.WithCaveat("No backup of the key was found, so this generates a new key pair, which the master " +
			"then has to accept.").Doing(newPair)
	}
	return finding.Manual("restore the key pair from a backup, or install one with `nodetrust pki seed`").
		Asking("Generate a new key pair? The master then has to accept the new key.", newPair)
}

// spareKeys returns the private keys in the backups, and in the directories that the daemon does not use.
func (a *auditor) spareKeys() (spares []keydir.File, isWhole bool) {
	name := pairName(a.daemon.Role) + ".pem"
	daemons, err := withUnusedDirs(a.m, a.daemon.Role, []daemon{a.daemon})
	isWhole = err == nil
	for _, d := range daemons {
		backups, err := a.m.Glob(a.m.Join(glob.Literal(d.Path), plan.BackupDir, name+".*.bak"))
		isWhole = isWhole && err == nil
		for _, path := range append(backups, a.m.Join(d.Path, name)) {
			f := keydir.Read(a.m, path)
			if isWhole = isWhole && f.Unread == nil; f.IsPrivate() && f.Key.Algorithm == keys.RSA {
				spares = append(spares, f)
			}
		}
	}
	return spares, isWhole
}

// replacePairOp installs a key in place of the files that were judged, unless they have changed since.
func (a *auditor) replacePairOp(judged pair, newKey func() (*keys.Key, error)) finding.Op {
	m, d := a.m, a.daemon
	return keydir.Op(func(mode keydir.Mode) (keydir.Repair, error) {
		return edit(m, d.Path, mode, func(e editor) error {
			old := d.ownPair(m)
			if err := old.readError(); err != nil || !bytes.Equal(old.private.Data, judged.private.Data) {
				return err
			}
			key, err := newKey()
			if err != nil {
				return err
			}
			return e.replacePair(d, old, key)
		})
	})
}

func (e editor) replacePair(d daemon, old pair, key *keys.Key) error {
	private, err := key.PrivatePEM()
	if err != nil {
		return err
	}
	target, err := e.prepareDir(d)
	if err != nil {
		return err
	}
	public := old.public.Data // the other side holds this very text
	isNew := !old.public.Holds(key)
	if isNew {
		public = key.PublicPEM()
		e.warnOfNewKey(d, key)
	}
	if err := e.installPair(target, old, private, public); err != nil {
		return err
	}
	if isNew {
		e.MarkOnlyCopy(private)
	}
	e.adviseRestart(d.config)
	return nil
}

func (e editor) warnOfNewKey(d daemon, key *keys.Key) {
	accept := shell.POSIX.Call("nodetrust", "repair").Switch("live", true).Flag("fingerprint", d.fingerprint(key))
	e.Findings.Warn(finding.KeyNote, d.Path,
		"this minion has a new key. A master that has accepted the old key will deny the new one",
		finding.NeedsPerson.Remedy(
			finding.Do("restart the minion, so that it sends the new key to the master").
				By(d.config.RestartCommand(e.m)),
			finding.Do("accept the new key").By(accept).On(d.masterName())))
}
