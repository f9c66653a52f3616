// Package machine is the one seam between nodetrust and the machine it examines:
// its files, accounts, registry, vault, environment and clock.
//
// A Machine is the running system, or a disk mounted at a directory. Every path
// given to it or returned by it, in errors too, is as that machine sees it, and
// no link leads out of the disk. The files named _unix.go and _windows.go hold
// system calls and no decisions.
package machine

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine/parallel"
	"github.com/nodetrust/nodetrust/internal/machine/windows/sddl"
)

// Machine is the system under examination. Tests replace its exported fields.
type Machine struct {
	// OS decides the rules for paths; its methods are the Machine's.
	OS
	// Registry and Vault are nil unless this is a running Windows. RegistryValues also reads a disk's hives.
	Registry Registry
	Vault    Vault
	// Security is nil unless nodetrust runs on Windows.
	Security Security
	// Getenv reads the caller's environment. It applies to a mounted disk too, where DiskVariable has no value.
	Getenv func(name string) string
	Now    func() time.Time
	// Processes is nil on a mounted disk, where nothing runs, and on Windows, which has WindowsServiceRun.
	Processes ProcessTable
	// SystemLog is nil on a mounted disk.
	SystemLog SystemLog
	// UnitHasFailed asks systemd. It is nil on a mounted disk, and where no socket may be opened.
	UnitHasFailed func(service string) bool
	// Sockets is nil but on a running Linux.
	Sockets SocketTable
	// Caller is the account that nodetrust runs as.
	Caller func() (Account, error)
	// Invoker is nil unless nodetrust runs as LocalSystem for an administrator.
	Invoker *Invoker
	// Progress, unless nil, hears how far a long job has come. Use Report to call it.
	Progress func(what string, done int)

	root      string // where the disk is mounted; empty for the running system
	namedOS   bool
	accounts  *accounts
	hives     *diskRegistry // nil but on a mounted Windows disk that has hive files
	settings  *sync.Map     // nil without WithSettingsCache
	unmounted []Unmounted
	// tempFiles holds the half-written files of each directory that was swept. It is nil without ForManyWrites.
	tempFiles *parallel.Memo[string, []string]
	// dirs holds the directories that were met on the way along paths. It is nil without RememberingDirs.
	dirs map[lookup]Place
	// unflushed holds the directories whose names have changed. It is nil without FlushingLater.
	unflushed *sync.Map
}

// Account is the account that a process runs as.
type Account struct {
	// Name is DOMAIN\user on Windows.
	Name string
	// SID is set on Windows only.
	SID sddl.SID
}

// Running returns the system that nodetrust runs on.
func Running() *Machine {
	m := &Machine{
		OS: OS(runtime.GOOS), Security: systemSecurity(), Getenv: os.Getenv, Now: time.Now, accounts: &accounts{},
		SystemLog: systemLog, UnitHasFailed: systemUnitHasFailed,
	}
	m.Registry, m.Vault = systemStores()
	m.Caller = m.systemCaller
	if !m.IsWindows() {
		m.Processes = systemProcesses
	}
	m.Sockets = systemSockets()
	return m
}

// Mounted returns the machine whose disk is at root. An empty system is recognised from the disk.
func Mounted(root string, system OS) (*Machine, error) {
	if system != "" && !slices.Contains(Systems, system) {
		return nil, finding.Invalidf("unknown system %q", system)
	}
	absolute, err := filepath.Abs(root)
	if err != nil {
		return nil, fmt.Errorf("the disk at %s: %w", root, err)
	}
	info, err := os.Stat(absolute)
	if err != nil {
		return nil, fmt.Errorf("the disk: %w", pathError(root, err))
	}
	if !info.IsDir() {
		return nil, finding.Invalidf("the disk: %s is not a directory", root)
	}
	m := &Machine{
		OS: system, Security: systemSecurity(), Now: time.Now, Caller: Running().Caller,
		root: absolute, namedOS: system != "", accounts: &accounts{},
	}
	if system == "" {
		m.OS = recognise(absolute)
	}
	m.hives = m.findHives()
	if !m.IsWindows() {
		m.unmounted = m.findUnmounted()
	}
	m.Getenv = func(name string) string { return cmp.Or(m.DiskVariable(name), os.Getenv(name)) }
	return m, nil
}

func recognise(root string) OS {
	has := func(system OS, paths ...string) bool {
		return slices.ContainsFunc(paths, (&Machine{OS: system, root: root}).Exists)
	}
	switch {
	case has(Windows, `C:\Windows\System32`):
		return Windows
	case has(Darwin, "/System/Library/CoreServices"):
		return Darwin
	case has(FreeBSD, "/bin/freebsd-version", "/libexec/ld-elf.so.1"):
		return FreeBSD
	case !has(Linux, "/etc") && has(Windows, `C:\Windows`, `C:\ProgramData`, `C:\Program Files`, `C:\salt\conf`):
		return Windows
	}
	return Linux
}

// IsMounted reports whether this is a disk and not the running system.
func (m *Machine) IsMounted() bool { return m.root != "" }

// IsFull reports whether the file system of a path is known to have no block or no inode left for an account. Root
// may also use the blocks that are reserved. Only a running Linux's are looked at.
func (m *Machine) IsFull(path, account string) bool {
	return !m.IsMounted() && systemIsFull(path, account == "root")
}

// Report tells whoever watches that a long job has got through done items.
func (m *Machine) Report(what string, done int) {
	if m.Progress != nil {
		m.Progress(what, done)
	}
}
