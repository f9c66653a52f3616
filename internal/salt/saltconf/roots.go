package saltconf

import (
	"cmp"
	"fmt"
	"regexp"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt/saltversion"
)

func windowsService(role Role) string { return "salt-" + string(role) }

// windowsInstall is the daemon whose root holds the directory conf.
func windowsInstall(m *machine.Machine, role Role, conf string) Install {
	install := Install{Role: role, ConfigDir: conf, Service: windowsService(role)}
	install.rootAbove(m, conf)
	return install
}

// rootAbove gives the install the defaults of a Salt whose root holds the directory conf.
func (i *Install) rootAbove(m *machine.Machine, conf string) {
	i.builtinRoot, i.builtinConfigDir = m.Dir(conf), conf
	i.builtinPKIRoot, i.builtinCacheRoot = m.Join(conf, "pki"), m.Join(i.builtinRoot, `var\cache\salt`)
}

// windowsInstalls returns Salt's root on Windows, and the usual ones that it does not use.
func windowsInstalls(m *machine.Machine, role Role) ([]Install, error) {
	legacy, modern := m.Expand(`%SystemDrive%\salt`), m.Expand(`%ProgramData%\Salt Project\Salt`)
	key := saltversion.RegistryKey(m)
	recorded, _, err := m.RegistryText(key, "root_dir")
	service, serviceErr := m.WindowsService(windowsService(role))
	if err := cmp.Or(err, serviceErr, m.EnvironmentErr()); err != nil {
		return nil, err
	}
	root, reason := usualRoot(m, legacy, modern)
	if recorded != "" {
		root = m.Abs(m.ExpandWith(service.Variables, recorded))
		reason = `the registry's root_dir (HKLM\` + key + ") is " + root
		if err := checkExpanded(m, reason); err != nil {
			return nil, err
		}
	}
	active := windowsInstall(m, role, m.Join(root, "conf"))
	active.Active, active.Account = true, service.Account
	active.explain(reason+remarkOn(m, service), m.RegistryAccess() == machine.RegistryUnread)
	installs := []Install{active}
	for _, other := range []string{legacy, modern} {
		if !m.SamePath(other, root) {
			install := windowsInstall(m, role, m.Join(other, "conf"))
			install.Reason = "unused: Salt's root is " + root
			// A bare C:\salt\conf counts for Salt, but not for its installer, which records its own choice.
			install.InstallersChoice = other == modern && m.SamePath(root, legacy) && recorded == "" &&
				!m.Exists(m.Join(legacy, `conf\minion`)) && !m.Exists(m.Join(legacy, `bin\python.exe`))
			installs = append(installs, install)
		}
		installs = append(installs, setAside(m, role, other)...)
	}
	if !m.SamePath(root, legacy) && !m.SamePath(root, modern) {
		installs = append(installs, setAside(m, role, root)...)
	}
	return installs, nil
}

// setAside returns each conf that the installer renamed, keys and all, because the wrong account owned it.
func setAside(m *machine.Machine, role Role, root string) []Install {
	var installs []Install
	renamed, _ := m.Glob(m.Join(root, "conf.insecure*"))
	for _, conf := range renamed {
		install := windowsInstall(m, role, m.Join(root, "conf"))
		install.Reason = "unused: the installer set it aside, as the wrong account owned it"
		install.ConfigDir, install.builtinPKIRoot = conf, m.Join(conf, "pki")
		installs = append(installs, install)
	}
	return installs
}

// usualRoot is Salt's root where the registry names none.
func usualRoot(m *machine.Machine, legacy, modern string) (root, reason string) {
	registry := "the registry names no root"
	if m.RegistryAccess() == machine.RegistryUnread {
		registry = "the disk has no registry files"
		// An installer that makes this file records the root, which then beats C:\salt.
		if settings := m.Join(modern, `conf\minion`); m.Exists(settings) {
			return modern, registry + ", and the installer has made " + settings
		}
	}
	if conf := m.Join(legacy, "conf"); m.IsDir(conf) {
		return legacy, registry + ", and " + conf + " exists"
	}
	return modern, registry + ", and there is no " + m.Join(legacy, "conf")
}

// remarkOn adds to a reason what is unusual about the service.
func remarkOn(m *machine.Machine, service machine.WindowsService) string {
	switch {
	case m.LacksSystemHive():
		return "; the disk has no SYSTEM hive, so the service is assumed to be as the installer set it up"
	case service.Start == machine.NeverStarts:
		return "; its service is disabled"
	case service.Start == machine.StartsOnDemand:
		return "; its service is started only by hand"
	}
	return ""
}

// checkExpanded fails if a statement about a disk's path still holds a variable. Windows may set
// it in a way that the disk does not record.
func checkExpanded(m *machine.Machine, statement string) error {
	if !m.IsMounted() || !m.IsWindows() {
		return nil
	}
	if variable := regexp.MustCompile(`%[^%\\]+%`).FindString(statement); variable != "" {
		return fmt.Errorf("%s, but the disk's registry does not set %s. Name the directory with --pki-dir",
			statement, variable)
	}
	return nil
}

// namedOnWindows is the install that --config-dir names. Salt's -c leaves the keys under its root, but
// whoever names a directory of a disk that has keys of its own means those.
func namedOnWindows(m *machine.Machine, role Role, dir string) (Install, error) {
	installs, err := Installs(m, role, "")
	switch {
	case err != nil && m.IsMounted():
		named := windowsInstall(m, role, dir)
		named.Unconfirmed = err
		return named, nil
	case err != nil:
		return Install{}, err
	}
	named := installs[0]
	named.hasOwnKeys = m.IsMounted() && !m.SamePath(dir, named.ConfigDir) &&
		!m.SamePath(dir, named.builtinConfigDir) && m.IsDir(m.Join(dir, "pki", role.base()))
	return named, nil
}

// takeOwnKeys moves the defaults to the named directory, unless its settings say where the keys are.
func (c *Config) takeOwnKeys(m *machine.Machine) {
	if !c.hasOwnKeys || c.Text("root_dir", "") != "" || c.Text("pki_dir", "") != "" {
		return
	}
	if m.RegistryAccess() != machine.RegistryUnread {
		c.Unconfirmed = fmt.Errorf("according to the disk's registry, Salt's root is %s, so even with -c %s it reads "+
			"the keys in %s. To change keys, leave out --config-dir, or name their directory with --pki-dir",
			c.builtinRoot, c.ConfigDir, c.DefaultPKIDir(m))
	}
	c.rootAbove(m, c.ConfigDir)
}
