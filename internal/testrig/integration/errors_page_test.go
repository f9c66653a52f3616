//go:build integration

package integration

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig"
	"github.com/nodetrust/nodetrust/internal/testrig/hosts"
)

// errorRows are those of docs/errors.md: the whole line, what the operator sees, and the command to run.
func errorRows(t *testing.T) [][]string {
	page, err := os.ReadFile(testrig.Checkout("docs/errors.md"))
	machinetest.Must(t, err)
	return regexp.MustCompile("(?m)^\\| (.*?) \\| `(nodetrust .*?)` \\|").FindAllStringSubmatch(string(page), -1)
}

// commandFor returns the command of the one row that has the symptom, with --json.
func commandFor(t *testing.T, symptom string) string {
	t.Helper()
	rows := slices.DeleteFunc(errorRows(t), func(row []string) bool { return !strings.Contains(row[1], symptom) })
	if len(rows) != 1 {
		t.Fatalf("%d rows of docs/errors.md have %q", len(rows), symptom)
	}
	if command := rows[0][2]; strings.HasPrefix(command, "nodetrust doctor") {
		return command + " --json " + patient
	}
	return rows[0][2] + " --json"
}

// manualLeadsTo requires that the manual's command for a symptom names its cause, on a host that has the outage.
func manualLeadsTo(t *testing.T, host *hosts.Host, symptom string, cause finding.ID) {
	t.Helper()
	host.Run(commandFor(t, symptom)).Finding(cause)
}

func TestEachRowOfTheErrorsPageIsTriedOnItsOutage(t *testing.T) {
	files, err := filepath.Glob("*_test.go")
	machinetest.Must(t, err)
	var symptoms []string
	lookUp := regexp.MustCompile(`(?:manualLeadsTo\(t, \w+|commandFor\(t), "(.*?)"`)
	for _, file := range files {
		source, err := os.ReadFile(file)
		machinetest.Must(t, err)
		for _, call := range lookUp.FindAllSubmatch(source, -1) {
			symptoms = append(symptoms, string(call[1]))
		}
	}
	rows := errorRows(t)
	for _, row := range rows {
		if !slices.ContainsFunc(symptoms, func(symptom string) bool { return strings.Contains(row[1], symptom) }) {
			t.Errorf("no test tries the row for %s", row[1])
		}
	}
	if len(rows) == 0 {
		t.Error("the page has no rows")
	}
}

// The other rows are tried in the tests of their outages.
func TestTheErrorsPageLeadsToFaultsInAMastersFiles(t *testing.T) {
	t.Parallel()
	hub := hosts.NewNetwork(t).SaltMaster("hub", hosts.NewestSalt, "external_auth: {pam: {dev: ['test.ping$']}}")
	hub.Run("useradd dev; echo dev:throwaway | chpasswd").Exits(0)
	hub.Run("salt --auth pam --username dev --password throwaway '*' test.ping").Says("Authentication")
	manualLeadsTo(t, hub, "Authentication failure of type", finding.AccessLoginPAM)

	hub.RunWithInput(keyFixture(t, "a-lf.pub"), "iconv -t UTF-16 >"+masterKeys+"/minions/web1").Exits(0)
	manualLeadsTo(t, hub, "The master answers only some requests", finding.SaltKeyUnreadable)

	// Only a kernel in FIPS mode makes Salt refuse, so here the setting stands in for it.
	hub.Write("/etc/salt/master.d/fips.conf", "fips_mode: True\n")
	manualLeadsTo(t, hub, "Unsupported algorithm", finding.SaltAlgorithmFIPS)
}
