//go:build unix

package repair

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/change/journal"
	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

func TestOnlyARestartThatHappenedIsTold(t *testing.T) {
	for systemctl, wantFailure := range map[string]string{
		"#!/bin/sh\n":                     "",
		"#!/bin/sh\necho no bus; false\n": "exit status 1: no bus",
		"a damaged program":               "exec format error",
	} {
		dir := t.TempDir()
		machinetest.Must(t, os.WriteFile(filepath.Join(dir, "systemctl"), []byte(systemctl), 0o755))
		t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
		m := machinetest.Linux(t, nil)
		writer := journal.Open(m, "repair", journal.Always)
		demo := plan.Restart{Service: "demo", Argv: []string{"systemctl", "restart", "demo"}}
		f := finisher{m: m, options: Options{Journal: writer}, failedRestarts: map[string]finding.Finding{}}

		f.restart(t.Context(), []plan.Restart{demo})
		restarted, told, failures := f.Restarted, len(writer.Changes), f.failedRestarts
		if told != len(restarted) || len(restarted)+len(failures) != 1 || (told == 1) != (wantFailure == "") ||
			told == 0 && !strings.Contains(failures["demo"].Message, wantFailure) {
			t.Errorf("%q restarts %v, tells of %d changes, and finds %v", systemctl, restarted, told, failures)
		}
	}
}
