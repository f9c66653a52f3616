package commands

import (
	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/internal/puppet"
	"github.com/nodetrust/nodetrust/internal/text/limit"
	"github.com/nodetrust/nodetrust/keys"
	"github.com/nodetrust/nodetrust/pki"
)

var (
	pkiTrustToolFlag = oneOf(&cli.StringFlag{
		Name: "tool", DefaultText: "Salt, or Puppet with --ca-file",
		Usage: "the `TOOL` whose server to trust",
	}, pki.Salt, pki.Puppet)
	pkiCAFileFlag = &cli.StringFlag{
		Name: "ca-file", DefaultText: "ask the CA",
		Usage: "the `FILE` with a copy of the Puppet CA's ca_crt.pem, which may also contain its CRLs",
	}
)

// trustsPuppet reports whether pki trust is to install a Puppet CA, and refuses the flags of the other tool.
func (c *call) trustsPuppet() (bool, error) {
	tool := pki.Tool(c.text(pkiTrustToolFlag))
	isPuppet := tool == pki.Puppet || tool == "" && c.has(pkiCAFileFlag)
	others, hint := []cli.Flag{pkiCAFileFlag, pkiSSLDirFlag, pkiCertnameFlag}, "needs --tool puppet"
	if isPuppet {
		others, hint = []cli.Flag{pkiMasterPubFlag, pkiSyndicFlag, pkiDirFlag}, "is for Salt, and not for Puppet"
	}
	for _, f := range others {
		if c.has(f) {
			return false, c.usageError("--%s %s", flagName(f), hint)
		}
	}
	return isPuppet, nil
}

func trustPuppetCA(c *call, pin keys.Pin) (outcome, error) {
	timeout, err := c.serverTimeout()
	if err != nil {
		return outcome{}, err
	}
	from := puppet.CASource{Timeout: timeout}
	if c.has(pkiCAFileFlag) {
		path := c.text(pkiCAFileFlag)
		data, err := c.readInput(path, limit.Bundle)
		if err != nil {
			return outcome{}, err
		}
		from.Name, from.Data = inputName(path), data
	}
	return puppetRepairOutcome(puppet.Trust(c.ctx, c.m.WithSettingsCache(), c.pkiScope(), from, pin, c.mode()))
}

// puppetRepairResult is that of a repair whose fingerprint is a CA's.
type puppetRepairResult struct{ pkiRepairResult }

func (r puppetRepairResult) print(p *printer) {
	r.changeResult.print(p)
	if r.Fingerprint != "" && p.ok {
		p.line("the CA in %s has the fingerprint %s", r.Dir, r.Fingerprint)
	}
}

func puppetRepairOutcome(repair pki.Repair, err error) (outcome, error) {
	o, err := repairOutcome(repair, err)
	o.result = puppetRepairResult{newPKIRepairResult(repair)}
	return o, err
}
