package ownership

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/permission"
	"github.com/nodetrust/nodetrust/internal/salt/saltconf"
	"github.com/nodetrust/nodetrust/internal/salt/saltversion"
)

// Some directories of Salt's cache are not like the rest.
var (
	// foreignCaches are those of salt-ssh, which keeps the account that called it, and nodetrust's backups.
	foreignCaches = []string{"thin", "min", "salt-ssh", plan.BackupDir}
	// renamedIntoCaches hold files that Salt replaces by a rename, and so never has to write.
	renamedIntoCaches = []string{"minions", "grains", "pillar", "mine", "extmods"}
)

// keyDirs are the directories of a key store that a master files keys in.
var keyDirs = []string{"minions", "minions_pre", "minions_denied", "minions_rejected", "minions_autosign", "peers"}

// gpgFiles are what gpg 1 and 2 cannot decrypt without.
var gpgFiles = []string{"pubring.kbx", "pubring.gpg", "secring.gpg", "trustdb.gpg", "private-keys-v1.d"}

// salt fills the profile of a role, for each of its daemons and for each other account that uses their files.
func (f profileReader) salt(role saltconf.Role) ([]profileValues, error) {
	configs, err := saltconf.Active(f.m, role, "")
	var all []profileValues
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
		v := f.saltDaemon(c)
		all = append(all, f.valuesOf(c, v))
		if syndicUser != "" {
			all = append(all, f.syndic(c, v, syndicUser))
		}
		if role == saltconf.Master {
			f.addSaltMaster(v, c)
			all = append(all, f.publishers(c)...)
		}
	}
	return all, err
}

func (f profileReader) valuesOf(c *saltconf.Config, v variables) profileValues {
	return profileValues{variables: v, daemon: &daemon{
		service: c.Service, restart: c.RestartCommand(f.m), groups: f.groupIDs(c.Service, c.Groups()),
		reclaimed: f.reclaimedCaches(c, v["$cache_trees"]), packagesOwner: f.packagesOwner(c),
	}}
}

// packagesOwner knows that the Salt Project's .deb gives salt whatever it finds of a minion, such as a seeded key.
func (f profileReader) packagesOwner(c *saltconf.Config) string {
	isRootMinion := c.Role == saltconf.Minion && c.User == "root"
	if !isRootMinion || saltversion.DebianPackage(f.m) == "" && (!f.m.Exists("/opt/saltstack/salt") || f.hasRPMs()) {
		return ""
	}
	return "salt"
}

func (f profileReader) hasRPMs() bool { return f.m.Exists("/var/lib/rpm") }

// proxies fills the minion's profile for each proxy minion that has keys. Salt's packages install a proxy's settings
// with every minion, so those alone are no sign of one.
func (f profileReader) proxies() ([]profileValues, error) {
	configs, err := saltconf.ProxiesOnDisk(f.m, "")
	users := map[string][]string{}
	for _, c := range configs {
		if c.User != "root" && !slices.Contains(users[c.PKIDir], c.User) {
			users[c.PKIDir] = append(users[c.PKIDir], c.User)
		}
	}
	var all []profileValues
	for _, c := range configs {
		if !f.m.HasEntries(c.PKIDir) {
			continue
		}
		if path, found := c.Unloaded(); found {
			err = unloadedError{daemon: c.Service, path: path}
			continue
		}
		v := f.saltDaemon(c)
		// Proxies share a directory unless their settings say otherwise, and any of their accounts may own it.
		if len(v["$owners"]) > 0 {
			v["$owners"] = f.owners(users[c.PKIDir]...)
		}
		values := f.valuesOf(c, v)
		if c.ID == "" {
			values.daemon.service = saltconf.AllProxies
			values.daemon.restart = saltconf.Install{Service: saltconf.AllProxies}.RestartCommand(f.m)
		}
		all = append(all, values)
	}
	return all, err
}

func (f profileReader) gpgKeyDir(c *saltconf.Config) string {
	return f.m.Abs(cmp.Or(c.Text("gpg_keydir", ""), f.m.Join(c.ConfigDir, "gpgkeys")))
}

