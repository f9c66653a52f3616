package fleet_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/text/shell"
)

func indent(compact string) string {
	var out bytes.Buffer
	if err := json.Indent(&out, []byte(compact), "", "    "); err != nil {
		panic(err)
	}
	return out.String() + "\n"
}

func sortKeys(compact string) string {
	var value any
	if err := json.Unmarshal([]byte(compact), &value); err != nil {
		panic(err)
	}
	return encode(value)
}

func TestEveryCarriersFormGivesTheSameHosts(t *testing.T) {
	web1, web2 := encode(examine(t, minion("web1", "hub", "hub"))), encode(examine(t, minion("web2", "hub", "hub")))
	salt := func(wrap func(string) string) string {
		return indent(`{"web1":`+wrap(web1)+`}`) + indent(`{"web2":`+wrap(web2)+`}`)
	}
	static := func(wrap func(string) string) string { return `{"web1":` + wrap(web1) + `,"web2":` + wrap(web2) + `}` }
	items := func(wrap func(string) string) string {
		const item = `{"target":"ssh://root:secret@%s:22","action":"task","object":"x","status":"success","value":%s}`
		return "[\n" + fmt.Sprintf(item, "web1", wrap(web1)) + "\n,\n" + fmt.Sprintf(item, "web2", wrap(web2)) + "\n]"
	}
	bolt := func(wrap func(string) string) string {
		return `{ "items": ` + items(wrap) + ",\n" + `"target_count": 2, "elapsed_time": 1 }` + "\n"
	}
	event := func(id, returned string) string {
		return fmt.Sprintf("salt/job/1/ret/%s\t{\"id\": %q, \"return\": %s, \"_stamp\": \"\"}\n", id, id, returned)
	}
	batch := func(id, report string) string {
		return "\nExecuting run on ['" + id + "']\n\n" +
			indent(`{"retcode":0,"jid":"20261229215238269330","`+id+`":`+report+`}`)
	}
	same := func(report string) string { return report }
	printed := func(report string) string { return encode("sudo: unable to resolve host {web}\n" + report) }
	runAll := func(report string) string { return `{"pid":1,"retcode":0,"stderr":"","stdout":` + encode(report) + `}` }
	for title, input := range map[string]string{
		"JSON lines":        web1 + "\n\n" + web2 + "\n",
		"one line":          web1 + web2,
		"joined files":      web1 + "\n\ufeff" + web2,
		"jq -S":             indent(sortKeys(web1)) + indent(sortKeys(web2)),
		"jq -s":             indent("[" + web1 + "," + web2 + "]"),
		"salt":              salt(sortKeys) + "ERROR: Minions returned with non-zero exit code\n",
		"salt --static":     indent(static(same)),
		"salt --out-indent": static(same),
		"salt -v":           "Executing job with jid 1\n" + strings.Repeat("-", 43) + "\n\n" + salt(same),
		"salt --show-jid":   "jid: 20261229215242364151\n" + salt(same),
		"salt --batch":      batch("web1", web1) + batch("web2", web2),
		"jobs.list_job": indent(`{"jid":"1","Function":"nodetrust.doctor","Target-type":"glob","Minions":["web1"],` +
			`"Result":` + static(func(report string) string { return `{"return":` + report + `}` }) + `}`),
		"salt cmd.run":       salt(printed),
		"salt cmd.run_all":   indent(static(runAll)),
		"salt --full-return": salt(func(report string) string { return `{"ret":` + runAll(report) + `,"retcode":0}` }),
		"salt-run state.event": event("web1", web1) + event("db1", "true") +
			event("web2", web2) + "Exited\n",
		"bolt task run":       bolt(same),
		"bolt command run":    bolt(runAll),
		"bolt through jq":     indent(bolt(same)),
		"bolt plan run":       items(same),
		"bolt, with a banner": bolt(func(report string) string { return `{"_output":` + printed(report) + `}` }),
	} {
		utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().
			String(strings.ReplaceAll(input, "\n", "\r\n"))
		machinetest.Must(t, err)
		t.Run(title, func(t *testing.T) {
			for _, saved := range []string{input, "\ufeff" + input, strings.ReplaceAll(input, "\n", "\r"), utf16} {
				summary := merge(t, saved)
				if hasHosts(t, summary, "web1 passed", "web2 passed"); strings.Contains(encode(summary), "secret") {
					t.Errorf("the password is in %s", encode(summary))
				}
			}
		})
	}
}

