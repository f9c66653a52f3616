package saltservice

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/salt/saltconf"
)

type files = machinetest.Files

// The lines are as Salt 3006.0 and 3008.6 wrote them, but for their times.
const (
	pending = "2026-03-01 10:00:00,431 [salt.crypt       :1508][ERROR   ][155] The Salt Master has cached the public " +
		"key for this node, this salt minion will wait for 10 seconds before attempting to re-authenticate\n"
	keyChanged = "2026-03-01 10:00:00,308 [salt.crypt       :1183][ERROR   ][489] The master key has changed, the " +
		"salt master could have been subverted, verify salt master's public key\n" +
		"2026-03-01 10:00:00,308 [salt.crypt       :796 ][CRITICAL][489] The Salt Master server's public key did " +
		"not authenticate!\nThe master public key can be found at:\n/etc/salt/pki/minion/minion_master.pub\n" + noMaster
	noMaster = "2026-03-01 10:00:00,318 [salt.minion      :1141][ERROR   ][489] Error while bringing up minion for " +
		"multi-master. Is master at hub.example.test responding?\n"
	ready    = "2026-03-01 10:00:09,000 [salt.minion      :3000][INFO    ][155] Minion is ready to receive requests!\n"
	stopping = "2026-03-01 10:30:00,602 [salt.utils.parsers:1060][WARNING ][489] Minion received a SIGTERM. Exiting.\n"
	crashed  = "2026-03-01 10:00:00,100 [salt._logging.impl:1129][ERROR   ][600] An un-handled exception was caught " +
		"by Salt's global exception handler:\nTraceback (most recent call last):\n  File \"salt-master\", line 9\n" +
		"PermissionError: [Errno 13] Permission denied: '/etc/salt/pki/master/master.pem'\n"

	minionLog, masterLog = "var/log/salt/minion", "var/log/salt/master"
	schedule, jobs       = "etc/salt/minion.d/_schedule.conf", "var/cache/salt/minion/proc/"
)

var failedAt = time.Date(2026, 3, 1, 10, 0, 0, 0, time.UTC)

// writtenAfter says how long after failedAt each path was written.
type writtenAfter map[string]time.Duration

func mount(t *testing.T, system machine.OS, disk files, times writtenAfter) *machine.Machine {
	root := machinetest.Disk(t, disk)
	for name, after := range times {
		if _, isThere := disk[name]; !isThere {
			machinetest.Write(t, root, files{name: ""})
		}
		machinetest.Must(t, os.Chtimes(filepath.Join(root, name), time.Time{}, failedAt.Add(after)))
	}
	return machinetest.Mount(t, root, system)
}

func minionLogging(log string) files {
	return files{"etc/salt/minion": "master: hub\n", minionLog: log}
}

// onlyWarning returns the message of the one warning for a service, or "" if there is no finding.
func onlyWarning(t *testing.T, m *machine.Machine, service string) string {
	t.Helper()
	report, err := Check(m, inquiry.Files)
	findings := report.Findings
	if err != nil && !errors.Is(err, finding.ErrNotApplicable) {
		t.Fatal(err)
	}
	if len(findings) == 0 {
		return ""
	}
	f := findings[0]
	if len(findings) > 1 || f.ID != finding.ServiceFailing || f.Severity != finding.Warning || f.Subject != service {
		t.Fatalf("got %+v", findings)
	}
	return f.Message + "; " + f.Fix
}

