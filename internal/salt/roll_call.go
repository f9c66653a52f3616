package salt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt/saltjob"
	"github.com/nodetrust/nodetrust/internal/text/glob"
)

// saltPatience is what the salt command gets beyond the timeout, to start and to look for a job that is still running.
const saltPatience = time.Minute

// timePerMinion is added to that, since the salt command takes about 10 ms to print each result.
const timePerMinion = 50 * time.Millisecond

// reconnectTime is how long after a master's start its minions may still be finding their way back to it.
const reconnectTime = 30 * time.Second

// rollCall is what a ping has shown of some minions.
type rollCall struct {
	// answered has the minions that are known to have answered, or known not to have.
	answered map[string]bool
	syndics  map[string]bool
	// failure is why nothing is known of the others.
	failure error
}

// answers fails wherever silence would prove nothing.
func (r rollCall) answers(id string) (bool, error) {
	switch answered, isKnown := r.answered[id]; {
	case answered:
		return true, nil
	case r.syndics[id]:
		return false, errors.New("it is a syndic, and a syndic answers no ping")
	case isKnown:
		return false, nil
	}
	return false, r.failure
}

// callRoll has the running master ping minions. A timeout of zero means five seconds.
func (d daemon) callRoll(ctx context.Context, m *machine.Machine, ids []string, timeout time.Duration) rollCall {
	run, err := d.config.Running(m)
	isConfigured := d.isConfigured(m)
	switch {
	case err != nil:
		return rollCall{failure: err}
	case !isConfigured && !run.IsRunning:
		return rollCall{} // The directory is no master's here, like that of a mounted disk.
	case !isConfigured:
		return rollCall{failure: fmt.Errorf("it is not known which master uses %s. Name it with --config-dir", d.Path)}
	case !run.IsRunning:
		return rollCall{failure: errors.New(d.config.Service + " is not running")}
	}
	roll := rollCall{answered: map[string]bool{}, syndics: d.syndics(m)}
	for silent := slices.Clone(ids); len(silent) > 0; {
		isSettled := time.Since(run.Since) > reconnectTime
		var answered map[string]bool
		answered, roll.failure = ping(ctx, d.config.ConfigDir, silent, cmp.Or(timeout, inquiry.DefaultTimeout))
		silent = slices.DeleteFunc(silent, func(id string) bool {
			hasAnswered, isKnown := answered[id]
			if isKnown && (hasAnswered || isSettled) {
				roll.answered[id] = hasAnswered
			}
			return !isKnown || hasAnswered || isSettled || roll.syndics[id]
		})
	}
	return roll
}

// syndics returns the ids of those that have passed a result on to this master.
func (d daemon) syndics(m *machine.Machine) map[string]bool {
	entries, _ := m.ReadDir(m.Join(d.config.CacheDir, "syndics")) // Most masters have no such directory.
	ids := map[string]bool{}
	for _, entry := range entries {
		ids[entry.Name] = true
	}
	return ids
}

// ping takes any return for an answer, even an error. The error is why the minions that are left out of answered are.
func ping(
	ctx context.Context, configDir string, ids []string, timeout time.Duration,
) (answered map[string]bool, err error) {
	answered = map[string]bool{}
	patience := saltPatience + time.Duration(len(ids))*timePerMinion
	err = saltjob.Master{ConfigDir: configDir, Timeout: timeout, Patience: patience}.
		Publish(ctx, targetOf(ids), []string{"test.ping"}, func(id string, r saltjob.Return) {
			answered[id] = answered[id] || !r.IsSilence()
		})
	return answered, cmp.Or(err, errors.New("the salt command gave no result for that minion"))
}

// targetOf returns the arguments that make salt reach these ids. Where no list can name them, it reaches all.
func targetOf(ids []string) []string {
	const longestArgument = 100_000 // Linux allows 128 KiB.
	list := strings.Join(ids, ",")
	switch {
	case len(ids) == 1:
		return []string{"--", glob.Literal(ids[0])}
	case len(list) > longestArgument || strings.Count(list, ",") >= len(ids) || strings.Contains(list, " "):
		return []string{"--", "*"}
	}
	return []string{"--list", "--", list}
}
