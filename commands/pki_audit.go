package commands

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/pki"
)

var (
	expiresInFlag = &cli.StringFlag{
		Name: "expires-in", Value: "30d",
		Usage: "warn of a certificate or CRL that expires within this `DURATION`, such as 90d or 12h",
	}
	atFlag = &cli.StringFlag{
		Name: "at", DefaultText: "now",
		Usage: "check dates as of this `TIME`, such as 2027-01-31 or 2027-01-31T12:00:00Z",
	}
	pkiListFlag = &cli.BoolFlag{Name: "list", Usage: "also list each key with its state and fingerprint"}
)

func pkiAuditCommand() *cli.Command {
	return &cli.Command{
		Name:  "audit",
		Usage: "Find every fault in Salt's and Puppet's key directories",
		Description: describe(`Checks a Salt master's accepted, pending and denied keys, a minion's key pair and
its cached master key, and every key, certificate and CRL of a Puppet agent or CA.
Exits 1 if it finds a fault. Otherwise it exits 3 if anything could not be read.`,
			example{"Why is a minion denied? On its master:", "nodetrust pki audit --role master"},
			example{
				"Will a 3004 master accept this minion's key?",
				"nodetrust pki audit --role minion --salt-version 3004",
			},
			example{
				"What expires this quarter?",
				"nodetrust pki audit --tool puppet --expires-in 90d --fail-on warning",
			},
		),
		Flags: []cli.Flag{
			pkiToolFlag, pkiRoleFlag, configDirFlag, pkiDirFlag, pkiSSLDirFlag, pkiCertnameFlag, pkiCADirFlag,
			saltVersionFlag, expiresInFlag, atFlag, pkiListFlag,
		},
		Action: action(func(c *call) (outcome, error) {
			options, err := c.auditOptions()
			if err != nil {
				return outcome{}, err
			}
			audit, err := pki.Audit(c.m, options)
			if err != nil {
				return outcome{}, err
			}
			if len(audit.Dirs) == 0 && len(audit.Findings) == 0 {
				err = options.NothingFound()
			}
			return outcome{result: pkiAuditResult{audit}, findings: audit.Findings}, err
		}),
	}
}

func (c *call) auditOptions() (pki.AuditOptions, error) {
	options := pki.AuditOptions{Scope: c.pkiScope(), SaltVersion: c.text(saltVersionFlag), List: c.has(pkiListFlag)}
	var ok bool
	if options.ExpiresIn, ok = parseDurationWithDays(c.text(expiresInFlag)); !ok {
		return options, c.usageError("--expires-in takes a time such as 30d or 12h")
	}
	if !c.has(atFlag) {
		return options, nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", time.DateTime, time.DateOnly} {
		if at, err := time.Parse(layout, c.text(atFlag)); err == nil {
			options.At = at
			return options, nil
		}
	}
	return options, c.usageError("--at takes a time such as 2027-01-31 or 2027-01-31T12:00:00Z")
}

// parseDurationWithDays is time.ParseDuration with days and years.
func parseDurationWithDays(s string) (time.Duration, bool) {
	const day = 24 * time.Hour
	for suffix, unit := range map[string]time.Duration{"d": day, "y": 365 * day} { // Puppet counts a year so.
		if number, hasUnit := strings.CutSuffix(s, suffix); hasUnit {
			count, err := strconv.ParseUint(number, 10, 32)
			return time.Duration(min(count, math.MaxInt64/uint64(unit))) * unit, err == nil
		}
	}
	span, err := time.ParseDuration(s)
	return span, err == nil && span >= 0
}

type pkiAuditResult struct{ *pki.Report }

// mayHaveUnreadKeys reports whether a master's zeros may stand for keys that were not read.
func (r pkiAuditResult) mayHaveUnreadKeys() bool {
	n := r.Counts
	return n.Accepted+n.Pending+n.Rejected+n.Denied == 0 && len(r.Findings.With(finding.Incomplete)) > 0
}

func (r pkiAuditResult) print(p *printer) {
	for _, dir := range r.Dirs {
		if !dir.Active {
			continue
		}
		summary := ""
		if n := r.Counts; dir.Role == pki.Master && !r.mayHaveUnreadKeys() {
			summary = fmt.Sprintf(": %d accepted, %d pending, %d rejected, %d denied",
				n.Accepted, n.Pending, n.Rejected, n.Denied)
		}
		p.line("%s %s %s%s", dir.Tool, dir.Role, dir.Path, summary)
	}
	printSaltVersion(p, r.SaltVersion, r.SaltVersionSource)
	if n := r.Counts; n.Certificates+n.CRLs+n.Requests > 0 {
		p.line("checked %s, %s and %s",
			text.Count(n.Certificates, "certificate"), text.Count(n.CRLs, "CRL"), text.Count(n.Requests, "request"))
	}
	rows := make([][]string, len(r.Keys))
	for i, key := range r.Keys {
		rows[i] = []string{string(key.State), key.Fingerprint, key.ID}
	}
	p.table(rows)
	if p.ok && len(r.Findings) == 0 {
		p.line("no faults")
	}
}
