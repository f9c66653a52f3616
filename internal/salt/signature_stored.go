package salt

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt/saltconf"
	"github.com/nodetrust/nodetrust/internal/salt/saltversion"
	"github.com/nodetrust/nodetrust/internal/salt/wire"
	"github.com/nodetrust/nodetrust/internal/text/shell"
	"github.com/nodetrust/nodetrust/keys"
)

// storedSignature is the signature of its key that a master with master_use_pubkey_signature reads from a file.
type storedSignature struct {
	file keydir.File
	// signature is empty if the file holds none.
	signature []byte
	// presented is the pair whose public half is signed, and signer the pair that signs it.
	presented, signer pair
	version           saltversion.Choice
}

// signaturePath is where the master looks. From 3008 the default name starts with the master's id.
func (d daemon) signaturePath(m *machine.Machine, version saltversion.Choice) string {
	const setting, suffix = "master_pubkey_signature", "_pubkey_signature"
	old, named := m.Join(d.Path, setting), m.Join(d.Path, d.config.ID+suffix)
	switch name := d.config.Text(setting, ""); {
	case m.IsAbs(name):
		return name
	case name != "":
		return m.Join(d.Path, name)
	case !version.AtLeast(3008, 0), version.Source == saltversion.Assumed && m.Exists(old):
		return old
	case d.config.IDSource == saltconf.FromHostname && !m.Exists(named): // Salt may know the host by another name.
		if found, _ := m.Glob(m.Join(d.Path, "*_master"+suffix)); len(found) > 0 {
			return found[0]
		}
	}
	return named
}

func (d daemon) readStoredSignature(m *machine.Machine, version saltversion.Choice) storedSignature {
	s := storedSignature{
		file: keydir.Read(m, d.signaturePath(m, version)), presented: d.shownPair(m),
		signer: d.signingKey(m), version: version,
	}
	s.signature, _ = decodeBase64(string(s.file.Data))
	if errors.Is(s.signer.private.Damage, keys.ErrEncrypted) {
		passphrase := func() ([]byte, error) { return []byte(d.config.Text("signing_key_pass", "")), nil }
		s.signer.private.Key, _ = keys.Parse(s.signer.private.Data, passphrase) // Without the key, a person signs.
	}
	return s
}

// sentText is the master's key as a master of that version sends it, which is what a minion verifies.
func (s storedSignature) sentText(version keys.SaltVersion) []byte {
	return []byte(keys.SaltSentText(s.presented.public.Data, version))
}

func (s storedSignature) isGood() bool {
	return slices.ContainsFunc(possibleVersions(s.version), func(version keys.SaltVersion) bool {
		return slices.ContainsFunc(wire.Signings, func(signing wire.Signing) bool {
			return signing.Verifies(s.signer.presented(), s.sentText(version), s.signature)
		})
	})
}

// isByAnotherKey reports whether the file holds what may be a sound signature, by a key that is not here.
func (s storedSignature) isByAnotherKey() bool {
	const shortestSignature = 1024 / 8
	return len(s.signature) >= shortestSignature && len(s.signature)%shortestSignature == 0 &&
		!wire.IsWorkOf(s.signer.presented(), s.signature)
}

// canBeMade reports whether both pairs are sound enough that a new signature would verify.
func (s storedSignature) canBeMade() bool {
	private := s.presented.private.Key
	return s.signer.private.Holds(s.signer.presented()) && s.signer.private.Key.Kind != keys.Public &&
		s.presented.public.Key != nil && (private == nil || s.presented.public.Holds(private))
}

