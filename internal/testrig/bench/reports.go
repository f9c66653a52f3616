//go:build linux

package main

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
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
	var lines bytes.Buffer
	encoder := json.NewEncoder(&lines)
	server := emptyReport(hub)
	server.Result.Listed = true
	server.Result.Evidence = []finding.Evidence{
		evidence(finding.Salt, finding.MasterKey, hub, "master"), evidence(finding.Puppet, finding.CAKey, hub, "ca"),
	}
	for i := range count - 1 {
		name := fmt.Sprintf("node%d.example.test", i)
		must(encoder.Encode(nodeReport(i, name)))
		server.Result.Evidence = append(server.Result.Evidence,
			evidence(finding.Salt, finding.AcceptedKey, name, name+" minion"),
			evidence(finding.Puppet, finding.SignedCertificate, name, name+" certificate"),
			evidence(finding.Puppet, finding.SignedKey, name, name+" agent"))
	}
	must(encoder.Encode(server))
	return lines.Bytes()
}

// nodeReport gives one node in 20 an error of its own, one in 100 a stale master key, and one in 500 a shared key.
func nodeReport(i int, name string) doctor.Report {
	minionKey, masterKey := name+" minion", "master"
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
		evidence(finding.Salt, finding.CachedMasterKey, hub, masterKey),
		evidence(finding.Puppet, finding.TrustedCA, hub, "ca certificate"),
		evidence(finding.Puppet, finding.TrustedCAKey, hub, "ca"),
		evidence(finding.Puppet, finding.AgentKey, name, name+" agent"),
		evidence(finding.Puppet, finding.AgentCertificate, name, name+" certificate"),
	}
	result.Uplinks = []finding.Uplink{
		{Tool: finding.Salt, ID: name, Key: digest(minionKey), Servers: []string{hub}, MasterKey: digest(masterKey)},
		{Tool: finding.Puppet, ID: name, Key: digest(name + " agent"), Servers: []string{hub}},
	}
	const ssldir = "/etc/puppetlabs/puppet/ssl/"
	result.Expiries = []keydir.Expiry{
		{Path: ssldir + "certs/ca.pem", Kind: "certificate", Name: hub, NotAfter: result.Time.AddDate(10, 0, 0)},
		{Path: ssldir + "crl.pem", Kind: "crl", Name: hub, NotAfter: result.Time.AddDate(5, 0, 0)},
		{Path: ssldir + "certs/" + name, Kind: "certificate", Name: name, NotAfter: result.Time.AddDate(0, 0, i%1825)},
	}
	if i%20 == 3 {
		const key = "/etc/salt/pki/minion/minion.pem"
		report.OK, result.Status = false, doctor.Failed
		report.Findings.Add(finding.OwnershipExposed, key, key+" can be read by everyone",
			finding.InAnotherRun(shell.POSIX.Call("nodetrust", "ownership", "fix", key)))
	}
	return report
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
