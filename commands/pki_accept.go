package commands

import (
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/puppet"
	"github.com/nodetrust/nodetrust/internal/roster"
	"github.com/nodetrust/nodetrust/internal/salt"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/text/limit"
	"github.com/nodetrust/nodetrust/pki"
)

var (
	pkiAcceptFromFlag = &cli.StringFlag{
		Name: "from", Usage: "read an id and a fingerprint from each line of `FILE`, or of - for standard input",
	}
	pkiAcceptIDFlag          = &cli.StringFlag{Name: "id", Usage: "the minion `ID` or certname of one host"}
	pkiAcceptFingerprintFlag = &cli.StringFlag{
		Name: pkiFingerprintFlag.Name, Usage: "the `FINGERPRINT` of its key or request, read on that host",
	}
	pkiAcceptPeerFlag = &cli.StringSliceFlag{
		Name: peerFlag.Name, Usage: "take the id and fingerprint from a host's doctor --json report in `FILE`",
	}
	pkiPingTimeoutFlag = &cli.DurationFlag{
		Name: serverTimeoutFlag.Name, Value: serverTimeoutFlag.Value,
		Usage: "give the minions this `DURATION` to answer a ping",
	}
)

func pkiAcceptCommand() *cli.Command {
	return &cli.Command{
		Name:  "accept",
		Usage: "Let in the waiting keys or requests whose ids and fingerprints you give",
		Description: describe(`Run it on the Salt master or Puppet CA. It lets in a waiting key or request only if both
its id and its fingerprint match. Each other host is reported as not yet here, already
in, or a mismatch. The list is CSV or split by white space, with or without a header.
A rebuilt minion replaces its old key only if nothing answers a ping with that one.
A CA signs by itself, so it must be running, and its own rules apply.
Exit 1: a mismatch, or a key that was refused. The others are let in all the same.`,
			example{"The hosts that provisioning has listed", "nodetrust pki accept --from new-hosts.csv"},
			example{"One host", "nodetrust pki accept --id web1 --fingerprint $READ_ON_WEB1"},
			example{"By the host's own report", "ssh web1 nodetrust doctor --json | nodetrust pki accept --peer -"},
		),
		Flags: []cli.Flag{
			pkiAcceptFromFlag, pkiAcceptIDFlag, pkiAcceptFingerprintFlag, pkiAcceptPeerFlag, pkiServerToolFlag,
			configDirFlag, pkiDirFlag, pkiCADirFlag, pkiPingTimeoutFlag, checkFlag,
		},
		Action: action(runPKIAccept),
	}
}

type pkiAcceptResult struct {
	changeResult
	Hosts []acceptedHost `json:"hosts"`
}

type acceptedHost struct {
	ID string `json:"id"`
	// Line is zero unless the host comes from a list.
	Line   int           `json:"line"`
	Tool   finding.Tool  `json:"tool"`
	Status roster.Status `json:"status"`

	verdict roster.Verdict
}

func runPKIAccept(c *call) (outcome, error) {
	timeout, err := c.serverTimeout()
	if err != nil {
		return outcome{}, err
	}
	entries, err := c.vouchedFor()
	if err != nil {
		return outcome{}, err
	}
	m := c.m.WithSettingsCache()
	servers, err := serversIn(m, c.pkiScope())
	if err != nil {
		return outcome{}, err
	}
	hosts := make([]acceptedHost, len(entries))
	var result pkiAcceptResult
	var findings finding.List
	for _, server := range servers {
		own, positions := entriesFor(server.Tool, entries)
		var verdicts []roster.Verdict
		var repair pki.Repair
		switch {
		case len(own) == 0:
		case server.Tool == pki.Salt:
			verdicts, repair, err = salt.Accept(c.ctx, m, server, own, timeout, c.mode())
		default:
			verdicts, repair, err = puppet.Accept(c.ctx, m, server, own, c.mode())
		}
		result.Changes, findings = append(result.Changes, repair.Changes...), append(findings, repair.Findings...)
		if err != nil { // The verdicts are then of what was planned, and only the changes say what was done.
			return outcome{result: result, findings: findings, changes: len(result.Changes)}, err
		}
		for i, verdict := range verdicts {
			if host := &hosts[positions[i]]; verdict.TellsMoreThan(host.verdict) {
				*host = acceptedHost{own[i].ID, own[i].Line, server.Tool, verdict.Status, verdict}
			}
		}
	}
	result.Hosts = slices.DeleteFunc(hosts, func(host acceptedHost) bool { return host.Status == "" })
	if len(result.Hosts) == 0 && len(entries) > 0 {
		return outcome{}, finding.Invalidf("--peer: the report has keys only for %s, and this is a server of %s",
			entries[0].Tool, servers[0].Tool)
	}
	for _, host := range result.Hosts {
		findings = append(findings, host.verdict.Findings...)
	}
	return outcome{result: result, findings: findings, changes: len(result.Changes)}, nil
}

// entriesFor returns the entries that may be meant for a tool, and where each stands among all.
func entriesFor(tool finding.Tool, all []roster.Entry) (own []roster.Entry, positions []int) {
	for i, entry := range all {
		if entry.Tool == "" || entry.Tool == tool {
			own, positions = append(own, entry), append(positions, i)
		}
	}
	return own, positions
}

// vouchedFor reads the hosts that the flags name.
func (c *call) vouchedFor() ([]roster.Entry, error) {
	if err := c.exclusive(pkiAcceptFromFlag, pkiAcceptIDFlag, pkiAcceptPeerFlag); err != nil {
		return nil, err
	}
	switch {
	case c.has(pkiAcceptIDFlag) != c.has(pkiAcceptFingerprintFlag):
		return nil, c.usageError("--id and --fingerprint go together")
	case c.has(pkiAcceptIDFlag):
		id := c.text(pkiAcceptIDFlag)
		if err := roster.CheckID(id); err != nil {
			return nil, finding.Invalidf("--id: %w", err)
		}
		pin, err := c.fingerprintFrom(pkiAcceptFingerprintFlag)
		return []roster.Entry{{ID: id, Pin: pin}}, err
	case c.has(pkiAcceptPeerFlag):
		peers, err := c.readPeers(c.list(pkiAcceptPeerFlag))
		if err != nil {
			return nil, err
		}
		return roster.FromPeers(peers)
	case !c.has(pkiAcceptFromFlag):
		return nil, c.usageError("pki accept needs --from, --id with --fingerprint, or --peer")
	}
	path := c.text(pkiAcceptFromFlag)
	data, err := c.readInput(path, limit.Roster)
	if err != nil {
		return nil, err
	}
	entries, err := roster.ParseList(data)
	if err != nil {
		return nil, finding.Invalidf("%s: %w", inputName(path), err)
	}
	return entries, nil
}

func (r pkiAcceptResult) print(p *printer) {
	if len(r.Hosts) == 0 {
		r.changeResult.print(p)
	}
	ids := map[roster.Status][]string{}
	for _, host := range r.Hosts {
		ids[host.Status] = append(ids[host.Status], host.ID)
	}
	for _, status := range roster.Statuses {
		label := strings.ReplaceAll(string(status), "-", " ")
		if status == roster.Accepted && p.dryRun {
			label = "would accept"
		}
		if len(ids[status]) > 0 {
			p.prose(fmt.Sprintf("%s (%d): ", label, len(ids[status])), text.Join(ids[status]))
		}
	}
}
