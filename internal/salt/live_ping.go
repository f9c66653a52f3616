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
	"github.com/nodetrust/nodetrust/internal/glob"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/machine"
)

// saltPatience is what the salt command gets beyond the timeout, to start and to look for a job that is still running.
const saltPatience = time.Minute

// unlessItAnswers makes a remedy that replaces an accepted key first ask whether the minion with that key still works.
// Only a job can show that, and a job leaves a record on the master, so repair asks and doctor does not.
func (a *storeAuditor) unlessItAnswers(id string, replace *finding.Remedy) *finding.Remedy {
	if !a.inquiry.IsLive() {
		return replace
	}
	m, configDir, timeout := a.m, a.daemon.config.ConfigDir, cmp.Or(a.inquiry.Timeout, inquiry.DefaultTimeout)
	byHand := replace.Steps[0]
	byHand.Text = "if no machine still uses the accepted key, replace that key"
	whenUnknown := finding.NeedsDecision.Remedy(finding.Do("check whether the minion with the accepted key "+
		"still answers").By(a.pingCommand(id)), byHand)
	guarded := func(ctx context.Context, dryRun bool) (finding.List, error) {
		switch answers, err := answersPing(ctx, m, configDir, id, timeout); {
		case err != nil:
			return nil, finding.Refuse(finding.Refused, id,
				fmt.Sprintf("the accepted key of %s was not replaced, because nodetrust could not find out whether "+
					"that minion still answers: %v", id, err),
				whenUnknown)
		case answers:
			return nil, finding.Refuse(finding.Refused, id,
				fmt.Sprintf("the accepted key of %s was not replaced, because the minion that has it still answers "+
					"test.ping. Two machines use this minion id, and accepting the new key would lock out the one "+
					"that works", id),
				finding.Decide("give one of the two machines its own minion id. Or, if the machine that answers is "+
					"being retired, stop its minion and run this command again"))
		}
		return replace.Op(ctx, dryRun)
	}
	return finding.Automatic(a.inquiry.RepairCommand(m, inquiry.Live)).Doing(guarded).
		WithCaveat(replace.Caveat +
			" The repair pings the minion first, and keeps the accepted key if a minion with that key still answers.")
}

// answersPing sends test.ping with the master's own salt command, since only that can publish a job.
func answersPing(
	ctx context.Context, m *machine.Machine, configDir, id string, timeout time.Duration,
) (bool, error) {
	if m.IsMounted() {
		return false, errors.New("--root points to a mounted disk, and only a running master can send a ping")
	}
	ctx, cancel := context.WithTimeout(ctx, timeout+saltPatience)
	defer cancel()
	seconds := strconv.Itoa(int(math.Ceil(timeout.Seconds())))
	// With --static, a silent minion would be left out, which looks the same as a job that was never sent.
	salt := exec.CommandContext(ctx, "salt", "--config-dir="+configDir, "--timeout="+seconds, "--out=json",
		glob.Literal(id), "test.ping")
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
