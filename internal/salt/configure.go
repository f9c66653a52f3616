package salt

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt/python"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/keys"
)

// MinionSettings say who a minion is, and which master it trusts.
type MinionSettings struct {
	// Masters are names or addresses, each perhaps with a port. They share one key.
	Masters []string
	// MasterFinger is that key's fingerprint, as pki locate prints it on the master.
	// It may be in any style if the key is given, is cached, or is that of a master on this machine.
	MasterFinger keys.Pin
	// MasterKey, unless nil, is the master's public key.
	MasterKey *keys.Key
	// ID stays as it is if this is empty.
	ID string
}

const (
	dropInDir  = "minion.d"
	dropInName = "nodetrust.conf"
)

// Configure writes the settings to a file of their own in minion.d, and moves a cached master key
// that does not have the fingerprint to a backup. Of the scope it uses ConfigDir.
func Configure(m *machine.Machine, scope keydir.Scope, want MinionSettings, mode keydir.Mode) (keydir.Repair, error) {
	if err := want.validate(); err != nil {
		return keydir.Repair{}, err
	}
	targets, err := seedTargets(m, keydir.Scope{ConfigDir: scope.ConfigDir}, want.ID)
	if err != nil {
		return keydir.Repair{}, err
	}
	return edit(m, targets[0].Path, mode, func(e editor) error {
		for _, d := range targets {
			if err := e.configure(d, want); err != nil {
				return err
			}
		}
		e.adviseRestart(targets[0].config)
		return nil
	})
}

func (s MinionSettings) validate() error {
	isNoName := func(name string) bool {
		return name == "" || text.HasHidden(name) || strings.ContainsFunc(name, unicode.IsSpace) ||
			strings.ContainsAny(name, "/,")
	}
	switch i := slices.IndexFunc(s.Masters, isNoName); {
	case len(s.Masters) == 0:
		return finding.Invalidf("no master was given")
	case i >= 0:
		return finding.Invalidf("--master %+q is not a single host name or address", s.Masters[i])
	case s.MasterFinger.IsOfNothing():
		return finding.Invalidf("--fingerprint is the hash of empty input, and not the fingerprint of any key")
	case s.MasterKey != nil && s.MasterKey.Kind != keys.Public:
		return finding.Invalidf("--master-pub contains %s. Give the master's public key, master.pub",
			s.MasterKey.Kind.Describe())
	case s.ID != "" && idProblem(s.ID) != "":
		return finding.Invalidf("--id %+q %s", s.ID, idProblem(s.ID))
	}
	return nil
}

func (e editor) configure(d daemon, want MinionSettings) error {
	cached := d.cachedMasterKey(e.m)
	if cached.Unread != nil {
		return cached.Unread
	}
	key, err := e.pinnedMasterKey(d, want, cached)
	if err != nil {
		return err
	}
	finger, isPinned := want.MasterFinger.SaltText(), cached.Holds(key)
	if key != nil {
		finger = d.fingerprint(key)
	}
	path := d.dropInPath(e.m)
	if id := d.dropInSettings(e.m).Get("id"); want.ID == "" && id.Kind != python.None {
		want.ID = id.String()
	}
	data := want.dropIn(finger)
	if err := e.checkNotOverridden(d, path, data); err != nil {
		return err
	}
	if _, err := e.prepareDir(d); err != nil {
		return err
	}
	old := keydir.Read(e.m, path)
	err = e.Install(old, machine.Content{Data: data}, d.Path, "the minion's master and master_finger settings")
	if err != nil || isPinned || !cached.Exists() {
		return err
	}
	// The pin is in place by now, so the minion caches no key but the right one.
	return e.Retire(cached, d.Path, "the cached key does not have the master's fingerprint")
}

func (d daemon) dropInPath(m *machine.Machine) string {
	return m.Join(d.config.ConfigDir, dropInDir, dropInName)
}

// dropInSettings are those that an earlier call has written.
func (d daemon) dropInSettings(m *machine.Machine) python.Value {
	for _, settings := range d.config.FileSettings {
		if len(settings.Items) > 0 && m.SamePath(settings.Items[0].Origin.File, d.dropInPath(m)) {
			return settings
		}
	}
	return python.Value{}
}

// dropIn quotes every value, since YAML reads some ids and fingerprints as numbers.
func (s MinionSettings) dropIn(finger string) []byte {
	masters := lists.Map(s.Masters, strconv.QuoteToASCII)
	master := masters[0]
	if len(masters) > 1 {
		master = "[" + strings.Join(masters, ", ") + "]"
	}
	data := fmt.Appendf(nil, "# Written by nodetrust pki configure.\nmaster: %s\nmaster_finger: %q\n", master, finger)
	if s.ID != "" {
		data = fmt.Appendf(data, "id: %+q\n", s.ID)
	}
	return data
}

// checkNotOverridden refuses if Salt would not end up with what the drop-in says. A drop-in beats the main
// file and those that sort before it, except that two lists are joined.
func (e editor) checkNotOverridden(d daemon, path string, data []byte) error {
	if setting, isSet := d.config.Settings.Lookup(python.NewStr("default_include")); isSet &&
		strings.ReplaceAll(setting.String(), `\`, "/") != dropInDir+"/*.conf" {
		return finding.Refuse(finding.Refused, setting.Origin.String(),
			fmt.Sprintf("%s changes default_include, so Salt may not read %s", setting.Origin, path),
			finding.Manual("set master and master_finger in the minion's configuration file yourself"))
	}
	ours, err := python.LoadYAML(path, data)
	for _, settings := range d.config.FileSettings {
		for i, name := range ours.Keys {
			theirs, isSet := settings.Lookup(name)
			if !isSet || theirs.Equal(ours.Items[i]) {
				continue
			}
			file := theirs.Origin.File
			areJoined := theirs.Kind == python.List && ours.Items[i].Kind == python.List
			isEarlier := e.m.SamePath(e.m.Dir(file), e.m.Dir(path)) && e.m.Base(file) < dropInName && !areJoined
			isMain := e.m.SamePath(file, e.m.Join(d.config.ConfigDir, "minion"))
			if !isEarlier && !isMain && !e.m.SamePath(file, path) {
				return finding.Refuse(finding.Refused, theirs.Origin.String(),
					fmt.Sprintf("%s sets %s to %s, which would override the value in %s",
						theirs.Origin, name, theirs, path),
					finding.Manual("remove that setting, and run this command again"))
			}
		}
	}
	return err
}