func (f profileReader) saltDaemon(c *saltconf.Config) variables {
	v := variables{
		"$pki_dir":    {c.PKIDir},
		"$service":    f.service("salt-"+string(c.Role), c.User),
		"$settings":   append([]string{f.m.Join(c.ConfigDir, string(c.Role)+".d")}, c.Files...),
		"$work_paths": f.saltWorkPaths(c),
	}
	f.addSaltSecrets(v, c)
	// An unknown account may be any number.
	// With permissive_pki_access, Salt leaves alone what any owner shares with one of its groups.
	if len(v["$service"]) > 0 && !c.Flag("permissive_pki_access", false) {
		v["$owners"] = f.owners(c.User)
	}
	if c.User == "root" || f.m.IsWindows() || len(v["$service"]) == 0 {
		return v
	}
	v["$writer"], v["$work_owners"], v["$log_dir"] = v["$service"], v["$owners"], f.saltLogDir(c)
	f.addCacheTrees(v, c)
	f.addMinionsStart(v, c)
	gpgKeyDir := f.gpgKeyDir(c)
	if (c.Role == saltconf.Master || c.Text("gpg_keydir", "") != "") && f.m.HasEntries(gpgKeyDir) {
		v["$gpg_keydir"], v["$gpg_files"] = []string{gpgKeyDir}, f.joinEach(gpgKeyDir, gpgFiles)
	}
	return v
}

func (f profileReader) joinEach(dir string, names []string) []string {
	return lists.Map(names, func(name string) string { return f.m.Join(dir, name) })
}

func (f profileReader) socketDir(c *saltconf.Config) string {
	return c.Path(f.m, "sock_dir", c.DefaultSocketDir())
}

// clientKey is the file by which an account proves to the master beside it who it is.
func (f profileReader) clientKey(c *saltconf.Config, user string) string {
	return f.m.Join(c.CacheDir, "."+user+"_key")
}

// logFile is empty for a daemon that logs to syslog or to a device.
func (f profileReader) logFile(c *saltconf.Config) string {
	path := c.Path(f.m, "log_file", c.DefaultLogFile())
	if info, _ := f.m.Stat(path); info.Kind == machine.Special || strings.Contains(c.Text("log_file", ""), "://") {
		return ""
	}
	return path
}

// saltWorkPaths returns the places that the daemon writes to: its cache, sockets and log.
func (f profileReader) saltWorkPaths(c *saltconf.Config) []string {
	if f.m.IsWindows() {
		return []string{c.CacheDir}
	}
	return slices.DeleteFunc([]string{c.CacheDir, f.socketDir(c), f.logFile(c)},
		func(path string) bool { return path == "" })
}

// saltLogDir returns the directory of the log if the daemon's account must make files there. A daemon that
// is started as root makes its log before it gives that up. A directory that others share is never handed out.
func (f profileReader) saltLogDir(c *saltconf.Config) []string {
	log := f.logFile(c)
	if log == "" || !strings.Contains(f.m.Base(f.m.Dir(log)), "salt") {
		return nil
	}
	unit, err := f.m.Unit(c.Service)
	recordError(f.findings, c.Service, err)
	startsAsUser := !c.IsStartedAsRoot() && unit.Setting("LogsDirectory").Value == ""
	if startsAsUser && !f.m.MayExist(log) || c.Flag("log_rotate_max_bytes", false) {
		return []string{f.m.Dir(log)}
	}
	return nil
}

// addMinionsStart adds what a minion that is not root cannot start, or sign in, without.
func (f profileReader) addMinionsStart(v variables, c *saltconf.Config) {
	if c.Role == saltconf.Master {
		return
	}
	v["$above_pki_dir"] = slices.Collect(pathAndParents(f.m, f.m.Dir(c.PKIDir)))
	if c.Role != saltconf.Minion || c.IsStartedAsRoot() {
		return
	}
	// Salt gets over a pid file that it cannot write, but not over the claim that it writes beside it.
	pidFile := c.Path(f.m, "pidfile", c.DefaultPIDFile())
	dir := f.m.Dir(pidFile)
	claim := f.m.Join(dir, "process_responsibility_"+f.m.Base(pidFile))
	unit, _ := f.m.Unit(c.Service) // saltLogDir reports a failure.
	switch {
	case f.m.MayExist(claim):
		v["$pid_files"] = []string{claim}
	case unit.Setting("RuntimeDirectory").Value != "":
	case strings.Contains(f.m.Base(dir), "salt"):
		v["$pid_dir"] = []string{dir}
	default:
		f.checkSharedPIDDir(c, dir)
	}
}

