package ownership

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/puppet/hiera"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
)

// puppet fills the two Puppet profiles, of which one fits at most.
func (f profileReader) puppet(enterprise bool) ([]profileValues, error) {
	installs := puppetconf.Installs(f.m, "")
	if len(installs) == 0 || !f.asked && (installs[0].IsEnterprise && installs[0].HasServer) != enterprise {
		return nil, nil
	}
	install := installs[0]
	if enterprise {
		install.IsEnterprise, install.HasServer = true, true
	}
	agent, err := loadValidSettings(f.m, install, puppetconf.Agent)
	if err != nil {
		return nil, err
	}
	values := profileValues{namedBy: map[string]string{}, variables: variables{"$owners": f.owners(agent.Get("user"))}}
	agentUser, agentGroups := agent.AgentAccount()
	compiler := agent
	if install.HasServer {
		if compiler, err = loadValidSettings(f.m, install, puppetconf.Server); err != nil {
			return nil, err
		}
		if err := f.addServer(values.variables, compiler, agent); err != nil {
			return nil, err
		}
		f.addCA(values.variables, compiler)
		service := compiler.ServiceName()
		values.daemon = f.puppetDaemon(service, compiler.ServerGroups())
	}
	f.addSSLDir(values.variables, compiler)
	f.addEyamlKeys(values, compiler)
	if keys := values.variables["$eyaml_private_keys"]; len(keys) > 0 && install.HasServer &&
		len(values.variables["$server"]) == 0 &&
		!f.hasAccounts() {
		// This is the fault that the profile is for, so a note will not do.
		f.findings.CouldNotCheck(keys[0],
			fmt.Errorf("the disk has no passwd file to say whether Puppet Server can read %s", keys[0]))
	}
	own := profileValues{variables: variables{"$owners": values.variables["$owners"]}}
	f.addSSLDir(own.variables, agent)
	isShared := agent.Get("ssldir") == compiler.Get("ssldir")
	if agentUser != "" {
		own.daemon = f.puppetDaemon(agent.AgentDaemon().Name, agentGroups)
		f.addAgentAccount(own.variables, agentUser, install.HasServer && isShared)
		if isShared {
			values.variables["$owners"] = own.variables["$owners"]
		}
	} else if isShared {
		return append(f.keyReaders(install), values), nil
	}
	return append(f.keyReaders(install), values, own), nil
}

// keyReaders requires that each other service with a key from Puppet's CA can read it, and the files that go with it.
func (f profileReader) keyReaders(install puppetconf.Install) (all []profileValues) {
	if !f.hasAccounts() {
		return nil
	}
	for _, reader := range install.KeyReaders(f.m) {
		if reader.Err != nil {
			f.findings.CouldNotCheck(reader.Service, reader.Err)
			continue
		}
		v, namedBy := variables{"$server": f.service(reader.Name, reader.User)}, map[string]string{}
		for _, use := range reader.Uses {
			public := slices.DeleteFunc(append(use.Others, use.Cert), func(path string) bool { return path == "" })
			v["$server_key"] = append(v["$server_key"], use.Key)
			v["$server_inputs"] = append(v["$server_inputs"], public...)
			if use.NamedBy != "" && f.isWritableByOthers(use.NamedBy) {
				for _, path := range append(public, use.Key) {
					namedBy[path] = use.NamedBy
				}
			}
		}
		all = append(all,
			profileValues{variables: v, namedBy: namedBy, daemon: f.puppetDaemon(reader.Service, reader.Groups)})
	}
	return all
}

func (f profileReader) puppetDaemon(service string, groups []string) *daemon {
	return &daemon{
		service: service, restart: f.m.Shell().Call("systemctl", "restart", service),
		groups: f.groupIDs(service, groups),
	}
}

// addAgentAccount lets an agent that is not root own its files, and requires that it can read them.
// A repair gives them to the first of the owners.
func (f profileReader) addAgentAccount(v variables, user string, servesToo bool) {
	v["$server"] = f.service("the Puppet agent", user)
	switch {
	case len(v["$server"]) == 0 || len(v["$owners"]) == 0:
		v["$owners"] = nil // an unknown account may be any number
	case servesToo:
		v["$owners"] = f.owners(append(slices.Clip(v["$owners"]), user)...)
	default:
		v["$owners"] = f.owners(append([]string{user}, v["$owners"]...)...)
	}
}

