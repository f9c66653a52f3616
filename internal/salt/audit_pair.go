package salt

import (
	"errors"
	"fmt"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/shell"
	"github.com/nodetrust/nodetrust/keys"
)

// pairUse is what a daemon needs a pair for.
type pairUse struct {
	// passphraseSetting is empty for a pair that cannot have a passphrase.
	passphraseSetting string
	// mismatch says what goes wrong when the halves are of two keys.
	mismatch string
}

const cannotDecrypt = "the two sides cannot decrypt each other's messages"

var (
	minionUse  = pairUse{"", cannotDecrypt}
	masterUse  = pairUse{"key_pass", cannotDecrypt}
	clusterUse = pairUse{"cluster_key_pass", cannotDecrypt}
	signingUse = pairUse{"signing_key_pass", "a minion that has this public key cannot verify the master's signature"}
)

// checkPair checks one of a daemon's pairs. rebuild is the remedy for a pair that is not whole.
func (a *auditor) checkPair(p pair, use pairUse, rebuild *finding.Remedy) {
	if privateUnread, publicUnread := a.IsUnread(p.private), a.IsUnread(p.public); privateUnread && publicUnread {
		return
	}
	d, privateErr := a.daemon, loadError(p.private, keys.Private, possibleVersions(a.ownVersion)...)
	if !errors.Is(privateErr, keys.ErrEncrypted) || !d.config.Flag(use.passphraseSetting, false) {
		a.reportLoadError(p.private, privateErr, rebuild)
	}
	a.reportLoadError(p.public, loadErrorInEveryVersion(p.public), rebuild)
	switch {
	case !p.exists():
		a.Findings.Note(finding.KeyNote, d.Path, d.Path+" holds no pair yet; Salt makes one when it starts")
	case !p.private.Exists():
		a.Findings.Error(finding.SaltPairIncomplete, p.private.Path,
			fmt.Sprintf("%s is missing, so Salt will make a new pair and overwrite %s", p.private.Path, p.public.Path),
			rebuild)
	case !p.public.Exists() && d.Role != keydir.Master: // a master rebuilds its own
		a.Findings.Error(finding.SaltPairIncomplete, p.public.Path,
			p.public.Path+" is missing, and a minion does not rebuild it from its private key", rebuild)
	case p.private.Key != nil && p.public.Key != nil && !p.public.Holds(p.private.Key):
		a.Findings.Error(finding.SaltPairMismatch, p.public.Path,
			fmt.Sprintf("%s is the key %s, but the private key beside it is %s; %s",
				p.public.Path, d.fingerprint(p.public.Key), d.fingerprint(p.private.Key), use.mismatch),
			rebuild)
	}
}

// rebuildRemedy makes a whole pair again, from its private half if that is sound.
func (a *auditor) rebuildRemedy(p pair) *finding.Remedy {
	switch {
	case a.daemon.Role == keydir.Master && p.private.IsPrivate():
		return finding.NeedsPerson.Remedy(finding.Do("remove the public key").By(a.removeCommand(p.public.Path))).
			Then(finding.Do("then restart the master, which rebuilds it").By(a.daemon.config.RestartCommand(a.m)))
	case p.private.IsPrivate() && p.private.Key.Algorithm == keys.RSA:
		return finding.Automatic(a.seedCommand(p)).Doing(a.seedOp(p.private.Key, ""))
	}
	return a.lostKeyRemedy(p)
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
	a.Findings.Error(finding.SaltKeyUnreadable, f.Path, fmt.Sprintf("Salt cannot load %s: %v", f.Path, why), remedy)
}

// checkSigningPair checks the pair of a master that signs its key anew for each minion.
func (a *auditor) checkSigningPair() {
	d := a.daemon
	if !d.config.Flag("master_sign_pubkey", false) || d.config.Flag("master_use_pubkey_signature", false) {
		return
	}
	if p := d.signingKey(a.m); p.exists() {
		a.checkPair(p, signingUse, finding.Manual("compare the public key with a minion's copy of it, "+
			"and restore from a backup the half that does not belong to that key"))
	}
}
