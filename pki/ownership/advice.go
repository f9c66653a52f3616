package ownership

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/pki/ownership/internal/claims"
)

// describeParties says who sets what.
func describeParties(c claims.Conflict) string {
	first := c.Parties[0]
	others := mapped(c.Parties[1:], func(p claims.Party) string { return p.Describe() + " sets it to " + p.Value })
	return fmt.Sprintf("%s sets the %s to %s, and %s", first.Describe(), c.Attribute, first.Value, text.Join(others))
}

func describeEffects(c claims.Conflict) string {
	var more []string
	if c.Runs > 0 {
		more = append(more, "seen in "+text.Count(c.Runs, "run"))
	}
	if len(c.Refreshes) > 0 {
		more = append(more, "each time this refreshes "+text.Join(c.Refreshes))
	}
	return strings.Join(append([]string{""}, more...), "; ")
}

// advice says which declaration to change. A chown by hand would last until the next run.
func advice(c claims.Conflict) string {
	own, other := c.Parties[0], c.Parties[len(c.Parties)-1]
	setting := slices.IndexFunc(c.Parties, claims.Party.IsSetting)
	enterprise := slices.IndexFunc(c.Parties, claims.Party.IsEnterpriseExec)
	switch {
	case other.Kind == claims.Outside && len(c.Suspects) > 0:
		return fmt.Sprintf("find what sets the %s to %s: it may be %s, whose effect is not known from these files, "+
			"or something outside Puppet", c.Attribute, other.Value, strings.Join(c.Suspects, " or "))
	case other.Kind == claims.Outside:
		return fmt.Sprintf("find what sets the %s to %s outside Puppet (a cron job, a package script, "+
			"a service as it starts), and make it agree with %s", c.Attribute, other.Value, own.Resource)
	case setting >= 0:
		return adviseToYield(c, setting) + ", or state it in puppet.conf, in braces after that setting; " +
			"Puppet resets it on every run without a line in the log"
	case enterprise >= 0:
		return adviseToYield(c, enterprise) +
			", since the Exec is titled as Puppet Enterprise's own; eyaml keys must stay readable by pe-puppet"
	case c.ThroughLink:
		return fmt.Sprintf("%s and %s seem to reach one file through a link: manage its %s in only one of them",
			own.Resource, other.Resource, c.Attribute)
	case other.IsExec() && !own.IsExec():
		return fmt.Sprintf("make %s leave this path alone, or agree with %s on the %s", other.Resource, own.Resource,
			c.Attribute)
	}
	return fmt.Sprintf("%s and %s reach one file: give them the same %s, or set it in only one of them", own.Resource,
		other.Resource, c.Attribute)
}

func adviseToYield(c claims.Conflict, fixed int) string {
	others := slices.Delete(slices.Clone(c.Parties), fixed, fixed+1)
	return fmt.Sprintf("make %s set the %s to %s or leave it alone",
		text.Join(mapped(others, func(p claims.Party) string { return p.Resource })), c.Attribute,
		c.Parties[fixed].Value)
}
