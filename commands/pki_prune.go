package commands

import (
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/puppet"
	"github.com/nodetrust/nodetrust/internal/salt"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/pki"
)

var pkiUnseenForFlag = &cli.StringFlag{
	Name: "unseen-for", Value: fmt.Sprintf("%dd", salt.DefaultUnseenFor/(24*time.Hour)),
	Usage: "on a master: take the minions whose latest sign of life is older than this `DURATION`",
}

func pkiPruneCommand() *cli.Command {
	return &cli.Command{
		Name:  "prune",
		Usage: "Move the keys of dead minions, or a CA's expired certificates, to backups",
		Description: describe(`On a Salt master, it takes the accepted minions that the master has no recent record of,
pings them, and removes the keys and cached data of those that are silent. A key that
the master has no record of at all stays. The master then changes its session key.
--force goes ahead where no ping can be sent, or where no minion at all has been seen.
On a Puppet CA, it removes the expired certificates, and drops from the CRL the serial
numbers that are proven to have expired. The server may keep running.`,
			example{"See what would go, and when each host was last seen", "nodetrust pki prune --check"},
			example{"Remove those that were last seen half a year ago", "nodetrust pki prune --unseen-for 180d"},
		),
		Flags: []cli.Flag{
			pkiUnseenForFlag, pkiServerToolFlag, configDirFlag, pkiDirFlag, pkiCADirFlag, pkiPingTimeoutFlag, forceFlag,
			checkFlag,
		},
		Action: action(runPKIPrune),
	}
}

type pkiPruneResult struct {
	changeResult
	Hosts []keydir.Suspect `json:"hosts"`
}

func runPKIPrune(c *call) (o outcome, err error) {
	var want salt.Pruning
	if want.Timeout, err = c.serverTimeout(); err != nil {
		return o, err
	}
	var ok bool
	if want.UnseenFor, ok = parseDurationWithDays(c.text(pkiUnseenForFlag)); !ok || want.UnseenFor <= 0 {
		return o, c.usageError("--unseen-for takes a time such as 90d")
	}
	if regexp.MustCompile(`^\d+m$`).MatchString(c.text(pkiUnseenForFlag)) {
		return o, c.usageError("in --unseen-for, m could be taken for months. Give days, such as 180d, or seconds")
	}
	m := c.m.WithSettingsCache()
	servers, err := serversIn(m, c.pkiScope())
	if err != nil {
		return o, err
	}
	if c.has(pkiUnseenForFlag) {
		servers = slices.DeleteFunc(servers, func(server pki.Scope) bool { return server.Tool != pki.Salt })
		if len(servers) == 0 {
			return o, c.usageError("--unseen-for is for a Salt master. A CA goes by its certificates' own dates")
		}
	}
	var result pkiPruneResult
	for _, server := range servers {
		var hosts []keydir.Suspect
		var repair pki.Repair
		if server.Tool == pki.Salt {
			hosts, repair, err = salt.Prune(c.ctx, m, server, want, c.mode())
		} else {
			hosts, repair, err = puppet.Prune(m, server, c.mode())
		}
		result.Hosts, result.Changes = append(result.Hosts, hosts...), append(result.Changes, repair.Changes...)
		if o.findings = append(o.findings, repair.Findings...); err != nil {
			break
		}
	}
	o.result, o.changes = result, len(result.Changes)
	return o, err
}

// fateHeadings are in the order in which they are printed.
var fateHeadings = []struct {
	fate    keydir.Fate
	heading string
}{
	{keydir.Pruned, "moved to a backup"},
	{keydir.Answers, "kept, since they answer"},
	{keydir.NewKey, "kept, since their keys were accepted lately"},
	{keydir.NoEvidence, "kept, since the master has no record of them"},
	{keydir.IsSyndic, "kept, since a syndic answers no ping"},
	{keydir.Linked, "kept, since another minion's key is a link to this one"},
	{keydir.OwnHost, "kept, since this machine uses them"},
}

func (r pkiPruneResult) print(p *printer) {
	byFate := map[keydir.Fate][][]string{}
	for _, host := range r.Hosts {
		byFate[host.Fate] = append(byFate[host.Fate], []string{"  " + host.ID, describeSuspect(host)})
	}
	for _, group := range fateHeadings {
		rows := byFate[group.fate]
		if len(rows) == 0 {
			continue
		}
		if group.fate == keydir.Pruned && p.dryRun {
			group.heading = "would be " + group.heading
		}
		p.line("%s (%d):", group.heading, len(rows))
		p.table(rows[:min(len(rows), mostOfOneKind)])
		if more := len(rows) - mostOfOneKind; more > 0 {
			p.line("  ... and %d more. Add --json to see them all.", more)
		}
	}
	if len(byFate[keydir.Pruned]) == 0 {
		r.changeResult.print(p)
	}
}

func describeSuspect(host keydir.Suspect) string {
	switch {
	case !host.Expired.IsZero():
		return "expired " + text.Timestamp(host.Expired)
	case !host.LastSeen.IsZero():
		return "last seen " + text.Timestamp(host.LastSeen) + " (" + host.Source + ")"
	}
	return ""
}
