package rotate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/salt"
	"github.com/nodetrust/nodetrust/internal/salt/saltjob"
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

func (l *leader) publish(ctx context.Context, target, job []string, take func(id string, r saltjob.Return)) error {
	master := saltjob.Master{ConfigDir: l.Config().ConfigDir, Timeout: l.options.Timeout, Patience: longestJob}
	return master.Publish(ctx, target, job, take)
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
func (l *leader) send(ctx context.Context, ids, job []string, take func(id string, r saltjob.Return)) error {
	isAsked := map[string]bool{}
	for _, id := range ids {
		isAsked[id] = true
	}
	for _, target := range targets(ids) {
		if err := l.publish(ctx, target, job, func(id string, r saltjob.Return) {
			if isAsked[id] && !r.IsSilence() {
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
	err := l.send(ctx, ids, job, func(id string, value saltjob.Return) {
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

func readReply(value saltjob.Return) (Reply, error) {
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
	return all, l.send(ctx, ids, []string{"test.ping"}, func(id string, _ saltjob.Return) { all[id] = nil })
}

func only(key salt.Fingerprint) []salt.Fingerprint { return []salt.Fingerprint{key} }
