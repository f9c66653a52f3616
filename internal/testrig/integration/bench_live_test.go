//go:build integration

package integration

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig/hosts"
)

// millisecondsOf times a command on the host itself, so that entering the host is not counted.
func millisecondsOf(b *testing.B, host *hosts.Host, command string) float64 {
	b.Helper()
	timed := host.Run(`start=$(date +%s%N); ` + command + ` >/dev/null; echo $(($(date +%s%N) - start))`).Exits(0)
	nanoseconds, err := strconv.ParseFloat(strings.TrimSpace(timed.Stdout), 64)
	machinetest.Must(b, err)
	return nanoseconds / 1e6
}

// compareSpeed runs two commands alternately, after once to warm the cache, and reports the medians and their ratio.
func compareSpeed(b *testing.B, host *hosts.Host, ours, reference string) {
	b.Helper()
	host.Run(ours + "; " + reference).Exits(0)
	var ourTimes, referenceTimes []float64
	for b.Loop() {
		ourTimes = append(ourTimes, millisecondsOf(b, host, ours))
		referenceTimes = append(referenceTimes, millisecondsOf(b, host, reference))
	}
	median := func(times []float64) float64 { return slices.Sorted(slices.Values(times))[len(times)/2] }
	reportSpeeds(b, median(ourTimes), median(referenceTimes))
}

func reportSpeeds(b *testing.B, ours, reference float64) {
	b.ReportMetric(0, "ns/op") // The time of a whole round says nothing.
	b.ReportMetric(ours, "nodetrust-ms")
	b.ReportMetric(reference, "against-ms")
	b.ReportMetric(ours/reference, "ratio")
}

// The goal is a ratio of 0.05.
func BenchmarkTheProofAgainstSaltCall(b *testing.B) {
	web1 := hosts.NewNetwork(b).SaltMaster("hub", hosts.NewestSalt).AcceptedSaltMinion("web1", hosts.NewestSalt)
	compareSpeed(b, web1, "nodetrust doctor", "salt-call test.ping")
}

// The goal is a ratio of 0.05.
func BenchmarkTheProofAgainstAPuppetRun(b *testing.B) {
	web1 := workingAgent(hosts.PuppetServer(b), "web1")
	compareSpeed(b, web1, "nodetrust doctor", "puppet agent --test --noop")
}
