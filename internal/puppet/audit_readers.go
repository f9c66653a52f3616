package puppet

import "github.com/nodetrust/nodetrust/internal/finding"

// auditKeyReaders examines the keys of the other services that have one from Puppet's CA.
// Whether their accounts can read them is for the check of owners.
func (a *auditor) auditKeyReaders() {
	for _, reader := range a.dir.config.KeyReaders(a.m) {
		if reader.HasOwnAudit {
			continue
		} else if reader.Err != nil {
			a.Findings.CouldNotCheck(reader.Service, reader.Err)
		}
		isChecked := map[[2]string]bool{}
		for _, use := range reader.Uses {
			pair := [2]string{use.Key, use.Cert}
			if isChecked[pair] || a.isAgents("hostprivkey", use.Key) && a.isAgents("hostcert", use.Cert) {
				continue
			}
			isChecked[pair] = true
			correct := finding.Do("name a valid certificate and its key in " + use.NamedBy)
			a.checkPair(presenter{
				name: reader.Name, replacement: finding.NeedsPerson.Remedy(correct).Then(a.restart(reader.Service)),
			}, use.Key, use.Cert)
		}
	}
}
