//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/nodetrust/nodetrust/internal/doctor"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/keys"
)

// fleetRows are for the commands that read other machines' reports.
func fleetRows() []row {
	repairWithPeers := func(n int) timed {
		run := command(dataset{"rebuilt-minions", n}, 0, repairDisk+" --peer input")
		run.consumes = true
		return run
	}
	rows := []row{
		tenfold("reports given to doctor --peer", 10_000,
			on("rebuilt-minions", 1, "nodetrust doctor --root . --peer input")),
		tenfold("reports given to repair --peer", 2_000, repairWithPeers),
		tenfold("reports of a fleet", 100_000, fleet),
		tenfold("reports, a tenth of them from masters", 50_000, on("sites", 1, "nodetrust fleet input")),
	}
	for _, format := range []string{"text", "json", "csv"} {
		line := "nodetrust fleet input --format " + format
		rows = append(rows,
			within("fleet of one report of 66 MB, as "+format, dataset{"one-report", 66_000_000}, 1, line),
			within("fleet of 150,000 reports of six findings, as "+format, dataset{"faulty-reports", 150_000}, 1, line))
	}
	return rows
}

// jsonLines has the report that each number up to n gives.
func jsonLines(n int, report func(i int) doctor.Report) []byte {
	var lines bytes.Buffer
	encoder := json.NewEncoder(&lines)
	for i := range n {
		must(encoder.Encode(report(i)))
	}
	return lines.Bytes()
}

func nodeName(i int) string { return fmt.Sprintf("node%d.example.test", i) }

// writeRebuiltMinions makes a master that denies each minion's new key, and the minions' reports that prove those keys.
func writeRebuiltMinions(n int) {
	write(jsonLines(n, func(i int) doctor.Report {
		name, sent := nodeName(i), publicKey()
		write(publicKey(), keyStore, name)
		write(sent, keyStore+"_denied", name)
		key, err := keys.Parse(sent, nil)
		must(err)
		report := emptyReport(name)
		report.Result.Evidence = []finding.Evidence{
			{Tool: finding.Salt, Kind: finding.MinionKey, ID: name, Fingerprint: key.SaltFingerprint(keys.SHA256)},
		}
		return report
	}), "input")
}

// siteReports are from sites that each have a master and CA of their own, and nine nodes.
func siteReports(n int) []byte {
	const size = 10
	return jsonLines(n, func(i int) doctor.Report {
		first := i - i%size
		server := fmt.Sprintf("hub%d.example.test", first)
		if i != first {
			return nodeReport(i, server)
		}
		return serverReport(server, first+1, first+size)
	})
}

// faultyReports have six findings each.
func faultyReports(n int) []byte {
	return jsonLines(n, func(i int) doctor.Report {
		report := nodeReport(i, hub)
		for len(report.Findings) < 6 {
			expose(&report, fmt.Sprintf("/etc/salt/pki/minion/%s-%d.pem", report.Host, len(report.Findings)))
		}
		return report
	})
}

// oneReport has as many findings as make it about that many bytes.
func oneReport(size int) []byte {
	withFindings := func(count int) []byte {
		return jsonLines(1, func(int) doctor.Report {
			report := emptyReport(hub)
			for i := range count {
				expose(&report, fmt.Sprintf("/var/cache/salt/master/minions/%s/data.p", nodeName(i)))
			}
			return report
		})
	}
	const sample = 10_000
	return withFindings(sample * size / len(withFindings(sample)))
}
