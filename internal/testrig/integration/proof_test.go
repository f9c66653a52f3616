//go:build integration

package integration

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/doctor"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/testrig"
	"github.com/nodetrust/nodetrust/internal/testrig/hosts"
)

// serviceIn returns a service of doctor's JSON report.
func serviceIn(t testing.TB, result testrig.Result, name string) finding.Service {
	t.Helper()
	var report doctor.Report
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil {
		t.Fatalf("%v in %s", err, result)
	}
	for _, service := range report.Result.Services {
		if service.Name == name {
			return service
		}
	}
	t.Fatalf("there is no service %s in %s", name, result)
	return finding.Service{}
}

// hasState fails the test unless doctor's JSON report gives a service that state.
func hasState(t testing.TB, result testrig.Result, name string, state finding.ServiceState) testrig.Result {
	t.Helper()
	if got := serviceIn(t, result, name).State; got != state {
		t.Errorf("%s is %s, not %s, in %s", name, got, state, result)
	}
	return result
}

// failsUnexplained fails the test unless the proof alone, with every explanation of a cause switched off,
// gives exit 1 on one of the hosts.
func failsUnexplained(t testing.TB, among ...*hosts.Host) {
	t.Helper()
	var results []string
	for _, h := range among {
		result := h.Unexplained()
		if result.Code == 1 {
			return
		}
		results = append(results, result.String())
	}
	t.Errorf("without its explanations, doctor passes the outage:\n%s", strings.Join(results, "\n"))
}
