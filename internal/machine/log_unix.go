//go:build unix

package machine

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"
)

// hasSystemd is the test of sd_booted(3).
func hasSystemd() bool {
	_, err := os.Stat("/run/systemd/system")
	return err == nil
}

// systemLog asks journalctl, which reads files and opens no socket.
func systemLog(service string) ([]LogEntry, error) {
	if !hasSystemd() {
		return nil, ErrNoSystemLog
	}
	ctx, cancel := context.WithTimeout(context.Background(), logPatience)
	defer cancel()
	matches := []string{"--unit=" + service + ".service"}
	if strings.HasPrefix(service, tagPrefix) {
		matches = []string{service, "_UID=0"} // Anyone can log under any tag.
	}
	command := exec.CommandContext(ctx, "journalctl",
		append([]string{"--system", "--boot", "--all", "--output=json", "--lines=" + logEntries}, matches...)...)
	var complaint strings.Builder
	command.Stderr = &complaint
	output, err := command.Output()
	// It exits 0 where it has no files, or may open none of them.
	if said, _, _ := strings.Cut(complaint.String(), "\n"); len(output) == 0 && said != "" {
		err = errors.New(said)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoSystemLog, err)
	}
	return parseJournal(output)
}

func parseJournal(output []byte) (entries []LogEntry, err error) {
	const errorPriority = 3
	for decoder := json.NewDecoder(bytes.NewReader(output)); decoder.More(); {
		record := struct {
			Time     int64       `json:"__REALTIME_TIMESTAMP,string"`
			Message  journalText `json:"MESSAGE"`
			PID      int         `json:"_PID,string"`
			Priority int         `json:"PRIORITY,string"`
			Job      string      `json:"JOB_TYPE"`
		}{Priority: errorPriority + 1}
		if err := decoder.Decode(&record); err != nil {
			return nil, fmt.Errorf("the output of journalctl: %w", err)
		}
		entries = append(entries, LogEntry{
			Time: time.UnixMicro(record.Time), Message: string(record.Message), PID: record.PID,
			IsError: record.Priority <= errorPriority, Job: record.Job,
		})
	}
	return entries, nil
}

// journalText is a string, which journalctl gives as an array of bytes if it has a control character.
type journalText []byte

func (t *journalText) UnmarshalJSON(data []byte) error {
	var plain string
	if json.Unmarshal(data, &plain) != nil {
		return json.Unmarshal(data, (*[]byte)(t))
	}
	*t = journalText(plain)
	return nil
}

// systemUnitHasFailed asks systemd, through its socket.
func systemUnitHasFailed(service string) bool {
	ctx, cancel := context.WithTimeout(context.Background(), logPatience)
	defer cancel()
	return hasSystemd() && exec.CommandContext(ctx, "systemctl", "is-failed", "--quiet", "--", service).Run() == nil
}
