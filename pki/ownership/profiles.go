package ownership

import (
	"embed"
	"fmt"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/conjurconf"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt/saltconf"
	"github.com/nodetrust/nodetrust/internal/text"
)

// Profile names a built-in policy. Each allows every state that Puppet or Salt would itself set.
type Profile string

// The profiles.
const (
	ProfileConjur           Profile = "conjur"
	ProfilePuppet           Profile = "puppet"
	ProfilePuppetEnterprise Profile = "puppet-enterprise"
	ProfileSaltMaster       Profile = "salt-master"
	ProfileSaltMinion       Profile = "salt-minion"
)

// Profiles lists the built-in profiles.
func Profiles() []Profile {
	return []Profile{ProfileConjur, ProfilePuppet, ProfilePuppetEnterprise, ProfileSaltMaster, ProfileSaltMinion}
}

// The files are policies in which $name stands for what the machine's own settings say.
//
//go:embed profiles/*.yaml
var profileFiles embed.FS

// variables holds the values of each $name. A requirement whose variable has none is dropped.
type variables map[string][]string

// profileValues is what a profile's variables stand for, for one daemon.
type profileValues struct {
	variables
	// namedBy holds, for a path that an account other than root chose, the file that names it.
	namedBy map[string]string
}

// profileReader reads a machine's settings for its profiles.
type profileReader struct {
	m        *machine.Machine
	findings *finding.List
	// asked is true for a profile that was named, and so holds whether or not it fits.
	asked bool
}

// valuesFor returns nothing for a profile that does not fit.
func (f profileReader) valuesFor(profile Profile) ([]profileValues, error) {
	switch profile {
	case ProfileConjur:
		return f.conjur(), nil
	case ProfilePuppet, ProfilePuppetEnterprise:
		return f.puppet(profile == ProfilePuppetEnterprise)
	case ProfileSaltMaster:
		return f.salt(saltconf.Master)
	case ProfileSaltMinion:
		return f.salt(saltconf.Minion)
	}
	return nil, finding.Invalidf("there is no profile %q; there are %s", profile, text.Join(Profiles()))
}

// profileRules returns the rules of the profiles that were asked for, or else of those that fit.
func profileRules(f profileReader, asked []Profile) (rules []pathRule, used []Profile, err error) {
	candidates := Profiles()
	if f.asked {
		candidates = slices.Compact(slices.Sorted(slices.Values(asked)))
	}
	for _, profile := range candidates {
		daemons, err := f.valuesFor(profile)
		if finding.IsInvalid(err) {
			return nil, nil, err
		}
		if len(daemons) == 0 && err == nil {
			if f.asked {
				f.findings.CouldNotCheck(string(profile),
					fmt.Errorf("the machine has nothing that the profile %s is for", profile))
			}
			continue
		}
		recordError(f.findings, string(profile), err)
		templates, err := profile.templates()
		if err != nil {
			return nil, nil, err
		}
		for _, profileValues := range daemons {
			for _, template := range templates {
				rules = append(rules, profileValues.expand(f.m, template)...)
			}
		}
		used = append(used, profile)
	}
	if !f.asked && len(used) == 0 {
		err = notApplicable("no profile fits, since the machine has no Puppet, Salt or Conjur identity")
	}
	return rules, used, err
}

func (p Profile) templates() ([]pathRule, error) {
	data, err := profileFiles.ReadFile("profiles/" + string(p) + ".yaml")
	if err != nil {
		return nil, err
	}
	rules, err := parsePolicy("the profile "+string(p), data)
	if err != nil || p != ProfilePuppetEnterprise {
		return rules, err
	}
	base, err := ProfilePuppet.templates()
	return append(base, rules...), err
}

func (f profileValues) expand(m *machine.Machine, template pathRule) []pathRule {
	template.builtIn = true
	for _, names := range []*[]string{&template.Owners, &template.Groups, &template.ReadableBy} {
		if len(*names) > 0 {
			*names = f.variables[(*names)[0]]
		}
	}
	if m.IsWindows() {
		template.Modes, template.MaxMode = nil, ""
	}
	if template.isEmpty() {
		return nil
	}
	variable, below, _ := strings.Cut(template.path, "/")
	return mapped(f.variables[variable], func(path string) pathRule {
		rule := template
		rule.path, rule.namedBy = m.Join(path, below), f.namedBy[path]
		return rule
	})
}

func (f profileReader) hasAccounts() bool { return !f.m.IsMounted() || f.m.MayExist("/etc/passwd") }

// owners returns those of the accounts that exist, and root last. On Windows an owner
// proves nothing, since it is whichever administrator ran the installer.
func (f profileReader) owners(names ...string) []string {
	if f.m.IsWindows() {
		return nil
	}
	var known []string
	for _, name := range append(names, "root") {
		_, err := f.m.User(name)
		if err != nil && !f.hasAccounts() {
			return nil // any number may be that account's
		}
		if err == nil && !slices.Contains(known, name) {
			known = append(known, name)
		}
	}
	if top, err := f.m.Stat("/"); err == nil && !f.hasAccounts() && top.UID != 0 {
		known = append(known, fmt.Sprint(top.UID)) // a copy of some files belongs to whoever made it
	}
	return known
}

