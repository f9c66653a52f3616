package identity

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/conjur/appliance"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
)

// backup is a file or a vault entry that keeps replaced keys.
type backup struct {
	store Store
	// name is its path, or its name in the vault.
	name string
	held []entry
}

// backups looks beside the file, and beside a link to it, where earlier releases kept them.
func (n netrcContents) backups() (found []backup, failure error) {
	paths := []string{n.path}
	if resolved, err := n.m.Resolve(n.path); err == nil {
		paths = append(paths, resolved)
	}
	seen := map[string]bool{}
	for _, original := range paths {
		dir := n.m.Join(n.m.Dir(original), plan.BackupDir)
		files, err := n.m.ReadDir(dir)
		if !machine.IsAbsent(err) {
			failure = cmp.Or(failure, err)
		}
		for _, file := range files {
			path := n.m.Join(dir, file.Name)
			resolved, _ := n.m.Resolve(path) // If that fails, so does reading it.
			if plan.OriginalName(file.Name) != n.m.Base(original) || seen[resolved] {
				continue
			}
			seen[resolved] = true
			old, err := n.readNetrc(path)
			failure, found = cmp.Or(failure, err), append(found, backup{Netrc, path, old.entries()})
		}
	}
	return found, failure
}

func (v vaultContents) backups() (found []backup, _ error) {
	pairLogins := map[string]string{}
	for _, c := range v.credentials {
		target, isBackup := plan.OriginalOfVaultBackup(c.Target)
		if name, _ := pairName(target); isBackup && target == name+loginSuffix {
			pairLogins[name], _ = decodeBlob(c.Blob)
		}
	}
	for _, c := range v.credentials {
		if target, isBackup := plan.OriginalOfVaultBackup(c.Target); isBackup {
			e := entry{Identity: Identity{Login: c.User}}
			if e.name, e.isPair = pairName(target); e.isPair {
				e.Login = pairLogins[e.name]
			}
			found = append(found, backup{Vault, c.Target, []entry{e}})
		}
	}
	return found, nil
}

// removeBackups plans to remove each backup that has an entry of the scope's appliance that must go.
func (s *scope) removeBackups(p *plan.Plan, c contents, mustGo func(entry) bool, detail string) error {
	backups, err := c.backups()
	isToGo := func(e entry) bool { return s.kinship(e.name) > appliance.Variant && mustGo(e) }
	for _, b := range backups {
		switch {
		case !slices.ContainsFunc(b.held, isToGo):
		case b.store == Vault:
			err = cmp.Or(err, p.DeleteCredential(b.name, detail))
		default:
			err = cmp.Or(err, p.Remove(b.name, detail))
		}
	}
	return err
}

func everyEntry(entry) bool { return true }

// forgetOtherHosts removes the backups of other hosts' keys, now that the server has vouched for this host's.
// Such a key came with an image and still works, so each clone could act as the image's host.
func (s *scope) forgetOtherHosts(report *Report) {
	isOtherHost := func(old entry) bool { return isHost(old.Login) && old.Login != report.Login }
	changes, err := s.change(func(contents) ([]step, error) {
		p := plan.New(s.m)
		for _, store := range s.stores() {
			c, err := store.read()
			if err == nil {
				err = store.removeBackups(p, c, isOtherHost, "another host's key")
			}
			if err != nil {
				return nil, err
			}
		}
		return p.Steps(), nil
	})
	if report.Changes = append(report.Changes, changes...); err != nil {
		report.Findings.Add(finding.IdentityRemains, s.place.String(),
			fmt.Sprintf("the backups could not be cleared of other hosts' keys: %v", err), nil)
	}
}
