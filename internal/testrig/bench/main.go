//go:build linux

// Command bench measures a nodetrust binary: against the plain tools that do the least possible work on the
// same data, against itself on a tenth of the data, and on the largest input that it takes.
// It prints each figure beside its goal, and fails only if a command crashes or gives the wrong exit code.
package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"time"
)

var (
	rowsFlag   = flag.String("rows", "", "run only the rows whose names match this regular `expression`")
	roundsFlag = flag.Int("rounds", 11, "how often to run each pair of commands")
	dataFlag   = flag.String("data", "", "keep the data in this `directory` for later runs")
)

// generateWord is how bench has another process make data, since a child's peak memory starts at its parent's.
const generateWord = "generate"

const columns = "%-64s %10s %10s %7s %7s %8s  %s\n"

func main() {
	log.SetFlags(0)
	switch flag.Parse(); {
	case flag.NArg() == 3 && flag.Arg(0) == generateWord:
		n, err := strconv.Atoi(flag.Arg(2))
		must(err)
		generators[flag.Arg(1)](n)
	case flag.NArg() == 1 && filepath.Base(flag.Arg(0)) == "nodetrust":
		must(run(flag.Arg(0)))
	default:
		log.Fatal("usage: bench [-rows EXPRESSION] [-rounds N] [-data DIRECTORY] PATH/nodetrust")
	}
}

// bench is the directory that holds the datasets.
type bench string

func run(binary string) error {
	wanted, patternErr := regexp.Compile(*rowsFlag)
	_, statErr := os.Stat(binary)
	binaryDir, pathErr := filepath.Abs(filepath.Dir(binary))
	err := errors.Join(patternErr, statErr, pathErr, os.Setenv("PATH", binaryDir+":"+os.Getenv("PATH")))
	if err != nil {
		return err
	}
	dir := *dataFlag
	if dir == "" {
		if dir, err = os.MkdirTemp("", "nodetrust-bench-"); err != nil {
			return err
		}
		defer func() { _ = os.RemoveAll(dir) }()
	}
	fmt.Printf(columns, fmt.Sprintf("median of %d alternating runs", *roundsFlag),
		"nodetrust", "against", "ratio", "in CPU", "memory", "goal")
	for _, r := range slices.Concat(ratioRows(), growthRows(), repairRows(), fleetRows(), memoryRows()) {
		if !wanted.MatchString(r.name) {
			continue
		}
		if failure := bench(dir).print(r); failure != nil {
			fmt.Printf("%s: FAILED: %v\n", r.name, failure)
			err = errors.New("a row has failed")
		}
	}
	return err
}

// cost is what a run took, in seconds and bytes.
type cost struct{ wall, cpu, memory float64 }

func (c cost) milliseconds() string { return fmt.Sprintf("%.1f ms", c.wall*1000) }

func (c cost) megabytes() string { return fmt.Sprintf("%.0f MB", c.memory/1e6) }

func (b bench) print(r row) error {
	if r.reference.args == nil {
		ours, err := b.measure(r.ours)
		if err == nil {
			fmt.Printf(columns, r.name, ours.milliseconds(), "", "", "", ours.megabytes(), r.goal)
		}
		return err
	}
	var costs [2][]cost
	for range 1 + *roundsFlag {
		for side, t := range []timed{r.ours, r.reference} {
			c, err := b.measure(t)
			if err != nil {
				return err
			}
			costs[side] = append(costs[side], c)
		}
	}
	ours, reference := summary(costs[0][1:]), summary(costs[1][1:]) // the first round warms the cache
	fmt.Printf(columns, r.name, ours.milliseconds(), reference.milliseconds(),
		fmt.Sprintf("%.2fx", ours.wall/reference.wall), fmt.Sprintf("%.2fx", ours.cpu/reference.cpu),
		ours.megabytes(), r.goal)
	return nil
}

// summary has the median times and the highest memory.
func summary(costs []cost) cost {
	var walls, cpus, memories []float64
	for _, c := range costs {
		walls, cpus, memories = append(walls, c.wall), append(cpus, c.cpu), append(memories, c.memory)
	}
	slices.Sort(walls)
	slices.Sort(cpus)
	return cost{walls[len(costs)/2], cpus[len(costs)/2], slices.Max(memories)}
}

// prepare makes a dataset unless it is there, and returns its directory.
func (b bench) prepare(d dataset) (string, error) {
	dir := filepath.Join(string(b), fmt.Sprint(d.kind, "-", d.n))
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	self, err := os.Executable()
	if err := errors.Join(err, os.MkdirAll(dir, 0o755)); err != nil {
		return "", err
	}
	generator := exec.Command(self, generateWord, d.kind, strconv.Itoa(d.n))
	generator.Dir, generator.Stderr = dir, os.Stderr
	defer syscall.Sync()
	return dir, generator.Run()
}

// measure runs a command once. Its output goes to a file, since grep stops at the first match
// when it writes to /dev/null.
func (b bench) measure(t timed) (cost, error) {
	dir, err := b.prepare(t.in)
	if err != nil {
		return cost{}, err
	}
	if t.consumes {
		defer func() { _ = os.RemoveAll(dir) }()
	}
	if t.setUp != "" {
		setUp := exec.Command("sh", "-ec", t.setUp+"; sync")
		setUp.Dir, setUp.Stderr = dir, os.Stderr
		if err := setUp.Run(); err != nil {
			return cost{}, fmt.Errorf("%s: %w", t.setUp, err)
		}
	}
	output, err := os.Create(filepath.Join(string(b), "output"))
	if err != nil {
		return cost{}, err
	}
	defer func() { _ = output.Close() }()
	var stderr bytes.Buffer
	process := exec.Command(t.args[0], t.args[1:]...)
	process.Dir, process.Stdout, process.Stderr = dir, output, &stderr
	start := time.Now()
	if err := process.Run(); process.ProcessState == nil {
		return cost{}, err
	}
	wall, state := time.Since(start), process.ProcessState
	// Go's own crash has exit 2, as a refusal does.
	if state.ExitCode() != t.exit || t.exit == 2 && !bytes.Contains(stderr.Bytes(), []byte("over the limit")) {
		return cost{}, fmt.Errorf("%s in %s: want exit %d, got %s: %.300s", process, dir, t.exit, state, &stderr)
	}
	return cost{wall.Seconds(), (state.UserTime() + state.SystemTime()).Seconds(),
		float64(state.SysUsage().(*syscall.Rusage).Maxrss) * 1024}, nil
}
