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
		findings.Add(finding.KeyDefect, in.Name,
			fmt.Sprintf("there is no usable key in %s (%v), but Salt still computes a fingerprint from the "+
				"file's contents", in.Name, in.Damage), nil)
	case len(in.Key.Defects) > 0 && in.Key.NativeStyle() == keys.SaltStyle:
		findings.Add(finding.KeyDefect, in.Name,
			fmt.Sprintf("the file %s has %s. Salt is sensitive to how a key file is formatted, so it may refuse this "+
				"one or print a different fingerprint for it",
				in.Name, in.Key.DescribeDefects()), nil)
	}
	check := finding.Manual("make sure that this is the right file, " +
		"and read the fingerprint again on the machine that owns the key")
	switch {
	case pin == nil:
	case in.Key == nil:
		findings.Add(finding.KeyMismatch, in.Name,
			"there is no usable key in "+in.Name+", so it cannot match the fingerprint", check)
	case !pin.Matches(in.Key):
		findings.Add(finding.KeyMismatch, in.Name, "the key in "+in.Name+" does not match: "+pin.Mismatch(in.Key),
			check)
	}
	return findings
}

// ExplainSignIn gives the cause and the next step for a sign-in that fails, or that
// works only with this version.
func ExplainSignIn(stored, sent Input, signIn keys.SignIn, master keys.SaltVersion) finding.List {
	var findings finding.List
	report := func(severity finding.Severity, id finding.ID, in Input, message string) {
		remedy := finding.Manual("rewrite both files in Salt's standard format with `nodetrust key normalize`")
		if in.Key == nil {
			remedy = finding.Manual("restore the file")
		}
		findings.AddAs(severity, id, in.Name, message, remedy)
	}
	unreadable := func(in Input, message string) { report(finding.Error, finding.SaltKeyUnreadable, in, message) }
	isSameKey := stored.Key != nil && sent.Key != nil && stored.Key.Same(sent.Key)
	switch outcome := signIn.Outcome(); {
	case outcome == keys.MinionError:
		unreadable(sent, "the minion cannot decode "+sent.Name+", so it sends no key to the master")
	case outcome == keys.MasterError:
		unreadable(stored, fmt.Sprintf("a Salt %s master fails when it reads %s, and never answers the minion", master,
			stored.Name))
	case outcome == keys.Unloadable:
		why := loadError(keydir.NewFile(stored.Name, stored.Data, nil), keys.Public, master)
		unreadable(stored, fmt.Sprintf("the two files match, but a Salt %s master cannot load %s: %v", master,
			stored.Name, why))
	case outcome == keys.Denied && isSameKey:
		report(finding.Error, finding.SaltKeyText, sent,
			fmt.Sprintf("the key in %s is the same key, but formatted differently. "+
				"A Salt %s master compares the files' contents rather than the keys, so it denies the minion",
				sent.Name, master))
	case outcome == keys.Denied:
		for _, in := range []Input{stored, sent} {
			if in.Key == nil {
				unreadable(in, fmt.Sprintf("there is no usable key in %s: %v", in.Name, in.Damage))
			}
		}
	case isSameKey && len(stored.Key.Defects)+len(sent.Key.Defects) > 0:
		if refusing := refusingMasters(signIn, keys.SaltVersions()); len(refusing) > 0 {
			report(finding.Warning, finding.SaltKeyText, sent,
				fmt.Sprintf("a Salt %s master accepts the key as these two files are formatted, but it is "+
					"refused in %s", master,
					describeVersions(refusing)))
		}
	}
	return findings
}
