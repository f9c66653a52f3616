package commands

import (
	"cmp"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/internal/doctor"
	"github.com/nodetrust/nodetrust/internal/finding"
)

var (
	doctorOnlyFlag = &cli.StringSliceFlag{
		Name:  "only",
		Usage: "run just this `CHECK`, or those of a group or tool such as pki or salt",
	}
	doctorSkipFlag      = &cli.StringSliceFlag{Name: "skip", Usage: "leave this `CHECK`, group or tool out"}
	doctorListFlag      = &cli.BoolFlag{Name: "list-checks", Usage: "list the checks, and run none"}
	doctorListNodesFlag = &cli.BoolFlag{
		Name:  "list",
		Usage: "on a Salt master or Puppet CA, add every node's key or certificate to the JSON evidence",
	}
	formatFlag = newFormatFlag(map[string]format{
		"nagios":     {render: renderNagios, exit: nagiosExit},
		"prometheus": {render: renderPrometheus, omitsError: true},
		"facts":      {render: renderFacts, omitsError: true},
	})
)

func doctorCommand() *cli.Command {
	return &cli.Command{
		Name:  "doctor",
		Usage: "Run every read-only check that fits this machine",
		Description: describe(`It finds this machine's Salt, Puppet and Conjur services, and tries to prove that each
works: from its files, its daemon, its log, and one real request to its server. It says
what to do about each problem, and ends with a verdict. It changes nothing. The formats
for monitoring ask a server only when this machine shows trouble, and --offline never does.
Exit 0: no error was found. 1: a service is down, or an error was found. 3: something
could not be told. With --format nagios the exit codes are those of a Nagios plugin.`,
			example{"What is wrong here?", "nodetrust doctor"},
			example{"Without the network", "nodetrust doctor --offline"},
			example{"Would the master accept this minion, which has not run yet?", "nodetrust doctor --sign-in"},
			example{"On Windows, with the vault that the Puppet service reads", "nodetrust doctor --as-system"},
			example{"A machine that does not boot, from its disk", "nodetrust doctor --root /mnt/disk"},
			example{"Every Salt minion", "salt '*' cmd.run 'nodetrust doctor --json' --out=json | nodetrust fleet -"},
			example{
				"For node_exporter, from cron",
				"nodetrust doctor --format prometheus --out /var/lib/prometheus/node-exporter/nodetrust.prom",
			},
		),
		Flags: []cli.Flag{
			offlineFlag, liveFlag, signInFlag, serverTimeoutFlag, peerFlag, doctorListNodesFlag,
			doctorOnlyFlag, doctorSkipFlag, doctorListFlag, formatFlag, saltVersionFlag, expiresInFlag, atFlag,
			soonestFlag, asSystemFlag,
		},
		Action: action(runDoctor),
	}
}

type doctorResult struct {
	doctor.Diagnosis
	findings finding.List
	// at is when the dates were judged.
	at time.Time
	// isDisk means a mounted disk, on which no service can be shown to work.
	isDisk bool
}

type doctorListResult struct {
	Checks []doctor.CheckStatus `json:"checks"`
}

func (r doctorListResult) print(p *printer) {
	var rows [][]string
	for _, check := range r.Checks {
		rows = append(rows, []string{string(check.Name), check.Summary})
	}
	p.table(rows)
}

func runDoctor(c *call) (outcome, error) {
	format := c.text(formatFlag)
	if format != "text" && format != "json" && (c.has(jsonFlag) || c.has(doctorListFlag)) {
		return outcome{}, c.usageError("--format %s cannot be used with --json or --list-checks", format)
	}
	if c.has(soonestFlag) && format != "prometheus" {
		return outcome{}, c.usageError("--soonest is for --format prometheus")
	}
	options, err := c.doctorOptions()
	if err != nil {
		return outcome{}, err
	}
	if c.has(doctorListFlag) {
		var list doctorListResult
		for _, check := range options.Checks {
			list.Checks = append(list.Checks,
				doctor.CheckStatus{Name: check.Name, Summary: check.Summary, Status: doctor.Skipped})
		}
		return outcome{result: list}, nil
	}
	options.RecallsTimer = true
	diagnosis, findings, err := doctor.Examine(c.ctx, c.m, options)
	if err != nil {
		return outcome{}, err
	}
	result := doctorResult{
		Diagnosis: diagnosis, findings: findings, at: cmp.Or(options.At, diagnosis.Time), isDisk: c.m.IsMounted(),
	}
	return outcome{result: result, findings: findings}, nil
}

func (c *call) doctorOptions() (doctor.Options, error) {
	var known []string
	for _, check := range doctor.Checks() {
		known = append(known, check.Selectors()...)
	}
	only, skip := c.list(doctorOnlyFlag), c.list(doctorSkipFlag)
	for _, name := range slices.Concat(only, skip) {
		if !slices.Contains(known, name) {
			return doctor.Options{}, finding.Invalidf(
				"there is no check %q%s. The command nodetrust doctor --list-checks lists them. To name several, "+
					"repeat the flag",
				name, suggest(name, known, ""))
		}
	}
	checks := doctor.Choose(only, skip)
	if len(checks) == 0 {
		return doctor.Options{}, c.usageError("--only and --skip leave no check")
	}
	audit, err := c.auditOptions()
	if err != nil {
		return doctor.Options{}, err
	}
	q, err := c.inquiry()
	if err == nil && !q.IsLive() && !c.has(doctorListFlag) && !slices.ContainsFunc(checks, isOffline) {
		err = c.usageError("the chosen checks ask a server, so they need --live with --root, and cannot be --offline")
	}
	options := doctor.Options{
		Checks: checks, SaltVersion: audit.SaltVersion, At: audit.At, ExpiresIn: audit.ExpiresIn, List: audit.List,
		Inquiry: q,
	}
	if q.IsUnprompted {
		options.OnlyInTrouble = c.sparedTools()
	}
	return options, err
}

func isOffline(check doctor.Check) bool { return !check.IsLive() }
