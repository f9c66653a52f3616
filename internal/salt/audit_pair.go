package salt

import (
	"errors"
	"fmt"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/text/shell"
	"github.com/nodetrust/nodetrust/keys"
)

// pairUse is what a daemon needs a pair for.
type pairUse struct {
	// passphraseSetting is empty for a pair that cannot have a passphrase.
	passphraseSetting string
	// mismatch says what goes wrong when the halves are of two keys.
	mismatch string
	// sendsPublicFile means that the daemon sends the text of the .pub, and so needs that file.
	sendsPublicFile bool
}

const cannotDecrypt = "master and minion cannot decrypt each other's messages"

// readCachedMasterKey has no host, since no minion's name is known.
func readCachedMasterKey() finding.Step {
	return finding.Do("on any one of the minions, see which master key it has cached").
		By(shell.POSIX.Call("nodetrust", "pki", "audit", "--list"))
}

var (
	minionUse  = pairUse{"", cannotDecrypt, true}
	masterUse  = pairUse{"key_pass", cannotDecrypt, true}
	clusterUse = pairUse{"cluster_key_pass", cannotDecrypt, true}
	signingUse = pairUse{
		"signing_key_pass", "a minion that has this public key cannot verify the master's signature", false,
	}
)

// checkPair checks one of a daemon's pairs. rebuild is the remedy for a pair that is not whole.
func (a *auditor) checkPair(p pair, use pairUse, rebuild *finding.Remedy) {
	if privateUnread, publicUnread := a.IsUnread(p.private), a.IsUnread(p.public); privateUnread && publicUnread {
		return
	}
	d, privateErr := a.daemon, loadError(p.private, keys.Private, possibleVersions(a.ownVersion)...)
	if errors.Is(privateErr, keys.ErrExponentOne) {
		a.reportExponentOne(p)
		return
	}
	if !errors.Is(privateErr, keys.ErrEncrypted) || !d.config.Flag(use.passphraseSetting, false) {
		a.reportLoadError(p.private, privateErr, rebuild)
	}
	a.reportLoadError(p.public, loadErrorInEveryVersion(p.public), rebuild)
	switch {
	case !p.exists():
		a.Findings.Add(finding.KeyNote, d.Path,
			"there is no key pair in "+d.Path+" yet. Salt generates one when it starts", nil)
	case !p.private.Exists():
		a.Findings.Add(finding.SaltPairIncomplete, p.private.Path,
			fmt.Sprintf("the private key %s is missing, so Salt will generate a new key pair and overwrite %s",
				p.private.Path, p.public.Path),
			rebuild)
	case !p.public.Exists() && d.Role != keydir.Master:
		a.Findings.Add(finding.SaltPairIncomplete, p.public.Path,
			"the public key "+p.public.Path+" is missing, and a minion does not recreate it from its private key",
			rebuild)
	case !p.public.Exists() && use.sendsPublicFile && !rebuildsMasterPub(a.masterVersion.Version):
		a.Findings.Add(finding.SaltPairIncomplete, p.public.Path,
			fmt.Sprintf("the public key %s is missing. A Salt %s master tries to recreate it whenever a minion "+
				"authenticates, and crashes each time",
				p.public.Path, a.masterVersion), rebuild)
	case p.private.Key != nil && p.public.Key != nil && !p.public.Holds(p.private.Key):
		a.Findings.Add(finding.SaltPairMismatch, p.public.Path,
			fmt.Sprintf("the public key %s (%s) does not belong to the private key beside it (%s), so %s",
				p.public.Path, d.fingerprint(p.public.Key), d.fingerprint(p.private.Key), use.mismatch),
			rebuild)
	}
}

// reportExponentOne is for a pair that is whole, and that no copy of it can cure.
func (a *auditor) reportExponentOne(p pair) {
	d := a.daemon
	var steps []finding.Step
	for _, f := range p.files() {
		if path := a.m.CallerPath(f.Path); f.Exists() {
			move := shell.Local().Call("mv").Args(path, path+".old")
			steps = append(steps, finding.Do("move this file aside").By(move))
		}
	}
	other := finding.Do("have the master accept the new key")
	if d.Role == keydir.Master {
		other = finding.Do("on each minion, trust the fingerprint that `nodetrust pki locate` prints here").
			By(shell.POSIX.Call("nodetrust", "repair", "--restart").Flag("fingerprint", finding.FingerprintPlaceholder))
	}
	restart := finding.Do("restart it, so that it makes a new pair").By(d.config.RestartCommand(a.m))
	a.Findings.Add(finding.SaltKeyUnreadable, p.private.Path,
		fmt.Sprintf("Salt cannot load %s: %v. Salt made such keys until 2013. The file is not damaged, so only a new "+
			"pair helps", p.private.Path, keys.ErrExponentOne),
		finding.NeedsDecision.Remedy(restart).After(steps...).Then(other).
			WithCaveat("Whatever was sent under this key could be read by anyone who saw it."))
}