// rootGroup is by number, since FreeBSD calls it wheel.
func (f profileReader) rootGroup() []string {
	groups := []string{f.m.GroupName(0)}
	if top, err := f.m.Stat("/"); err == nil && !f.hasAccounts() && top.GID != 0 {
		groups = append(groups, fmt.Sprint(top.GID))
	}
	return groups
}

// service returns the account that a daemon runs as, if its access can be worked out.
func (f profileReader) service(daemon, name string) []string {
	_, err := findReader(f.m, name)
	switch {
	case err == nil:
		return []string{name}
	case machine.IsAbsent(err) && !f.hasAccounts():
		f.findings.Note(finding.OwnershipSkipped, name,
			fmt.Sprintf("the disk has no passwd file, so what %s can read is not checked", name))
	default:
		f.findings.CouldNotCheck(name, fmt.Errorf("%s runs as %s: %w", daemon, name, err))
	}
	return nil
}

// unloadedError is a settings file with a mistake in it. No rule is made from the defaults that
// take its place: they would give the keys to root, and lock out the account that the file names.
type unloadedError struct{ daemon, path string }

func (e unloadedError) Error() string {
	return fmt.Sprintf("%s cannot load %s, so its account and directories are not known", e.daemon, e.path)
}

// Advice is the next step.
func (e unloadedError) Advice() string { return "correct " + e.path + ", then check again" }

func (f profileReader) salt(role saltconf.Role) ([]profileValues, error) {
	configs, err := saltconf.Active(f.m, role, "")
	var daemons []profileValues
	for _, c := range configs {
		if path, found := c.Unloaded(); found {
			err = unloadedError{daemon: "salt-" + string(role), path: path}
			continue
		}
		syndicUser, syndicErr := f.syndicUser(c)
		if syndicErr != nil {
			err = syndicErr
			continue
		}
		v := variables{
			"$pki_dir": {c.PKIDir}, "$key_store": {c.KeyStore}, "$service": f.service("salt-"+string(role), c.User),
			"$settings": append(
				[]string{f.m.Join(c.ConfigDir, string(role)+".d")},
				c.Files...), "$work_dirs": f.saltWorkDirs(c, role),
		}
		// An unknown account may be any number.
		// With permissive_pki_access, Salt leaves alone what any owner shares with one of its groups.
		if len(v["$service"]) > 0 && !c.Flag("permissive_pki_access", false) {
			v["$owners"] = f.owners(c.User)
		}
		if c.User != "root" {
			v["$work_owners"] = v["$owners"]
		}
		if syndicUser != "" && len(v["$owners"]) > 0 {
			v["$owners"] = f.sharedOwners(c.User, syndicUser)
		}
		daemons = append(daemons, profileValues{variables: v})
	}
	return daemons, err
}

// syndicUser returns the account of a syndic that shares a minion's keys, or "" if there is none.
// It is the master's account, and the syndic hands the keys to it at every start.
func (f profileReader) syndicUser(c *saltconf.Config) (string, error) {
	if c.Role != saltconf.Minion {
		return "", nil
	}
	masters, err := saltconf.Active(f.m, saltconf.Master, "")
	for _, master := range masters {
		if !master.Settings.Get("syndic_master").IsTrue() {
			continue
		}
		if path, found := master.Unloaded(); found {
			return "", unloadedError{daemon: "salt-syndic", path: path}
		}
		return c.Text("syndic_user", master.Text("syndic_user", master.User)), nil
	}
	return "", err
}

// sharedOwners returns who may own the keys that a minion and a syndic share, or nothing if the
// syndic's account is unknown. A repair prefers the one that is not root, since root reads them anyway.
func (f profileReader) sharedOwners(minionUser, syndicUser string) []string {
	switch {
	case len(f.service("salt-syndic", syndicUser)) == 0:
		return nil
	case minionUser == "root":
		return f.owners(syndicUser)
	}
	return f.owners(minionUser, syndicUser)
}

// saltWorkDirs returns the places that the daemon writes to: its cache, sockets and log.
func (f profileReader) saltWorkDirs(c *saltconf.Config, role saltconf.Role) []string {
	places := []string{c.CacheDir}
	if f.m.IsWindows() {
		return places
	}
	places = append(places, c.Path(f.m, "sock_dir", "/var/run/salt/"+string(role)))
	if !strings.Contains(c.Text("log_file", ""), "://") {
		places = append(places, c.Path(f.m, "log_file", "/var/log/salt/"+string(role)))
	}
	return slices.DeleteFunc(places, func(path string) bool {
		info, _ := f.m.Stat(path)
		return info.Kind == machine.Special // a log that goes to /dev/null
	})
}

func (f profileReader) conjur() []profileValues {
	config := conjurconf.Load(f.m)
	recordError(f.findings, string(ProfileConjur), config.Err())
	netrcs := slices.DeleteFunc(config.Netrcs(), func(path string) bool { return !f.m.MayExist(path) })
	if len(netrcs) == 0 {
		return nil
	}
	return []profileValues{{variables: variables{"$identity": netrcs}}}
}
