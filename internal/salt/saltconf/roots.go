package saltconf

import (
	"fmt"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/saltversion"
)

const softwareHive = `%SystemRoot%\System32\config\SOFTWARE`

// windowsInstalls returns Salt's root on Windows, and the usual ones that it does not use.
func windowsInstalls(m *machine.Machine, role Role) ([]Install, error) {
	legacy, modern := m.Expand(`%SystemDrive%\salt`), m.Expand(`%ProgramData%\Salt Project\Salt`)
	root, reason, err := windowsRoot(m, legacy, modern)
	if err != nil {
		return nil, err
	}
	at := func(root string, active bool, reason string) Install {
		conf := m.Join(root, "conf")
		return Install{
			Role: role, ConfigDir: conf, Service: "salt-" + string(role), Active: active, Reason: reason,
			builtinRoot: root, builtinConfigDir: conf, builtinPKIRoot: m.Join(conf,
				"pki"), builtinCacheRoot: m.Join(root, `var\cache\salt`),
		}
	}
	installs := []Install{at(root, true, reason)}
	isGuess := m.RegistryAccess() == machine.RegistryUnread
	installs[0].explain(reason, isGuess)
	if hive := m.Expand(softwareHive); isGuess && m.MayExist(hive) {
		installs[0].Unconfirmed = fmt.Errorf("the registry (%s) records Salt's root, "+
			"but it is not read on a mounted disk, so %s is only a guess; "+
			"name the directory with --pki-dir, or run nodetrust on that machine", hive, root)
	}
	for _, other := range []string{legacy, modern} {
		if !m.SamePath(other, root) {
			install := at(other, false, "unused: Salt's root is "+root)
			// A bare C:\salt\conf counts for Salt, but not for its installer, which records its own choice.
			install.InstallersChoice = other == modern && m.SamePath(root, legacy) && !isRecorded(m) &&
				!m.Exists(m.Join(legacy, `conf\minion`)) && !m.Exists(m.Join(legacy, `bin\python.exe`))
			installs = append(installs, install)
		}
		// The installer renames a conf that the wrong account owns, keys and all.
		renamed, _ := m.Glob(m.Join(other, "conf.insecure*"))
		for _, conf := range renamed {
			install := at(other, false, "unused: the installer set it aside, as the wrong account owned it")
			install.ConfigDir, install.builtinPKIRoot = conf, m.Join(conf, "pki")
			installs = append(installs, install)
		}
	}
	return installs, nil
}

func isRecorded(m *machine.Machine) bool {
	root, _, _ := m.RegistryText(saltversion.RegistryKey, "root_dir") // windowsRoot has reported any failure
	return root != ""
}

func windowsRoot(m *machine.Machine, legacy, modern string) (root, reason string, err error) {
	recorded, _, err := m.RegistryText(saltversion.RegistryKey, "root_dir")
	if recorded != "" || err != nil {
		root = m.Abs(m.Expand(recorded))
		return root, `the registry's root_dir (HKLM\` + saltversion.RegistryKey + ") is " + root, err
	}
	registry := "the registry names no root"
	if m.RegistryAccess() == machine.RegistryUnread {
		registry = "the registry of a mounted disk is not read"
		// An installer that makes this file records the root, which then beats C:\salt.
		if settings := m.Join(modern, `conf\minion`); m.Exists(settings) {
			return modern, registry + ", and the installer has made " + settings, nil
		}
	}
	if conf := m.Join(legacy, "conf"); m.IsDir(conf) {
		return legacy, registry + ", and " + conf + " exists", nil
	}
	return modern, registry + ", and there is no " + m.Join(legacy, "conf"), nil
}