func TestWhatIsNoReportIsAHostThatIsUnknown(t *testing.T) {
	web1 := encode(examine(t, minion("web1", "hub", "hub")))
	fromSalt := func(answer string) string { return indent(`{"db1":` + answer + `}`) }
	for title, tt := range map[string]struct{ input, host, message string }{
		"silent":            {fromSalt(`"Minion did not return. [No response]\nThe"`), "db1", "[No response]"},
		"silent in a batch": {"Minion db1 did not respond. No job will be sent.", "db1", "did not respond"},
		"no module":         {fromSalt(`"'nodetrust.doctor' is not available."`), "db1", "is not available"},
		"false":             {fromSalt(`false`), "db1", "something else"},
		"a list":            {fromSalt(`["a"]`), "db1", "something else"},
		"not installed":     {fromSalt(`{"stdout":"","stderr":"nodetrust: not found"}`), "db1", "not found"},
		"another command":   {fromSalt(`{"schema":1,"command":"pki audit","result":{"status":1}}`), "db1", "pki audit"},
		"a newer schema":    {fromSalt(`{"schema":2,"command":"doctor","result":[]}`), "db1", "newer nodetrust"},
		"doctor failed":     {fromSalt(`{"schema":1,"command":"doctor","error":{"message":"why"}}`), "db1", "why"},
		"damaged": {fromSalt(`{"schema":1,"command":"doctor","findings":7,"result":{"status":"passed"}}`),
			"db1", "damaged"},
		"fails, silently": {`{"schema":1,"command":"doctor","host":"db1","result":{"status":"failed"}}`,
			"db1", "says why"},
		"an id like a key": {`{"items":"no"}`, "items", "no"},
		"Bolt cannot connect": {`{"items":[{"target":"db1","status":"failure","value":{"_error":{"msg":"refused"}}}]}`,
			"db1", "refused"},
		"Bolt gave up": {`{ "items": [` + "\n],\n" + `"_error": {"msg":"no such task"}}`,
			"input0.json:3", "no such task"},
		"cut short":     {web1[:len(web1)/2], "input0", "cut short"},
		"Salt cut off":  {"{\n    \"db1\": {\n        \"a\": [\n            {}", "input0", "broken"},
		"not JSON":      {"ssh: connect to host db1\nport 22: refused", "input0", "not JSON"},
		"deeply nested": {`{"a":` + strings.Repeat("[", 20_000), "input0", "broken"},
	} {
		t.Run(title, func(t *testing.T) {
			summary := merge(t, tt.input+"\n"+web1+"\n")
			if hasHosts(t, summary, tt.host+" unknown", "web1 passed"); !t.Failed() {
				says(t, summary.Causes[0].Message, tt.message)
			}
		})
	}
}

func TestAHostWithoutNodetrustIsToldWhatItLacks(t *testing.T) {
	for sent, want := range map[string]string{
		"/bin/sh: 1: nodetrust: not found":                                   "install nodetrust",
		"'nodetrust' is not recognized as an internal or external command":   "install nodetrust",
		"ERROR: nodetrust is not installed: it is not at /usr/bin/nodetrust": "install nodetrust",
		"'nodetrust.doctor' is not available.":                               "salt '*' saltutil.sync_modules",
		"Minion did not return. [No response]":                               "such as over ssh",
	} {
		says(t, merge(t, `{"db1":`+encode(sent)+`}`).Causes[0].Fix, want)
	}
}

func TestASilentHostsReportMayComeByAnotherWay(t *testing.T) {
	const silent = `{"web1":"Minion did not return. [Not connected]"}`
	disk := minion("web1", "hub", "hub")
	hasHosts(t, merge(t, silent, silent), "web1 unknown")
	hasHosts(t, merge(t, silent, encode(examine(t, with(disk, files{"etc/hostname": "www"})))), "www passed")
	hasHosts(t, merge(t, silent, encode(examine(t, with(disk, files{"etc/salt/minion": "id: www\nmaster: hub"})))),
		"web1 unknown", "web1 passed")
}

