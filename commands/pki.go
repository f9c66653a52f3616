package commands

import (
	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/pki"
)

func pkiCommands() []*cli.Command {
	return []*cli.Command{
		pkiLocateCommand(), pkiAuditCommand(), pkiSeedCommand(), pkiConfigureCommand(), pkiTrustCommand(),
		pkiReconcileCommand(), pkiRenewCommand(), pkiResetCommand(),
	}
}

var (
	pkiToolFlag = oneOf(&cli.StringFlag{
		Name:  "tool",
		Usage: "only the directories of that `TOOL`",
	}, pki.Salt, pki.Puppet)
	pkiRoleFlag = oneOf(&cli.StringFlag{
		Name:  "role",
		Usage: "only the directories of that `ROLE`",
	}, pki.Minion, pki.Master, pki.Syndic, pki.Proxy, pki.Agent, pki.CA)
	pkiDirFlag = &cli.StringFlag{
		Name:  "pki-dir",
		Usage: "Salt's keys are in `DIR`, in place of the one that the settings give",
	}
	pkiSSLDirFlag   = &cli.StringFlag{Name: "ssldir", Usage: "a Puppet agent's ssldir is `DIR`"}
	pkiCADirFlag    = &cli.StringFlag{Name: "cadir", Usage: "a Puppet CA's directory is `DIR`"}
	pkiCertnameFlag = &cli.StringFlag{
		Name: "certname", DefaultText: "from its settings, else its files",
		Usage: "the agent's certname is `NAME`",
	}
	pkiFingerprintFlag = &cli.StringFlag{
		Name: "fingerprint", Required: true,
		Usage: "the key's `FINGERPRINT`, read on the machine that owns it",
	}
)

// pkiScope gathers whichever of the flags for a scope the command has.
func (c *call) pkiScope() pki.Scope {
	return pki.Scope{
		Tool: pki.Tool(c.text(pkiToolFlag)), Role: pki.Role(c.text(pkiRoleFlag)), ConfigDir: c.text(configDirFlag),
		PKIDir: c.text(pkiDirFlag), SSLDir: c.text(pkiSSLDirFlag), CADir: c.text(pkiCADirFlag),
		Certname: c.text(pkiCertnameFlag),
	}
}

func (c *call) repairMode() pki.Mode { return pki.Mode{DryRun: c.dryRun(), Force: c.has(forceFlag)} }

type pkiRepairResult struct {
	changeResult
	Dir         string `json:"dir"`
	Fingerprint string `json:"fingerprint"`
}

func newPKIRepairResult(repair pki.Repair) pkiRepairResult {
	return pkiRepairResult{changeResult{repair.Changes}, repair.Dir, repair.Fingerprint}
}

func (r pkiRepairResult) print(p *printer) {
	r.changeResult.print(p)
	if r.Fingerprint != "" && p.ok {
		p.line("the key in %s is %s", r.Dir, r.Fingerprint)
	}
}

func repairOutcome(repair pki.Repair, err error) (outcome, error) {
	o := changeOutcome(repair.Changes, repair.Findings)
	o.result = newPKIRepairResult(repair)
	return o, err
}

func printSaltVersion(p *printer, version, source string) {
	if version != "" {
		p.line("judged as Salt %s (%s)", version, source)
	}
}
