package catalog

import "slices"

// graph is the way that events take: up to a container, along notify and subscribe, and down into a container.
type graph struct {
	next    map[node][]node
	reached map[node][]string
}

// node is a resource as it sends events, or as it receives them.
type node struct {
	*Resource
	receives bool
}

// refreshable holds the core types that act on a refresh.
var refreshable = []string{"Service", "Exec", "Mount", "Package", "Reboot"}

func (c *Catalog) link(edges []edge) {
	c.graph = graph{next: map[node][]node{}, reached: map[node][]string{}}
	add := func(from, to node) {
		if from.Resource != nil && to.Resource != nil {
			c.graph.next[from] = append(c.graph.next[from], to)
		}
	}
	for _, e := range edges {
		container, member := c.Find(e.Source), c.Find(e.Target)
		add(node{member, false}, node{container, false})
		add(node{container, true}, node{member, true})
	}
	for _, r := range c.Resources {
		for _, ref := range r.Parameters["notify"].Items {
			add(node{r, false}, node{c.Find(ref), true})
		}
		for _, ref := range r.Parameters["subscribe"].Items {
			add(node{c.Find(ref), false}, node{r, true})
		}
		if r.isRefreshable() {
			add(node{r, true}, node{r, false})
		}
	}
}

func (r *Resource) isRefreshable() bool {
	return slices.Contains(refreshable, r.Type) && (r.Type != "Package" || r.Is("reinstall_on_refresh"))
}

// Refreshes lists, sorted, what Puppet restarts or runs when the resource changes something.
// The list is shared, and must not be changed.
func (c *Catalog) Refreshes(ref string) []string {
	if r := c.Find(ref); r != nil {
		return c.graph.from(node{r, false})
	}
	return nil
}

func (g graph) from(n node) []string {
	if refs, known := g.reached[n]; known {
		return refs
	}
	g.reached[n] = nil // a cycle, which Puppet would refuse, ends here
	var refs []string
	if n.receives && n.isRefreshable() {
		refs = append(refs, n.Ref())
	}
	for _, next := range g.next[n] {
		refs = append(refs, g.from(next)...)
	}
	slices.Sort(refs)
	const most = 100 // Without a limit, a long chain of notifications takes quadratic time.
	refs = slices.Compact(refs)
	g.reached[n] = slices.Clone(refs[:min(len(refs), most)])
	return g.reached[n]
}
