package salt

import (
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/keys"
)

// ReconcileMinion makes the pair with the pinned fingerprint the one that the service
// reads, and moves every other pair to a backup.
func ReconcileMinion(m *machine.Machine, scope keydir.Scope, pin keys.Pin, mode keydir.Mode) (keydir.Repair, error) {
	active, err := daemonToRepair(m, scope, keydir.Minion)
	if err != nil {
		return keydir.Repair{}, err
	}
	daemons := []daemon{active}
	if !active.isNamed && scope.ConfigDir == "" {
		if daemons, err = withUnusedDirs(m, keydir.Minion, daemons); err != nil {
			return keydir.Repair{}, err
		}
	}
	var key *keys.Key
	repair, err := edit(m, active.Path, mode, func(e editor) (err error) {
		pairs := make([]pair, len(daemons))
		for i, d := range daemons {
			if pairs[i] = readPair(m, d.Path, pairName(keydir.Minion)); pairs[i].readError() != nil {
				return pairs[i].readError()
			}
		}
		if key, err = e.pinnedPrivateKey(daemons, pairs, pin); err != nil {
			return err
		}
		return e.activate(daemons, pairs, key, pin)
	})
	if key != nil {
		repair.Fingerprint = active.fingerprint(key)
	}
	return repair, err
}

// pinnedPrivateKey finds the private key that the pin is of.
func (e editor) pinnedPrivateKey(daemons []daemon, pairs []pair, pin keys.Pin) (*keys.Key, error) {
	files := slices.Concat(lists.Map(pairs, pair.files)...)
	i := slices.IndexFunc(files, func(f keydir.File) bool { return f.Key != nil && pin.Matches(f.Key) })
	if i < 0 {
		return nil, e.noSuchKey(daemons, files, pin)
	}
	for _, p := range pairs {
		if p.private.IsPrivate() && p.private.Holds(files[i].Key) {
			return p.private.Key, requireRSA(p.private.Key, p.private.Path)
		}
	}
	id, why := finding.SaltPairMismatch, "is a different key"
	if private := pairs[i/2].private; !private.Exists() {
		id, why = finding.SaltPairIncomplete, "is missing"
	} else if private.Damage != nil {
		id, why = finding.SaltKeyUnreadable, fmt.Sprintf("cannot be used (%v)", private.Damage)
	}
	return nil, finding.Refuse(id, files[i].Path,
		fmt.Sprintf("the public key %s has that fingerprint, but the private key beside it %s, so the minion could "+
			"not authenticate with it",
			files[i].Path, why),
		finding.Manual("install the matching private key with `nodetrust pki seed`, or accept the other key on "+
			"the master"))
}

func (e editor) noSuchKey(daemons []daemon, files []keydir.File, pin keys.Pin) error {
	dirs := lists.Map(daemons, func(d daemon) string { return d.Path })
	message := "no key pair in " + text.Join(dirs) + " has that fingerprint" + explainUnmatchedPin(files, pin)
	remedy := finding.NeedsPerson.Remedy(
		finding.Do("if this machine is the master, add --id to say which minion the key belongs to"),
	).After(finding.Do("list this minion's keys, and compare them with what salt-key -f shows on the master").
		By(e.m.Nodetrust("pki", "locate")))
	for _, dir := range dirs {
		entries, _ := e.m.ReadDir(e.m.Join(dir, plan.BackupDir)) // it is only a hint
		for _, entry := range entries {
			backup := keydir.Read(e.m, e.m.Join(dir, plan.BackupDir, entry.Name))
			if backup.IsPrivate() && pin.Matches(backup.Key) {
				seed := e.m.Nodetrust("pki", "seed").Flag("key-file", e.m.CallerPath(backup.Path))
				remedy = finding.NeedsDecision.Remedy(finding.Do("a backup has that key. " +
					"If you want it back, restore it").By(seed))
			}
		}
	}
	return finding.Refuse(finding.KeyMismatch, dirs[0], message, remedy)
}

// explainUnmatchedPin explains a pin that names nothing, or another text of one of the files.
func explainUnmatchedPin(files []keydir.File, pin keys.Pin) string {
	for _, f := range files {
		if f.Key == nil {
			continue
		}
		if _, isVariant := pin.Variant(f.Key); isVariant || pin.IsOfNothing() {
			return fmt.Sprintf(". %s. The fingerprint of %s is %s", text.Capitalised(pin.Mismatch(f.Key)), f.Path,
				f.Key.SaltFingerprint(keys.SHA256))
		}
	}
	return ""
}

func (e editor) activate(daemons []daemon, pairs []pair, key *keys.Key, pin keys.Pin) error {
	var public []byte
	for _, p := range pairs {
		// The master holds the text that was sent to it, so a text that can work is kept as it is.
		usable := p.public.Holds(key) && p.public.Key.Kind == keys.Public &&
			loadError(p.public, keys.Public, keys.SaltVersions()...) == nil
		if usable && public == nil && pin.Matches(p.public.Key) {
			public = p.public.Data
		}
	}
	if public == nil {
		public = key.PublicPEM()
	}
	private, err := privateText(key, lists.Map(pairs, func(p pair) keydir.File { return p.private })...)
	if err != nil {
		return err
	}
	target := daemons[0]
	if err := e.installPair(target, pairs[0], private, public); err != nil {
		return err
	}
	e.adviseRestart(target.config)
	for i, d := range daemons[1:] {
		for _, f := range pairs[i+1].files() {
			if f.Exists() && !f.Holds(key) {
				if err := e.Retire(f, d.Path, "a different key, in a directory that Salt does not use"); err != nil {
					return err
				}
			}
		}
	}
	if target.config.IsGuess && !target.isNamed && !e.IsEmpty() {
		e.Findings.Add(finding.KeyNote, target.Path, fmt.Sprintf(
			"it is not certain that the service uses %s (%s). Confirm that with `nodetrust pki locate` on the "+
				"running machine",
			target.Path, target.Reason), nil)
	}
	return nil
}
