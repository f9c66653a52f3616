package commands

import (
	"cmp"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/internal/fleet"
)

var (
	fleetFormatFlag    = newFormatFlag(map[string]format{"csv": {stream: streamFleetCSV, omitsError: true}})
	fleetExpiresInFlag = &cli.StringFlag{
		Name: expiresInFlag.Name, Value: "90d",
		Usage: "list the certificates and CRLs that expire within this `DURATION`",
	}
)

func fleetCommand() *cli.Command {
	return &cli.Command{
		Name:      "fleet",
		Usage:     "Merge many machines' doctor reports, and find problems between the machines",
		ArgsUsage: "REPORT...",
		Description: describe(`Each REPORT is a file, a directory of files, or - for standard input. It must contain
the unedited output of nodetrust doctor --json, salt --out=json or bolt --format json.
It lists the problems, worst first, then what expires soon, and then the nodes that
sent no report.
Add the report of doctor --json --list from each master and CA,
so that their nodes can be compared with them.
Exit 1: an error was found. 3: no error was found, but a host did not answer or
could not be checked.`,
			example{"Every Salt minion", "salt '*' nodetrust.doctor --out=json | nodetrust fleet - master.json"},
			example{"Through Bolt", "bolt task run nodetrust::doctor -t all --format json | nodetrust fleet -"},
			example{"A directory, for a spreadsheet", "nodetrust fleet reports --format csv --out fleet.csv"},
		),
		Flags:  []cli.Flag{fleetFormatFlag, fleetExpiresInFlag, atFlag},
		Action: action(runFleet),
	}
}

func runFleet(c *call) (outcome, error) {
	if c.text(fleetFormatFlag) == "csv" && c.has(jsonFlag) {
		return outcome{}, c.usageError("--format csv and --json cannot be used together")
	}
	dates, err := c.auditOptions()
	if err != nil {
		return outcome{}, err
	}
	collector := fleet.NewCollector(fleet.Options{
		Now: cmp.Or(dates.At, c.m.Now()), ExpiresIn: dates.ExpiresIn, Progress: c.m.Progress,
	})
	for _, path := range expandFiles(c.args) {
		if err := c.collect(collector, path); err != nil {
			return outcome{}, err
		}
	}
	summary, err := collector.Merge()
	if err != nil {
		return outcome{}, err
	}
	result := fleetResult{summary, c.text(fleetExpiresInFlag)}
	if c.wantsJSON() {
		return outcome{largeResult: result.writeJSON, findings: summary.Findings()}, nil
	}
	return outcome{result: result, findings: summary.Findings()}, nil
}

func (c *call) collect(collector *fleet.Collector, path string) error {
	if info, err := os.Stat(path); path != "-" && err == nil && info.IsDir() {
		return collector.ReadDirectory(path)
	}
	file, err := c.openInput(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	return collector.Read(inputName(path), file)
}