// loadValidSettings returns Puppet's settings only if nothing in them is a guess.
func loadValidSettings(
	m *machine.Machine,
	install puppetconf.Install,
	section puppetconf.Section,
) (*puppetconf.Config, error) {
	if install.Unseen != nil {
		return nil, install.Unseen
	}
	config, err := puppetconf.Load(m, install, section, nil)
	if err == nil && !config.IsSound() {
		return nil, unloadedPuppet(config)
	}
	return config, err
}

func (f profileReader) addServer(v variables, server, agent *puppetconf.Config) error {
	user, _, err := server.ServiceAccount()
	if err != nil {
		return err
	}
	v["$server"] = f.service("Puppet Server", user)
	v["$owners"] = f.owners(user, agent.Get("user"))
	if len(v["$server"]) == 0 && f.hasAccounts() {
		v["$owners"] = nil // an unknown account may be any number
	} else if _, err := f.m.User("pe-puppet"); err == nil {
		// `puppetserver ca setup` gives its files to this account wherever it exists.
		v["$owners"] = f.owners(user, agent.Get("user"), "pe-puppet")
	}
	// Where the agent has run, the keys were lost, as with a volume that is not mounted, and must not be made anew.
	hasRun := f.m.HasEntries(f.m.Join(agent.Get("client_datadir"), "catalog"))
	if server.IssuesItsOwnCertificate() && !hasRun {
		dirs := []string{"ssldir", "certdir", "privatekeydir", "publickeydir", "cadir"}
		v["$first_written"] = lists.Map(dirs, server.Get)
	}
	v["$root"], v["$root_group"] = f.owners(), f.rootGroup()
	v["$hiera_config"] = settingPaths(server, "hiera_config")
	v["$ca_dir"], v["$ca_keys"] = settingPaths(server, "cadir"), settingPaths(server, "cakey", "rootkey")
	v["$ca_keys"] = append(v["$ca_keys"], f.m.Join(server.Get("cadir"), "old_*_key.pem"))
	v["$server_inputs"] = append(settingPaths(server, "hiera_config", "codedir"), server.File,
		f.m.Join(server.ServerDir(), "conf.d"))
	v["$server_inputs"] = append(v["$server_inputs"], f.defaultEnvironment(server)...)
	return nil
}

// defaultEnvironment lists what the server reads for every catalog of the environment that agents ask for first.
func (f profileReader) defaultEnvironment(server *puppetconf.Config) []string {
	for parent := range strings.SplitSeq(server.Get("environmentpath"), ":") {
		if dir := f.m.Join(parent, server.Get("environment")); f.m.IsAbs(parent) && f.m.MayExist(dir) {
			return []string{dir, f.m.Join(dir, "environment.conf"), f.m.Join(dir, "manifests")}
		}
	}
	return nil
}

// addCA lists what the server writes as a CA. A compiler may keep the files of a CA that it no longer runs.
func (f profileReader) addCA(v variables, c *puppetconf.Config) {
	if f.m.IsWindows() || !f.m.MayExist(c.Get("cakey")) {
		return
	}
	isDisabled, err := c.IsCADisabled(f.m)
	if recordUnlessGone(f.findings, c.ServerDir(), err); isDisabled {
		return
	}
	v["$ca_written"] = lists.Map([]string{"cadir", "signeddir", "csrdir"}, c.Get)
	v["$ca_replaced"], v["$crl_copy"] = lists.Map([]string{"serial", "cacrl"}, c.Get), []string{c.Get("hostcrl")}
	if autosign := c.AutosignFile(); autosign != "" {
		v["$server_inputs"] = append(v["$server_inputs"], autosign)
	}
	// Puppet Server 7 appends to its inventory, and 8 replaces it. An unknown version must be able to do both.
	major, isKnown := c.MajorVersion()
	if !isKnown || major < 8 {
		v["$ca_written"] = append(v["$ca_written"], c.Get("cert_inventory"))
	}
	if !isKnown || major >= 8 {
		v["$ca_replaced"] = append(v["$ca_replaced"], c.Get("cert_inventory"))
	}
	// Settings that the server cannot load are for the audit to report.
	if infra, _ := c.ServerSettings(f.m).Get(puppetconf.CASection, "enable-infra-crl"); infra.Text == "true" {
		v["$ca_replaced"] = append(v["$ca_replaced"],
			f.joinEach(c.Get("cadir"), []string{"infra_crl.pem", "infra_serials"})...)
	}
	// A directory that is not Puppet's own is never handed to it.
	if dir := f.m.Dir(c.Get("hostcrl")); f.m.Within(c.Get("ssldir"), dir) {
		v["$crl_copy_dir"] = []string{dir}
	}
}

