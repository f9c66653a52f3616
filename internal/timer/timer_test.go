package timer

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

func TestASystemWithNoSchedulerGetsACronLine(t *testing.T) {
	for every, when := range map[time.Duration]string{
		time.Minute: `0-59/1 \*`, 5 * time.Minute: `[0-4]-59/5 \*`, 6 * time.Hour: `[1-5]?\d [0-5]-23/6`,
	} {
		m := machinetest.Linux(t, nil)
		done, err := Enable(t.Context(), m, Schedule{"/opt/100% sure/nodetrust", every}, plan.Mode{})
		refusal, _ := finding.Refusal(err)
		const command = `sleep \d+; '/opt/100\\% sure/nodetrust' repair --unattended$`
		want := regexp.MustCompile(": " + when + ` \* \* \* ` + command)
		if len(done.Changes) > 0 || !want.MatchString(refusal.Fix) {
			t.Errorf("every %s gives %v and %q", every, err, refusal.Fix)
		}
	}
}

func TestOnlyAnIntervalThatCanBeKeptIsTaken(t *testing.T) {
	m := machinetest.Linux(t, machinetest.Files{"etc/systemd/system/other.service": ""})
	for _, every := range []time.Duration{0, -time.Minute, 1500 * time.Millisecond, 25 * time.Hour} {
		_, err := Enable(t.Context(), m, Schedule{"/usr/bin/nodetrust", every}, plan.Mode{})
		if !finding.IsInvalid(err) || !strings.Contains(err.Error(), "from 1s to 24h,") {
			t.Errorf("every %s gives %v", every, err)
		}
	}
}
