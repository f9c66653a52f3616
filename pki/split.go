package pki

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/saltconf"
	"github.com/nodetrust/nodetrust/keys"
)

// reportSplits finds unused directories that hold a key which no service sends.
func reportSplits(m *machine.Machine, role Role, sites []site, pairs []pair, findings *finding.List) {
	isSent := func(key *keys.Key) bool {
		for i, s := range sites {
			if s.Active && (pairs[i].sent() != nil && pairs[i].sent().Same(key) || pairs[i].sent() == nil && pairs[i].unread() != nil) {
				return true
			}
		}
		return false
	}
	for i, s := range sites {
		stray := slices.IndexFunc(pairs[i].files(), func(f keyFile) bool { return f.key != nil && !isSent(f.key) })
		if s.Active || stray < 0 {
			continue
		}
		key, active := pairs[i].files()[stray].key, sites[0]
		message := fmt.Sprintf("%s holds the key %s, which the service never reads; ", s.Path, fingerprintIn(active, key))
		if sent := pairs[0].sent(); sent != nil {
			message += fmt.Sprintf("it sends %s, from %s", fingerprintIn(active, sent), active.Path)
		} else {
			message += fmt.Sprintf("it reads %s, where it will make a new key", active.Path)
		}
		reason, fix := "", "keep the pair that the minions trust in "+active.Path+", and move the other away"
		if role != Master {
			reason, fix = splitFix(m, active, pairs[0], pairs[i], key)
		}
		findings.Error(pkiSplit, s.Path, message+reason, fix)
	}
}

// splitFix chooses between a minion's two keys. Only its master knows which one is accepted,
// but a minion is given the master's key at its first accepted sign-in and not before.
func splitFix(m *machine.Machine, active site, used, unused pair, stray *keys.Key) (reason, fix string) {
	keep := func(key *keys.Key) string {
		return m.Command("pki", "reconcile", "--fingerprint", fingerprintIn(active, key))
	}
	const confirm = " (salt-key -f on the master confirms it)"
	signedIn := m.Exists(m.Join(active.Path, masterKeyName))
	switch {
	case used.private.isPrivate() && used.private.holds(used.sent()) && (signedIn || !unused.private.holds(stray)):
		if signedIn {
			reason = ". That one has signed in, so the fix keeps it" + confirm
		}
		return reason, keep(used.sent())
	case unused.private.holds(stray) && used.exists() && isGuessedLegacyRoot(m, active):
		// Salt makes its own key in ProgramData, so the guess may well be the wrong way round.
		return "", "read the accepted fingerprint on the master (salt-key -f), then run: " + m.Command("pki", "reconcile", "--fingerprint", placeholder)
	case unused.private.holds(stray):
		return ". Nothing shows a sign-in from there, so the fix takes the unused key for the accepted one" + confirm, keep(stray)
	}
	return "", "find the private key of the one that the master accepts, and install it with nodetrust pki seed"
}

func isGuessedLegacyRoot(m *machine.Machine, s site) bool {
	return m.IsWindows() && strings.HasPrefix(s.Reason, saltconf.Guess) && m.Within(m.Expand(`%SystemDrive%\salt`), s.Path)
}
