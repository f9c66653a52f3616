package pki

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/plan"
	"github.com/nodetrust/nodetrust/internal/saltconf"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/keys"
)

// ReconcileMinion makes the pair with the pinned fingerprint the one that the service
// reads, and moves every other pair to a backup.
func ReconcileMinion(m *machine.Machine, scope Scope, pin keys.Pin, mode Mode) (Repair, error) {
	active, err := saltTarget(m, scope, Minion)
	if err != nil {
		return Repair{}, err
	}
	sites := []site{active}
	if !active.named && scope.ConfigDir == "" {
		unused, err := unusedSaltDirs(m, Minion, active.salt)
		if err != nil {
			return Repair{}, err
		}
		sites = distinct(m, append(sites, unused...))
	}
	var key *keys.Key
	repair, err := runRepair(m, active.Path, mode, func(r *repairer) (err error) {
		pairs := make([]pair, len(sites))
		for i, s := range sites {
			if pairs[i] = readPair(m, s.Path, pairName(Minion)); pairs[i].unread() != nil {
				return pairs[i].unread()
			}
		}
		if key, err = r.pinnedPrivateKey(sites, pairs, pin); err != nil {
			return err
		}
		return r.activate(sites, pairs, key, pin)
	})
	if key != nil {
		repair.Fingerprint = fingerprintIn(active, key)
	}
	return repair, err
}

// pinnedPrivateKey finds the private key that the pin is of.
func (r *repairer) pinnedPrivateKey(sites []site, pairs []pair, pin keys.Pin) (*keys.Key, error) {
	var files []keyFile
	for _, p := range pairs {
		files = append(files, p.files()...)
	}
	i := slices.IndexFunc(files, func(f keyFile) bool { return f.key != nil && pin.Matches(f.key) })
	if i < 0 {
		return nil, r.noSuchKey(sites, files, pin)
	}
	for _, p := range pairs {
		if p.private.isPrivate() && p.private.holds(files[i].key) {
			return p.private.key, needRSA(p.private.key, p.private.path)
		}
	}
	id, why := pairMismatch, "is another key"
	if private := pairs[i/2].private; !private.exists() {
		id, why = pairIncomplete, "is missing"
	} else if private.damage != nil {
		id, why = keyUnreadable, fmt.Sprintf("cannot be used (%v)", private.damage)
	}
	return nil, finding.Refuse(id, files[i].path, fmt.Sprintf("%s has that fingerprint, but the private key beside it %s, so the minion could not sign in with it", files[i].path, why),
		"install its private key with nodetrust pki seed, or accept the minion's other key on the master")
}

func (r *repairer) noSuchKey(sites []site, files []keyFile, pin keys.Pin) error {
	var dirs []string
	for _, s := range sites {
		dirs = append(dirs, s.Path)
	}
	message := "no pair in " + text.Join(dirs) + " has that fingerprint" + nearMiss(files, pin)
	fix := "compare nodetrust pki locate with salt-key -f on the master; on a master, add --id"
	for _, dir := range dirs {
		entries, _ := r.m.ReadDir(r.m.Join(dir, plan.BackupDir)) // it is only a hint
		for _, entry := range entries {
			if backup := readKeyFile(r.m, r.m.Join(dir, plan.BackupDir, entry.Name)); backup.isPrivate() && pin.Matches(backup.key) {
				fix = "a backup has it; to bring it back, run: " + r.m.Command("pki", "seed", "--key-file", r.m.CallerPath(backup.path))
			}
		}
	}
	return finding.Refuse(keyMismatch, dirs[0], message, fix)
}

// nearMiss explains a pin that names nothing, or another text of one of the files.
func nearMiss(files []keyFile, pin keys.Pin) string {
	for _, f := range files {
		if f.key == nil {
			continue
		}
		if _, isVariant := pin.Variant(f.key); isVariant || pin.IsOfNothing() {
			return fmt.Sprintf("; %s (%s is %s)", pin.Mismatch(f.key), f.path, f.key.SaltFingerprint(keys.SHA256))
		}
	}
	return ""
}

func (r *repairer) activate(sites []site, pairs []pair, key *keys.Key, pin keys.Pin) error {
	var privates []keyFile
	var public []byte
	for _, p := range pairs {
		privates = append(privates, p.private)
		// The master holds the text that was sent to it, so a text that can work is kept as it is.
		usable := p.public.holds(key) && p.public.key.Kind == keys.Public && p.public.unloadable(keys.Public, keys.SaltVersions()...) == nil
		if usable && public == nil && pin.Matches(p.public.key) {
			public = p.public.data
		}
	}
	if public == nil {
		public = key.PublicPEM()
	}
	private, err := privateText(key, privates...)
	if err != nil {
		return err
	}
	d, err := r.openKeyDir(sites[0])
	if err != nil {
		return err
	}
	if err := r.installPair(d, pairs[0], private, public); err != nil {
		return err
	}
	r.restart(d.salt)
	for i, s := range sites[1:] {
		for _, f := range pairs[i+1].files() {
			if f.exists() && !f.holds(key) {
				if err := r.retire(f, s.Path, "another key, in a directory that is not used"); err != nil {
					return err
				}
			}
		}
	}
	if strings.HasPrefix(d.Reason, saltconf.Guess) && !r.IsEmpty() {
		r.findings.Note(pkiNote, d.Path, fmt.Sprintf("that the service reads %s is %s; confirm it with nodetrust pki locate on the running machine", d.Path, d.Reason))
	}
	return nil
}
