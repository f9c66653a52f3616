package salt

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text/glob"
	"github.com/nodetrust/nodetrust/internal/text/shell"
)

// saltPatience is what the salt command gets beyond the timeout, to start and to look for a job that is still running.
const saltPatience = time.Minute

// reconnectTime is how long after a master's start its minions may still be finding their way back to it.
const reconnectTime = 30 * time.Second

// refuseEviction refuses to replace an accepted key, unless the minion that has it is shown to be silent.
// Only a job can show that, and a job leaves a record on the master, so a repair asks and doctor does not.
func (d daemon) refuseEviction(ctx context.Context, m *machine.Machine, want Acceptance) error {
	const outcome = "the accepted key of %s was not replaced, because "
	id := want.ID
	switch answers, err := d.stillAnswers(ctx, m, id, cmp.Or(want.Timeout, inquiry.DefaultTimeout)); {
	case err != nil:
		return finding.Refuse(finding.Refused, id,
			fmt.Sprintf(outcome+"nodetrust could not find out whether that minion still answers: %v", id, err),
			finding.NeedsDecision.Remedy(
				finding.Do("make sure that the master can send a ping, and run this command again").
					By(d.pingCommand(m, id)),
				finding.Do("if no ping can tell, and you are sure that no machine uses the accepted key, "+
					"`nodetrust pki reconcile --help` says how to replace it anyway")))
	case answers:
		return finding.Refuse(finding.Refused, id,
			fmt.Sprintf(outcome+"the minion that has it still answers test.ping. Two machines use this minion id, "+
				"and accepting the new key would lock out the one that works", id),
			finding.Decide("give one of the two machines its own minion id. Or, if the machine that answers is "+
				"being retired, stop its minion and run this command again"))
	}
	return nil
}

// stillAnswers asks the running master. It fails wherever silence would prove nothing.
func (d daemon) stillAnswers(ctx context.Context, m *machine.Machine, id string, timeout time.Duration) (bool, error) {
	run, err := d.config.Running(m)
	isConfigured := d.isConfigured(m)
	switch {
	case err != nil:
		return false, err
	case !isConfigured && !run.IsRunning:
		return false, nil // The directory is no master's here, like that of a mounted disk.
	case !isConfigured:
		return false, fmt.Errorf("it is not known which master uses %s. Name it with --config-dir", d.Path)
	case !run.IsRunning:
		return false, errors.New(d.config.Service + " is not running")
	}
	for {
		isSettled := time.Since(run.Since) > reconnectTime
		switch answers, err := answersPing(ctx, d.config.ConfigDir, id, timeout); {
		case answers || err != nil:
			return answers, err
		case m.Exists(m.Join(d.config.CacheDir, "syndics", id)):
			return false, errors.New("it is a syndic, and a syndic answers no ping")
		case isSettled:
			return false, nil
		}
	}
}

// pingCommand asks whether the minion that is accepted under an id still answers.
func (d daemon) pingCommand(m *machine.Machine, id string) shell.Call {
	return d.saltCommand(m).Args(glob.Literal(id), "test.ping")
}

// saltCommand sends a job through this master, whose unit may name settings that the operator's shell does not.
func (d daemon) saltCommand(m *machine.Machine) shell.Call {
	salt := m.Shell().Call("salt")
	if d.config.ConfigDir == "/etc/salt" {
		return salt
	}
	return salt.Flag("config-dir", d.config.ConfigDir)
}

// answersPing sends test.ping with the master's own salt command, since only that can publish a job.
func answersPing(ctx context.Context, configDir, id string, timeout time.Duration) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout+saltPatience)
	defer cancel()
	seconds := strconv.Itoa(int(math.Ceil(timeout.Seconds())))
	// With --static, a silent minion would be left out, which looks the same as a job that was never sent.
	salt := exec.CommandContext(ctx, "salt", "--config-dir="+configDir, "--timeout="+seconds, "--out=json",
		"--", glob.Literal(id), "test.ping")
	var complaints bytes.Buffer
	salt.Stderr, salt.WaitDelay = &complaints, time.Second
	printed, err := salt.Output() // It exits 1 for a silent minion too, so what it prints decides.
	if answers, isKnown := readPingResult(printed, id); isKnown {
		return answers, nil
	}
	switch said := strings.TrimSpace(cmp.Or(string(printed), complaints.String())); {
	case ctx.Err() != nil:
		return false, errors.New("the salt command did not finish, so the master may be down")
	case said != "":
		return false, fmt.Errorf("the salt command says %+.200q", said[strings.LastIndex(said, "\n")+1:])
	}
	return false, fmt.Errorf("the salt command gave no result: %w", cmp.Or(err, errors.New("it printed nothing")))
}

// readPingResult takes any return for an answer, even an error, unless it is Salt's own word for silence.
func readPingResult(printed []byte, id string) (answers, isKnown bool) {
	var returns map[string]json.RawMessage
	if json.NewDecoder(bytes.NewReader(printed)).Decode(&returns) != nil || returns[id] == nil {
		return false, false
	}
	return !bytes.HasPrefix(returns[id], []byte(`"Minion did not return.`)), true
}
