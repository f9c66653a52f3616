package ownership_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/pki/ownership"
)

// bigCatalog has n resources, of which every tenth Exec fights a File.
func bigCatalog(n int) ownership.Evidence {
	var resources []string
	for i := range n / 2 {
		command := []string{
			"chown -R deploy /srv", "chmod go-w /srv/%d/*", "find /srv/%d -name '*.sh' -exec chmod 755 {} +",
		}[i%3]
		if i%10 == 0 {
			command = "chgrp -R ops /srv/%d"
		}
		resources = append(resources,
			resource("File", fmt.Sprintf("/srv/%d/f", i), `"owner":"deploy","group":"deploy","mode":"0644"`),
			exec(fmt.Sprint(i), strings.ReplaceAll(command, "%d", fmt.Sprint(i))))
	}
	return catalogOf(resources...)
}

// bigLog has n lines, in runs that each correct the same 99 files.
func bigLog(n int) ownership.Evidence {
	var log strings.Builder
	for i := range n {
		line := fmt.Sprintf("(/Stage[main]/A/File[/srv/%d]/owner) owner changed 'root' to 'deploy'", i%100)
		if i%100 == 99 {
			line = "Applied catalog in 0.09 seconds"
		}
		log.WriteString("Jan  5 12:00:00 web1 puppet-agent[5]: " + line + "\n")
	}
	return ownership.Evidence{Logs: []ownership.Input{*input(log.String())}}
}

var bigInputs = map[string]func(int) ownership.Evidence{"catalog": bigCatalog, "log": bigLog}

// Allocations stand in for time here, which a busy machine cannot measure.
func TestTenTimesTheInputIsAtMostTwelveTimesTheWork(t *testing.T) {
	m := machinetest.Linux(t, nil)
	for name, build := range bigInputs {
		work := func(n int) float64 {
			evidence := build(n)
			return testing.AllocsPerRun(1, func() { diagnose(t, m, evidence) })
		}
		if small, large := work(300), work(3000); large > 12*small {
			t.Errorf("%s: %.0f allocations grew to %.0f", name, small, large)
		}
	}
}

func BenchmarkConflicts(b *testing.B) {
	m := machinetest.Linux(b, nil)
	for name, build := range bigInputs {
		for _, n := range []int{5_000, 50_000} {
			evidence := build(n)
			b.Run(fmt.Sprintf("%s/%d", name, n), func(b *testing.B) {
				for b.Loop() {
					diagnose(b, m, evidence)
				}
			})
		}
	}
}
