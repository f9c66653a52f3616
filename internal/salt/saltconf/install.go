// Package saltconf finds Salt on a machine and resolves its settings as the daemon does.
package saltconf

import (
	"cmp"
	"slices"

	"github.com/nodetrust/nodetrust/internal/machine"
)

// Role is a Salt daemon.
type Role string

// The daemons. A syndic has the minion's settings and keys, and a master beside it.
// The proxy minions of a machine share their settings and keys, and each has an id of its own.
const (
	Minion Role = "minion"
	Master Role = "master"
	Syndic Role = "syndic"
	Proxy  Role = "proxy"
)

// base is the role whose file names r uses.
func (r Role) base() string {
	if r == Syndic {
		return string(Minion)
	}
	return string(r)
}

// Install is one place where a Salt daemon is set up, with the defaults built into it.
type Install struct {
	Role Role
	// ConfigDir is the directory that the daemon is started with.
	ConfigDir string
	// Service is the name to restart it by.
	Service string
	// Active is false for what another layout has left behind.
	Active bool
	// Reason says why it is active or not. IsGuess means that the machine holds no proof of it.
	Reason  string
	IsGuess bool
	// IsFurther marks a master that runs beside the package's own, under another unit.
	IsFurther bool
	// InstallersChoice marks an unused place that Salt's Windows installer would make the active one.
	InstallersChoice bool
	// Unconfirmed, unless nil, says why the daemon may not use the keys of the directory that --config-dir names.
	// They can be examined, but not changed.
	Unconfirmed error
	// Account is the one that a Windows service runs as, unless that is LocalSystem.
	Account string

	started          *started // nil on Windows, and for what is not active
	isNamed          bool     // --config-dir has given ConfigDir
	hasOwnKeys       bool     // a named directory of a Windows disk, which holds keys though it is outside Salt's root
	proxyID          string   // the --proxyid that a proxy minion is started with
	builtinRoot      string   // "/" but on Windows
	builtinConfigDir string
	builtinPKIRoot   string
	builtinCacheRoot string
}

// explain records why the install is the active one.
func (i *Install) explain(reason string, isGuess bool) {
	if i.Reason, i.IsGuess = reason, isGuess; isGuess {
		i.Reason = "a guess: " + reason
	}
}

type installsKey struct {
	role      Role
	configDir string
}

// Installs returns the places where role is or would be set up, active ones first.
// The first is where the daemon will look even if Salt is not installed yet: Present
// tells. A configDir that is not empty stands for the daemon's -c and is the only answer.
func Installs(m *machine.Machine, role Role, configDir string) ([]Install, error) {
	return machine.Cached(m, installsKey{role, configDir}, func() ([]Install, error) {
		return findInstalls(m, role, configDir)
	})
}

func findInstalls(m *machine.Machine, role Role, configDir string) ([]Install, error) {
	if configDir != "" && m.IsWindows() {
		named, err := namedOnWindows(m, role, m.Abs(configDir))
		return named.namedAs(m.Abs(configDir)), err
	}
	find := unixInstalls
	if m.IsWindows() {
		find = windowsInstalls
	}
	installs, err := find(m, role)
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(installs, func(a, b Install) int { return cmp.Compare(rank(b.Active), rank(a.Active)) })
	if configDir == "" {
		for i := range installs {
			if i == 0 || installs[i].Active {
				err = cmp.Or(err, installs[i].followService(m))
			}
		}
		if err == nil && role == Master && !m.IsWindows() {
			var further []Install
			further, err = furtherMasters(m, installs)
			active := len(slices.DeleteFunc(slices.Clone(installs), func(i Install) bool { return !i.Active }))
			installs = slices.Insert(installs, active, further...)
		}
		return installs, err
	}
	named := installs[0]
	if role == Master {
		all, _ := Installs(m, role, "") // Whoever names the directory has answered for the settings.
		for _, install := range all {
			if install.IsFurther && m.SamePath(install.ConfigDir, m.Abs(configDir)) {
				named.Service = install.Service
			}
		}
	}
	for _, install := range installs {
		if m.SamePath(install.builtinConfigDir, m.Abs(configDir)) {
			named = install
			break
		}
	}
	installs = named.namedAs(m.Abs(configDir))
	return installs, installs[0].followService(m)
}

// namedAs makes the install the only answer for a --config-dir.
func (i Install) namedAs(configDir string) []Install {
	i.ConfigDir, i.Active, i.isNamed = configDir, true, true
	i.explain("--config-dir names "+configDir, false)
	return []Install{i}
}

func rank(b bool) int {
	if b {
		return 1
	}
	return 0
}

// DefaultPKIDir is where the keys are when no setting moves them.
func (i Install) DefaultPKIDir(m *machine.Machine) string {
	return m.Join(i.builtinPKIRoot, i.Role.base())
}

// Present reports whether the machine may have this daemon's settings or keys.
func (i Install) Present(m *machine.Machine) bool {
	return i.hasOwnKeys || i.started != nil && i.started.state.IsRunning || i.isConfigured(m) ||
		m.MayExist(i.DefaultPKIDir(m)) || i.Role == Minion && m.Exists(m.Join(i.ConfigDir, "minion_id"))
}

func (i Install) isConfigured(m *machine.Machine) bool {
	dropIns, err := m.Glob(m.Join(i.ConfigDir, i.Role.base()+".d", "*.conf"))
	return len(dropIns) > 0 || err != nil || m.MayExist(i.mainFile(m))
}
