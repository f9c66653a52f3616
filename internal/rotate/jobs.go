package rotate

import (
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

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/salt"
	"github.com/nodetrust/nodetrust/internal/text/glob"
)

const (
	// idsPerJob keeps a list of ids within the system's limit on one argument.
	idsPerJob = 400
	// longestJob is what the salt command gets beyond the timeout. It goes on waiting for a job that still runs.
	longestJob = 3 * time.Minute
)

// The reasons for which a minion gives no answer of nodetrust's.
var (
	errSilent   = errors.New("it does not answer")
	errNoBinary = errors.New("nodetrust is not installed on it, or not on the minion's PATH")
	errTooOld   = errors.New("its nodetrust is too old")
)

// refusedError is a minion's own no, after which it is as it was.
type refusedError struct{ error }

// returned is what one minion gives back for a job.
type returned json.RawMessage

func (r returned) isSilence() bool { return bytes.HasPrefix(r, []byte(`"Minion did not return.`)) }

// publish sends a job with the master's own salt command, and hands over each return as it comes.
func (l *leader) publish(ctx context.Context, target, job []string, take func(id string, r returned)) error {
	ctx, cancel := context.WithTimeout(ctx, l.options.Timeout+longestJob)
	defer cancel()
	seconds := strconv.Itoa(int(math.Ceil(l.options.Timeout.Seconds())))
	options := []string{"--config-dir=" + l.Config().ConfigDir, "--timeout=" + seconds, "--out=json"}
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
	count, rest := readReturns(output, take)
	// It exits 1 for a silent minion too, so what it prints decides.
	if err := command.Wait(); count == 0 {
		said := strings.TrimSpace(cmp.Or(complaints.String(), rest, fmt.Sprint(err)))
		return fmt.Errorf("the job was not sent: the salt command says %+.200q", said[strings.LastIndex(said, "\n")+1:])
	}
	return nil
}

// readReturns reads one JSON object after another. rest is the start of whatever else was printed.
func readReturns(output io.Reader, take func(id string, r returned)) (count int, rest string) {
	decoder := json.NewDecoder(output)
	for {
		var returns map[string]json.RawMessage
		if decoder.Decode(&returns) != nil {
			break
		}
		for id, value := range returns {
			take(id, returned(value))
			count++
		}
	}
	other, _ := io.ReadAll(io.LimitReader(io.MultiReader(decoder.Buffered(), output), 4<<10))
	_, _ = io.Copy(io.Discard, output)
	return count, string(other)
}

// targets name exactly those ids. Salt splits a list at commas and spaces, so an id that has one goes alone.
func targets(ids []string) (all [][]string) {
	var plain []string
	for _, id := range ids {
		if strings.ContainsAny(id, ", \t") {
			all = append(all, []string{"--", glob.Literal(id)})
		} else {
			plain = append(plain, id)
		}
	}
	for some := range slices.Chunk(plain, idsPerJob) {
		all = append(all, []string{"--list", "--", strings.Join(some, ",")})
	}
	return all
}

// send is publish for ids. It leaves out silence, and the returns of any others, which a syndic may pass up.
func (l *leader) send(ctx context.Context, ids, job []string, take func(id string, r returned)) error {
	isAsked := map[string]bool{}
	for _, id := range ids {
		isAsked[id] = true
	}
	for _, target := range targets(ids) {
		if err := l.publish(ctx, target, job, func(id string, r returned) {
			if isAsked[id] && !r.isSilence() {
				take(id, r)
			}
		}); err != nil {
			return err
		}
	}
	return nil
}

// answers holds each minion's failure, or nil, and lacks those that were silent.
type answers map[string]error

func (a answers) of(id string) error {
	if err, hasAnswered := a[id]; hasAnswered {
		return err
	}
	return errSilent
}

// ask has minions carry out a step. take, unless nil, judges each good reply as it comes.
// Where several machines answer to an id, the first failure stands.
func (l *leader) ask(ctx context.Context, ids []string, r Request, take func(string, Reply) error) (answers, error) {
	all := answers{}
	job := []string{"cmd.run_all", r.commandLine(), "ignore_retcode=True", "output_loglevel=quiet"}
	err := l.send(ctx, ids, job, func(id string, value returned) {
		reply, err := readReply(value)
		if err == nil && take != nil && all[id] == nil {
			err = take(id, reply)
		}
		all[id] = cmp.Or(all[id], err)
	})
	return all, err
}

// commandLine needs no quotes in any shell: it holds only fixed words and fingerprints.
func (r Request) commandLine() string {
	words := []string{"nodetrust", "pki", "follow", "--json", "--step", string(r.Step)}
	if r.From != "" {
		words = append(words, "--from", string(r.From))
	}
	for _, to := range lists.Convert[string](r.To) {
		words = append(words, "--to", to)
	}
	return strings.Join(words, " ")
}

func readReply(value returned) (Reply, error) {
	var run struct {
		Retcode        *int
		Stdout, Stderr string
	}
	if json.Unmarshal(value, &run) != nil || run.Retcode == nil {
		return Reply{}, refusedError{fmt.Errorf("it does not run cmd.run_all, and returns %.200s", value)}
	}
	var report struct {
		OK       *bool
		Error    *finding.Failure
		Findings []struct{ Message string }
		Result   Reply
	}
	const invalidCall, notFound = 2, 127
	switch err := json.Unmarshal([]byte(run.Stdout), &report); {
	case *run.Retcode == notFound || strings.Contains(run.Stderr, "is not recognized as"):
		return Reply{}, errNoBinary
	case err != nil || report.OK == nil:
		return Reply{}, fmt.Errorf("its nodetrust exited with %d, and printed %+.200q", *run.Retcode, run.Stderr)
	case *report.OK:
		return report.Result, nil
	case *run.Retcode == invalidCall:
		return Reply{}, errTooOld
	case report.Error == nil && len(report.Findings) > 0:
		return Reply{}, refusedError{errors.New(asClause(report.Findings[0].Message))}
	}
	return Reply{}, errors.New(asClause(cmp.Or(report.Error, &finding.Failure{Message: "it failed"}).Message))
}

// asClause takes back what a report does to a message.
func asClause(sentence string) string {
	sentence = strings.TrimSuffix(sentence, ".")
	if first, rest, _ := strings.Cut(sentence, " "); slices.Contains([]string{"It", "Its", "The"}, first) {
		return strings.ToLower(first) + " " + rest
	}
	return sentence
}

// awaitAll repeats a look at the minions that have not passed it, until all have or the wait is over.
// It returns the last failure of each of the rest.
func (l *leader) awaitAll(ctx context.Context, ids []string, look func([]string) (answers, error)) map[string]error {
	failures := map[string]error{}
	for deadline := time.Now().Add(l.options.Wait); len(ids) > 0; {
		got, err := look(ids)
		ids = slices.DeleteFunc(slices.Clone(ids), func(id string) bool {
			if failures[id] = cmp.Or(err, got.of(id)); failures[id] == nil {
				delete(failures, id)
			}
			return failures[id] == nil
		})
		if len(ids) > 0 && (time.Now().After(deadline) || !pause(ctx, time.Second)) {
			break
		}
	}
	return failures
}

func (l *leader) ping(ctx context.Context, ids []string) (answers, error) {
	all := answers{}
	return all, l.send(ctx, ids, []string{"test.ping"}, func(id string, _ returned) { all[id] = nil })
}

func only(key salt.Fingerprint) []salt.Fingerprint { return []salt.Fingerprint{key} }
