package commands

import (
	"time"

	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/internal/doctor"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/text/limit"
	"github.com/nodetrust/nodetrust/keys"
)

// The flags with which doctor and repair look beyond this machine's files.
var (
	liveFlag = &cli.BoolFlag{
		Name:  "live",
		Usage: "also ask the Salt masters, Puppet servers and Conjur appliance; this changes nothing on them",
	}
	signInFlag = &cli.BoolFlag{
		Name:  "sign-in",
		Usage: "like --live, and also authenticate once as this minion; a master lists an unknown key as pending",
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

// inquiry reads the flags that say how far to ask, and the proof that they supply.
func (c *call) inquiry() (q inquiry.Inquiry, err error) {
	switch {
	case c.has(signInFlag):
		q.Asked = inquiry.SignIn
	case c.has(liveFlag):
		q.Asked = inquiry.Live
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
	for _, path := range c.list(peerFlag) {
		data, err := c.readInput(path, limit.Peer)
		if err != nil {
			return q, err
		}
		peers, err := doctor.ReadPeers(data, path, c.m.Now())
		if err != nil {
			return q, finding.Invalidf("--peer: %s: %w", inputName(path), err)
		}
		q.Peers = append(q.Peers, peers...)
	}
	return q, nil
}
