package commands

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/internal/salt"
	"github.com/nodetrust/nodetrust/internal/salt/saltversion"
	"github.com/nodetrust/nodetrust/keys"
)

var (
	keyMasterVersionFlag = &cli.StringFlag{
		Name:  "salt-version",
		Usage: "ask whether a master of this Salt `VERSION` that has accepted A would accept B",
	}
	keyMinionVersionFlag = &cli.StringFlag{
		Name: "minion-version", DefaultText: "the master's",
		Usage: "the `VERSION` of the minion that sends B",
	}
	keyPendingFlag = &cli.BoolFlag{
		Name:  "pending",
		Usage: "A is a pending key (in minions_pre), which old masters compare byte for byte",
	}
)

func keyCompareCommand() *cli.Command {
	return &cli.Command{
		Name:  "compare",
		Usage: "Tell whether two files contain the same key, and whether Salt agrees",
		Description: describe(`Exits 0 if both files contain the same key, in any format, and lists how their
formatting differs. A Salt master compares the files' contents rather than the
keys, so it can deny the right key. To test that, add --salt-version: A is then
the master's copy, B is the minion's, and exit 0 means that the master accepts B.`,
			example{"Does this public key belong to that private key?", "nodetrust key compare minion.pem minion.pub"},
			example{
				"Why does a 3004 master deny web1?",
				"nodetrust key compare --salt-version 3004 minions/web1 minions_denied/web1",
			},
		),
		ArgsUsage: "A B",
		Flags:     []cli.Flag{keyMasterVersionFlag, keyMinionVersionFlag, keyPendingFlag, passphraseFlag},
		Action:    action(runKeyCompare),
	}
}

type keyCompareResult struct {
	// SameKey is null if a file holds no key.
	SameKey           *bool              `json:"same_key"`
	Identical         bool               `json:"identical"`
	Differences       []keys.Difference  `json:"differences"`
	SaltAccepts       bool               `json:"salt_accepts"`
	SaltOutcome       keys.Outcome       `json:"salt_outcome"`
	SaltVersion       string             `json:"salt_version"`
	SaltVersionSource saltversion.Source `json:"salt_version_source"`
	MinionVersion     string             `json:"minion_version"`

	a, b             salt.Input
	isPending        bool
	showsSaltVerdict bool
}

func (r keyCompareResult) print(p *printer) {
	switch {
	case r.SameKey == nil:
	case r.Identical:
		p.line("same key, and the files are identical")
	case *r.SameKey && r.areHalves():
		p.line("same key, in its private and its public half: %s", r.a.Key.SaltFingerprint(keys.SHA256))
	case *r.SameKey:
		p.line("same key, formatted differently: %s", r.a.Key.SaltFingerprint(keys.SHA256))
	default:
		p.line("different keys")
		p.table([][]string{
			{"  A", r.a.Key.SaltFingerprint(keys.SHA256), r.a.Name},
			{"  B", r.b.Key.SaltFingerprint(keys.SHA256), r.b.Name},
		})
	}
	fileNames := map[keys.Side]string{keys.A: r.a.Name, keys.B: r.b.Name}
	for _, d := range r.Differences {
		if d.Name != "pem-type" || !r.areHalves() {
			p.line("  %s (%s) has %s", strings.ToUpper(string(d.Side)), fileNames[d.Side], d.Detail)
		}
	}
	if r.showsSaltVerdict {
		r.printSaltVerdict(p)
	}
}

// areHalves reports whether one file has a private key, and the other a public one.
func (r keyCompareResult) areHalves() bool {
	kinds := []keys.Kind{r.a.Key.Kind, r.b.Key.Kind}
	return slices.Contains(kinds, keys.Public) && slices.ContainsFunc(kinds, keys.Kind.IsPrivate)
}

// saltVerdicts say what a master does, to follow "A Salt master that has accepted A".
var saltVerdicts = map[keys.Outcome]string{
	keys.Accepted:     "would accept a minion that sends B",
	keys.StillPending: "would keep a minion that sends B pending",
	keys.Denied:       "would deny a minion that sends B",
	keys.Unloadable:   "could not load A, so a minion that sends B could not authenticate",
	keys.MasterError:  "would fail on A, and never answer a minion that sends B",
	keys.MinionError:  "would get no key, because the minion cannot decode B",
}

func (r keyCompareResult) printSaltVerdict(p *printer) {
	has := "has accepted A"
	if r.isPending {
		has = "has A as a pending key"
	}
	verdict := fmt.Sprintf("A Salt %s master that %s %s.", r.SaltVersion, has, saltVerdicts[r.SaltOutcome])
	if r.MinionVersion != r.SaltVersion {
		verdict += fmt.Sprintf(" This is for a minion that runs Salt %s.", r.MinionVersion)
	}
	if r.SaltVersionSource != saltversion.Given {
		verdict += fmt.Sprintf(" That master version is the %s one; choose another with --salt-version.",
			r.SaltVersionSource)
	}
	p.prose("", verdict)
}

func runKeyCompare(c *call) (outcome, error) {
	master, err := saltversion.Choose(c.m, c.text(keyMasterVersionFlag))
	if err != nil {
		return outcome{}, err
	}
	minion, err := saltversion.Parse(cmp.Or(c.text(keyMinionVersionFlag), master.String()))
	if err != nil {
		return outcome{}, err
	}
	askedSalt := master.Source == saltversion.Given
	reader := keyReader{c: c, allowsNonKey: askedSalt}
	r := keyCompareResult{
		SaltVersion: master.String(), SaltVersionSource: master.Source,
		MinionVersion: minion.String(), isPending: c.has(keyPendingFlag), showsSaltVerdict: askedSalt,
	}
	if r.a, err = reader.read(c.args[0]); err != nil {
		return outcome{}, err
	}
	if r.b, err = reader.read(c.args[1]); err != nil {
		return outcome{}, err
	}
	signIn := keys.SignIn{
		Stored: r.a.Data, Presented: r.b.Data, Master: master.Version, Minion: minion, Pending: r.isPending,
	}
	r.Identical, r.SaltOutcome = bytes.Equal(r.a.Data, r.b.Data), signIn.Outcome()
	r.SaltAccepts = r.SaltOutcome.Passes()
	o := outcome{answer: answerOf(r.SaltAccepts)}
	if a, b := r.a.Key, r.b.Key; a != nil && b != nil {
		r.SameKey, r.Differences = new(a.Same(b)), keys.Differences(a, b)
		if !askedSalt {
			o.answer = answerOf(*r.SameKey)
			r.showsSaltVerdict = *r.SameKey && a.Kind == keys.Public && b.Kind == keys.Public && a.Algorithm == keys.RSA
		}
	}
	if o.result = r; r.showsSaltVerdict {
		o.findings = salt.ExplainSignIn(r.a, r.b, signIn, master.Version)
	}
	return o, nil
}
