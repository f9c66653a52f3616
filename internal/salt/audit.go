package salt

import (
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt/saltversion"
	"github.com/nodetrust/nodetrust/internal/text/shell"
	"github.com/nodetrust/nodetrust/keys"
)

// auditor examines one daemon's directory.
type auditor struct {
	*keydir.Report
	daemon  daemon
	m       *machine.Machine
	options keydir.AuditOptions
	inquiry inquiry.Inquiry
	// masterVersion is the one that --salt-version gives, and ownVersion is this machine's.
	// Without that flag they are the same.
	masterVersion, ownVersion saltversion.Choice
}

// Audit adds to report every fault of Salt's active directories in scope.
func Audit(m *machine.Machine, options keydir.AuditOptions, q inquiry.Inquiry, report *keydir.Report) error {
	a := auditor{Report: report, m: m, options: options, inquiry: q}
	var err error
	if a.masterVersion, err = saltversion.Choose(m, options.SaltVersion); err != nil {
		return err
	}
	daemons, survey, err := locate(m, options.Scope)
	if err != nil {
		return err
	}
	a.Dirs, a.Findings = append(a.Dirs, survey.Dirs...), append(a.Findings, survey.Findings...)
	for _, a.daemon = range daemons {
		if a.daemon.Active {
			a.ownVersion, _ = saltversion.Choose(m, "") // only a version that is given can be invalid
			a.audit(daemons)
		}
	}
	return nil
}

func (a *auditor) audit(all []daemon) {
	d := a.daemon
	a.SaltVersion, a.SaltVersionSource = a.masterVersion.String(), string(a.masterVersion.Source)
	mayHold := func(name string) bool { return a.m.MayExist(a.m.Join(d.Path, name)) }
	switch {
	case d.isNamed && !slices.ContainsFunc(namesOf(d.Role), mayHold):
		// A wrong --pki-dir must not pass for a healthy one.
		a.Findings.CouldNotCheck(d.Path,
			fmt.Errorf("there are no Salt %s keys in %s. To find the right directory, use `nodetrust pki locate`",
				d.Role, d.Path))
	case !d.isNamed && d.config.Broken:
		// The daemon stops at its settings, and which directory it would read afterwards is not known.
	case d.Role == keydir.Master:
		a.auditMaster()
		a.checkAlgorithms()
	default:
		a.auditMinion()
		a.checkAlgorithms()
		a.compareWithLocalMaster(all)
		if d.Role == keydir.Minion {
			a.settleSplits(all)
		}
		isMaster := func(other daemon) bool { return other.Role == keydir.Master }
		a.compareWithMasters(d.ownPair(a.m).public, slices.ContainsFunc(all, isMaster))
	}
}

// pkiCommand starts a repair of the audited directory, with the flag that named it.
func (a *auditor) pkiCommand(subcommand string) shell.Call {
	call := a.m.Nodetrust("pki", subcommand)
	switch {
	case a.daemon.isNamed, a.daemon.Role == keydir.Proxy, a.daemon.whyUnconfirmed() != nil:
		return call.LastFlag("pki-dir", a.daemon.Path)
	case a.options.ConfigDir != "":
		return call.LastFlag("config-dir", a.m.Abs(a.options.ConfigDir))
	case a.daemon.config.IsFurther:
		return call.LastFlag("config-dir", a.daemon.config.ConfigDir)
	}
	return call
}

// list adds a key to the report's list, if one is wanted.
func (a *auditor) list(id string, state keydir.State, f keydir.File) {
	if !a.options.List || !f.Exists() {
		return
	}
	listed := keydir.ListedKey{Tool: finding.Salt, ID: id, State: state, Path: f.Path}
	if f.Key != nil {
		listed.Fingerprint = a.daemon.fingerprint(f.Key)
	}
	a.Keys = append(a.Keys, listed)
}

// record adds the key of a file, if it holds one, to the report's evidence.
func (a *auditor) record(kind finding.EvidenceKind, id string, f keydir.File) {
	if f.Key == nil {
		return
	}
	evidence := evidenceOf(kind, id, f)
	if kind == finding.MinionKey {
		var installed keys.SaltVersion
		if a.ownVersion.Source == saltversion.Installed {
			installed = a.ownVersion.Version
		}
		evidence.Text = nonstandardTextDigest(keys.SaltSentText(f.Data, installed), f.Key)
	}
	if !slices.Contains(a.Evidence, evidence) { // a syndic shares the minion's pair
		a.Evidence = append(a.Evidence, evidence)
	}
}

func evidenceOf(kind finding.EvidenceKind, id string, f keydir.File) finding.Evidence {
	return finding.Evidence{
		Tool: finding.Salt, Kind: kind, ID: id, Fingerprint: evidenceFingerprint(f.Key), Source: f.Path,
	}
}

// evidenceFingerprint is the same on every machine, whatever its hash_type. It is empty for no key.
func evidenceFingerprint(key *keys.Key) string {
	if key == nil {
		return ""
	}
	return key.SaltFingerprint(keys.SHA256)
}

// reportAsSymptom adds the finding only if one of its causes has been found, and reports whether it did.
func (a *auditor) reportAsSymptom(id finding.ID, subject, message string) bool {
	cause := a.Findings.CauseOf(id)
	if cause != "" {
		a.Findings = append(a.Findings, finding.New(id, subject, message, nil).Following(cause))
	}
	return cause != ""
}
