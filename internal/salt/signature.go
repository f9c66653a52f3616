package salt

import (
	"encoding/base64"
	"fmt"
	"regexp"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
)

// signingKey is the pair with which a master vouches for its own key. A minion has only the public half.
func (d daemon) signingKey(m *machine.Machine) pair {
	return readPair(m, d.Path, d.config.Text("master_sign_key_name", "master_sign"))
}

// verifiesSignature reports whether a minion trusts any master's key that comes with a good signature.
func (d daemon) verifiesSignature() bool { return d.config.Flag("verify_master_pubkey_sign", false) }

// alwaysVerifiesSignature reports whether it does so even for the key that it has cached.
func (d daemon) alwaysVerifiesSignature() bool {
	return d.config.Flag("always_verify_signature", false) || d.config.Flag("open_mode", false)
}

// missingVerifier is the finding for a minion that must verify a signature, and has no key to do it with.
func (d daemon) missingVerifier(f keydir.File) finding.Finding {
	why := "it is missing"
	if f.Damage != nil {
		why = f.Damage.Error()
	}
	return finding.New(finding.SaltMasterKeySignature, f.Path,
		fmt.Sprintf("the verify_master_pubkey_sign setting needs %s to verify the master's key, but %s. "+
			"Every attempt to authenticate fails with \"Invalid master key\"", f.Path, why),
		finding.Manual("copy the master's master_sign.pub to "+f.Path))
}

// checkVerifier finds a minion that lacks the signing key where its files alone show that it will need it.
func (a *auditor) checkVerifier() {
	d := a.daemon
	hasCachedKey := a.m.MayExist(a.m.Join(d.Path, trustOf(d.Role).fileName))
	if !d.verifiesSignature() || hasCachedKey && !d.alwaysVerifiesSignature() {
		return
	}
	if verifier := d.signingKey(a.m).public; !a.IsUnread(verifier) && verifier.Key == nil {
		a.Findings = append(a.Findings, d.missingVerifier(verifier))
	}
}

var notBase64 = regexp.MustCompile(`[^A-Za-z0-9+/]+`)

// decodeBase64 reads base64 as Python does, which skips what is not of the alphabet.
func decodeBase64(text string) ([]byte, error) {
	return base64.RawStdEncoding.DecodeString(notBase64.ReplaceAllString(text, ""))
}
