package puppet

import (
	"cmp"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
	"github.com/nodetrust/nodetrust/keys"
)

// Locate returns Puppet's key directories in scope, active ones first within a role.
// Settings that cannot be read are a finding; the error is for input that is over a limit.
func Locate(m *machine.Machine, scope keydir.Scope) (keydir.Survey, error) {
	_, survey, err := locate(m, scope)
	return survey, err
}

func locate(m *machine.Machine, scope keydir.Scope) ([]directory, keydir.Survey, error) {
	var all []directory
	var survey keydir.Survey
	for _, role := range scope.Roles(finding.Puppet) {
		found, err := directoriesOf(m, scope, role, &survey.Findings)
		if finding.IsInvalid(err) {
			return nil, survey, err
		} else if err != nil {
			survey.CouldNotSearch("puppet "+string(role), err)
		}
		for _, d := range found {
			all, survey.Dirs = append(all, d), append(survey.Dirs, d.Dir)
		}
	}
	return all, survey, nil
}

func directoriesOf(
	m *machine.Machine, scope keydir.Scope, role keydir.Role, findings *finding.List,
) ([]directory, error) {
	isNamed := scope.SSLDir != "" || scope.CADir != ""
	if err := m.EnvironmentErr(); err != nil && !isNamed && scope.ConfigDir == "" && role == keydir.Agent {
		return nil, err // the registry says where ProgramData is
	}
	installs := puppetconf.Installs(m, scope.ConfigDir)
	if isNamed && scope.ConfigDir == "" {
		installs = []puppetconf.Install{puppetconf.Default(m)}
	}
	// A directory of Salt's settings is not one of Puppet's.
	isForAnyTool := scope.ConfigDir != "" && scope.Tool == "" && scope.Role == "" && !isNamed
	if isForAnyTool && !m.MayExist(m.Join(scope.ConfigDir, "puppet.conf")) {
		return nil, nil
	}
	var found []directory
	for _, install := range installs {
		d, err := directoryOf(m, scope, role, install)
		if err != nil {
			return found, err
		}
		isExpected := install.Active && (role == keydir.Agent || scope.Role == keydir.CA || isNamed)
		if !isExpected && (d.Path == "" || !m.MayExist(d.Path)) {
			if d.Active { // a fault in the server's own settings may be why its CA was not found
				*findings = append(*findings, install.ServerSettings(m).Findings...)
			}
			continue
		}
		if d.Active && (!isNamed || scope.ConfigDir != "") {
			*findings = append(*findings, d.config.Findings...)
		}
		if d.Path == "" { // Windows has no CA, and the findings explain any other cause
			continue
		}
		if d.User, _, err = d.config.ServiceAccount(); err != nil {
			return found, err
		}
		d.Exists, d.Fingerprint = m.IsDir(d.Path), d.ownFingerprint(m, findings)
		d.CAFingerprint = d.bundleFingerprint(m)
		found = append(found, d)
	}
	if role == keydir.Agent && !isNamed && scope.ConfigDir == "" && len(found) > 0 {
		found = append(found, unusedSSLDirs(m, scope, found[0])...)
	}
	return keydir.Distinct(m, found, func(d directory) string { return d.Path }), nil
}

// unusedSSLDirs returns each packager's default ssldir that holds a private key, as a directory that is not in use.
func unusedSSLDirs(m *machine.Machine, scope keydir.Scope, active directory) []directory {
	var found []directory
	for _, path := range puppetconf.DefaultSSLDirs(m) {
		if entries, _ := m.ReadDir(m.Join(path, "private_keys")); len(entries) == 0 || m.SamePath(path, active.Path) {
			continue
		}
		scope.SSLDir = path
		d, _ := directoryOf(m, scope, keydir.Agent, active.config.Install) // the same settings have just loaded
		d.isNamed, d.Active, d.Exists, d.User = false, false, true, active.User
		d.Reason = "unused: it is a default ssldir, and the agent reads " + active.Path
		d.Fingerprint = d.ownFingerprint(m, new(finding.List))
		found = append(found, d)
	}
	return found
}

