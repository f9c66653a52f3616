package salt

import (
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text/shell"
	"github.com/nodetrust/nodetrust/keys"
)

// reportSplits finds unused directories that hold a key which no service sends.
func reportSplits(m *machine.Machine, daemons []daemon, pairs []pair, findings *finding.List) {
	// Settings that do not load may name any of these directories.
	if len(daemons) == 0 || daemons[0].config.Broken {
		return
	}
	mayBeSent := func(key *keys.Key) bool {
		for i, d := range daemons {
			sent := pairs[i].presented()
			if d.Active && (sent != nil && sent.Same(key) || sent == nil && pairs[i].readError() != nil) {
				return true
			}
		}
		return false
	}
	for i, d := range daemons {
		stray := slices.IndexFunc(pairs[i].files(), func(f keydir.File) bool {
			return f.Key != nil && !mayBeSent(f.Key)
		})
		if d.Active || stray < 0 {
			continue
		}
		key, active := pairs[i].files()[stray].Key, daemons[0]
		message := fmt.Sprintf("the directory %s contains the key %s, but the service never reads it. ", d.Path,
			active.fingerprint(key))
		if sent := pairs[0].presented(); sent != nil {
			message += fmt.Sprintf("The service uses a different key, %s, from %s", active.fingerprint(sent),
				active.Path)
		} else {
			message += fmt.Sprintf("The service reads %s, and will generate a new key there", active.Path)
		}
		remedy := finding.Manual("put the key pair that the minions trust in the directory that the master uses, and " +
			"move the other key pair somewhere else")
		if active.Role != keydir.Master {
			remedy = splitRemedy(m, active, pairs[0], pairs[i], key)
		}
		findings.Add(finding.SaltSplit, d.Path, message, remedy)
	}
}

// splitRemedy chooses between a minion's two keys. Only its master knows which one is accepted,
// but a minion is given the master's key at its first accepted sign-in and not before.
func splitRemedy(m *machine.Machine, active daemon, used, unused pair, stray *keys.Key) *finding.Remedy {
	keep := func(fingerprint string) shell.Call {
		return m.Nodetrust("pki", "reconcile").Flag("fingerprint", fingerprint)
	}
	probably := func(key *keys.Key, why string) *finding.Remedy {
		return finding.NeedsFingerprint.Remedy(finding.Run(keep(active.fingerprint(key)))).
			WithCaveat(why + " Confirm with `salt-key -f ID` on the master. Salt 3008 and later print a different " +
				"kind of fingerprint, so use `nodetrust pki audit --list` on such a master.")
	}
	usedWorks := used.private.IsPrivate() && used.private.Holds(used.presented())
	switch {
	case usedWorks && m.Exists(m.Join(active.Path, minionTrust.fileName)):
		return probably(used.presented(),
			"The active key has authenticated before, so the master probably accepted it.")
	case usedWorks && !unused.private.Holds(stray):
		return probably(used.presented(),
			"The other key's private key is not on this machine, so only the active key can be used.")
	case unused.private.Holds(stray) && used.exists() && isGuessedLegacyRoot(m, active):
		// Salt makes its own key in ProgramData, so the guess may well be the wrong way round.
		return finding.NeedsFingerprint.Remedy(
			finding.Do("read the fingerprint of this minion's accepted key, using salt-key -f").On(active.masterName()),
			finding.Do("make the minion use the key with that fingerprint").By(keep(finding.FingerprintPlaceholder)))
	case unused.private.Holds(stray):
		return probably(stray, "The active key seems never to have authenticated, "+
			"so the master probably accepted the other one.")
	}
	return finding.Manual("find the private key of the key that the master has accepted, and install it with " +
		"`nodetrust pki seed`")
}

func isGuessedLegacyRoot(m *machine.Machine, d daemon) bool {
	return m.IsWindows() && d.config.IsGuess && m.Within(m.Expand(`%SystemDrive%\salt`), d.Path)
}
