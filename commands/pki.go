package commands

import "github.com/nodetrust/nodetrust/pki"

func pkiCommands() []*command {
	return []*command{pkiLocateCommand(), pkiAuditCommand(), pkiSeedCommand(), pkiTrustCommand(), pkiReconcileCommand(), pkiResetCommand()}
}

var (
	pkiToolFlag        = flag{name: "tool", choices: choices(pki.Salt, pki.Puppet), usage: "only that tool's directories"}
	pkiRoleFlag        = flag{name: "role", value: "ROLE", choices: choices(pki.Minion, pki.Master, pki.Syndic, pki.Agent, pki.CA), usage: "only that role's"}
	pkiDirFlag         = flag{name: "pki-dir", value: "DIR", usage: "Salt's key directory, in place of the one that the settings give"}
	pkiSSLDirFlag      = flag{name: "ssldir", value: "DIR", usage: "a Puppet agent's ssldir"}
	pkiCADirFlag       = flag{name: "cadir", value: "DIR", usage: "a Puppet CA's directory"}
	pkiCertnameFlag    = flag{name: "certname", value: "NAME", usage: "the agent's certname (default: from its settings, else its files)"}
	pkiFingerprintFlag = flag{name: "fingerprint", value: "FINGERPRINT", required: true, usage: "the key's fingerprint, read on the machine that owns it"}
)

// pkiScope gathers whichever of the flags for a scope the command has.
func (c *call) pkiScope() pki.Scope {
	return pki.Scope{
		Tool: pki.Tool(c.text(pkiToolFlag)), Role: pki.Role(c.text(pkiRoleFlag)), ConfigDir: c.text(configDirFlag),
		PKIDir: c.text(pkiDirFlag), SSLDir: c.text(pkiSSLDirFlag), CADir: c.text(pkiCADirFlag), Certname: c.text(pkiCertnameFlag),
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

func repaired(repair pki.Repair, err error) (outcome, error) {
	o := changed(repair.Changes, repair.Findings)
	o.result = newPKIRepairResult(repair)
	return o, err
}

func printSaltVersion(p *printer, version, source string) {
	if version != "" {
		p.line("judged as Salt %s (%s)", version, source)
	}
}
