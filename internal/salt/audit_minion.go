package salt

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/salt/saltconf"
	"github.com/nodetrust/nodetrust/internal/salt/saltversion"
	"github.com/nodetrust/nodetrust/keys"
)

func (a *auditor) auditMinion() {
	p := a.daemon.ownPair(a.m)
	a.list(a.daemon.ID, keydir.Local, p.public)
	if a.daemon.config.Role != saltconf.Proxy {
		a.record(finding.MinionKey, a.daemon.ID, p.public)
	}
	for _, id := range a.daemon.proxyIDs {
		a.record(finding.MinionKey, id, p.public)
	}
	a.recordUplink(p.public)
	a.checkMinionID(p)
	if !a.checkLostPair(p) {
		a.checkPair(p, minionUse, a.rebuildRemedy(p))
	}
	a.checkReplacedIdentity(p)
	a.checkLinkedMinionKey(p)
	if p.public.Key != nil && loadErrorInEveryVersion(p.public) == nil {
		a.checkSentText(p)
	}
	a.checkCachedMasterKey()
	a.checkVerifier()
	a.checkFollowedRotation()
}

// recordUplink notes which masters the daemon signs in to. Where only Salt can tell, it names none.
func (a *auditor) recordUplink(own keydir.File) {
	d := a.daemon
	settings, err := d.config.Uplink(a.m)
	if errors.Is(err, saltconf.ErrMasterless) {
		return
	}
	var masters []string
	for _, master := range settings.Masters {
		masters = append(masters, master.Host)
	}
	uplink := d.uplinkWith(d.cachedMasterKey(a.m))
	uplink.Key, uplink.AnnouncedKeys = evidenceFingerprint(own.Key), d.announcedKeys(a.m)
	ids := d.proxyIDs
	if d.config.Role != saltconf.Proxy {
		ids = []string{d.ID}
	}
	for _, uplink.ID = range ids {
		a.AddUplink(a.m, uplink, masters)
	}
}

// checkSentText holds the text of minion.pub against a master that has the key as Salt writes it.
func (a *auditor) checkSentText(p pair) {
	f := p.public
	signIn := keys.SignIn{Stored: f.Key.PublicPEM(), Presented: f.Data}
	if a.ownVersion.Source == saltversion.Installed {
		signIn.Minion = a.ownVersion.Version
	}
	masters, isMasterKnown := keys.SaltVersions(), a.masterVersion.Source == saltversion.Given
	if isMasterKnown {
		masters = []keys.SaltVersion{a.masterVersion.Version}
	}
	refusing := refusingMasters(signIn, masters)
	if len(refusing) == 0 && len(f.Key.Defects) == 0 {
		return
	}
	oddity := cmp.Or(f.Key.DescribeDefects(), "a final newline")
	remedy := finding.NeedsDecision.Remedy(finding.Run(f.NormalizeCommand(a.m))).
		WithCaveat("If the minion can authenticate today, the master's copy may be formatted the same way. "+
			"In that case, normalize both copies or neither.").
		Asking("Rewrite this file in Salt's standard format?", a.normalizeOp(f))
	if f.Key.Kind != keys.Public {
		oddity = f.Key.Kind.Describe() + " in it, which the minion sends to the master unchanged"
		remedy = finding.NeedsPerson.Remedy(finding.Do("write the public key again from the private one").
			By(a.seedCommand(p)))
	}
	severity := finding.Warning
	consequence := "In " + describeVersions(refusing) +
		", a master that has accepted the key in Salt's standard format denies this minion"
	switch {
	case len(refusing) == 0:
		consequence = "This minion and its master tolerate that, but other versions of Salt do not"
	case isMasterKnown:
		severity = finding.Error
		consequence = fmt.Sprintf("A Salt %s master that has accepted the key in Salt's standard format denies "+
			"this minion",
			a.masterVersion.Version)
	}
	a.Findings.AddAs(severity, finding.SaltKeyText, f.Path, fmt.Sprintf("the minion's public key file %s has %s. %s",
		f.Path, oddity, consequence),
		remedy)
}

func (a *auditor) checkMinionID(p pair) {
	d := a.daemon
	problem := idProblem(d.ID)
	if problem == "" || d.ID == "" || d.isNamed || d.config.IDSource == saltconf.FromService {
		return
	}
	subject, remedy := d.config.Settings.Get("id").Origin.String(), finding.Manual("correct the id setting")
	if d.config.IDSource != saltconf.FromSettings {
		subject, remedy = d.config.IDFile,
			finding.Manual("write the correct id to that file, and save it as UTF-8 without a BOM")
		if visible := strings.Map(dropHidden, d.ID); idProblem(visible) == "" && p.private.IsPrivate() {
			call, op := a.seeding(p.private, visible)
			remedy = finding.NeedsDecision.Remedy(finding.Run(call)).
				WithCaveat("If the master has accepted the id as it is now, the corrected one has to be accepted too.").
				Asking(fmt.Sprintf("Change the minion id to %s?", visible), op)
		}
	}
	a.Findings.Add(finding.SaltIDInvalid, subject, fmt.Sprintf("the minion id %+q %s", d.ID, problem), remedy)
}
