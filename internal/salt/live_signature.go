package salt

import (
	"fmt"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/salt/wire"
	"github.com/nodetrust/nodetrust/internal/text/shell"
)

// checkKeySignature judges the signature with which a master vouches for its key, as the daemon would.
func (j judge) checkKeySignature(a answer) {
	subject, isSigned := a.master.String(), a.signIn.KeySignature != ""
	isAccepted := a.signIn.Verdict == wire.Accepted
	const failure = `so every attempt to authenticate fails with "Invalid master key"`
	switch {
	case isSigned && !j.verifiesSignature():
		j.Findings.Add(finding.SaltMasterKeySignature, subject,
			fmt.Sprintf("the master at %s signs its key, but this %s is not configured to verify the signature, %s",
				a.master, j.noun(), failure),
			finding.Manual(fmt.Sprintf("copy the master's master_sign.pub to %s, and set "+
				"verify_master_pubkey_sign: True. Alternatively, turn master_sign_pubkey off on the master", j.Path)))
	case !j.verifiesSignature():
	case isAccepted && !isSigned:
		j.Findings.Add(finding.SaltMasterKeySignature, subject,
			fmt.Sprintf("this %s has verify_master_pubkey_sign turned on, but the master at %s does not sign "+
				"its key, %s",
				j.noun(), a.master, failure),
			finding.Manual("set master_sign_pubkey: True on the master, or turn verify_master_pubkey_sign off on "+
				"this machine"))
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
		*j.Findings = append(*j.Findings, j.missingVerifier(verifier))
	case a.signIn.Verdict != wire.Accepted:
		if isNeeded && j.inquiry.Asked != inquiry.SignIn {
			j.Findings.Add(finding.KeyNote, subject, fmt.Sprintf("this %s relies on a signature to trust the key of "+
				"the master at %s. That signature was not checked, because only --sign-in can fetch it", j.noun(),
				a.master), nil)
		}
	case j.dialect.Signing.Verifies(verifier.Key, []byte(a.signIn.KeyText), signature):
	case isNeeded:
		j.Findings.Add(finding.SaltMasterKeySignature, subject,
			fmt.Sprintf("the signature that the master at %s sends for its key cannot be verified with %s, so every "+
				"attempt to authenticate fails with \"Invalid master key\". Either the master's stored signature is "+
				"out of date, or the master uses a different signing key", a.master, verifier.Path),
			finding.NeedsPerson.Remedy(
				j.onMaster(a, "renew the stored signature if it is out of date", shell.POSIX.Call("nodetrust",
					"repair")),
				finding.Do("if the repair finds nothing to fix, copy the master's master_sign.pub to "+verifier.Path)))
	default:
		j.Findings.Add(finding.KeyNote, subject, fmt.Sprintf("the signature that the master at %s sends for its key "+
			"cannot be verified with %s. That does no harm until the master's key changes",
			a.master, verifier.Path), nil)
	}
}
