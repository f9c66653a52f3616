package commands

import (
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/internal/doctor"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/machine/service"
	"github.com/nodetrust/nodetrust/internal/text/limit"
	"github.com/nodetrust/nodetrust/keys"
)

// The flags with which doctor and repair look beyond this machine's files.
var (
	offlineFlag = &cli.BoolFlag{Name: "offline", Usage: "ask no server, and open no socket"}
	liveFlag    = &cli.BoolFlag{
		Name:  "live",
		Usage: "ask every Salt master, Puppet server and Conjur appliance, but do not authenticate as a minion",
	}
	signInFlag = &cli.BoolFlag{
		Name:  "sign-in",
		Usage: "like --live, and authenticate as this minion even if it never has; a master lists a new key as pending",
	}
	serverTimeoutFlag = &cli.DurationFlag{
		Name: "timeout", Value: inquiry.DefaultTimeout,
		Usage: "give each server this `DURATION` to answer",
	}
	peerFlag = &cli.StringSliceFlag{
		Name:  "peer",
		Usage: "compare with another machine's doctor --json report in `FILE`, and trust its fingerprints",
	}
	proofFlag = &cli.StringSliceFlag{
		Name:  "fingerprint",
		Usage: "trust the key or CA with this `FINGERPRINT`, read on the machine that owns it",
	}
)

func (c *call) serverTimeout() (time.Duration, error) {
	if timeout := c.duration(serverTimeoutFlag); timeout > 0 {
		return timeout, nil
	}
	return 0, c.usageError("--timeout takes a time that is more than zero, such as 10s")
}

// sparedTools returns the tools whose servers a call without flags leaves alone while this machine shows no trouble:
// all for monitoring and timers, and otherwise the one whose own job or run has made the call.
func (c *call) sparedTools() (tools []finding.Tool) {
	if format := c.text(formatFlag); c.has(unattendedFlag) || format != "text" && format != "json" && format != "" {
		return []finding.Tool{finding.Salt, finding.Puppet, finding.Conjur}
	}
	programs := map[string]finding.Tool{
		"salt-minion": finding.Salt, "salt-proxy": finding.Salt, "salt-call": finding.Salt, "puppet": finding.Puppet,
	}
	for program, tool := range programs {
		if job, _ := service.JobOf(program); job != 0 { // A parent that is hidden is no job of the caller's.
			tools = append(tools, tool)
		}
	}
	return tools
}

// inquiry reads the flags that say how far to ask, and the proof that they supply.
func (c *call) inquiry() (q inquiry.Inquiry, err error) {
	switch {
	case c.has(offlineFlag) && (c.has(liveFlag) || c.has(signInFlag)):
		return q, c.usageError("--offline cannot be used with --live or --sign-in")
	case c.has(offlineFlag):
		c.m.UnitHasFailed = nil
	case c.has(signInFlag):
		q.Asked = inquiry.SignIn
	case c.has(liveFlag):
		q.Asked = inquiry.Live
	case !c.m.IsMounted():
		q.Asked, q.IsUnprompted = inquiry.SignIn, true
	}
	if q.Timeout, err = c.serverTimeout(); err != nil {
		return q, err
	}
	for _, given := range c.list(proofFlag) {
		pin, err := keys.ParsePin(given)
		if err != nil {
			return q, finding.Invalidf("--fingerprint: %w", err)
		}
		q.Fingerprints = append(q.Fingerprints, inquiry.Fingerprint{Pin: pin, Text: given})
	}
	q.PeerFiles = slices.Compact(slices.Clone(c.list(peerFlag)))
	q.Peers, err = c.readPeers(c.list(peerFlag))
	return q, err
}

func (c *call) readPeers(paths []string) (all []inquiry.Peer, err error) {
	for _, path := range paths {
		data, err := c.readInput(path, limit.Peer)
		if err != nil {
			return nil, err
		}
		peers, err := doctor.ReadPeers(data, c.m.Now())
		if err != nil {
			return nil, finding.Invalidf("--peer: %s: %w", inputName(path), err)
		}
		all = append(all, peers...)
	}
	return all, nil
}
