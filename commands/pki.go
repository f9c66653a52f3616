package commands

import (
	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/pki"
)

func pkiCommands() []*cli.Command {
	return []*cli.Command{
		pkiLocateCommand(), pkiAuditCommand(), pkiSeedCommand(), pkiConfigureCommand(), pkiTrustCommand(),
		pkiReconcileCommand(), pkiAcceptCommand(), pkiRenewCommand(), pkiPruneCommand(), pkiResetCommand(),
		pkiRotateCommand(), pkiFollowCommand(),
	}
}

var (
	pkiToolFlag = oneOf(&cli.StringFlag{
		Name:  "tool",
		Usage: "look only at the directories of this `TOOL`",
	}, pki.Salt, pki.Puppet)
	pkiRoleFlag = oneOf(&cli.StringFlag{
		Name:  "role",
		Usage: "look only at the directories of this `ROLE`",
	}, pki.Minion, pki.Master, pki.Syndic, pki.Proxy, pki.Agent, pki.CA)
	pkiDirFlag = &cli.StringFlag{
		Name:  "pki-dir",
		Usage: "use `DIR` as Salt's pki_dir, instead of the configured one",
	}
	pkiSSLDirFlag   = &cli.StringFlag{Name: "ssldir", Usage: "use `DIR` as the Puppet agent's ssldir"}
	pkiCADirFlag    = &cli.StringFlag{Name: "cadir", Usage: "use `DIR` as the Puppet CA's cadir"}
	pkiCertnameFlag = &cli.StringFlag{
		Name: "certname", DefaultText: "from its configuration, or else from its files",
		Usage: "use `NAME` as the Puppet agent's certname",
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
	o.result, o.restarts = newPKIRepairResult(repair), repair.Restarts
	return o, err
}

func printSaltVersion(p *printer, version, source string) {
	if version != "" {
		p.line("checked for Salt %s (%s)", version, source)
	}
}
