package claims

import (
	"cmp"
	"slices"

	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
)

func (ix *Index) addSettings(c *puppetconf.Config) {
	if ix.m.IsWindows() || c.Get("manage_internal_file_permissions") == "false" {
		return
	}
	// Without the account, Puppet falls back to root as the owner, and leaves the group alone.
	user, group := cmp.Or(ix.ifExists(Owner, c.Get("user")), "root"), ix.ifExists(Group, c.Get("group"))
	// For a catalog from elsewhere the ssldir is only a guess, unless the catalog itself names it.
	isKnown := ix.m.MayExist(c.Get("ssldir")) || ix.m.MayExist(c.File) || ix.namesSSLDir(c)
	for _, setting := range puppetconf.SSLSettings {
		path, own := ix.links.resolve(c.Get(setting.Name), true), c.Metadata(setting.Name)
		a := &actor{Party: Party{Kind: Setting, Title: setting.Name, Resource: "Setting[" + setting.Name + "]"}}
		values := map[Attribute]string{Owner: user, Group: group, Mode: cmp.Or(own.Mode, setting.Mode)}
		for attribute, given := range map[Attribute]string{Owner: own.Owner, Group: own.Group} {
			if given == "root" {
				values[attribute] = given
			}
		}
		for _, attribute := range attributes {
			if value := []string{values[attribute]}; value[0] != "" && isSettable(attribute, value) {
				ix.add(claim{actor: a, attribute: attribute, values: value, root: path, isFile: true})
			}
		}
		ix.kinds[ix.m.PathKey(path)] = setting.Kind
		if isKnown && !setting.IsRare || ix.links.kindOnDisk(path) != "" {
			ix.addNamedPath(path)
		}
	}
}

// namesSSLDir reports whether a resource of the catalog makes a claim at or below the ssldir of c.
func (ix *Index) namesSSLDir(c *puppetconf.Config) bool {
	ssldir := ix.links.resolve(c.Get("ssldir"), true)
	return slices.ContainsFunc(ix.claims, func(c *claim) bool { return !c.IsSetting() && ix.m.Within(ssldir, c.root) })
}

// ifExists returns the name of an account that the machine has, or that the catalog makes or relies on.
func (ix *Index) ifExists(attribute Attribute, name string) string {
	declared := map[Attribute]string{Owner: "User[", Group: "Group["}[attribute] + name + "]"
	if ix.names.onMachine(attribute, name) != "" || ix.catalog.Find(declared) != nil ||
		slices.ContainsFunc(ix.claims, func(c *claim) bool { return c.attribute == attribute && c.values[0] == name }) {
		return name
	}
	return ""
}