// checkSharedPIDDir is for a directory such as /run, which is never handed out.
func (f profileReader) checkSharedPIDDir(c *saltconf.Config, dir string) {
	account, accountErr := permission.Lookup(f.m, c.User)
	trail, err := f.m.Trace(dir)
	if run, _ := c.Running(f.m); accountErr != nil || err != nil || run.IsRunning || f.m.IsMounted() {
		return
	}
	if obstacles, _ := account.At(f.m, trail.Place, permission.Write|permission.Search); len(obstacles) > 0 {
		f.findings.Add(finding.OwnershipUnwritable, dir,
			fmt.Sprintf("%s is started as %s, which cannot write its pid file in %s, so it exits",
				c.Service, c.User, dir),
			finding.NeedsPerson.Remedy(
				finding.Do("set pidfile to a path that the account can write, such as "+
					f.m.Join(c.CacheDir, "minion.pid")),
				finding.Do("start it").By(c.RestartCommand(f.m))))
	}
}

// addCacheTrees lists the directories of the cache. The files beside them include root's own key to the master.
func (f profileReader) addCacheTrees(v variables, c *saltconf.Config) {
	entries, err := f.m.ReadDir(c.CacheDir)
	recordUnlessGone(f.findings, c.CacheDir, err)
	for _, entry := range entries {
		// The job cache is often a link to a larger volume.
		isTree := entry.Kind == machine.Directory || entry.Kind == machine.Link && entry.Name == "jobs"
		// A syndic shares the master's cache, and takes proc for its own account at every start.
		isSyndics := entry.Name == "proc" && c.Settings.Get("syndic_master").IsTrue()
		if !isTree || isSyndics || slices.Contains(foreignCaches, entry.Name) {
			continue
		}
		path := f.m.Join(c.CacheDir, entry.Name)
		v["$cache_trees"] = append(v["$cache_trees"], path)
		if !slices.Contains(renamedIntoCaches, entry.Name) {
			v["$rewritten_trees"] = append(v["$rewritten_trees"], path)
		}
	}
}

// reclaimedCaches returns the trees below which Salt's verify_env sets the owners, if the daemon is started as root.
// That helps only a mounted disk, whose daemon has yet to start.
func (f profileReader) reclaimedCaches(c *saltconf.Config, trees []string) []string {
	if !f.m.IsMounted() || !c.IsStartedAsRoot() || !c.Flag("verify_env", true) ||
		c.Flag("permissive_pki_access", false) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(trees), func(tree string) bool {
		return strings.Contains(f.m.Base(tree), "jobs")
	})
}

func (f profileReader) addSaltMaster(v variables, c *saltconf.Config) {
	v["$key_store"], v["$cache_dir"] = []string{c.KeyStore}, []string{c.CacheDir}
	v["$key_dirs"] = append(f.joinEach(c.KeyStore, keyDirs), c.PKIDir, c.KeyStore)
	v["$own_client_key"] = []string{f.clientKey(c, c.User)}
	if c.IsCluster() {
		v["$cluster_secret"] = []string{f.m.Join(c.KeyStore, ".aes")}
	}
	if f.m.IsWindows() {
		return
	}
	if len(v["$writer"]) > 0 {
		v["$minion_drop_ins"] = f.minionDropIns(c, c.User)
	}
	for _, setting := range []string{"autosign_file", "autoreject_file"} {
		if c.Flag(setting, false) {
			v["$key_lists"] = append(v["$key_lists"], c.Path(f.m, setting, ""))
		}
	}
	if c.Flag("autosign_grains_dir", false) {
		dir := c.Path(f.m, "autosign_grains_dir", "")
		lists, err := f.m.Glob(f.m.Join(dir, "*"))
		recordError(f.findings, dir, err)
		v["$key_lists"] = append(v["$key_lists"], slices.DeleteFunc(lists, f.m.IsDir)...)
	}
	v["$unshared_key_lists"] = slices.DeleteFunc(slices.Clone(v["$key_lists"]),
		func(path string) bool { return f.mayShareKeyList(c, path) })
}