// rebuildRemedy makes a whole pair again, from its private half if that is sound.
func (a *auditor) rebuildRemedy(p pair) *finding.Remedy {
	switch {
	case a.daemon.Role == keydir.Master && p.private.IsPrivate():
		return a.publicHalfRemedy(p)
	case !p.private.IsPrivate() || p.private.Key.Algorithm != keys.RSA:
		return a.lostKeyRemedy(p)
	case p.public.Key != nil && !p.public.Holds(p.private.Key):
		return a.mismatchRemedy(p)
	}
	return finding.Automatic(a.seeding(p.private, ""))
}

// publicHalfRemedy writes a master's or a cluster's public key again, from its sound private key.
func (a *auditor) publicHalfRemedy(p pair) *finding.Remedy {
	m, d := a.m, a.daemon
	write := keydir.Op(func(mode keydir.Mode) (keydir.Repair, error) {
		return edit(m, m.Dir(p.private.Path), mode, func(e editor) error { return e.writePublicHalf(d, p) })
	})
	canRepair := a.canRepair() && p.public.Unread == nil
	if p.public.Key == nil && canRepair {
		return finding.ByRepair(a.inquiry.RepairCommand(m, inquiry.Files), write)
	}
	derive := shell.Local().Call("openssl", "rsa", "-pubout", "-in", m.CallerPath(p.private.Path),
		"-out", m.CallerPath(p.public.Path))
	return finding.NeedsDecision.Remedy(
		readCachedMasterKey(),
		finding.Do("if their key is not "+d.fingerprint(p.private.Key)+", restore the private key from a backup, and "+
			"skip the next steps"),
		finding.Do("if their key has that fingerprint, recreate the public key from the private key").By(derive),
	).Then(
		finding.Do("remove the final newline that openssl adds").By(p.public.NormalizeCommand(m)),
		finding.Do("restart salt-master"),
	).Asking("Recreate the public key from the private key? Minions that have cached a different key will refuse "+
		"this master.", write).Sparing(d.servicesWithOldKey(m, p.private)...)
}

// writePublicHalf does nothing if the private key is no longer the one that was judged.
func (e editor) writePublicHalf(d daemon, judged pair) error {
	private, public := keydir.Read(e.m, judged.private.Path), keydir.Read(e.m, judged.public.Path)
	if !private.Holds(judged.private.Key) {
		return private.Unread
	}
	target, err := e.prepareDir(d)
	if err != nil {
		return err
	}
	err = e.Install(public, target.publicKey(private.Key.PublicPEM()), e.m.Dir(private.Path), "the public key")
	e.adviseRestart(d.config)
	return err
}

func (a *auditor) seedCommand(p pair) shell.Call {
	return a.pkiCommand("seed").Flag("key-file", a.m.CallerPath(p.private.Path))
}

func (a *auditor) removeCommand(path string) shell.Call {
	return shell.Local().Call("rm").Args(a.m.CallerPath(path))
}

func (a *auditor) reportLoadError(f keydir.File, why error, remedy *finding.Remedy) {
	if why == nil {
		return
	}
	if f.Key != nil && len(f.Key.Defects) > 0 {
		remedy = a.normalizeRemedy(f)
	}
	a.Findings.Add(finding.SaltKeyUnreadable, f.Path, fmt.Sprintf("Salt cannot load %s: %v", f.Path, why), remedy)
}

// checkSigningPair checks the pair of a master that signs its key anew for each minion.
func (a *auditor) checkSigningPair() {
	d := a.daemon
	if !d.config.Flag("master_sign_pubkey", false) || d.config.Flag("master_use_pubkey_signature", false) {
		return
	}
	if p := d.signingKey(a.m); p.exists() {
		a.checkPair(p, signingUse, finding.Manual("compare the public signing key with a minion's copy of it. "+
			"Restore from a backup whichever file, public or private, does not match the minion's copy"))
	}
}
