package ownership_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/pki/ownership"
)

// twoRuns is a log in which each line stands in two runs.
func twoRuns(lines ...string) []ownership.Input {
	run := "Notice: /Stage[main]/A/" + strings.Join(lines, "\nNotice: /Stage[main]/A/") +
		"\nNotice: Applied catalog in 0.1 seconds\n"
	return []ownership.Input{*input(run + run)}
}

func TestARelativePathInAnExecsOutputIsPlaced(t *testing.T) {
	const want = "/srv/app/conf/a group: File[/srv/app/conf/a]=deploy Exec[x]=ops"
	file := resource("File", "/srv/app/conf/a", `"group":"deploy"`)
	for name, c := range map[string]struct{ exec, printed string }{
		"cwd":              {exec("x", "chgrp -c ops conf/a", `"cwd":"/srv/app"`), "conf/a"},
		"a tree from cwd":  {exec("x", "chgrp -Rc ops .", `"cwd":"/srv/app"`), "./conf/a"},
		"above cwd":        {exec("x", "chgrp -c ops ../conf/a", `"cwd":"/srv/app/bin"`), "../conf/a"},
		"cd":               {exec("x", "cd /srv/app && chgrp -Rc ops conf", `"cwd":"/tmp"`), "conf/a"},
		"a script":         {exec("x", "/opt/tidy", `"cwd":"/srv/app/conf"`), "a"},
		"a script that cd": {exec("x", "/opt/tidy", `"cwd":"/"`), "conf/a"},
		"no catalog":       {"", "./conf/a"},
	} {
		t.Run(name, func(t *testing.T) {
			var evidence ownership.Evidence
			if c.exec != "" {
				evidence = catalogOf(file, c.exec)
			}
			evidence.Logs = twoRuns("File[/srv/app/conf/a]/group: group changed 'ops' to 'deploy'",
				"Exec[x]/returns: changed group of '"+c.printed+"' from deploy to ops",
				"Exec[x]/returns: executed successfully")
			conflicts := diagnose(t, machinetest.Linux(t, nil), evidence).Conflicts
			same(t, []string{want}, describeConflicts(conflicts))
		})
	}
}

func TestARelativePathThatNothingPlacesIsNoFileOfItsOwn(t *testing.T) {
	logs := twoRuns("Exec[x]/returns: changed group of 'conf/a' from deploy to ops")
	diagnosis, findings, err := ownership.Conflicts(machinetest.Linux(t, nil), ownership.Evidence{Logs: logs})
	machinetest.Must(t, err)
	same(t, nil, diagnosis.Conflicts)
	same(t, []string{"check.incomplete Exec[x]"}, faults(findings))

	evidence := catalogOf(exec("x", "chgrp -c ops conf/a", `"cwd":"/srv/app"`))
	evidence.Logs = logs
	same(t, []string{"/srv/app/conf/a group: Exec[x]=ops outside=deploy"},
		describeConflicts(diagnose(t, machinetest.Linux(t, nil), evidence).Conflicts))
}

func TestOneRecursiveChownIsOneFinding(t *testing.T) {
	var paths, files, setBack, swept []string
	for i := range 20 {
		path := fmt.Sprintf("/srv/app/%02d", i)
		paths, files = append(paths, path), append(files, resource("File", path, `"owner":"deploy","group":"ops"`))
		setBack = append(setBack, "File["+path+"]/owner: owner changed 'root' to 'deploy'",
			"File["+path+"]/group: group changed 'root' to 'ops'")
		swept = append(swept, "Exec[x]/returns: changed ownership of '"+path+"' from deploy:ops to root:root")
	}
	const named = "File[/srv/app/00], File[/srv/app/01], File[/srv/app/02] and 17 more"
	const leaveAlone = "make Exec[x] leave these paths alone, or agree with " + named + " on the owner and group"
	for name, c := range map[string]struct {
		evidence ownership.Evidence
		fix      string
	}{
		"a catalog": {catalogOf(append(files, exec("x", "chown -R root:root /srv/app"))...), leaveAlone},
		"a log":     {ownership.Evidence{Logs: twoRuns(append(swept, setBack...)...)}, leaveAlone},
		"outside Puppet": {
			ownership.Evidence{Logs: twoRuns(setBack...)},
			"find what sets the owner and group to root:root outside Puppet (such as a cron job, a package script, " +
				"or a service as it starts), and make it agree with " + named,
		},
	} {
		t.Run(name, func(t *testing.T) {
			diagnosis, findings, err := ownership.Conflicts(machinetest.Linux(t, nil), c.evidence)
			machinetest.Must(t, err)
			if len(findings) != 1 || findings[0].Subject != "/srv/app" || findings[0].Fix != c.fix ||
				len(diagnosis.Conflicts) != 2 {
				t.Fatalf("got %+v for %v", findings, describeConflicts(diagnosis.Conflicts))
			}
			for _, conflict := range diagnosis.Conflicts {
				same(t, paths, conflict.Paths)
				if len(conflict.Parties) != 21 || conflict.Parties[20].Value != "root" {
					t.Errorf("the parties are %+v", conflict.Parties)
				}
			}
		})
	}
}

func TestSeparateCausesStaySeparate(t *testing.T) {
	m := machinetest.Linux(t, nil)
	owned := func(path string) string { return resource("File", path, `"owner":"deploy"`) }
	evidence := catalogOf(owned("/a/1"), owned("/a/2"), exec("x", "chown root /a/1"), exec("y", "chown root /a/2"))
	same(t, []string{"/a/1 owner: File[/a/1]=deploy Exec[x]=root", "/a/2 owner: File[/a/2]=deploy Exec[y]=root"},
		describeConflicts(diagnose(t, m, evidence).Conflicts))
	var lines []string
	for _, path := range []string{"/etc/a", "/etc/b/c", "/etc/d"} {
		lines = append(lines, "File["+path+"]/owner: owner changed 'root' to 'deploy'")
	}
	if got := diagnose(t, m, ownership.Evidence{Logs: twoRuns(lines...)}).Conflicts; len(got) != 3 {
		t.Errorf("files that share no more than /etc gave %v", describeConflicts(got))
	}
}
