package pki

import (
	"fmt"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/saltversion"
	"github.com/nodetrust/nodetrust/keys"
)

// Input is a file that the caller handed in. Key is nil if it holds none, and Damage then says why.
type Input struct {
	Name   string
	Data   []byte
	Key    *keys.Key
	Damage error
}

// Inspect remarks on what Salt would make of a file's text, and says why a pin, if given, does not match it.
func Inspect(in Input, pin *keys.Pin) finding.List {
	var findings finding.List
	switch {
	case in.Key == nil:
		findings.Warn(keyDefect, in.Name, fmt.Sprintf("%s: %v; Salt hashes its text all the same", in.Name, in.Damage), "")
	case len(in.Key.Defects) > 0 && in.Key.NativeStyle() == keys.SaltStyle:
		findings.Warn(keyDefect, in.Name, fmt.Sprintf("%s has %s; Salt goes by the text, so it may refuse the file or print another fingerprint", in.Name, in.Key.DescribeDefects()), "")
	}
	switch {
	case pin == nil:
	case in.Key == nil:
		findings.Error(keyMismatch, in.Name, in.Name+" holds no key, so no fingerprint is its own", "")
	case !pin.Matches(in.Key):
		findings.Error(keyMismatch, in.Name, in.Name+" does not match: "+pin.Mismatch(in.Key), "")
	}
	return findings
}

// ExplainSignIn gives the cause and the next step for a sign-in that fails, or that
// works only with this version. The stored file is a, and the presented one b.
func ExplainSignIn(a, b Input, signIn keys.SignIn, master saltversion.Choice) finding.List {
	var findings finding.List
	outcome := signIn.Outcome()
	sameKey := a.Key != nil && b.Key != nil && a.Key.Same(b.Key)
	normalize := func(in Input) string {
		if in.Key == nil {
			return "restore the file"
		}
		return "run nodetrust key normalize on both files"
	}
	switch {
	case outcome == keys.MinionError:
		findings.Error(keyUnreadable, b.Name, "the minion cannot decode "+b.Name+", and sends nothing", normalize(b))
	case outcome == keys.MasterError:
		findings.Error(keyUnreadable, a.Name, fmt.Sprintf("a %s master fails on %s, and never answers", master.Version, a.Name), normalize(a))
	case outcome == keys.Unloadable:
		why := newKeyFile(a.Name, a.Data, nil).unloadable(keys.Public, master.Version)
		findings.Error(keyUnreadable, a.Name, fmt.Sprintf("the texts match, but a %s master cannot load %s: %v", master.Version, a.Name, why), normalize(a))
	case outcome == keys.Denied && sameKey:
		findings.Error(keyText, b.Name, fmt.Sprintf("it is the same key, but a %s master compares text, and denies it", master.Version), normalize(b))
	case outcome == keys.Denied:
		for _, in := range []Input{a, b} {
			if in.Key == nil {
				findings.Error(keyUnreadable, in.Name, fmt.Sprintf("%s: %v", in.Name, in.Damage), normalize(in))
			}
		}
	case sameKey:
		if refusing := refusingMasters(signIn, keys.SaltVersions()); len(refusing) > 0 && len(a.Key.Defects)+len(b.Key.Defects) > 0 {
			findings.Warn(keyText, b.Name, fmt.Sprintf("a %s master accepts this pair of texts, but Salt %s does not", master.Version, describeRuns(refusing)), normalize(b))
		}
	}
	return findings
}
