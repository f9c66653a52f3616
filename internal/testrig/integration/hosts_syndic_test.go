//go:build integration

package integration

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig"
	"github.com/nodetrust/nodetrust/internal/testrig/hosts"
)

// webRule lets the user dev run test functions on the minions whose grain "role" is "web".
const webRule = `sharedsecret: throwaway
external_auth:
  sharedsecret:
    dev:
    - 'G@role:web': ['test.*']`

func TestAccessCheckAgreesWithAMasterAndItsSyndic(t *testing.T) {
	t.Parallel()
	for release, syndicRelease := range map[string]string{
		// The syndic of 3008.6 hangs after it signs in, whatever the master, so that of 3008.2 stands in.
		hosts.NewestSalt: "3008.2", "3007.17": "3007.17", "3006.30": "3006.30", "3006.0": "3006.0",
	} {
		t.Run(release, func(t *testing.T) {
			t.Parallel()
			top := hosts.NewNetwork(t).SaltMaster("top", release, "order_masters: True", "syndic_wait: 1", webRule)
			syndic := top.SaltSyndic("syndic1", syndicRelease)
			minions := []*hosts.Host{
				top.AcceptedSaltMinion("db1", release, "grains: {role: db}"),
				syndic.AcceptedSaltMinion("db2", syndicRelease, "grains: {role: db}"),
				top.AcceptedSaltMinion("web1", release, "grains: {role: web}"),
				syndic.AcceptedSaltMinion("web2", syndicRelease, "grains: {role: web}"),
			}
			top.Pings("web2")
			syndic.Doctor().Exits(0).FindsAll()
			askMasters(syndic, "--sign-in").Exits(0).FindsAll().Has("result.services.1.links.7.status", "proven")
			top.Write("/root/syndic1.json", syndic.Run("nodetrust access export").Exits(0).Stdout)

			for _, tt := range []struct{ target, decision, runsOn string }{
				{"web*", "allow", "web1 web2"},
				{"db1", "deny", ""},
				{"web2", "allow", "web2"},
				{"*2", "allow", ""}, // The top master knows neither minion, and the syndic refuses because of db2.
			} {
				job := top.Run("salt --async --auth sharedsecret --username dev --password throwaway '" +
					tt.target + "' test.ping")
				decision, ranOn := "allow", ""
				if strings.Contains(job.Stdout+job.Stderr, "Authorization error") {
					decision = "deny"
				} else {
					ranOn = whereItRan(t, top, minions, job)
				}
				if decision != tt.decision || ranOn != tt.runsOn {
					t.Errorf("Salt gave %s and ran it on %q, want %+v, from %s", decision, ranOn, tt, job)
				}

				answer := top.Run(strings.NewReplacer(
					"EAUTH", "sharedsecret", "USER", "dev", "TARGET", "'"+tt.target+"'", "FUNCTION", "test.ping",
				).Replace(commandFor(t, "Authorization error occurred")) + " --syndic-export syndic1.json")
				answer.Has("result.decision", decision)
				if predicted := whereItWouldRun(t, answer); predicted != ranOn {
					t.Errorf("the job ran on %q, but access check says %q: %s", ranOn, predicted, answer)
				}
			}
		})
	}
}

// whereItRan names the minions that took a job. A syndic refuses in silence, so root sends a second job to
// everyone: a minion that has seen that one will not get the first any more.
func whereItRan(t *testing.T, top *hosts.Host, minions []*hosts.Host, job testrig.Result) string {
	t.Helper()
	first, second := jobID(t, job), jobID(t, top.Run("salt --async '*' test.ping"))
	var names []string
	for _, minion := range minions {
		minion.WaitForLog("salt-minion", second)
		if strings.Contains(minion.Log("salt-minion"), first) {
			names = append(names, minion.Name)
		}
	}
	return strings.Join(names, " ")
}

func jobID(t *testing.T, job testrig.Result) string {
	t.Helper()
	id := regexp.MustCompile(`\d{20}`).FindString(job.Stdout)
	if id == "" {
		t.Fatalf("want a job id from %s", job)
	}
	return id
}

// whereItWouldRun names the minions on which access check says that a job runs.
func whereItWouldRun(t *testing.T, answer testrig.Result) string {
	t.Helper()
	var here, behindSyndic []string
	if answer.At("result.decision") == "allow" {
		machinetest.Must(t, json.Unmarshal([]byte(answer.At("result.minions")), &here))
	}
	machinetest.Must(t, json.Unmarshal([]byte(answer.At("result.syndics.0.minions")), &behindSyndic))
	return strings.Join(slices.Sorted(slices.Values(append(here, behindSyndic...))), " ")
}