func directoryOf(
	m *machine.Machine, scope keydir.Scope, role keydir.Role, install puppetconf.Install,
) (directory, error) {
	section, setting, named := puppetconf.Agent, "ssldir", scope.SSLDir
	if role == keydir.CA {
		section, setting, named = puppetconf.Server, "cadir", scope.CADir
	}
	overrides := map[string]string{"certname": scope.Certname}
	config, err := puppetconf.Load(m, install, section, overrides)
	if err != nil {
		return directory{}, err
	}
	// The settings' certname is for their own ssldir, however that is named, and for no other.
	isElsewhere := named != "" && !m.SamePath(config.Get(setting), m.Abs(named))
	isForeign := isElsewhere || named != "" && config.Origin("certname") == ""
	if named != "" {
		overrides[setting] = m.Abs(named)
		if config, err = puppetconf.Load(m, install, section, overrides); err != nil {
			return directory{}, err
		}
	}
	if role == keydir.Agent && scope.Certname == "" {
		if name := certnameOnDisk(m, config, isForeign); name != "" {
			overrides["certname"] = name
			if config, err = puppetconf.Load(m, install, section, overrides); err != nil {
				return directory{}, err
			}
		}
	}
	d := directory{config: config, isNamed: named != "", isElsewhere: isElsewhere, scope: scope, Dir: keydir.Dir{
		Tool: finding.Puppet, Role: role, Path: config.Get(setting), Active: install.Active, Reason: install.Reason,
		ID: config.Get("certname"), HashType: keys.SHA256.String(),
	}}
	switch origin := config.Origin(setting); {
	case d.isNamed:
		d.Reason = origin + " names it"
	case origin != "":
		d.Reason += "; " + origin + " sets " + setting
	case install.Active:
		d.Reason += "; " + setting + " is the default"
	}
	return d, nil
}

// certnameOnDisk returns the one name that an ssldir has files for, where the settings
// cannot give it: the default is Facter's, which may ask DNS for the domain.
func certnameOnDisk(m *machine.Machine, config *puppetconf.Config, isForeign bool) string {
	names, assumed := hostNames(m, config), config.Get("certname")
	if len(names) > 1 {
		names = slices.DeleteFunc(names, func(name string) bool { return name == config.ServerCertname() })
	}
	if len(names) != 1 || strings.EqualFold(names[0], assumed) {
		return ""
	}
	name := strings.ToLower(names[0])
	host, _, _ := strings.Cut(name, ".")
	// A host name with a domain in it leaves nothing for DNS to add.
	mayGainDomain := !strings.Contains(m.Hostname(), ".") && strings.HasPrefix(assumed+".", host+".")
	if isForeign || config.Origin("certname") == "" && (assumed == "" || mayGainDomain) {
		return name
	}
	return ""
}

// hostNames returns the names that an ssldir holds a private key for, or else a certificate or request.
func hostNames(m *machine.Machine, config *puppetconf.Config) []string {
	for _, setting := range []string{"privatekeydir", "certdir", "requestdir"} {
		entries, _ := m.ReadDir(config.Get(setting)) // the audit of the files themselves reports it
		var names []string
		for _, entry := range entries {
			if name, ok := strings.CutSuffix(entry.Name, ".pem"); ok && name != "ca" {
				names = append(names, name)
			}
		}
		if len(names) > 0 {
			return slices.Clip(names)
		}
	}
	return nil
}

// ownFingerprint is what `puppet agent --fingerprint` prints, or the CA certificate's.
func (d directory) ownFingerprint(m *machine.Machine, findings *finding.List) string {
	settings := []string{"hostcert", "hostcsr"}
	if d.Role == keydir.CA {
		settings = []string{"cacert"}
	}
	var unread error
	for _, setting := range settings {
		f := readCertificateFile(m, d.config.Get(setting))
		if unread = cmp.Or(unread, f.Unread); f.Key != nil && unread == nil {
			return fingerprint(f)
		}
	}
	if unread != nil {
		findings.CouldNotCheck(d.Path, unread)
	}
	return ""
}
