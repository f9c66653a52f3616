package ownership

import (
	"cmp"
	"embed"
	"fmt"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/conjur/conjurconf"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt/saltconf"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/text/shell"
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
	// daemon is nil for the values of an account that runs no service.
	daemon *daemon
	// publisher is set on the values of a user of publisher_acl.
	publisher string
}

// daemon is a service whose account a profile's rules are for.
type daemon struct {
	service string
	restart shell.Call
	// groups are those that its unit or its process gives it, beyond its account's own.
	groups []machine.GID
	// reclaimed are the directories whose contents it gives to its account before it next writes there.
	reclaimed []string
	// packagesOwner, unless empty, is an account to which its package gives its files, though it runs as root.
	packagesOwner string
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
		minions, err := f.salt(saltconf.Minion)
		proxies, proxyErr := f.proxies()
		return append(minions, proxies...), cmp.Or(err, proxyErr)
	}
	return nil, finding.Invalidf("there is no profile %q. The profiles are %s", profile, text.Join(Profiles()))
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
					fmt.Errorf("the profile %s does not apply to anything on this machine", profile))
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

// profileFileNames are the files that hold each profile's rules.
var profileFileNames = map[Profile][]string{
	ProfileConjur:           {"conjur"},
	ProfilePuppet:           {"puppet"},
	ProfilePuppetEnterprise: {"puppet", "puppet-enterprise"},
	ProfileSaltMaster:       {"salt", "salt-master"},
	ProfileSaltMinion:       {"salt"},
}

func (p Profile) templates() ([]pathRule, error) {
	var all []pathRule
	for _, name := range profileFileNames[p] {
		data, err := profileFiles.ReadFile("profiles/" + name + ".yaml")
		if err != nil {
			return nil, err
		}
		rules, err := policyParser{name: "the profile " + string(p), ruleKeys: profileRuleKeys}.parse(data)
		if err != nil {
			return nil, err
		}
		all = append(all, rules...)
	}
	return all, nil
}

func (f profileValues) expand(m *machine.Machine, template pathRule) []pathRule {
	template.builtIn, template.daemon, template.publisher = true, f.daemon, f.publisher
	for _, names := range []*[]string{&template.Owners, &template.Groups, &template.ReadableBy, &template.WritableBy} {
		if len(*names) > 0 {
			*names = f.variables[(*names)[0]]
		}
	}
	special := template.specialAccess
	template.specialAccess = nil
	for a, names := range special {
		if accounts := f.variables[names[0]]; len(accounts) > 0 {
			template.specialAccess = map[access][]string{a: accounts}
		}
	}
	if m.IsWindows() {
		template.Modes, template.MaxMode = nil, ""
	}
	if template.isEmpty() {
		return nil
	}
	variable, below, _ := strings.Cut(template.path, "/")
	return lists.Map(f.variables[variable], func(path string) pathRule {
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

// groupIDs looks up the groups that a service is given.
func (f profileReader) groupIDs(service string, names []string) []machine.GID {
	if !f.hasAccounts() {
		return nil
	}
	groups, err := lookUpAll(f.m, names, findGroup)
	recordError(f.findings, service, err)
	return lists.Map(groups, func(group principal) machine.GID { return machine.GID(group.id) })
}

// service returns the account that a daemon runs as, if its access can be worked out.
func (f profileReader) service(daemon, name string) []string {
	_, err := findAccount(f.m, name)
	switch {
	case err == nil:
		return []string{name}
	case machine.IsAbsent(err) && !f.hasAccounts():
		f.findings.Add(finding.OwnershipSkipped, name,
			fmt.Sprintf("the disk has no passwd file, so what %s can read is not checked", name), nil)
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
func (e unloadedError) Advice() string { return "correct " + e.path + ", and check again" }

func (f profileReader) conjur() []profileValues {
	config := conjurconf.Load(f.m)
	recordError(f.findings, string(ProfileConjur), config.Err())
	netrcs := slices.DeleteFunc(config.Netrcs(), func(path string) bool { return !f.m.MayExist(path) })
	if len(netrcs) == 0 {
		return nil
	}
	return []profileValues{{variables: variables{"$identity": netrcs}}}
}
