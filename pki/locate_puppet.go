package pki

import (
	"cmp"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/puppetconf"
	"github.com/nodetrust/nodetrust/keys"
)

func puppetSites(m *machine.Machine, scope Scope, role Role, findings *finding.List) ([]site, error) {
	named := scope.SSLDir != "" || scope.CADir != ""
	installs := puppetconf.Installs(m, scope.ConfigDir)
	if named && scope.ConfigDir == "" {
		installs = []puppetconf.Install{puppetconf.Default(m)}
	}
	// A directory of Salt's settings is not one of Puppet's.
	if scope.ConfigDir != "" && scope.Tool == "" && scope.Role == "" && !named && !m.MayExist(m.Join(scope.ConfigDir, "puppet.conf")) {
		return nil, nil
	}
	var sites []site
	for _, install := range installs {
		s, err := puppetSite(m, scope, role, install)
		if err != nil {
			return sites, err
		}
		wanted := install.Active && (role == Agent || scope.Role == CA || named)
		if !wanted && (s.Path == "" || !m.MayExist(s.Path)) {
			continue
		}
		if s.Active && (!named || scope.ConfigDir != "") {
			*findings = append(*findings, s.puppet.Findings...)
		}
		if s.Path == "" { // Windows has no CA, and the findings explain any other cause
			continue
		}
		if s.User, _, err = s.puppet.ServiceAccount(); err != nil {
			return sites, err
		}
		s.Fingerprint = puppetFingerprint(m, s, role, findings)
		sites = append(sites, s)
	}
	return distinct(m, sites), nil
}

func puppetSite(m *machine.Machine, scope Scope, role Role, install puppetconf.Install) (site, error) {
	section, setting, named := puppetconf.Agent, "ssldir", scope.SSLDir
	if role == CA {
		section, setting, named = puppetconf.Server, "cadir", scope.CADir
	}
	overrides := map[string]string{"certname": scope.Certname}
	config, err := puppetconf.Load(m, install, section, overrides)
	if err != nil {
		return site{}, err
	}
	// The settings' certname is for their own ssldir, however that is named, and for no other.
	isForeign := named != "" && (config.Origin("certname") == "" || !m.SamePath(config.Get(setting), m.Abs(named)))
	if named != "" {
		overrides[setting] = m.Abs(named)
		if config, err = puppetconf.Load(m, install, section, overrides); err != nil {
			return site{}, err
		}
	}
	if role == Agent && scope.Certname == "" {
		if name := certnameOnDisk(m, config, isForeign); name != "" {
			overrides["certname"] = name
			if config, err = puppetconf.Load(m, install, section, overrides); err != nil {
				return site{}, err
			}
		}
	}
	s := site{puppet: config, named: named != "", Dir: Dir{
		Path: config.Get(setting), Active: install.Active, Reason: install.Reason, ID: config.Get("certname"), HashType: keys.SHA256.String(),
	}}
	switch origin := config.Origin(setting); {
	case s.named:
		s.Reason = origin + " names it"
	case origin != "":
		s.Reason += "; " + origin + " sets " + setting
	case install.Active:
		s.Reason += "; " + setting + " is the default"
	}
	return s, nil
}

// certnameOnDisk returns the one name that an ssldir has files for, where the settings
// cannot give it: the default is Facter's, which may ask DNS for the domain.
func certnameOnDisk(m *machine.Machine, config *puppetconf.Config, isForeign bool) string {
	names, assumed := hostNames(m, config), config.Get("certname")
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

// puppetFingerprint is what `puppet agent --fingerprint` prints, or the CA certificate's.
func puppetFingerprint(m *machine.Machine, s site, role Role, findings *finding.List) string {
	settings := []string{"hostcert", "hostcsr"}
	if role == CA {
		settings = []string{"cacert"}
	}
	var unread error
	for _, setting := range settings {
		file := readKeyFile(m, s.puppet.Get(setting))
		if unread = cmp.Or(unread, file.unread); file.key != nil && unread == nil {
			return file.puppetFingerprint()
		}
	}
	if unread != nil {
		findings.CouldNotCheck(s.Path, unread)
	}
	return ""
}
