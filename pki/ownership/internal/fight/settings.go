package fight

import (
	"cmp"
	"slices"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
)

// sslSettings is what Puppet resets on every run, with no line in its log.
var sslSettings = []struct {
	name, mode string
	kind       machine.Kind
	// isRare marks a file that an enrolled agent does not have.
	isRare bool
}{
	{"ssldir", "0771", machine.Directory, false}, {"certdir", "0755", machine.Directory, false},
	{"publickeydir", "0755", machine.Directory, false}, {"requestdir", "0755", machine.Directory, false},
	{"privatekeydir", "0750", machine.Directory, false}, {"privatedir", "0750", machine.Directory, false},
	{"hostprivkey", "0640", machine.File, false}, {"hostcert", "0644", machine.File, false},
	{"localcacert", "0644", machine.File, false}, {"hostcrl", "0644", machine.File, false},
	{"passfile", "0640", machine.File, true}, {"hostcsr", "0644", machine.File, true}, {"hostpubkey", "0644", machine.File, true},
}

func (f *Field) addSettings(c *puppetconf.Config) {
	if f.m.IsWindows() || c.Get("manage_internal_file_permissions") == "false" {
		return
	}
	// Without the account, Puppet falls back to root as the owner, and leaves the group alone.
	user, group := cmp.Or(f.ifExists(Owner, c.Get("user")), "root"), f.ifExists(Group, c.Get("group"))
	// For a catalog from elsewhere the ssldir is only a guess, unless the catalog itself names it.
	isKnown := f.m.MayExist(c.Get("ssldir")) || f.m.MayExist(c.File) || f.namesSSLDir(c)
	for _, setting := range sslSettings {
		path, own := f.links.resolve(c.Get(setting.name), true), c.Metadata(setting.name)
		a := newActor("Setting["+setting.name+"]", "", 0)
		values := map[Attribute]string{Owner: user, Group: group, Mode: cmp.Or(own.Mode, setting.mode)}
		for attribute, given := range map[Attribute]string{Owner: own.Owner, Group: own.Group} {
			if given == "root" {
				values[attribute] = given
			}
		}
		for _, attribute := range attributes {
			if value := []string{values[attribute]}; value[0] != "" && isSettable(attribute, value) {
				f.add(claim{actor: a, attribute: attribute, values: value, root: path, isFile: true})
			}
		}
		f.kinds[f.m.PathKey(path)] = setting.kind
		if isKnown && !setting.isRare || f.links.kindOnDisk(path) != "" {
			f.probe(path)
		}
	}
}

// namesSSLDir reports whether a resource of the catalog makes a claim at or below the ssldir of c.
func (f *Field) namesSSLDir(c *puppetconf.Config) bool {
	ssldir := f.links.resolve(c.Get("ssldir"), true)
	return slices.ContainsFunc(f.claims, func(c *claim) bool { return !c.IsSetting() && f.m.Within(ssldir, c.root) })
}

// ifExists returns the name of an account that the machine has, or that the catalog makes or relies on.
func (f *Field) ifExists(attribute Attribute, name string) string {
	declared := map[Attribute]string{Owner: "User[", Group: "Group["}[attribute] + name + "]"
	if f.names.onMachine(attribute, name) != "" || f.catalog.Find(declared) != nil ||
		slices.ContainsFunc(f.claims, func(c *claim) bool { return c.attribute == attribute && c.values[0] == name }) {
		return name
	}
	return ""
}
