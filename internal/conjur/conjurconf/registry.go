package conjurconf

import (
	"regexp"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/machine"
)

const registryKey = `Software\CyberArk\Conjur`

// RegistryHome is where conjur-puppet's settings are on Windows.
const RegistryHome = `HKLM\` + registryKey

// settingsKey is the key that conjur-puppet reads. It asks for no view of the registry, so a 32-bit Puppet has another.
func settingsKey(m *machine.Machine) string {
	service, _ := m.WindowsService("puppet") // without one to tell, Puppet is taken to be 64-bit
	if m.ProgramBits(service.Program) == machine.Bits32 {
		return m.KeyFor32Bit(registryKey)
	}
	return registryKey
}

// RegistryName is the name under which conjur-puppet documents a setting, or "" if it has none.
func RegistryName(key Key) string {
	return map[Key]string{
		URL: "ApplianceUrl", Account: "Account", Version: "Version",
		CertFile: "CertFile", Certificate: "SslCertificate",
	}[key]
}

var beforeCapital = regexp.MustCompile(`(?s)(.)(\p{Lu})`)

// keyOf is conjur-puppet's reading of a value's name. It puts "_" between a character and
// a capital, and then skips both, so ApplianceURL becomes appliance_ur_l.
func keyOf(name string) Key {
	return Key(strings.ToLower(beforeCapital.ReplaceAllString(name, "${1}_${2}")))
}

// isMeantFor reports whether a value's name is some spelling of key.
func isMeantFor(name string, key Key) bool {
	return strings.EqualFold(strings.ReplaceAll(name, "_", ""), RegistryName(key))
}

func loadRegistry(m *machine.Machine) Settings {
	path := settingsKey(m)
	s := Settings{Home: `HKLM\` + path, Values: map[Key]Value{}, Ignored: map[Key]machine.RegistryValue{}}
	values, err := m.RegistryValues(path)
	if machine.IsAbsent(err) {
		return s
	}
	s.Sources, s.Err = []string{s.Home}, err
	for _, key := range []Key{URL, Account, Version, CertFile, Certificate} {
		for _, value := range values {
			if keyOf(value.Name) == key {
				s.Values[key] = Value{Text: value.Text, Source: RegistryHome}
			} else if isMeantFor(value.Name, key) {
				s.Ignored[key] = value
			}
		}
		if s.Get(key) != "" {
			delete(s.Ignored, key)
		}
	}
	return s
}

// The actions on the registry.
const (
	setValue    plan.Action = "set"
	renameValue plan.Action = "rename"
)

// PlanRegistry plans to give conjur-puppet the settings, under names that it reads.
func PlanRegistry(m *machine.Machine, p *plan.Plan, settings []Setting) error {
	path := settingsKey(m)
	values, err := m.RegistryValues(path)
	if err != nil && !machine.IsAbsent(err) {
		return err
	}
	for _, setting := range settings {
		want := machine.RegistryValue{
			Name: RegistryName(setting.Key), Text: setting.Text, IsDWORD: setting.Key == Version,
		}
		old := slices.DeleteFunc(slices.Clone(values), func(v machine.RegistryValue) bool {
			return !isMeantFor(v.Name, setting.Key)
		})
		isWrong := func(v machine.RegistryValue) bool { return keyOf(v.Name) != setting.Key || v.Text != want.Text }
		if !slices.ContainsFunc(old, isWrong) && (len(old) > 0 || want.Text == "") {
			continue
		}
		change := plan.Change{Action: setValue, Path: `HKLM\` + path + `\` + want.Name}
		if want.Text == "" {
			change.Action = plan.Remove
		} else if len(old) > 0 && old[0].Name != want.Name {
			change.Action, change.Detail = renameValue, "it was "+old[0].Name
		}
		if err := planValue(p, path, old, want, change); err != nil {
			return err
		}
	}
	return nil
}

// planValue deletes other spellings first, since setting a value keeps the case of its old name.
// The last of its steps reports the change.
func planValue(
	p *plan.Plan, path string, old []machine.RegistryValue, want machine.RegistryValue, change plan.Change,
) error {
	for i, value := range old {
		if want.Text == "" && i == len(old)-1 {
			return p.DeleteRegistryValue(path, value.Name, change)
		}
		if value.Name == want.Name && want.Text != "" {
			continue
		}
		if err := p.DeleteRegistryValue(path, value.Name); err != nil {
			return err
		}
	}
	return p.SetRegistryValue(path, want, change)
}
