package saltservice

import (
	"fmt"
	"maps"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

// logged is a line of a log file at failedAt.
func logged(logger, level, message string) string {
	return fmt.Sprintf("2026-03-01 10:00:00,000 [%-17s:12  ][%-8s][155] %s\n", logger, level, message)
}

func TestARunningMinionsLinksComeFromItsSocketsItsFilesAndItsLog(t *testing.T) {
	const (
		settings, pem, pub = "etc/salt/minion", "etc/salt/pki/minion/minion.pem", "etc/salt/pki/minion/minion.pub"
		eventBus           = "var/run/salt/minion/minion_event_ab_pull.ipc"
		publisher          = "127.0.1.1:4505"
		unsigned           = "Exception in callback\n  File \"/lib/salt/channel/client.py\", line 1\n" +
			"salt.exceptions.AuthenticationError: Message signing is enabled but the payload has no signature."
	)
	for name, c := range map[string]struct {
		disk    files
		times   writtenAfter
		remotes string
		journal []string
		// startedAfter is counted from failedAt, and is an hour before it if zero. The time is a minute after it.
		startedAfter time.Duration
		// want has the statuses of current and working, and the state. says is in a detail or a finding.
		want, says string
	}{
		"connected":               {remotes: publisher, want: "proven proven working"},
		"on another publish port": {remotes: "127.0.1.1:5505", want: "proven proven working"},
		"only for requests":       {remotes: "127.0.1.1:4506", want: "proven broken down", says: "not connected"},
		"only to a database":      {remotes: "127.0.9.9:5432", want: "proven broken down"},
		"just started":            {startedAfter: 55 * time.Second, want: "proven unknown unknown"},
		"masterless":              {disk: files{settings: "master_type: disable"}, want: "proven proven working"},
		"at an earlier address":   {remotes: "127.0.9.9:4505", want: "unknown proven unknown", says: "127.0.9.9"},
		"a name that takes DNS": {disk: files{"etc/hosts": ""}, remotes: "127.0.9.9:4505",
			want: "proven proven working"},
		"an error on no list": {disk: files{minionLog: logged("salt.channel.client", "ERROR", "Something new")},
			remotes: publisher, want: "proven broken down", says: "Something new"},
		"a job's error": {disk: files{minionLog: logged("salt.state", "ERROR", "Failed to authenticate to the master")},
			remotes: publisher, want: "proven proven working"},
		"connected since a restart": {disk: files{minionLog: pending}, remotes: publisher, startedAfter: time.Second,
			want: "proven proven working"},
		"a restart does not cure dropped jobs": {disk: files{minionLog: logged("asyncio", "ERROR", unsigned)},
			remotes: publisher, startedAfter: time.Second, want: "proven broken down", says: "has no signature"},
		"one of two masters is down": {disk: files{settings: "master: [hub, 127.0.1.2]", minionLog: noMaster},
			remotes: publisher, want: "proven proven working", says: "warning service.failing"},
		"settings were written": {times: writtenAfter{settings: 0}, remotes: publisher,
			want: "proven proven working", says: "warning service.stale"},
		"and it fails": {disk: files{minionLog: keyChanged}, times: writtenAfter{settings: -time.Minute},
			remotes: publisher, want: "broken broken down"},
		"its event bus is gone": {disk: files{eventBus: "absent"}, remotes: publisher, want: "proven broken down",
			says: "only at its start"},
		"it waits for its pillar": {times: writtenAfter{schedule: -2 * time.Hour}, remotes: publisher,
			want: "proven unknown unknown"},
		"it filters its jobs": {disk: files{settings: "master: hub\nzmq_filtering: true"}, remotes: publisher,
			want: "proven unknown unknown", says: "zmq_filtering"},
		"and has got one": {disk: files{settings: "master: hub\nzmq_filtering: true"}, times: writtenAfter{jobs: 0},
			remotes: publisher, want: "proven proven working"},
		"a new pair": {times: writtenAfter{pem: 0, pub: 0}, remotes: publisher,
			want: "unknown proven unknown"},
		"and a job since": {times: writtenAfter{pem: 0, pub: 0, jobs: time.Second}, remotes: publisher,
			want: "proven proven working"},
		"no log": {disk: files{settings: "master: hub\nlog_level: quiet"}, journal: []string{"Started"},
			remotes: publisher, want: "proven unknown unknown", says: "no log"},
		"only the journal": {disk: files{settings: "master: hub\nlog_file: udp://127.0.0.1:514"},
			journal: []string{"[CRITICAL] Unexpected error while connecting to hub", "KeyError: 'session'"},
			remotes: publisher, want: "proven broken down", says: `The journal says: "KeyError: 'session'"`},
		"a job's output in the journal": {disk: files{settings: "master: hub\nlog_level_logfile: quiet"},
			journal: []string{"[ERROR   ] stderr: could not connect to master"},
			remotes: publisher, want: "proven proven working"},
	} {
		t.Run(name, func(t *testing.T) {
			disk := files{settings: "master: hub\n", "etc/hosts": "127.0.1.1 hub\n", minionLog: "", eventBus: ""}
			times := writtenAfter{settings: -2 * time.Hour, pem: -2 * time.Hour, pub: -2 * time.Hour}
			times[schedule] = -time.Hour + time.Second
			if c.startedAfter > 0 {
				times[schedule] = c.startedAfter
			}
			maps.Copy(disk, c.disk)
			maps.Copy(times, c.times)
			maps.DeleteFunc(disk, func(_, content string) bool { return content == "absent" })
			if c.startedAfter == 0 {
				c.startedAfter = -time.Hour
			}
			m := mount(t, machine.Linux, disk, times)
			dropIns := m.CallerPath("/etc/salt/minion.d")
			machinetest.Must(t, os.Chtimes(dropIns, time.Time{}, failedAt.Add(times[schedule])))
			m.Now = func() time.Time { return failedAt.Add(time.Minute) }
			started := failedAt.Add(c.startedAfter)
			machinetest.Run(m, machine.Process{PID: 9, Words: []string{"salt-minion"}, Since: started})
			m.Sockets = func(machine.SocketState, []int) (sockets []machine.Socket, _ error) {
				for remote := range strings.FieldsSeq(c.remotes) {
					sockets = append(sockets, machine.Socket{Remote: netip.MustParseAddrPort(remote)})
				}
				return sockets, nil
			}
			m.SystemLog = func(string) (entries []machine.LogEntry, _ error) {
				for _, line := range c.journal {
					entries = append(entries, machine.LogEntry{Time: failedAt, Message: line, PID: 9})
				}
				return entries, nil
			}
			report, err := Check(m, inquiry.Files)
			machinetest.Must(t, err)
			s := report.Services[0]
			got := fmt.Sprintf("%s %s %s",
				s.Link(finding.CurrentLink).Status, s.Link(finding.WorkingLink).Status, s.Judge())
			said := fmt.Sprint(s.Links)
			for _, f := range report.Findings {
				said += fmt.Sprintf("\n%s %s", f.Severity, f.ID)
			}
			if got != c.want || !strings.Contains(said, c.says) {
				t.Errorf("got %q, want %q and %q, from %s", got, c.want, c.says, said)
			}
		})
	}
}

func FuzzLog(f *testing.F) {
	f.Add(keyChanged + crashed + "[ERROR   ] Sign-in attempt failed\n")
	f.Fuzz(func(t *testing.T, log string) {
		var entries []machine.LogEntry
		for line := range strings.Lines(log) {
			entries = append(entries, machine.LogEntry{Message: line})
		}
		for _, records := range [][]record{parseRecords([]byte(log), time.UTC), parsePrinted(entries)} {
			if failure := (logTail{records: records}).lastFailure(clientComplaint); failure != nil &&
				!strings.Contains(log, failure.Line) {
				t.Errorf("%q is not in the log", failure.Line)
			}
		}
	})
}
