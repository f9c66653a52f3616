package identity

import (
	"cmp"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/windows/sddl"
	"github.com/nodetrust/nodetrust/internal/text/shell"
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
			"nodetrust runs as "+s.caller.Name+", but --os-account asks for "+wanted, runAs(wanted))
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

// invokersVault is the administrator's own vault under --as-system. It is read, and never written.
func (s *scope) invokersVault() []Place {
	if s.m.Invoker == nil || s.options.Netrc != "" {
		return nil
	}
	return []Place{{Store: Vault, OSAccount: s.m.Invoker.Account.Name}}
}

func (s *scope) isInvokers(place Place) bool { return slices.Contains(s.invokersVault(), place) }

// accountFindings says whether Puppet will look into the vault that the caller uses.
func (s *scope) accountFindings() (findings finding.List) {
	if s.place.Store != Vault || s.m.Vault == nil || !s.readers.has(conjurPuppet) {
		return nil
	}
	switch service, err := serviceAccount(s.m); {
	case err != nil:
		findings.CouldNotCheck("the Puppet service", err)
	case service == "" && !s.isCaller(localSystem):
		findings.AddAs(finding.Warning, finding.IdentityAccount, s.caller.Name,
			"this is "+s.place.String()+
				". Puppet is not installed yet, and its service will read only the vault of SYSTEM",
			s.reachVaultOf(localSystem))
	case service != "" && !s.isCaller(service):
		findings.Add(finding.IdentityAccount, s.caller.Name,
			"this is "+s.place.String()+", but the Puppet service runs as "+service+
				" and reads only that account's vault",
			s.reachVaultOf(service))
	}
	return findings
}

// reachVaultOf is the remedy for a caller who is not the service's account. A migration copies the caller's
// identity only if LocalSystem has none, so it does no harm whatever that vault holds.
func (s *scope) reachVaultOf(service string) *finding.Remedy {
	c, err := s.read()
	if isLocalSystem(service) && err == nil && slices.ContainsFunc(s.ownEntries(c), entry.isHosts) {
		return finding.InAnotherRun(s.m.AsSystem(s.command("migrate")))
	}
	return runForService(s.m, s.command("check"))
}

// runForService is the remedy that runs a call in the account of the Puppet service.
func runForService(m *machine.Machine, call shell.Call) *finding.Remedy {
	service, _ := serviceAccount(m) // accountFindings names a failure.
	if service != "" && !isLocalSystem(service) {
		return runAs(service)
	}
	return finding.NeedsPerson.Remedy(finding.Run(m.AsSystem(call)))
}

func isLocalSystem(account string) bool {
	return wellKnownSID(account) == sddl.System || strings.EqualFold(account, string(sddl.System))
}

func runAs(account string) *finding.Remedy {
	if isLocalSystem(account) {
		return finding.Manual("run it again from an elevated prompt, with --as-system")
	}
	return finding.Manual("run it as " + account + ", for example from a scheduled task or a Puppet exec")
}

// wrongAccount returns the finding that proves that the Puppet service reads another vault than the caller's.
func wrongAccount(findings finding.List) (finding.Finding, bool) {
	return lists.Find(findings, func(f finding.Finding) bool {
		return f.ID == finding.IdentityAccount && f.Severity == finding.Error
	})
}
