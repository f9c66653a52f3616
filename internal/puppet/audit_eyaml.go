package puppet

import (
	"fmt"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/puppet/hiera"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetservice"
	"github.com/nodetrust/nodetrust/keys"
)

var restoreEyaml = finding.Manual("restore the key pair that the data was encrypted for, from a backup or from " +
	"another server").WithCaveat("Do not make a new key pair, because it cannot decrypt the values that are already " +
	"there.")

// undecryptable explains a catalog that failed at a value which the server's eyaml key does not open.
func undecryptable(word puppetservice.Word) finding.Finding {
	return finding.New(finding.PuppetKeyMismatch, "eyaml",
		"the server's eyaml key cannot decrypt a value in the Hiera data. Most likely the key pair was replaced, and "+
			"the data was not encrypted again. "+word.File+" names the file", restoreEyaml)
}

// auditEyaml examines each pair that a hiera.yaml names. eyaml pays no heed to the dates of its certificate.
func (a *auditor) auditEyaml(compiler *puppetconf.Config) {
	seen := map[hiera.Files]bool{}
	for _, level := range hiera.EyamlLevels(a.m, compiler, &a.Findings) {
		pairs, err := level.Files(a.m)
		if err != nil {
			a.Findings.CouldNotCheck(level.Private.Pattern, err)
		}
		for _, pair := range pairs {
			if !seen[pair] {
				seen[pair] = true
				a.checkEyamlPair(pair, level.Config, compiler.HasServer)
			}
		}
	}
}

func (a *auditor) checkEyamlPair(pair hiera.Files, config string, isRequired bool) {
	// An agent may be handed a hiera.yaml whose keys only its server has.
	isExamined := func(path string) bool { return path != "" && (isRequired || a.m.MayExist(path)) }
	var private *keys.Key
	if isExamined(pair.Private) {
		private = a.checkKeyOf("eyaml", pair.Private, restoreEyaml)
	}
	if !isExamined(pair.Public) {
		return
	}
	public := a.readBlock(pair.Public, "CERTIFICATE")
	id := finding.PuppetCertMissing
	if a.checkKeyFile(public, id, id, keys.Certificate, "eyaml", restoreEyaml) && private != nil &&
		!public.Holds(private) {
		a.Findings.Add(finding.PuppetKeyMismatch, pair.Private,
			fmt.Sprintf("the private key %s does not match the certificate %s, although %s names them as a pair. So "+
				"eyaml cannot decrypt the values that were encrypted for that certificate", pair.Private,
				pair.Public, config), restoreEyaml)
	}
}
