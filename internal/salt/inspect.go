package salt

import (
	"fmt"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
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
		findings.Warn(finding.KeyDefect, in.Name,
			fmt.Sprintf("%s: %v; Salt hashes its text all the same", in.Name, in.Damage), nil)
	case len(in.Key.Defects) > 0 && in.Key.NativeStyle() == keys.SaltStyle:
		findings.Warn(finding.KeyDefect, in.Name,
			fmt.Sprintf("%s has %s; Salt goes by the text, so it may refuse the file or print another fingerprint",
				in.Name, in.Key.DescribeDefects()), nil)
	}
	check := finding.Manual("make sure that this is the right file, " +
		"and read the fingerprint again where the key belongs")
	switch {
	case pin == nil:
	case in.Key == nil:
		findings.Error(finding.KeyMismatch, in.Name, in.Name+" holds no key, so no fingerprint is its own", check)
	case !pin.Matches(in.Key):
		findings.Error(finding.KeyMismatch, in.Name, in.Name+" does not match: "+pin.Mismatch(in.Key), check)
	}
	return findings
}

// ExplainSignIn gives the cause and the next step for a sign-in that fails, or that
// works only with this version.
func ExplainSignIn(stored, sent Input, signIn keys.SignIn, master keys.SaltVersion) finding.List {
	var findings finding.List
	report := func(severity finding.Severity, id finding.ID, in Input, message string) {
		remedy := finding.Manual("run nodetrust key normalize on both files")
		if in.Key == nil {
			remedy = finding.Manual("restore the file")
		}
		findings.Add(severity, id, in.Name, message, remedy)
	}
	unreadable := func(in Input, message string) { report(finding.Error, finding.SaltKeyUnreadable, in, message) }
	isSameKey := stored.Key != nil && sent.Key != nil && stored.Key.Same(sent.Key)
	switch outcome := signIn.Outcome(); {
	case outcome == keys.MinionError:
		unreadable(sent, "the minion cannot decode "+sent.Name+", and sends nothing")
	case outcome == keys.MasterError:
		unreadable(stored, fmt.Sprintf("a %s master fails on %s, and never answers", master, stored.Name))
	case outcome == keys.Unloadable:
		why := loadError(keydir.NewFile(stored.Name, stored.Data, nil), keys.Public, master)
		unreadable(stored, fmt.Sprintf("the texts match, but a %s master cannot load %s: %v", master, stored.Name, why))
	case outcome == keys.Denied && isSameKey:
		report(finding.Error, finding.SaltKeyText, sent,
			fmt.Sprintf("it is the same key, but a %s master compares text, and denies it", master))
	case outcome == keys.Denied:
		for _, in := range []Input{stored, sent} {
			if in.Key == nil {
				unreadable(in, fmt.Sprintf("%s: %v", in.Name, in.Damage))
			}
		}
	case isSameKey && len(stored.Key.Defects)+len(sent.Key.Defects) > 0:
		if refusing := refusingMasters(signIn, keys.SaltVersions()); len(refusing) > 0 {
			report(finding.Warning, finding.SaltKeyText, sent,
				fmt.Sprintf("a %s master accepts this pair of texts, but Salt %s does not", master,
					describeVersions(refusing)))
		}
	}
	return findings
}