// settingPaths leaves out a setting for which puppet.conf gives a mode of its own, which Puppet enforces.
func settingPaths(c *puppetconf.Config, settings ...string) []string {
	var found []string
	for _, setting := range settings {
		if path := c.Get(setting); path != "" && c.Metadata(setting).Mode == "" {
			found = append(found, path)
		}
	}
	return found
}

func (f profileReader) addSSLDir(v variables, c *puppetconf.Config) {
	v["$ssl_dirs"] = settingPaths(c, "ssldir", "certdir", "publickeydir", "requestdir", "privatekeydir", "privatedir")
	v["$ssl_public_files"] = settingPaths(c, "hostcert", "localcacert", "hostcrl")
	v["$ssl_secrets"] = settingPaths(c, "hostprivkey", "passfile")
	if c.Metadata("hostprivkey").Mode != "" {
		f.findings.Add(finding.OwnershipSkipped, c.Get("hostprivkey"),
			"puppet.conf sets this key's mode itself, so it is not checked", nil)
		return
	}
	keys := f.m.Join(c.Get("privatekeydir"), "*.pem")
	v["$other_private_keys"] = []string{keys}
	if c.Get("certname") == "" {
		// On a disk that records no host name, any of them may be the host's.
		v["$ssl_secrets"] = append(v["$ssl_secrets"], keys)
	}
}

// addEyamlKeys reads the global hiera.yaml and that of each environment.
func (f profileReader) addEyamlKeys(values profileValues, c *puppetconf.Config) {
	for _, level := range hiera.EyamlLevels(f.m, c, f.findings) {
		add := func(variable string, key hiera.Key) {
			for _, path := range f.keyFiles(c, key) {
				if !slices.Contains(values.variables[variable], path) {
					values.variables[variable] = append(values.variables[variable], path)
					values.namedBy[path] = f.untrustedSource(c, level.Config, path)
				}
			}
		}
		add("$eyaml_private_keys", level.Private)
		add("$eyaml_public_keys", level.Public)
	}
}

func (f profileReader) keyFiles(c *puppetconf.Config, key hiera.Key) []string {
	if key == (hiera.Key{}) {
		return nil
	}
	if !key.Varies() && c.HasServer {
		return []string{key.Pattern}
	}
	matches, err := f.m.Glob(key.Pattern)
	recordError(f.findings, key.Pattern, err)
	if len(matches) == 0 && c.HasServer {
		return []string{key.Pattern}
	}
	return matches
}

// untrustedSource returns config if it could be a way for the service account to be given any file on the machine.
func (f profileReader) untrustedSource(c *puppetconf.Config, config, key string) string {
	homes := []string{
		c.ConfDir,
		c.Get("codedir"),
		"/etc/puppetlabs",
		"/etc/eyaml",
		"/var/lib/puppet",
		"/opt/puppetlabs/server/data",
	}
	isAtHome := slices.ContainsFunc(homes, func(home string) bool { return f.m.Within(home, key) })
	if f.m.IsWindows() || isAtHome || !f.isWritableByOthers(config) {
		return ""
	}
	return config
}

// isWritableByOthers reports whether an account other than root can change or replace a file.
func (f profileReader) isWritableByOthers(path string) bool {
	trail, _ := f.m.Trace(path)
	return slices.ContainsFunc(append(trail.Searched, trail.Place), func(step machine.Place) bool {
		const sticky = 0o1000
		shared := step.Info.Mode&0o002 != 0 || step.Info.Mode&0o020 != 0 && step.Info.GID != 0
		return step.Info.UID != 0 && !step.Info.IsCallers() || shared && step.Info.Mode&sticky == 0
	})
}

// unloadedPuppet names the file that has the mistake, which may be one of Puppet Server's.
func unloadedPuppet(config *puppetconf.Config) unloadedError {
	return unloadedError{daemon: "Puppet", path: config.Findings.With(finding.PuppetConfigInvalid)[0].Subject}
}
