package ownership

import (
	"cmp"
	"slices"

	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text/glob"
)

// binding is a rule at one of the files that its path leads to.
type binding struct {
	*rule
	// named is the path as the rule reached it, and trail the way from there to the file.
	named string
	trail machine.Trail
	// refusal is why Fix may not act on this rule here.
	refusal error
}

// compareCloseness orders two bindings by how closely they name a file, the closest last. A rule is closer
// if it starts nearer, then if it is not for a tree, then if it is not a pattern, then if it is not built in.
func compareCloseness(a, b binding) int {
	return cmp.Or(
		cmp.Compare(len(a.trail.Path), len(b.trail.Path)),
		compareTrueFirst(a.Recurse, b.Recurse),
		compareTrueFirst(glob.HasMagic(a.path), glob.HasMagic(b.path)),
		compareTrueFirst(a.builtIn, b.builtIn),
	)
}

func compareTrueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// merge works out the requirements for one kind of file. For owner, group and mode the closest
// rule wins, as an explicit child does in Puppet; limits and needs add up.
func merge(path string, bindings []binding, kind machine.Kind) (*requirements, error) {
	bindings = slices.DeleteFunc(slices.Clone(bindings), func(b binding) bool { return b.only != "" && b.only != kind })
	slices.SortStableFunc(bindings, compareCloseness)
	var owners, groups choice[principal]
	var modes choice[machine.Mode]
	d := &requirements{}
	for _, b := range bindings {
		allowed, forbidden := b.modesFor(kind)
		if modes.from != nil && compareCloseness(b, *modes.from) > 0 {
			modes.values = lists.Map(modes.values, func(mode machine.Mode) machine.Mode { return mode &^ forbidden })
		}
		if !owners.add(b, b.asks.owners, principal.is) || !groups.add(b, b.asks.groups, principal.is) ||
			!modes.add(b, allowed, func(a, b machine.Mode) bool { return a == b }) {
			return nil, b.invalid("this rule contradicts another rule for %s", path)
		}
		d.forbidden, d.private = d.forbidden|forbidden, d.private || b.asks.private
		d.ignoredWith |= b.asks.ignoredWith
		d.needs, d.refusal = withNeeds(d.needs, b.asks.needs...), cmp.Or(d.refusal, b.refusal)
	}
	slices.SortStableFunc(d.needs, func(a, b need) int {
		return cmp.Compare(slices.Index(accesses, a.access), slices.Index(accesses, b.access))
	})
	d.owners, d.groups = owners.values, groups.values
	if owners.from != nil && owners.from.daemon != nil {
		d.packagesOwner = owners.from.daemon.packagesOwner
	}
	d.modes = slices.DeleteFunc(modes.values, func(mode machine.Mode) bool { return mode&d.forbidden != 0 })
	if len(d.modes) == 0 && modes.from != nil {
		return nil, modes.from.invalid("the rule's mode is more permissive than max_mode or private allows for %s",
			path)
	}
	return d, nil
}

// modesFor adapts the rule's modes to a directory.
func (r *rule) modesFor(kind machine.Kind) (allowed []machine.Mode, forbidden machine.Mode) {
	const setgidAndSticky = 0o3000 // which give no one access to a directory
	allowed, forbidden = r.asks.modes, r.asks.forbidden
	if kind == machine.Directory && r.Recurse && r.only == "" {
		searchable := func(mode machine.Mode) machine.Mode { return mode | mode&0o444>>2 }
		allowed, forbidden = lists.Map(allowed, searchable), allBits&^searchable(allBits&^forbidden)
	}
	if kind == machine.Directory {
		forbidden &^= setgidAndSticky
	}
	if r.asks.private {
		forbidden |= 0o006
	}
	return allowed, forbidden
}

// choice is the allowed values of one attribute, from the closest rules so far.
type choice[T any] struct {
	values []T
	from   *binding
}

// add reports false if rules that are equally close leave no value.
func (c *choice[T]) add(b binding, values []T, equal func(a, b T) bool) bool {
	if len(values) == 0 {
		return true
	}
	values = slices.Clone(values)
	if c.from != nil && compareCloseness(*c.from, b) == 0 {
		values = slices.DeleteFunc(values, func(v T) bool {
			return !slices.ContainsFunc(c.values, func(w T) bool { return equal(v, w) })
		})
	}
	c.values, c.from = values, &b
	return len(values) > 0
}
