package salt

import (
	"fmt"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/salt/wire"
	"github.com/nodetrust/nodetrust/internal/shell"
)

// checkKeySignature judges the signature with which a master vouches for its key, as the daemon would.
func (j judge) checkKeySignature(a answer) {
	subject, isSigned := a.master.String(), a.signIn.KeySignature != ""
	isAccepted := a.signIn.Verdict == wire.Accepted
	const failure = `so every sign-in fails with "Invalid master key"`
	switch {
	case isSigned && !j.verifiesSignature():
		j.Findings.Error(finding.SaltMasterKeySignature, subject,
			fmt.Sprintf("the master at %s signs its key, and this %s is not set to verify that, %s",
				a.master, j.noun(), failure),
			finding.Manual(fmt.Sprintf("copy the master's master_sign.pub to %s, and set "+
				"verify_master_pubkey_sign: True; or turn master_sign_pubkey off on the master", j.Path)))
	case !j.verifiesSignature():
	case isAccepted && !isSigned:
		j.Findings.Error(finding.SaltMasterKeySignature, subject,
			fmt.Sprintf("this %s has verify_master_pubkey_sign, and the master at %s does not sign its key, %s",
				j.noun(), a.master, failure),
			finding.Manual("set master_sign_pubkey: True on the master, or turn verify_master_pubkey_sign off here"))
	default:
		j.verifyKeySignature(a)
	}
}

func (j judge) verifyKeySignature(a answer) {
	subject, verifier := a.master.String(), j.signingKey(j.m).public
	isNeeded := !a.holds(j.cached.Key) || j.alwaysVerifiesSignature()
	switch signature, _ := decodeBase64(a.signIn.KeySignature); {
	case verifier.Unread != nil:
		j.Findings.CouldNotCheck(verifier.Path, verifier.Unread)
	case verifier.Key == nil && isNeeded:
		j.Findings = append(j.Findings, j.missingVerifier(verifier))
	case a.signIn.Verdict != wire.Accepted:
		if isNeeded && j.inquiry.Asked != inquiry.SignIn {
			j.Findings.Note(finding.KeyNote, subject, fmt.Sprintf("this %s trusts the master at %s by the "+
				"signature of its key, which only --sign-in can check", j.noun(), a.master))
		}
	case j.dialect.Signing.Verifies(verifier.Key, []byte(a.signIn.KeyText), signature):
	case isNeeded:
		j.Findings.Error(finding.SaltMasterKeySignature, subject,
			fmt.Sprintf("the signature that the master at %s sends for its key does not verify with %s, so every "+
				"sign-in fails with \"Invalid master key\". Either the master's stored signature is stale, "+
				"or it signs with another key", a.master, verifier.Path),
			finding.NeedsPerson.Remedy(
				j.onMaster(a, "have a stale signature made again", shell.POSIX.Call("nodetrust", "repair")),
				finding.Do("if that finds nothing, copy the master's master_sign.pub to "+verifier.Path)))
	default:
		j.Findings.Note(finding.KeyNote, subject, fmt.Sprintf("the signature that the master at %s sends for its key "+
			"cannot be verified with %s. That does no harm until the master's key changes", a.master, verifier.Path))
	}
}
