package pki

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/saltconf"
	"github.com/nodetrust/nodetrust/internal/saltversion"
	"github.com/nodetrust/nodetrust/keys"
)

func (a *auditor) minion(s site) {
	p := readPair(a.m, s.Path, pairName(s.Role))
	a.listSaltKey(s, s.ID, local, p.public)
	a.minionID(s, p)
	a.ownPair(s, p)
	if p.public.key != nil && a.loadsAtAll(p.public) == nil {
		a.sentText(p.public)
	}
	a.cachedMasterKey(s)
}

// loadsAtAll returns why no Salt can use a public key's file, or nil if one can.
func (a *auditor) loadsAtAll(f keyFile) error {
	var err error
	for _, version := range keys.SaltVersions() {
		if err = f.unloadable(keys.Public, version); err == nil {
			break
		}
	}
	return err
}

// commandFor spells a repair of a site, with the flag that named it.
func (a *auditor) commandFor(s site, args ...string) string {
	if s.named {
		args = append(args, "--pki-dir", s.Path)
	} else if a.options.ConfigDir != "" {
		args = append(args, "--config-dir", a.m.Abs(a.options.ConfigDir))
	}
	return a.m.Command(args...)
}

func (a *auditor) normalizeCommand(f keyFile) string {
	// Its arguments are the caller's files, so it takes no --root.
	return machine.Running().Command("key", "normalize", a.m.CallerPath(f.path))
}

// ownPair checks the pair of a minion or master.
func (a *auditor) ownPair(s site, p pair) {
	if unreadPrivate, unreadPublic := a.unread(p.private), a.unread(p.public); unreadPrivate && unreadPublic {
		return
	}
	rebuild := "restore the pair, or install one with nodetrust pki seed"
	switch {
	case s.Role == Master && p.private.isPrivate():
		rebuild = "remove " + p.public.path + " and restart the master, which rebuilds it"
	case s.Role == Master:
		rebuild = "restore the master's pair from a backup: with a new one, every minion refuses this master"
	case p.private.isPrivate() && p.private.key.Algorithm == keys.RSA:
		rebuild = a.commandFor(s, "pki", "seed", "--key-file", a.m.CallerPath(p.private.path))
	}
	a.ownKeyLoads(s, p.private, p.private.unloadable(keys.Private, localVersions(a.ownSalt())...), rebuild)
	a.ownKeyLoads(s, p.public, a.loadsAtAll(p.public), rebuild)
	switch {
	case !p.exists():
		a.Findings.Note(pkiNote, s.Path, s.Path+" holds no pair yet; Salt makes one when it starts")
	case !p.private.exists():
		a.Findings.Error(pairIncomplete, p.private.path, fmt.Sprintf("%s is missing, so Salt will make a new pair and overwrite %s", p.private.path, p.public.path), rebuild)
	case !p.public.exists() && s.Role != Master: // a master rebuilds its own
		a.Findings.Error(pairIncomplete, p.public.path, p.public.path+" is missing, and a minion does not rebuild it from its private key", rebuild)
	case p.private.key != nil && p.public.key != nil && !p.public.holds(p.private.key):
		a.Findings.Error(pairMismatch, p.public.path, fmt.Sprintf("%s is the key %s, but the private key beside it is %s; the two sides cannot decrypt each other's messages",
			p.public.path, fingerprintIn(s, p.public.key), fingerprintIn(s, p.private.key)), rebuild)
	}
}

func (a *auditor) ownKeyLoads(s site, f keyFile, why error, rebuild string) {
	if why == nil || errors.Is(why, keys.ErrEncrypted) && s.Role == Master && s.salt.Settings.Get("key_pass").IsTrue() {
		return
	}
	if f.key != nil && len(f.key.Defects) > 0 {
		rebuild = a.normalizeCommand(f)
	}
	a.Findings.Error(keyUnreadable, f.path, fmt.Sprintf("Salt cannot load %s: %v", f.path, why), rebuild)
}

// sentText holds the text of minion.pub against a master that has the key as Salt writes it.
func (a *auditor) sentText(f keyFile) {
	signIn := keys.SignIn{Stored: f.key.PublicPEM(), Presented: f.data}
	if own := a.ownSalt(); own.Source == saltversion.Installed {
		signIn.Minion = own.Version
	}
	masters := keys.SaltVersions()
	if a.salt.Source == saltversion.Given {
		masters = []keys.SaltVersion{a.salt.Version}
	}
	refusing := refusingMasters(signIn, masters)
	if len(refusing) == 0 && len(f.key.Defects) == 0 {
		return
	}
	severity, oddity, fix := finding.Warning, cmp.Or(f.key.DescribeDefects(), "a final newline"), a.normalizeCommand(f)
	if f.key.Kind != keys.Public {
		oddity, fix = f.key.Kind.Describe()+" in it, which the minion sends as it is", "put the public key there with nodetrust pki seed"
	}
	consequence := "a master that holds the key as Salt writes it denies that in Salt " + describeRuns(refusing)
	switch {
	case len(refusing) == 0:
		consequence = "this minion and its master tolerate that, but other versions do not"
	case a.salt.Source == saltversion.Given:
		severity, consequence = finding.Error, fmt.Sprintf("a %s master that holds the key as Salt writes it denies this text", a.salt.Version)
	}
	a.Findings.Add(severity, keyText, f.path, fmt.Sprintf("%s has %s; %s", f.path, oddity, consequence), fix)
}

func (a *auditor) minionID(s site, p pair) {
	problem := idProblem(s.ID)
	if problem == "" || s.ID == "" || s.named {
		return
	}
	subject, fix := s.salt.Settings.Get("id").Origin.String(), "correct the id setting"
	if s.salt.IDSource != saltconf.FromSettings {
		subject, fix = s.salt.IDFile, "write the id to "+s.salt.IDFile+" as UTF-8 without a BOM"
		if clean := strings.Map(dropHidden, s.ID); idProblem(clean) == "" && p.private.isPrivate() {
			fix = a.commandFor(s, "pki", "seed", "--key-file", a.m.CallerPath(p.private.path), "--id", clean)
		}
	}
	a.Findings.Error(idInvalid, subject, fmt.Sprintf("the minion's id %+q %s", s.ID, problem), fix)
}
