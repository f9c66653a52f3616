package puppet

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
)

// Why a server answers 403 to a good certificate, as the agent can tell.

// forbidden explains a 403 to an agent that asked under the name node. host is the server, if that is known.
func (d directory) forbidden(node, host, what string) finding.Finding {
	message := "the Puppet server takes the certificate of " + d.ID + ", but answers 403 to " + what + ". "
	run := finding.Do("run the agent")
	var cure finding.Step
	switch setting := d.config.NodeNameSetting(); {
	case node != "" && !strings.EqualFold(node, d.ID) && setting != "":
		message += fmt.Sprintf("The setting %s at %s makes the agent ask as %s, and by default auth.conf gives an "+
			"agent only the catalog of its certname", setting, d.config.Origin(setting), node)
		cure = finding.Do("remove that setting, or else allow this certname that node in the server's auth.conf")
	case node != "" && !strings.EqualFold(node, d.ID):
		message += "That run asked as " + node + ", which is not the certname and is not what the settings now say"
		return finding.New(finding.PuppetRequestForbidden, d.ID, message, finding.NeedsPerson.Remedy(run))
	case endsInDot(d.ID):
		message += "The certname ends in a dot, which the rules of auth.conf never match"
		return finding.New(finding.PuppetRequestForbidden, d.ID, message, d.dropDotRemedy())
	default:
		message += "A rule in the server's auth.conf denies it, or a proxy does not pass the certificate on"
		cure = finding.Do(`correct the rule that puppetserver.log names after "Forbidden request", and reload the ` +
			"server").On(cmp.Or(host, d.config.Routes(puppetconf.Catalogs)[0].Host))
	}
	return finding.New(finding.PuppetRequestForbidden, d.ID, message, finding.NeedsPerson.Remedy(cure).Then(run))
}
