//go:build !linux

package machine

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// systemProcesses asks ps, since macOS and FreeBSD have no /proc.
func systemProcesses(isWanted func(words []string) bool) ([]Process, error) {
	ps := exec.Command("/bin/ps", "-axww", "-o", "pid=", "-o", "ppid=", "-o", "uid=", "-o", "rgid=", "-o", "lstart=",
		"-o", "args=")
	ps.Env = []string{"LC_ALL=C", "TZ=UTC"}
	table, err := ps.Output()
	if err != nil {
		return nil, fmt.Errorf("ps: %w", err)
	}
	const dateAt, commandAt = 4, 9
	var found []Process
	for line := range strings.Lines(string(table)) {
		fields := strings.Fields(line)
		if len(fields) <= commandAt || !isWanted(fields[commandAt:]) {
			continue
		}
		p := Process{Words: fields[commandAt:], IsTitle: true}
		if _, err = fmt.Sscan(line, &p.PID, &p.Parent, &p.UID, &p.GID); err == nil {
			p.Since, err = time.Parse("Mon Jan 2 15:04:05 2006", strings.Join(fields[dateAt:commandAt], " "))
		}
		if err != nil {
			return found, fmt.Errorf("ps: %w", err)
		}
		found = append(found, p)
	}
	slices.SortStableFunc(found, func(a, b Process) int { return a.Since.Compare(b.Since) })
	return found, nil
}

func systemSockets() SocketTable { return nil }