// mayShareKeyList reports whether Salt obeys a list of minions that its group can write.
// A master that runs as root must be in that group, and its own does not count.
func (f profileReader) mayShareKeyList(c *saltconf.Config, path string) bool {
	master, err := permission.Lookup(f.m, c.User)
	info, _ := f.m.Stat(path)
	return c.Flag("permissive_pki_access", false) &&
		(err != nil || master.UID != 0 || master.In(info.GID) && info.GID != master.GID)
}

// minionDropIns returns the pattern of the files that a master loads as if it were a minion.
// It does not see them, and so does without, if it cannot list their directory.
func (f profileReader) minionDropIns(c *saltconf.Config, user string) []string {
	if c.Flag("default_include", false) {
		return nil
	}
	dir := f.m.Join(c.ConfigDir, "minion.d")
	account, err := permission.Lookup(f.m, user)
	if err != nil {
		return nil // the daemon's own rules report an unknown account
	}
	obstacles, err := account.Obstacles(f.m, dir)
	recordUnlessGone(f.findings, dir, err)
	if err != nil || len(obstacles) > 0 {
		return nil
	}
	return []string{f.m.Join(dir, "*.conf")}
}

// publishers returns the values for each account that publisher_acl lets run the salt command as itself.
// A key that names no account is a pattern or is stale, and with sudo_acl the users come through sudo.
func (f profileReader) publishers(c *saltconf.Config) []profileValues {
	if f.m.IsWindows() || c.Flag("sudo_acl", false) {
		return nil
	}
	var all []profileValues
	for _, key := range c.Settings.Get("publisher_acl").Keys {
		name := key.String()
		user, err := f.m.User(name)
		if recordUnlessGone(f.findings, name, err); err != nil || user.UID == 0 || name == c.User {
			continue
		}
		downToCache := slices.Collect(pathAndParents(f.m, c.CacheDir))
		v := variables{
			"$publisher":             f.service("the salt command", name),
			"$cache_dir_and_parents": downToCache[:len(downToCache)-1],
			"$publisher_key":         {f.clientKey(c, name)},
			"$publisher_dirs":        {f.m.Join(c.CacheDir, "jobs"), f.socketDir(c)},
		}
		if c.Text("ipc_mode", "ipc") != "tcp" {
			v["$event_socket"] = []string{f.m.Join(f.socketDir(c), "master_event_pub.ipc")}
		}
		all = append(all, profileValues{variables: v, publisher: name})
	}
	return all
}

// syndicUser returns the account of a syndic that shares a minion's keys, or "" if there is none.
// The syndic hands the keys' directory to it at every start.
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
		syndics, err := saltconf.Active(f.m, saltconf.Syndic, "")
		if err != nil {
			return "", err
		} else if len(syndics) > 0 && syndics[0].IsUserStarted {
			return syndics[0].User, nil
		}
		user := master.User
		if version, _ := saltversion.Choose(f.m, ""); syndicTakesMinionsUser(version.Version) {
			user = c.User
		}
		return c.Text("syndic_user", master.Text("syndic_user", user)), nil
	}
	return "", err
}

// syndicTakesMinionsUser reports whether syndic_user defaults to the minion's account, and not the master's.
func syndicTakesMinionsUser(version saltversion.Version) bool {
	return !version.AtLeast(3006, 10) || version.Major == 3007 && !version.AtLeast(3007, 2)
}

// syndic returns the values for a syndic, and widens the minion's to let either own the keys that they share.
// A repair prefers the account that is not root, since root reads them anyway.
func (f profileReader) syndic(c *saltconf.Config, minion variables, user string) profileValues {
	v := variables{"$pki_dir": {c.PKIDir}, "$service": f.service("salt-syndic", user)}
	switch {
	case len(v["$service"]) == 0:
		minion["$owners"] = nil // an unknown account may be any number
	case len(minion["$owners"]) == 0:
	case c.User == "root":
		minion["$owners"] = f.owners(user)
	default:
		minion["$owners"] = f.owners(c.User, user)
	}
	if !f.m.IsWindows() {
		v["$settings"] = f.minionDropIns(c, user)
	}
	syndic := c.Install
	syndic.Service = "salt-syndic"
	return profileValues{variables: v, daemon: &daemon{service: syndic.Service, restart: syndic.RestartCommand(f.m)}}
}
