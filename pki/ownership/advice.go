package ownership

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/pki/ownership/internal/claims"
)

// dispute is what one finding is about: a conflict, or one over the owner and one over the group
// that the same parties have on the same files. The first of them gives all that they share.
type dispute struct {
	claims.Conflict
	conflicts []claims.Conflict
}

// disputesOf takes conflicts in the order of their paths, with the owner's before the group's.
func disputesOf(conflicts []claims.Conflict) []dispute {
	var disputes []dispute
	for _, c := range conflicts {
		if last := len(disputes) - 1; last >= 0 && disputes[last].isCompletedBy(c) {
			disputes[last].conflicts = append(disputes[last].conflicts, c)
		} else {
			disputes = append(disputes, dispute{c, []claims.Conflict{c}})
		}
	}
	return disputes
}

func (d dispute) isCompletedBy(c claims.Conflict) bool {
	return len(d.conflicts) == 1 && d.Attribute == claims.Owner && c.Attribute == claims.Group &&
		d.Path == c.Path && d.State == c.State &&
		slices.EqualFunc(d.Parties, c.Parties, func(a, b claims.Party) bool { return a.Resource == b.Resource })
}

func (d dispute) attributes() string {
	return text.Join(lists.Map(d.conflicts, func(c claims.Conflict) claims.Attribute { return c.Attribute }))
}

// valueOf is what the party at that position sets, spelled as chown takes it.
func (d dispute) valueOf(party int) string {
	return strings.Join(lists.Map(d.conflicts, func(c claims.Conflict) string { return c.Parties[party].Value }), ":")
}

// describeParties says who sets what.
func (d dispute) describeParties() string {
	if sweeper := len(d.Parties) - 1; len(d.Paths) > 0 {
		return fmt.Sprintf("%s sets the %s of %s there to %s, but that is undone by %s",
			d.Parties[sweeper].Describe(), d.attributes(), text.Count(len(d.Paths), "path"), d.valueOf(sweeper),
			summarize(lists.Map(d.Parties[:sweeper], claims.Party.Describe)))
	}
	var others []string
	for i := 1; i < len(d.Parties); i++ {
		others = append(others, d.Parties[i].Describe()+" sets it to "+d.valueOf(i))
	}
	return fmt.Sprintf("%s sets the %s to %s, but %s", d.Parties[0].Describe(), d.attributes(), d.valueOf(0),
		text.Join(others))
}

// summarize names a few, and counts the rest.
func summarize(names []string) string {
	const few = 3
	if len(names) > few+1 {
		names = append(names[:few:few], fmt.Sprintf("%d more", len(names)-few))
	}
	return text.Join(names)
}

func resourcesOf(parties []claims.Party) string {
	return summarize(lists.Map(parties, func(p claims.Party) string { return p.Resource }))
}

func (d dispute) describeEffects() string {
	var more []string
	if d.Runs > 0 {
		more = append(more, "This was seen in "+text.Count(d.Runs, "run"))
	}
	if len(d.Refreshes) > 0 {
		more = append(more, "Each change refreshes "+text.Join(d.Refreshes))
	}
	return strings.Join(append([]string{""}, more...), ". ")
}

// advice says which declaration to change. A chown by hand would last until the next run.
func (d dispute) advice() string {
	last := len(d.Parties) - 1
	own, other := d.Parties[0], d.Parties[last]
	setting := slices.IndexFunc(d.Parties, claims.Party.IsSetting)
	enterprise := slices.IndexFunc(d.Parties, claims.Party.IsEnterpriseExec)
	switch {
	case other.Kind == claims.Outside && len(d.Suspects) > 0:
		return fmt.Sprintf("find what sets the %s to %s. It may be %s, whose effect these files do not show, or "+
			"something outside Puppet", d.attributes(), d.valueOf(last), strings.Join(d.Suspects, " or "))
	case other.Kind == claims.Outside:
		return fmt.Sprintf("find what sets the %s to %s outside Puppet (such as a cron job, a package script, or a "+
			"service as it starts), and make it agree with %s", d.attributes(), d.valueOf(last),
			resourcesOf(d.Parties[:last]))
	case len(d.Paths) > 0 && enterprise != last:
		return fmt.Sprintf("make %s leave these paths alone, or agree with %s on the %s", other.Resource,
			resourcesOf(d.Parties[:last]), d.attributes())
	case setting >= 0 && len(d.Paths) == 0:
		return d.adviseToYield(setting) + ", or put the value that you want in puppet.conf, in braces after that " +
			"setting. Puppet resets it on every run and does not log the change"
	case enterprise >= 0:
		return d.adviseToYield(enterprise) +
			", since the Exec's title is that of one of Puppet Enterprise's own. Any eyaml keys must stay readable " +
			"by pe-puppet"
	case d.ThroughLink:
		return fmt.Sprintf("%s and %s seem to manage the same file through a link, so set its %s in only one of them",
			own.Resource, other.Resource, d.attributes())
	case other.IsExec() && !own.IsExec():
		return fmt.Sprintf("make %s leave this path alone, or agree with %s on the %s", other.Resource, own.Resource,
			d.attributes())
	}
	return fmt.Sprintf("%s and %s manage the same file, so give them the same %s, or set it in only one of them",
		own.Resource,
		other.Resource, d.attributes())
}

func (d dispute) adviseToYield(fixed int) string {
	others := slices.Delete(slices.Clone(d.Parties), fixed, fixed+1)
	return fmt.Sprintf("make %s set the %s to %s or leave it alone",
		resourcesOf(others), d.attributes(), d.valueOf(fixed))
}
