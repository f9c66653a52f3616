//go:build linux

package main

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	"github.com/nodetrust/nodetrust/internal/doctor"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text/shell"
)

const hub = "hub.example.test"

// reports is JSON lines from machines that are each a Salt minion and a Puppet agent, and from their master and CA,
// which lists them all.
func reports(count int) []byte {
	return jsonLines(count, func(i int) doctor.Report {
		if i < count-1 {
			return nodeReport(i, hub)
		}
		return serverReport(hub, 0, i)
	})
}

// serverReport is from a master and CA that lists the nodes with the numbers from first, and before end.
func serverReport(name string, first, end int) doctor.Report {
	server := emptyReport(name)
	server.Result.Listed = true
	server.Result.Evidence = []finding.Evidence{
		evidence(finding.Salt, finding.MasterKey, name, name+" master"),
		evidence(finding.Puppet, finding.CAKey, name, name+" ca"),
	}
	for i := first; i < end; i++ {
		node := nodeName(i)
		server.Result.Evidence = append(server.Result.Evidence,
			evidence(finding.Salt, finding.AcceptedKey, node, node+" minion"),
			evidence(finding.Puppet, finding.SignedCertificate, node, node+" certificate"),
			evidence(finding.Puppet, finding.SignedKey, node, node+" agent"))
	}
	return server
}

// nodeReport gives one node in 20 an error of its own, one in 100 a stale master key, and one in 500 a shared key.
func nodeReport(i int, server string) doctor.Report {
	name := nodeName(i)
	minionKey, masterKey := name+" minion", server+" master"
	if i%100 == 1 {
		masterKey = "earlier master"
	}
	if i%500 == 2 {
		minionKey = "image"
	}
	report := emptyReport(name)
	result := &report.Result
	result.Evidence = []finding.Evidence{
		evidence(finding.Salt, finding.MinionKey, name, minionKey),
		evidence(finding.Salt, finding.CachedMasterKey, server, masterKey),
		evidence(finding.Puppet, finding.TrustedCA, server, server+" ca certificate"),
		evidence(finding.Puppet, finding.TrustedCAKey, server, server+" ca"),
		evidence(finding.Puppet, finding.AgentKey, name, name+" agent"),
		evidence(finding.Puppet, finding.AgentCertificate, name, name+" certificate"),
	}
	result.Uplinks = []finding.Uplink{
		{Tool: finding.Salt, ID: name, Key: digest(minionKey), Servers: []string{server}, MasterKey: digest(masterKey)},
		{Tool: finding.Puppet, ID: name, Key: digest(name + " agent"), Servers: []string{server}},
	}
	const ssldir = "/etc/puppetlabs/puppet/ssl/"
	result.Expiries = []keydir.Expiry{
		{Path: ssldir + "certs/ca.pem", Kind: "certificate", Name: server, NotAfter: result.Time.AddDate(10, 0, 0)},
		{Path: ssldir + "crl.pem", Kind: "crl", Name: server, NotAfter: result.Time.AddDate(5, 0, 0)},
		{Path: ssldir + "certs/" + name, Kind: "certificate", Name: name, NotAfter: result.Time.AddDate(0, 0, i%1825)},
	}
	if i%20 == 3 {
		expose(&report, "/etc/salt/pki/minion/minion.pem")
	}
	return report
}

func expose(report *doctor.Report, path string) {
	report.OK, report.Result.Status = false, doctor.Failed
	report.Findings.Add(finding.OwnershipExposed, path, path+" can be read by everyone",
		finding.InAnotherRun(shell.POSIX.Call("nodetrust", "ownership", "fix", path)))
}

func emptyReport(name string) doctor.Report {
	now, mark := time.Now().UTC().Truncate(time.Second), strings.ReplaceAll(digest(name), ":", "")
	report := doctor.Report{Schema: finding.Schema, Command: "doctor", Host: name, OK: true, Findings: finding.List{}}
	report.Result = doctor.Diagnosis{
		Status: doctor.Passed, Asked: inquiry.Files, Time: now,
		Verdict:    "healthy: 0 errors and 0 warnings, from 6 checks. Only this machine's files were read",
		Components: []doctor.Component{"puppet-agent", "salt-minion"},
		Machine: doctor.Marks{
			OS: machine.Linux, FQDN: name, ID: mark[:16], Hardware: mark[16:32], Cards: []string{mark[32:48]},
			Boot: mark[48:], Started: now.AddDate(0, -1, 0), Namespace: "0123456789abcdef",
		},
	}
	for _, check := range doctor.Choose(nil, []string{"live"}) {
		report.Result.Checks = append(report.Result.Checks,
			doctor.CheckStatus{Name: check.Name, Summary: check.Summary, Status: doctor.Passed})
	}
	return report
}

func evidence(tool finding.Tool, kind finding.EvidenceKind, id, key string) finding.Evidence {
	return finding.Evidence{
		Tool: tool, Kind: kind, ID: id, Fingerprint: digest(key), Source: "/etc/" + string(tool) + "/pki/" + id,
	}
}

// digest is the fingerprint of the key with that name.
func digest(key string) string {
	return strings.ReplaceAll(fmt.Sprintf("% x", sha256.Sum256([]byte(key))), " ", ":")
}
