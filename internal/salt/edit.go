package salt

import (
	"fmt"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt/saltconf"
	"github.com/nodetrust/nodetrust/keys"
)

// The modes that Salt gives its own files.
const (
	privateKeyMode machine.Mode = 0o400
	publicKeyMode  machine.Mode = 0o644
	keyDirMode     machine.Mode = 0o700
)

// editor plans one repair of Salt's keys.
type editor struct {
	*keydir.Editor
	m *machine.Machine
}

// edit carries out what build plans, with dir locked.
func edit(m *machine.Machine, dir string, mode keydir.Mode, build func(editor) error) (keydir.Repair, error) {
	return keydir.Edit(m, dir, mode, func(e *keydir.Editor) error { return build(editor{e, m}) })
}

// adviseRestart says that a daemon reads its keys only when it starts.
func (e editor) adviseRestart(config *saltconf.Config) {
	if !e.IsEmpty() {
		e.AdviseRestart(config.Service,
			config.Service+" reads its keys only when it starts, so restart it if it is running",
			finding.Run(config.RestartCommand(e.m)))
	}
}

// warnOfTextChange is for a public key that is rewritten in another text.
func (e editor) warnOfTextChange(f keydir.File) {
	if f.Key == nil || f.Key.Kind != keys.Public || len(f.Key.Defects) == 0 {
		return
	}
	signIn := keys.SignIn{Stored: f.Key.PublicPEM(), Presented: f.Data, Master: keys.SaltVersion{Major: 3006, Minor: 8}}
	masters := "the master"
	if signIn.Outcome().Passes() {
		masters = "a master older than Salt 3006.8"
	}
	e.Findings.AddAs(finding.Warning, finding.SaltKeyText, f.Path,
		fmt.Sprintf("the key file %s had %s. If the minion can authenticate today and the other copy of this key is "+
			"formatted the same way, %s will deny the minion until both copies are normalized", f.Path,
			f.Key.DescribeDefects(), masters),
		finding.Manual("normalize the other copy too: minions/ID on the master, or minion.pub on the minion"))
}

// privateText is what to install for a private key: a file's own bytes if every Salt loads them.
func privateText(key *keys.Key, candidates ...keydir.File) ([]byte, error) {
	for _, f := range candidates {
		if f.Holds(key) && loadError(f, keys.Private, keys.SaltVersions()...) == nil {
			return f.Data, nil
		}
	}
	return key.PrivatePEM()
}

func requireRSA(key *keys.Key, subject string) error {
	if key.Algorithm == keys.RSA {
		return nil
	}
	return finding.Refuse(finding.SaltKeyUnreadable, subject,
		fmt.Sprintf("%s is an %s key, and Salt supports only RSA keys", subject, key.Algorithm),
		finding.Manual("generate an RSA key pair with `nodetrust key generate`"))
}