// checkStoredSignature finds a stored signature that no minion can verify.
func (a *auditor) checkStoredSignature() {
	d := a.daemon
	if !d.config.Flag("master_sign_pubkey", false) || !d.config.Flag("master_use_pubkey_signature", false) {
		return
	}
	s := d.readStoredSignature(a.m, a.masterVersion)
	report := func(severity finding.Severity, message string, remedy *finding.Remedy) {
		a.Findings.AddAs(severity, finding.SaltMasterKeySignature, s.file.Path, message, remedy)
	}
	switch {
	case a.IsUnread(s.file) || a.IsUnread(s.signer.public) || s.presented.public.Key == nil:
	case !s.file.Exists():
		report(finding.Error,
			fmt.Sprintf("the signature file %s is missing. The master_use_pubkey_signature setting needs it, so the "+
				"master does not start",
				s.file.Path),
			a.signAgainRemedy(s))
	case s.signer.presented() == nil:
		a.Findings.Add(finding.KeyNote, s.file.Path,
			fmt.Sprintf("the signature in %s was not verified, because the public signing key %s is not on "+
				"this machine", s.file.Path, s.signer.public.Path), nil)
	case s.isGood():
	case s.isByAnotherKey():
		report(finding.Warning,
			fmt.Sprintf("the signature in %s was not made with the key in %s. Either the signing key was replaced, "+
				"and minions that have the new one refuse this master, or the real signing key is kept elsewhere",
				s.file.Path, s.signer.public.Path),
			a.otherSignerRemedy(s))
	default:
		report(finding.Error,
			fmt.Sprintf("the signature in %s does not match the key that this master sends (%s), so each minion that "+
				"verifies it fails with \"Invalid master key\". %s", s.file.Path, s.presented.public.Path, s.explain()),
			a.signAgainRemedy(s))
	}
}

func (s storedSignature) explain() string {
	withNewline := append(s.presented.public.Key.PublicPEM(), '\n')
	isOverNewline := func(signing wire.Signing) bool {
		return signing.Verifies(s.signer.presented(), withNewline, s.signature)
	}
	switch {
	case slices.ContainsFunc(wire.Signings, isOverNewline):
		return "The key had a final newline when it was signed, but the master sends the key without one"
	case wire.IsWorkOf(s.signer.presented(), s.signature):
		return "The signature was made for an earlier key, or for this key in a different format"
	}
	return "The signature file is damaged"
}

// otherSignerRemedy keeps the signature unless a new one can be made, since a master does not start without one.
func (a *auditor) otherSignerRemedy(s storedSignature) *finding.Remedy {
	const condition = "if the minions have this master_sign.pub, "
	if !s.canBeMade() || !a.canRepair() {
		return finding.Decide(condition + "sign the master's public key with its private signing key, and replace " +
			"the signature with the new one")
	}
	path := a.m.CallerPath(s.file.Path)
	return finding.NeedsDecision.Remedy(
		finding.Do(condition+"move the signature aside").By(shell.Local().Call("mv").Args(path, path+".old")),
		finding.Do("create a new signature").By(a.m.Nodetrust("repair")))
}

func (a *auditor) signAgainRemedy(s storedSignature) *finding.Remedy {
	if !s.canBeMade() || !a.canRepair() {
		return finding.NeedsPerson.Remedy(
			finding.Do("on the machine that has the private signing key, sign the master's public key without its "+
				"final newline"),
			finding.Do("save the signature in the master's signature file, in base64"),
			finding.Do("restart salt-master"))
	}
	m, d, version := a.m, a.daemon, a.masterVersion
	return finding.ByRepair(a.inquiry.RepairCommand(m, inquiry.Files), keydir.Op(
		func(mode keydir.Mode) (keydir.Repair, error) {
			return edit(m, d.Path, mode, func(e editor) error { return e.signAgain(d, version) })
		}))
}

// signAgain stores a new signature of the master's key, made with the signing key that is beside it.
func (e editor) signAgain(d daemon, version saltversion.Choice) error {
	s := d.readStoredSignature(e.m, version)
	if s.isGood() || s.isByAnotherKey() || !s.canBeMade() {
		return nil
	}
	signing := wire.Signing(d.config.Text("publish_signing_algorithm", string(wire.DefaultSigning)))
	signature, err := signing.Sign(s.signer.private.Key, s.sentText(version.Version))
	if err != nil {
		return fmt.Errorf("signing with %s: %w", s.signer.private.Path, err)
	}
	target, err := e.prepareDir(d)
	if err != nil {
		return err
	}
	text := append(base64.StdEncoding.AppendEncode(nil, signature), '\n')
	if err := e.Install(s.file, target.publicKey(text), d.Path, "a new signature of the master's key"); err != nil {
		return err
	}
	e.adviseRestart(d.config)
	return nil
}