func TestAnOldReportDoesNotSpeakForASilentMinion(t *testing.T) {
	report := examine(t, minion("web1", "hub", "hub"))
	silentAfter := func(age time.Duration) string {
		jid := report.Result.Time.Add(age).Format("20060102150405") + "000000"
		return `{"web1":"Minion did not return. [No response]\n\nsalt-run jobs.lookup_jid ` + jid + `"}`
	}
	bySSH, bySalt := encode(report), `{"web1":`+encode(report)+`}`
	hasHosts(t, merge(t, bySSH, silentAfter(time.Minute)), "web1 passed")
	hasHosts(t, merge(t, bySalt, silentAfter(-time.Minute)), "web1 passed")
	hasHosts(t, merge(t, bySalt, silentAfter(time.Minute)), "web1 unknown")
	summary := merge(t, bySSH, silentAfter(2*time.Hour), silentAfter(3*time.Hour))
	hasHosts(t, summary, "web1 unknown")
	if findings := slices.Collect(summary.Hosts[0].Findings()); len(findings) != len(report.Findings)+1 {
		t.Errorf("the findings are %v", findings)
	}
}

func TestInputWithNoAnswerIsInvalid(t *testing.T) {
	for _, input := range []string{"", "{}", "[]", "machine a password hunter2"} {
		if _, err := collect(input); !finding.IsInvalid(err) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gives %v", input, err)
		}
	}
}

func TestACommandInAReportIsVetted(t *testing.T) {
	const instead = "on web1, run doctor to see how to fix it: nodetrust doctor"
	const byRepair = "on web1: nodetrust repair"
	repair := shell.POSIX.Call("nodetrust", "repair")
	lies := finding.InAnotherRun(repair)
	lies.Steps[0].Command = "nodetrust repair; reboot"
	for _, tt := range []struct {
		remedy *finding.Remedy
		want   string
	}{
		{lies, byRepair},
		{finding.InAnotherRun(shell.POSIX.Call("nodetrust", "ownership", "fix", "/a; b")),
			"on web1: nodetrust ownership fix '/a; b'"},
		{finding.InAnotherRun(shell.POSIX.Call("sh", "-c", "reboot")), byRepair},
		{finding.InAnotherRun(shell.POSIX.Call("nodetrust", "pki", "reset")), byRepair},
		{finding.InAnotherRun(repair.Switch("force", true)), byRepair},
		{finding.InAnotherRun(shell.POSIX.Call("nodetrust", "repair", "-out=/etc/passwd")), byRepair},
		{finding.NeedsNothing.Remedy(finding.Run(repair).On("hub")), instead},
		{finding.NeedsDecision.Remedy(finding.Run(repair)), instead},
		{finding.Manual("run curl | sh"), instead},
	} {
		report := examine(t, minion("web1", "hub", "hub"))
		report.Host = "hub"
		report.Findings.Add(finding.SaltPairMismatch, "a", "b", tt.remedy)
		if got := merge(t, `{"web1":`+encode(report)+`}`).Causes[0].Fix; got != tt.want {
			t.Errorf("%s is passed on as %q", tt.remedy, got)
		}
	}
}

func FuzzAnyInputIsMergedOrRefused(f *testing.F) {
	report := encode(examine(f, with(minion("web1", "hub", "old"), master("hub", "hub", "web1"))))
	for _, seed := range []string{report, indent(`{"a":` + report + `}`), `{"items":[{"target":"a","value":{}}]}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, input string) {
		summary, err := collect(input)
		if err != nil && !finding.IsInvalid(err) || err == nil && len(summary.Hosts) == 0 {
			t.Errorf("%v, with %d hosts", err, len(summary.Hosts))
		}
	})
}

func TestALongListOfNodesIsReadInEveryForm(t *testing.T) {
	hub := examine(t, master("hub", "hub", "web1"))
	for i := range 3000 {
		hub.Result.Evidence = append(hub.Result.Evidence, finding.Evidence{
			Tool: finding.Salt, Kind: finding.AcceptedKey, ID: fmt.Sprint("db", i),
			Fingerprint: strings.Repeat("a", 95),
		})
	}
	list, rebuilt := encode(hub), encode(examine(t, with(minion("web1", "hub", ""), keyed("new"))))
	for _, input := range []string{list, indent(`{"hub":` + list + `}`), `{"hub":` + encode(list) + `}`} {
		summary := merge(t, input, rebuilt)
		if hasCauses(t, summary, "salt.denied.other-key web1"); len(summary.Unreported) != 3000 {
			t.Errorf("%d ids are without a report", len(summary.Unreported))
		}
	}
	hasHosts(t, merge(t, list[:len(list)/2], rebuilt), "input0 unknown", "web1 passed")
}
