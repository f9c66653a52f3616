package machine

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"

	"golang.org/x/sys/windows"
)

// systemLog asks wevtutil, which every Windows has.
func systemLog(source string) ([]LogEntry, error) {
	system, err := windows.GetSystemDirectory()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoSystemLog, err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), logPatience)
	defer cancel()
	output, err := exec.CommandContext(ctx, filepath.Join(system, "wevtutil.exe"), "query-events", "Application",
		"/query:*[System[Provider[@Name='"+source+"']]]", "/reversedirection:true", "/count:"+logEntries,
		"/format:xml", "/element:Events", "/unicode:true").Output()
	if err != nil {
		return nil, fmt.Errorf("%w: wevtutil: %w", ErrNoSystemLog, err)
	}
	return parseEvents(output)
}

func systemUnitHasFailed(string) bool { return false }