func wantQuoted(t *testing.T, got, want string) {
	t.Helper()
	if (got == "") != (want == "") || !strings.Contains(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAMinionsLastErrorIsQuotedUntilItSucceeds(t *testing.T) {
	const isPending = `failed at 2026-03-01T10:00:00Z, and there is no sign that it has worked since. ` +
		`/var/log/salt/minion says: ` +
		`"The Salt Master has cached`
	jobOutput := "2026-03-01 10:00:00,000 [salt.loaded.int.module.cmdmod:9][ERROR   ][9] stdout: "
	for name, c := range map[string]struct {
		log    string
		times  writtenAfter
		quotes string
	}{
		"pending":                  {pending, nil, isPending},
		"it points to --live":      {noMaster, nil, "nodetrust doctor --live"},
		"the cause comes first":    {keyChanged, nil, `"The master key has changed`},
		"stopped since":            {pending + stopping, nil, isPending},
		"with CRLF and NULs":       {"\x00\x00\r\n" + strings.ReplaceAll(pending, "\n", "\r\n"), nil, `enticate"`},
		"it worked before":         {pending, writtenAfter{schedule: -time.Hour, jobs: -time.Minute}, isPending},
		"it has started since":     {pending + stopping, writtenAfter{schedule: time.Minute}, ""},
		"it has run a job since":   {pending, writtenAfter{jobs: time.Second}, ""},
		"it has logged a success":  {pending + ready, nil, ""},
		"a job quotes an error":    {jobOutput + "The Salt Master has cached the public key for this node\n", nil, ""},
		"before the tail":          {pending + strings.Repeat(stopping, tailSize/len(stopping)+1), nil, ""},
		"at the end of a long log": {strings.Repeat(stopping, 3*tailSize/len(stopping)) + pending, nil, isPending},
		"its clock was ahead":      {pending, writtenAfter{minionLog: -time.Hour, schedule: -time.Minute}, ""},
		"a very long line is cut":  {strings.TrimSpace(pending) + strings.Repeat("x", 9000), nil, `xxx..."`},
	} {
		t.Run(name, func(t *testing.T) {
			wantQuoted(t,
				onlyWarning(t, mount(t, machine.Linux, minionLogging(c.log), c.times), "salt-minion"), c.quotes)
		})
	}
}

func TestTimesAreThoseOfTheDisksZone(t *testing.T) {
	// This is a zone file of version 1 with one kind of time, which is five hours behind UTC.
	fiveHoursBehind := "TZif" + strings.Repeat("\x00", 32) + "\x00\x00\x00\x01\x00\x00\x00\x04" +
		"\xff\xff\xb9\xb0\x00\x00EST\x00"
	disk := minionLogging(pending)
	disk["etc/localtime"] = fiveHoursBehind
	m := mount(t, machine.Linux, disk, writtenAfter{schedule: 4 * time.Hour})
	wantQuoted(t, onlyWarning(t, m, "salt-minion"), "2026-03-01T15:00:00Z")

	const root = "ProgramData/Salt Project/Salt/"
	disk = files{root + "conf/minion": "master: hub\n", root + minionLog: pending}
	for after, want := range map[time.Duration]string{4 * time.Hour: "2026-03-01T15:00:00Z", 6 * time.Hour: ""} {
		times := writtenAfter{root + minionLog: 5*time.Hour + time.Second, root + "conf/minion.d/_schedule.conf": after}
		wantQuoted(t, onlyWarning(t, mount(t, machine.Windows, disk, times), "salt-minion"), want)
	}
}

func TestTheLogIsWhereTheSettingsSay(t *testing.T) {
	for settings, want := range map[string]string{
		"log_file: /srv/minion":                      "/srv/minion says",
		"log_file: /srv":                             "/srv/minion says",
		"log_file: udp://127.0.0.1:514":              "",
		"root_dir: /jail":                            "/jail/var/log/salt/minion says",
		"log_file: /srv/minion\nmaster: [unclosed\n": "",
	} {
		disk := files{
			"etc/salt/minion": settings, "srv/minion": pending, minionLog: pending, "jail/" + minionLog: pending,
		}
		wantQuoted(t, onlyWarning(t, machinetest.Linux(t, disk), "salt-minion"), want)
	}
}

func TestAMasterFailsOnlyOnItsOwnKeys(t *testing.T) {
	const aboutAMinion = "2026-03-01 10:00:00,000 [salt.channel.server:1][ERROR   ][9] Authentication attempt from " +
		"web1 failed, the public keys did not match.\nValueError: RSA key format is not supported\n"
	for name, c := range map[string]struct {
		log    string
		times  writtenAfter
		quotes string
	}{
		"it crashed":          {crashed, writtenAfter{"var/run/salt-master.pid": -time.Second}, "Permission denied"},
		"it was started anew": {crashed, writtenAfter{"var/run/salt-master.pid": time.Minute}, ""},
		"it has worked since": {crashed, writtenAfter{"var/cache/salt/master/roots/mtime_map": time.Hour}, ""},
		"a minion's fault":    {aboutAMinion + pending, nil, ""},
	} {
		t.Run(name, func(t *testing.T) {
			m := mount(t, machine.Linux, files{"etc/salt/master": "", masterLog: c.log}, c.times)
			wantQuoted(t, onlyWarning(t, m, "salt-master"), c.quotes)
		})
	}
}

func TestASyndicsLogIsNamedByItsMaster(t *testing.T) {
	disk := files{
		"etc/salt/master": "syndic_master: top\nsyndic_log_file: /srv/syndic\n", "etc/salt/minion": "",
		"srv/syndic": pending,
	}
	wantQuoted(t, onlyWarning(t, machinetest.Linux(t, disk), "salt-syndic"), "/srv/syndic says")
}

func TestProcessesAreRecognised(t *testing.T) {
	for line, want := range map[string]bool{
		"/opt/saltstack/salt/bin/python3.10 /usr/bin/salt-minion MultiMinionProcessManager": true,
		"/usr/libexec/platform-python -s /usr/bin/salt-minion":                              true,
		"/opt/saltstack/salt/run/run minion":                                                true,
		"/opt/saltstack/salt/run/run master":                                                false,
		"/usr/bin/python3 /usr/bin/salt-call service.status salt-minion":                    false,
		"journalctl -u salt-minion":                                                         false,
		"less /usr/bin/salt-minion":                                                         false,
		"python3 -u":                                                                        false,
	} {
		if (saltconf.Install{Role: saltconf.Minion}).Daemon().IsCommand(strings.Fields(line)) != want {
			t.Errorf("%s: want %v", line, want)
		}
	}
}
