// Package saltjob sends a job with the master's own salt command, since only that can publish one.
package saltjob

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Return is what one minion gives back for a job.
type Return json.RawMessage

// IsSilence reports whether it is only Salt's own word for a minion that has not answered.
func (r Return) IsSilence() bool { return bytes.HasPrefix(r, []byte(`"Minion did not return`)) }

// Master is the one on this machine.
type Master struct {
	ConfigDir string
	// Timeout is how long the minions have to answer. Patience is what the salt command gets beyond that, since it
	// goes on waiting for a job that still runs.
	Timeout, Patience time.Duration
}

// Publish hands over each return as it comes. It fails only if there is none, not even one of silence.
func (m Master) Publish(ctx context.Context, target, job []string, take func(id string, r Return)) error {
	ctx, cancel := context.WithTimeout(ctx, m.Timeout+m.Patience)
	defer cancel()
	seconds := strconv.Itoa(int(math.Ceil(m.Timeout.Seconds())))
	// With --static, a silent minion would be left out, which looks the same as a job that was never sent.
	options := []string{"--config-dir=" + m.ConfigDir, "--timeout=" + seconds, "--out=json"}
	command := exec.CommandContext(ctx, "salt", slices.Concat(options, target, job)...)
	var complaints bytes.Buffer
	command.Stderr, command.WaitDelay = &complaints, time.Second
	command.Env = append(os.Environ(), "PYTHONUNBUFFERED=1") // or the returns would all come at the end
	output, err := command.StdoutPipe()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		return fmt.Errorf("the salt command could not be run: %w", err)
	}
	defer context.AfterFunc(ctx, func() { _ = output.Close() })() // A child of the killed command may hold it open.
	count, rest := readReturns(output, take)
	// It exits 1 for a silent minion too, so what it prints decides.
	switch err := command.Wait(); {
	case count > 0:
		return nil
	case ctx.Err() != nil:
		return errors.New("the salt command did not finish, so the master may be down")
	default:
		said := strings.TrimSpace(cmp.Or(complaints.String(), rest, fmt.Sprint(err)))
		return fmt.Errorf("the job was not sent: the salt command says %+.200q", said[strings.LastIndex(said, "\n")+1:])
	}
}

// readReturns reads one JSON object after another. rest is some of whatever else was printed.
func readReturns(output io.Reader, take func(id string, r Return)) (count int, rest string) {
	// With show_jid or verbose, some lines of text come first.
	lines, preamble := bufio.NewReader(output), ""
	for next, err := lines.Peek(1); err == nil && next[0] != '{'; next, err = lines.Peek(1) {
		line, _ := lines.ReadString('\n') // The next Peek has the same error.
		preamble = cmp.Or(strings.TrimSpace(line), preamble)
	}
	output = lines
	decoder := json.NewDecoder(output)
	for {
		var returns map[string]json.RawMessage
		if decoder.Decode(&returns) != nil {
			break
		}
		for id, value := range returns {
			take(id, Return(value))
			count++
		}
	}
	other, _ := io.ReadAll(io.LimitReader(io.MultiReader(decoder.Buffered(), output), 4<<10))
	_, _ = io.Copy(io.Discard, output)
	return count, cmp.Or(string(other), preamble)
}
