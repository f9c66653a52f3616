//go:build integration

package integration

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig"
	"github.com/nodetrust/nodetrust/internal/testrig/hosts"
	"github.com/nodetrust/nodetrust/internal/text/shell"
)

var update = flag.Bool("update", false, "write what the hosts print into the transcripts")

var (
	// typedAtHost is a prompt such as "web1# ", and its command.
	typedAtHost = regexp.MustCompile("(?m)^([a-z0-9]+)# (.*)\n")
	fingerprint = regexp.MustCompile(`(?i)\b[0-9a-f]{2}(:[0-9a-f]{2}){7,}\b`)
	backupName  = regexp.MustCompile(`\.[0-9a-f]{12}\.bak`)
	date        = regexp.MustCompile(`\d{4}-\d\d-\d\d`)
	timeOfDay   = regexp.MustCompile(`([ T])\d\d:\d\d:\d\d(Z| |$)`)
)

// replay types each command of a transcript on its host. What it prints must be all that stands before
// the next prompt, or the end of the block.
func replay(t *testing.T, file string, machines []*hosts.Host) {
	t.Helper()
	data, err := os.ReadFile(testrig.Checkout(file))
	machinetest.Must(t, err)
	want, s := string(data), session{actual: map[string]string{}}
	prompts := typedAtHost.FindAllStringSubmatchIndex(want, -1)
	if len(prompts) == 0 {
		t.Fatalf("%s has no transcript", file)
	}
	for _, host := range machines {
		host.Run("rm -rf /var/lib/nodetrust").Exits(0) // A shared server has the repairs of earlier tests.
	}
	got := want[:prompts[0][0]]
	for i, at := range prompts {
		name, command, rest := want[at[2]:at[3]], want[at[4]:at[5]], want[at[1]:]
		if i+1 < len(prompts) {
			rest = want[at[1]:prompts[i+1][0]]
		}
		host := machines[slices.IndexFunc(machines, func(h *hosts.Host) bool { return h.Name == name })]
		shown := s.typeAt(host, command)
		if got += want[at[0]:at[1]] + shown; strings.HasPrefix(command, "nodetrust doctor") {
			checkIsShort(t, shown)
		}
		if strings.Contains(command, "restart") { // Only minions are restarted, and their master comes first.
			host.WaitForSaltMinion()
			machines[0].Pings(host.Name)
		}
		if end := strings.Index(rest, "```"); end >= 0 {
			got += rest[end:]
		}
	}
	if *update {
		machinetest.Must(t, os.WriteFile(testrig.Checkout(file), []byte(got), 0o644))
	} else if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s is out of date; if the new output reads well, run this test with -update:\n%s", file, diff)
	}
}

// The terminal on which the transcripts are typed.
const screenColumns, screenRows = 100, 24

// checkIsShort holds doctor's report to one screen, on which a long line takes several rows.
// That of a healthy machine is a line for each service, and the verdict.
func checkIsShort(t *testing.T, report string) {
	t.Helper()
	rows := 0
	for line := range strings.Lines(report) {
		rows += max(len(line)-2, 0)/screenColumns + 1
	}
	if rows > screenRows {
		t.Errorf("doctor takes %d rows of a screen that has %d:\n%s", rows, screenRows, report)
	}
	if strings.Contains(report, "verdict: healthy") && rows != strings.Count(report, ": working\n")+1 {
		t.Errorf("doctor says more of a healthy machine than its services and the verdict:\n%s", report)
	}
}

// session puts fixed fingerprints in place of those of this run's keys, in the order in which they are first seen.
type session struct {
	starts []string
	// actual holds this run's fingerprint for each fixed one.
	actual map[string]string
}

func (s *session) fixed(actual string) string {
	start := strings.ToLower(actual[:len("aa:bb:cc:dd")])
	if !slices.Contains(s.starts, start) {
		s.starts = append(s.starts, start)
	}
	digest := sha256.Sum256([]byte{byte(slices.Index(s.starts, start))})
	fixed := strings.ReplaceAll(fmt.Sprintf("% x", digest), " ", ":")[:len(actual)]
	if actual != strings.ToLower(actual) {
		fixed = strings.ToUpper(fixed)
	}
	s.actual[fixed] = actual
	return fixed
}

// typeAt runs a command with its output on a terminal, and nobody there to answer a question.
func (s *session) typeAt(host *hosts.Host, command string) string {
	command = fingerprint.ReplaceAllStringFunc(command, func(fixed string) string { return s.actual[fixed] })
	if strings.HasPrefix(command, "nodetrust doctor") || strings.HasPrefix(command, "nodetrust repair") {
		command += " " + patient
	}
	if strings.HasPrefix(command, "nodetrust ") {
		// The terminal's end must not hang up on a service that has just been restarted.
		onTerminal := fmt.Sprintf("trap '' HUP; stty cols %d; NO_COLOR=1 %s </dev/null 2>/dev/null",
			screenColumns, command)
		command = "script -qec " + shell.POSIX.Quote(onTerminal) + " /dev/null"
	}
	shown := strings.ReplaceAll(host.Run(command).Stdout, "\r\n", "\n")
	shown = backupName.ReplaceAllString(fingerprint.ReplaceAllStringFunc(shown, s.fixed), ".5d41402abc4b.bak")
	return timeOfDay.ReplaceAllString(date.ReplaceAllStringFunc(shown, fixedDate), "${1}09:30:00$2")
}

// fixedDate keeps only whether a date is about now, or well before.
func fixedDate(actual string) string {
	if actual < time.Now().UTC().Add(-12*time.Hour).Format(time.DateOnly) {
		return "2026-01-13"
	}
	return "2026-01-15"
}
