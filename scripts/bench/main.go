//go:build linux

// Command bench measures a nodetrust binary against the plain tools that do the least
// possible work on the same data. It prints figures, and judges nothing.
package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"text/tabwriter"
	"time"
)

const rounds = 11

// timed is a command line, and the exit code that shows it did the work.
type timed struct {
	args []string
	exit int
}

// contest is a pair of commands, and the goal for the first against the second.
type contest struct {
	name, goal      string
	ours, reference timed
}

func contests(binary, data string) []contest {
	in := func(parts ...string) string { return filepath.Join(append([]string{data}, parts...)...) }
	nodetrust := func(exit int, args ...string) timed { return timed{append([]string{binary}, args...), exit} }
	tool := func(args ...string) timed { return timed{args, 0} }
	audit := func(size string) timed { return nodetrust(0, "pki", "audit", "--root", in(size, "keys")) }
	targets := func(size string) timed {
		return nodetrust(0, "access", "targets", "--root", in(size, "cache"), "--type", "compound",
			"G@os:Ubuntu and G@roles:web and not I@team:ops")
	}
	conflicts := func(size, flag, file string) timed {
		return nodetrust(1, "ownership", "conflicts", "--root", in("empty"), flag, in(size, file))
	}
	key, owner := in("small", "keys", keyStore, "minion0"), fmt.Sprint(os.Getuid())
	return []contest{
		{
			"key fingerprint : openssl pkey", "0.75x", nodetrust(0, "key", "fingerprint", key),
			tool("openssl", "pkey", "-pubin", "-in", key),
		},
		{
			"pki audit, 100,000 keys : grep -rc", "1.5x, 100 MB", audit("large"),
			tool("grep", "-rc", "BEGIN", in("large", "keys", keyStore)),
		},
		{
			"access targets, 10,000 minions : grep -rc", "1.5x, 50 MB", targets("large"),
			tool("grep", "-rc", "Ubuntu", in("large", "cache", minionCache)),
		},
		{"ownership check, 100,000 files : find", "1.5x",
			nodetrust(0, "ownership", "check", "--recurse", "--owner", owner, in("large", "keys")),
			tool("find", in("large", "keys"), "-not", "-user", owner)},
		{"100,000 keys : 10,000", "12x", audit("large"), audit("small")},
		{"10,000 minions : 1,000", "12x", targets("large"), targets("small")},
		{
			"50,000 resources : 5,000", "12x", conflicts("large", "--catalog", "catalog.json"),
			conflicts("small", "--catalog", "catalog.json"),
		},
		{
			"500,000 log lines : 50,000", "12x", conflicts("large", "--log", "agent.log"),
			conflicts("small", "--log", "agent.log"),
		},
	}
}

func main() {
	log.SetFlags(0)
	if len(os.Args) == 3 && os.Args[1] == "-generate" {
		generate(os.Args[2])
		return
	}
	if len(os.Args) != 2 {
		log.Fatal("usage: bench BINARY")
	}
	if err := bench(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func bench(binary string) error {
	info, err := os.Stat(binary)
	if err != nil {
		return err
	}
	data, err := os.MkdirTemp("", "nodetrust-bench-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(data) }()
	// A child's peak memory starts at its parent's, so the data is made by another process.
	if _, _, err := measure(timed{args: []string{os.Args[0], "-generate", data}},
		filepath.Join(data, "out")); err != nil {
		return err
	}
	syscall.Sync()
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintf(table, "median of %d alternating runs\tnodetrust\tagainst\tratio\tpeak memory\tgoal\n", rounds)
	for _, c := range contests(binary, data) {
		row, err := c.run(filepath.Join(data, "out"))
		if err != nil {
			return err
		}
		_, _ = fmt.Fprintln(table, row)
	}
	_, _ = fmt.Fprintf(table, "stripped binary\t%.1f MB\t\t\t\t16 MB\n", float64(info.Size())/1e6)
	return table.Flush()
}

func (c contest) run(output string) (string, error) {
	var times [2][]time.Duration
	var peak int64
	for round := -1; round < rounds; round++ { // the first warms the cache
		for side, command := range []timed{c.ours, c.reference} {
			elapsed, memory, err := measure(command, output)
			if err != nil {
				return "", err
			}
			if round >= 0 {
				times[side] = append(times[side], elapsed)
			}
			if side == 0 {
				peak = max(peak, memory)
			}
		}
	}
	median := func(side int) float64 { return slices.Sorted(slices.Values(times[side]))[rounds/2].Seconds() * 1000 }
	return fmt.Sprintf("%s\t%.1f ms\t%.1f ms\t%.2fx\t%.0f MB\t%s", c.name, median(0), median(1), median(0)/median(1),
		float64(peak)/1e6, c.goal), nil
}

// measure returns a command's wall time and peak memory in bytes. Its output goes to a
// file, since grep stops at the first match when it writes to /dev/null.
func measure(t timed, output string) (time.Duration, int64, error) {
	file, err := os.Create(output)
	if err != nil {
		return 0, 0, err
	}
	defer func() { _ = file.Close() }()
	command := exec.Command(t.args[0], t.args[1:]...)
	command.Stdout, command.Stderr = file, os.Stderr
	start := time.Now()
	err = command.Run()
	elapsed := time.Since(start)
	if command.ProcessState.ExitCode() != t.exit {
		return 0, 0, fmt.Errorf("%s: want exit %d, got %w", command, t.exit, err)
	}
	return elapsed, command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss * 1024, nil
}
