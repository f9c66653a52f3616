package machine

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

func systemProcesses(isWanted func(words []string) bool) ([]Process, error) {
	var uptime unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime); err != nil {
		return nil, fmt.Errorf("the time since boot: %w", err)
	}
	return processesIn("/proc", time.Now().Add(-time.Duration(uptime.Nano())).Round(0), isWanted)
}

func processesIn(proc string, boot time.Time, isWanted func(words []string) bool) ([]Process, error) {
	entries, err := os.ReadDir(proc)
	if err != nil {
		return nil, err
	}
	var found []Process
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		dir, p := procDir(filepath.Join(proc, entry.Name())), Process{PID: pid}
		p.Words, p.IsTitle = dir.commandLine()
		if len(p.Words) > 0 && isWanted(p.Words) && dir.describe(&p, boot) && !dir.isInContainer() {
			found = append(found, p)
		}
	}
	slices.SortStableFunc(found, func(a, b Process) int {
		return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.PID, b.PID))
	})
	// With hidepid, or in a chroot without /proc, even the first process is hidden.
	if _, err := os.ReadFile(filepath.Join(proc, "1", "cmdline")); err != nil {
		return found, fmt.Errorf("%s does not show every process: %w", proc, err)
	}
	return found, nil
}

// procDir is the directory of one process in /proc.
type procDir string

// read returns nothing for a file that is hidden, or whose process has ended.
func (d procDir) read(name string) []byte {
	data, _ := os.ReadFile(filepath.Join(string(d), name))
	return data
}

func (d procDir) commandLine() (words []string, isTitle bool) {
	line := string(bytes.TrimRight(d.read("cmdline"), "\x00"))
	if strings.Contains(line, "\x00") {
		return strings.Split(line, "\x00"), false
	}
	words = strings.Fields(line)
	return words, len(words) > 1
}

// status returns the words of a line of the status file.
func status(file []byte, name string) []string {
	_, rest, _ := bytes.Cut(file, []byte("\n"+name+":"))
	line, _, _ := bytes.Cut(rest, []byte("\n"))
	return strings.Fields(string(line))
}

// describe fills in all but the command line, and reports whether the process is still there.
func (d procDir) describe(p *Process, boot time.Time) bool {
	const parentField, startField, effectiveID, tick = 1, 19, 1, 10 * time.Millisecond
	stat, statusFile := d.read("stat"), d.read("status")
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	uids, gids := status(statusFile, "Uid"), status(statusFile, "Gid")
	if len(fields) <= startField || len(uids) <= effectiveID || len(gids) <= effectiveID {
		return false
	}
	number := func(text string) uint64 {
		n, _ := strconv.ParseUint(text, 10, 64) // the kernel wrote it
		return n
	}
	p.Parent, p.Since = int(number(fields[parentField])), boot.Add(time.Duration(number(fields[startField]))*tick)
	p.Owner = Owner{UID: UID(number(uids[effectiveID])), GID: GID(number(gids[effectiveID]))}
	for _, gid := range status(statusFile, "Groups") {
		p.Groups = append(p.Groups, GID(number(gid)))
	}
	p.Dir, _ = os.Readlink(filepath.Join(string(d), "cwd"))
	p.Unit, p.IsFrozen = d.unit(), fields[0] == "T" || d.isInFrozenGroup()
	if !p.IsTitle {
		p.Variables = d.variables()
	}
	return true
}

// unit returns the service in whose control group the process is. The outermost counts, since below
// user@UID.service any user can make one of any name.
func (d procDir) unit() string {
	for line := range strings.Lines(string(d.read("cgroup"))) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 || fields[1] != "" && fields[1] != "name=systemd" {
			continue
		}
		for name := range strings.SplitSeq(fields[2], "/") {
			if unit, isService := strings.CutSuffix(name, ".service"); isService {
				return unit
			}
		}
	}
	return ""
}

func (d procDir) isInFrozenGroup() bool {
	_, group, _ := strings.Cut("\n"+string(d.read("cgroup")), "\n0::")
	events, _ := os.ReadFile(filepath.Join("/sys/fs/cgroup", strings.TrimSpace(group), "cgroup.events"))
	return bytes.Contains(events, []byte("frozen 1"))
}

func (d procDir) variables() map[string]string {
	entries := strings.Split(strings.TrimSuffix(string(d.read("environ")), "\x00"), "\x00")
	if slices.ContainsFunc(entries, func(entry string) bool { return !strings.Contains(entry, "=") }) {
		return nil
	}
	variables := map[string]string{}
	for _, entry := range entries {
		name, value, _ := strings.Cut(entry, "=")
		variables[name] = value
	}
	return variables
}

// isInContainer reports whether the process sees another /etc than the caller does. Where that is hidden,
// a container shows by having process ids of its own.
func (d procDir) isInContainer() bool {
	own, err := os.Stat("/etc")
	if err != nil {
		return false
	}
	theirs, err := os.Stat(filepath.Join(string(d), "root", "etc"))
	if err != nil {
		return IsAbsent(err) || len(status(d.read("status"), "NSpid")) > 1
	}
	return !os.SameFile(own, theirs)
}
