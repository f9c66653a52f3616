//go:build integration

package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig"
)

// taskScript returns a script that runs a task as Bolt would on a target with the feature: it copies only the files
// that the task's metadata names, and passes the parameters as variables.
func taskScript(t *testing.T, task, feature, variables string) string {
	t.Helper()
	var metadata struct {
		Implementations []struct {
			Name                string
			Requirements, Files []string
		}
	}
	text, err := os.ReadFile(testrig.Checkout("scripts/puppet/nodetrust/tasks/" + task + ".json"))
	machinetest.Must(t, err)
	machinetest.Must(t, json.Unmarshal(text, &metadata))
	for _, implementation := range metadata.Implementations {
		if slices.Contains(implementation.Requirements, feature) {
			script := "nodetrust/tasks/" + implementation.Name
			interpreter := map[string]string{"powershell": powerShellCommand + " -File"}[feature]
			return fmt.Sprintf(
				"rm -rf target; mkdir target; (cd modules; cp --parents %s %s ../target); %s %s target/%s",
				script, strings.Join(implementation.Files, " "), variables, interpreter, script)
		}
	}
	t.Fatalf("the task %s has no implementation for %s", task, feature)
	return ""
}

// powerShellCommand starts PowerShell from a script for sh.
var powerShellCommand = "NO_COLOR=1 DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 POWERSHELL_TELEMETRY_OPTOUT=1 " +
	`POWERSHELL_UPDATECHECK=Off "$(command -v pwsh || echo '` + testrig.Checkout("build/powershell/bin/pwsh") +
	`')" -NoProfile -NonInteractive`

func TestTheTasksNeedNoRuby(t *testing.T) {
	t.Parallel()
	for _, feature := range []string{"shell", "powershell"} {
		t.Run(feature, func(t *testing.T) {
			sandbox := moduleSandbox(t)
			sandbox.Run("rm /usr/bin/ruby*; nodetrust key generate --dir /etc/salt/pki/minion; " + exposeMinionKey).
				Exits(0)
			run := func(task, variables string) testrig.Result {
				return sandbox.Run(taskScript(t, task, feature, variables))
			}
			run("doctor", `PT_only='["pki.salt","ownership"]' PT_skip='[]' PT_live=false PT_timeout=null`).Exits(1).
				Has("_error.kind", "nodetrust/fault").Has("result.checks.1.status", "skipped").Says(`"msg":"broken: `)
			run("repair", "PT__noop=true").Exits(0).Has("changed", "false").Has("result.changes.#", "1")
			run("repair", "PT_fail_on=error PT_fingerprint="+saltFingerprintA).Exits(0).Has("changed", "true")
			run("doctor", `PT_only='["$(id) *"]'`).Exits(1).Has("_error.kind", "nodetrust/unknown").Says("$(id) *")
			run("doctor", `PT_only='["a\"b"]'`).Exits(1).Says("only holds a quote")
			sandbox.Run("rm /usr/bin/nodetrust").Exits(0)
			run("doctor", "").Exits(1).Has("_error.msg", "nodetrust is not installed")
		})
	}
}

func TestTheTasksOfAMasterOrCA(t *testing.T) {
	t.Parallel()
	sandbox := moduleSandbox(t)
	sandbox.Run("mkdir -p /etc/salt/pki/master/minions_pre /etc/puppet/puppetserver; cp -rT " +
		machinetest.Fixture("puppet/cadir/healthy") + " /etc/puppet/puppetserver/ca; cp " +
		machinetest.Fixture("keys/a-lf.pub") + " /etc/salt/pki/master/minions_pre/web1").Exits(0)
	run := func(task, variables string) testrig.Result {
		return sandbox.Run(taskScript(t, task, "shell", variables))
	}
	run("accept", "PT_id=web1 PT_fingerprint="+fingerprintOfDigits).Exits(1).Has("_error.kind", "nodetrust/fault").
		Says(`"msg":"The fingerprint for web1 is not`)
	run("accept", "PT__noop=true PT_id=web1 PT_fingerprint="+saltFingerprintA).Exits(0).Has("changed", "false")
	run("accept", "PT_id=web1 PT_fingerprint="+saltFingerprintA).Exits(0).Has("changed", "true")
	run("prune", "PT_unseen_for=30d").Exits(0).Has("result.hosts.0.status", "no-evidence")
	run("renew", `PT_certname='["node1.example.test"]' PT_dns_alt_names=shop,www`).Exits(0).Has("changed", "true")
}

func TestTheRubyTask(t *testing.T) {
	t.Parallel()
	sandbox := moduleSandbox(t)
	const task = `echo '{"only": ["pki.salt"], "live": false, "list": true, "_task": "nodetrust::doctor"}' |
		modules/nodetrust/tasks/doctor.rb`
	sandbox.Run(task).Exits(0).Has("ok", "true").Has("result.checks.1.status", "skipped")
	sandbox.Run("mkdir -p /etc/salt/pki/minion; : >/etc/salt/pki/minion/minion.pem; "+task).Exits(1).
		Has("_error.kind", "nodetrust/fault")
}
