package identity

import (
	"cmp"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/sddl"
)

const (
	puppetService = `SYSTEM\CurrentControlSet\Services\puppet`
	localSystem   = "LocalSystem"
)

// wellKnownSID knows the built-in service accounts, whose displayed names are translated.
func wellKnownSID(name string) sddl.SID {
	name = strings.TrimPrefix(strings.TrimPrefix(strings.ToLower(name), `nt authority\`), `.\`)
	return map[string]sddl.SID{
		"system": sddl.System, "localsystem": sddl.System, "localservice": sddl.LocalService,
		"networkservice": sddl.NetworkService,
	}[strings.ReplaceAll(name, " ", "")]
}

// isCaller reports whether name is the caller: a SID, DOMAIN\user, .\user, user@domain or user.
func (s *scope) isCaller(name string) bool {
	if s.caller.SID == "" {
		return name == s.caller.Name
	}
	if sid := wellKnownSID(name); sid != "" {
		return sid == s.caller.SID
	}
	domain, user, _ := strings.Cut(s.caller.Name, `\`)
	if who, realm, ok := strings.Cut(name, "@"); ok {
		// A domain's short name is its first label, unless someone chose otherwise.
		realm, _, _ = strings.Cut(realm, ".")
		name = realm + `\` + who
	}
	if who, ok := strings.CutPrefix(name, `.\`); ok {
		name = cmp.Or(s.m.Getenv("COMPUTERNAME"), domain) + `\` + who
	}
	return strings.EqualFold(name, s.caller.Name) || strings.EqualFold(name, user) ||
		strings.EqualFold(name, string(s.caller.SID))
}

func (s *scope) checkOSAccount() error {
	if wanted := s.options.OSAccount; wanted != "" && !s.isCaller(wanted) {
		return finding.Refuse(finding.IdentityAccount, s.caller.Name,
			"nodetrust runs as "+s.caller.Name+", and --os-account asks for "+wanted, runAs(wanted))
	}
	return nil
}

// serviceAccount is the account of the Puppet service, or "" if there is no such service.
func serviceAccount(m *machine.Machine) (string, error) {
	if _, err := m.RegistryValues(puppetService); machine.IsAbsent(err) {
		return "", nil
	}
	account, _, err := m.RegistryText(puppetService, "ObjectName")
	return cmp.Or(account, localSystem), err
}

// accountFindings says whether Puppet will look into the vault that the caller uses.
func (s *scope) accountFindings() (findings finding.List) {
	if s.place.Store != Vault || s.m.Vault == nil || !s.readers.has(conjurPuppet) {
		return nil
	}
	switch service, err := serviceAccount(s.m); {
	case err != nil:
		findings.CouldNotCheck("the Puppet service", err)
	case service == "" && !s.isCaller(localSystem):
		findings.Warn(finding.IdentityAccount, s.caller.Name,
			"this is "+s.place.String()+"; Puppet is not installed yet, and its service will read that of SYSTEM",
			runAs("SYSTEM"))
	case service != "" && !s.isCaller(service):
		findings.Error(finding.IdentityAccount, s.caller.Name,
			"this is "+s.place.String()+", but the Puppet service runs as "+service+" and reads only its own",
			runAs(service))
	}
	return findings
}
