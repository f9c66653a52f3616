//go:build integration

package integration

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/doctor"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/testrig/hosts"
)

var oracleRounds = flag.Int("rounds", 3, "how many random outages each real tool is the oracle of")

// eachRound gives every round dice of its own, so that RAPID_SEED and the round's name repeat it.
func eachRound(t *testing.T, play func(d dice, round int)) {
	seed := newDice(t).Uint64()
	for round := range *oracleRounds {
		if *onlyRound < 0 || *onlyRound == round {
			play(dice{rand.New(rand.NewPCG(seed, uint64(round)))}, round)
		}
	}
}

var onlyRound = flag.Int("round", -1, "play only this round")

// disagreement holds doctor on some hosts against whether the real tool works, and describes what does not fit.
// What is down must not pass on them all, and what works must be called down on none.
func disagreement(works bool, among ...*hosts.Host) (summary, complaint string) {
	var summaries, reports []string
	isPassed, isCalledDown := true, false
	for _, h := range among {
		result := h.Doctor("--timeout 15s")
		var report doctor.Report
		if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil {
			return "", result.String()
		}
		isPassed = isPassed && result.Code == 0 && len(report.Result.ServicesThat(finding.Stopped)) == 0
		isCalledDown = isCalledDown || len(report.Result.ServicesThat(finding.Down)) > 0
		var ids []finding.ID
		for _, f := range report.Findings.Causes() {
			ids = append(ids, f.ID)
		}
		summaries = append(summaries, fmt.Sprintf("%s exits %d with %v", h.Name, result.Code, ids))
		reports = append(reports, fmt.Sprintf("%s: %+v\n%+v", h.Name, report.Result.Services, report.Findings))
	}
	switch summary = strings.Join(summaries, ", "); {
	case works && isCalledDown:
		complaint = "it works, and is called down:\n" + strings.Join(reports, "\n")
	case !works && isPassed:
		complaint = "it is down, and passes:\n" + strings.Join(reports, "\n")
	}
	return summary, complaint
}

// askOracle compares doctor with the real tool. A daemon may come up or fall over at any time,
// so a disagreement counts only if the tool says the same before and after it.
func askOracle(t *testing.T, story string, works func() bool, among ...*hosts.Host) (isWorking bool) {
	t.Helper()
	isWorking = works()
	for range 3 {
		summary, complaint := disagreement(isWorking, among...)
		if complaint != "" && works() != isWorking {
			isWorking = !isWorking
			continue
		}
		t.Logf("%s\n\tworks: %v; %s", story, isWorking, summary)
		if complaint != "" {
			t.Errorf("after %s\n%s", story, complaint)
		}
		return isWorking
	}
	t.Logf("%s\n\tworks only at times, so nothing was compared", story)
	return false
}

// damageFile returns a script that does something to one of these paths, as a person, a tool or a full disk might.
func (d dice) damageFile(paths []string, account string) string {
	return "f='" + d.pick(paths...) + "'; " + d.pick(
		`rm -r "$f"`,
		`if [ -f "$f" ]; then : >"$f"; else find "$f" -type f -exec truncate -s 0 {} +; fi`,
		`if [ -f "$f" ]; then truncate -s 100 "$f"; else chown -R nobody "$f"; fi`,
		`if [ -f "$f" ]; then sed -i 's/$/\r/' "$f"; else chmod 500 "$f"; fi`,
		`rm -r "$f"; `+d.pick(`mkdir "$f"`, `ln -s /nowhere "$f"`, `touch "$f"`),
		`chmod `+d.pick("0", "400", "644", "755", "777")+` "$f"`,
		`chown `+d.pick("root:", "nobody:", account+":")+` "$f"`,
	)
}

// changeUnit returns a script that gives a unit a drop-in with one of these settings, or one that fits any unit.
func (d dice) changeUnit(unit string, settings ...string) string {
	setting := d.pick(append(settings, "User=nobody", "PrivateNetwork=yes", "ProtectSystem=strict", "Nice=5",
		"UMask=0777", "LimitNOFILE=20", "ExecStartPre=/bin/false", "RestrictAddressFamilies=AF_UNIX", "PrivateTmp=yes",
		"Environment=http_proxy=http://127.0.0.1:9")...)
	return fmt.Sprintf("d=/etc/systemd/system/%s.service.d; mkdir -p $d; "+
		"printf '[Service]\\n%%s\\n' '%s' >>$d/random.conf; systemctl daemon-reload", unit, setting)
}
