package identity

import (
	"slices"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/conjur/conjurconf"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

// commandOf is a remedy's command, without the flags that name the disk.
func commandOf(remedy *finding.Remedy) string {
	end := slices.Index(append(slices.Clone(remedy.Argv), "--root"), "--root")
	return strings.Join(remedy.Argv[:end], " ")
}

func TestRemediesSayWhatTheyNeed(t *testing.T) {
	const hostPort, forPuppet = "conjur.example.com:443", " --client conjur-puppet"
	const configure = "nodetrust identity configure --url " + exampleURL
	onLinux := func(disk files) func(*testing.T) *machine.Machine {
		return func(t *testing.T) *machine.Machine { return machinetest.Linux(t, disk) }
	}
	onWindows := func(urlName string, entries ...machine.Credential) func(*testing.T) *machine.Machine {
		return func(t *testing.T) *machine.Machine {
			m, _ := windows(t, entries...)
			setRegistry(t, m, conjurKey, urlName, exampleURL, "Account", "acme", "Version", "5")
			return m
		}
	}
	good := block(exampleURL+"/authn", node)
	for name, c := range map[string]struct {
		machine func(*testing.T) *machine.Machine
		id      finding.ID
		subject string
		needs   finding.Need
		command string
		hasNoOp bool
	}{
		"a misnamed netrc entry": {
			machine: onLinux(files{confFile: conf, netrcFile: block(hostPort, node)}),
			id:      finding.IdentityName, subject: netrcPath,
			needs: finding.NeedsNothing, command: "nodetrust identity migrate" + forPuppet,
		},
		"a login that may be another service's": {
			machine: onLinux(files{confFile: conf, netrcFile: "machine conjur.example.com login dev password git\n"}),
			id:      finding.IdentityName, subject: netrcPath,
			needs: finding.NeedsDecision, command: "nodetrust identity migrate" + forPuppet,
		},
		"two identities": {
			machine: onLinux(files{confFile: conf, netrcFile: good + block(exampleURL+"/authn", oldNode)}),
			id:      finding.IdentityAmbiguous, subject: netrcPath, hasNoOp: true,
			needs: finding.NeedsDecision, command: "nodetrust identity migrate" + forPuppet + " --name NAME",
		},
		"no identity": {
			machine: onLinux(files{confFile: conf}),
			id:      finding.IdentityMissing, subject: netrcPath, hasNoOp: true,
			needs:   finding.NeedsPerson,
			command: "nodetrust identity enroll" + forPuppet + " --host-id ID --token-file FILE",
		},
		"settings in UTF-16": {
			machine: onLinux(files{confFile: "\xff\xfe" + string(wide(conf)), netrcFile: good}),
			id:      finding.IdentityConfig, subject: "/etc/conjur.conf",
			needs: finding.NeedsNothing, command: configure + forPuppet + " --account acme",
		},
		"a misnamed vault entry": {
			machine: onWindows("ApplianceUrl", credential(hostPort, node)),
			id:      finding.IdentityName, subject: `the vault of NT AUTHORITY\SYSTEM`,
			needs: finding.NeedsNothing, command: "nodetrust identity migrate" + forPuppet,
		},
		"a pair that another program may read": {
			machine: onWindows("ApplianceUrl", pair(exampleURL+"/authn", node)...),
			id:      finding.IdentityEncoding, subject: `the vault of NT AUTHORITY\SYSTEM`,
			needs: finding.NeedsDecision, command: "nodetrust identity migrate" + forPuppet,
		},
		"a registry value in the wrong case": {
			machine: onWindows("ApplianceURL", credential(exampleURL+"/authn", node)),
			id:      finding.IdentityConfig, subject: conjurconf.RegistryHome,
			needs: finding.NeedsNothing, command: configure + forPuppet + " --account acme",
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := c.machine(t)
			_, findings := diagnoseIdentity(m.WithSettingsCache())
			finds(t, findings, string(c.id))
			f := findings.With(c.id).Sorted()[0]
			equal(t, "subject", c.subject, f.Subject)
			equal(t, "needs", c.needs, f.Remedy.Needs)
			equal(t, "command", c.command, commandOf(f.Remedy))
			equal(t, "has no Op", c.hasNoOp, f.Remedy.Op == nil)
			if f.Remedy.Op == nil {
				return
			}
			must(plan.CarryOut(t.Context(), f.Remedy, plan.Mode{DryRun: true}))(t)
			_, findings = diagnoseIdentity(m)
			finds(t, findings, string(c.id))
			must(plan.CarryOut(t.Context(), f.Remedy, plan.Mode{}))(t)
			_, findings = diagnoseIdentity(m)
			finds(t, findings)
		})
	}
}

func TestPersonalSettingsBecomeTheMachinesOnlyOnADecision(t *testing.T) {
	m := machinetest.Linux(t, files{
		confFile: "\xff\xfe" + string(wide("appliance_url: "+exampleURL+"\n")), "root/.conjurrc": "account: mine\n",
		netrcFile: block(exampleURL+"/authn", node),
	})
	verdict := must(Check(m, Options{Clients: clients(t, "conjur-puppet")}))(t)
	equal(t, "needs", finding.NeedsDecision, verdict.Findings.Sorted()[0].Remedy.Needs)
}
