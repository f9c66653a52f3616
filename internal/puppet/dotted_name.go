package puppet

import (
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
)

// A CA signs a certname that ends in a dot, but the "$1" of the stock auth.conf never matches one.

func endsInDot(certname string) bool { return strings.HasSuffix(certname, ".") }

const dotEffect = "Once it is signed, the stock auth.conf answers each of its requests for a catalog with 403"

// checkDottedName warns, since a site's own rules may let the agent in. A run that has failed is an error of its own.
func (a *auditor) checkDottedName() {
	if d := a.dir; endsInDot(d.ID) {
		a.Findings.AddAs(finding.Warning, finding.PuppetCertName, d.ID,
			"the certname "+d.ID+" ends in a dot. "+dotEffect, d.dropDotRemedy())
	}
}

func (d directory) dropDotRemedy() *finding.Remedy {
	return finding.NeedsPerson.Remedy(finding.Do(d.config.LineToSet("certname", strings.TrimRight(d.ID, "."))),
		finding.Do("run the agent, and have the CA sign its request under that name"))
}

// reportDottedRequest is for such a request that waits on the CA.
func (a *auditor) reportDottedRequest(id, path string) {
	a.Findings.AddAs(finding.Warning, finding.PuppetCertName, path,
		"the certname "+id+" of a waiting request ends in a dot. "+dotEffect,
		finding.NeedsPerson.Remedy(finding.Do("take the dot out of that agent's certname, and run it again"),
			a.dir.moveAside(a.m, "move this request aside", path)))
}
