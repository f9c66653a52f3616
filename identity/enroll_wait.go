package identity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/nodetrust/nodetrust/identity/conjur"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
)

const (
	firstPause, longestPause = 500 * time.Millisecond, 15 * time.Second
	// shortestVigil keeps a short Timeout from cutting short the wait for a request that was sent.
	shortestVigil = 10 * time.Second
	// longestPatience is within the time for which other runs wait on the lock.
	longestPatience = 100 * time.Second
	watchInterval   = time.Second
	// followerLag is how long a key that has never worked may be unknown to a follower, before it is taken for dead.
	followerLag = 3 * time.Second
)

// doubt is the record of the requests that were sent and brought no key. The server may carry out
// each of them at any time, which kills whichever key is stored by then.
type doubt struct {
	// cause is the failure of the last one, and nil if there was none.
	cause error
	// open counts those that are not known to be over.
	open int
	// issuedAt is when the last key came.
	issuedAt time.Time
	// hasWorked means that the server has accepted that key.
	hasWorked bool
}

func (d *doubt) note(err error) {
	if errors.Is(err, conjur.ErrUncertain) {
		d.cause = err
		d.open++
	}
}

var errOvertaken = errors.New("the server carried out an earlier request late, which made the new key invalid")

// persist makes attempts, with growing pauses, until one succeeds, one fails for good or the time is up.
func (e *enrolment) persist(ctx context.Context) error {
	defer e.unlock()
	for pause := firstPause; ; pause = nextPause(pause) {
		err := e.attempt(ctx)
		if err == nil {
			return nil
		}
		if errors.Is(err, errOvertaken) {
			continue // Each open request can do that only once.
		}
		// While a request is in doubt the lock is kept, or another run would store a key that it kills.
		if e.doubt.cause == nil {
			e.unlock()
		}
		mayPass := conjur.IsTemporary(err) || errors.Is(err, machine.ErrLocked)
		if mayPass && e.pause(ctx, pause) {
			continue
		}
		if mayPass && ctx.Err() != nil {
			return e.giveUp(e.interrupted(ctx), false)
		}
		return e.giveUp(err, mayPass)
	}
}

func nextPause(last time.Duration) time.Duration { return min(2*last, longestPause) }

// pause waits before another attempt, and reports whether there is to be one.
// The pauses differ, so that nodes which booted together do not come back together.
func (e *enrolment) pause(ctx context.Context, atMost time.Duration) bool {
	left := time.Until(e.deadline)
	return left > 0 && sleep(ctx, min(atMost/2+rand.N(atMost/2), left))
}

func (e *enrolment) interrupted(ctx context.Context) error {
	if e.issued.APIKey != "" {
		return fmt.Errorf("a new key was issued and stored, but the enrolment was stopped (%w) before it was sure "+
			"that the key works", context.Cause(ctx))
	}
	return fmt.Errorf("the enrolment was stopped (%w)", context.Cause(ctx))
}

// sleep reports whether the context outlasted the delay.
func sleep(ctx context.Context, delay time.Duration) bool {
	select {
	case <-time.After(delay):
		return true
	case <-ctx.Done():
		return false
	}
}

func (e *enrolment) timeout() time.Duration { return cmp.Or(e.options.Timeout, defaultTimeout) }

// patience is how long to listen for the reply to a request that was sent. It leaves time for another.
func (e *enrolment) patience() time.Duration {
	return min(max(3*e.timeout(), shortestVigil), longestPatience, time.Until(e.deadline)/2)
}

// confirm authenticates with the new key. While an earlier request may still kill it, it goes on doing so for a time.
func (e *enrolment) confirm(ctx context.Context) error {
	if !e.options.Verify && e.doubt.cause == nil {
		return nil
	}
	end := e.doubt.issuedAt.Add(e.watchTime())
	for {
		left := time.Until(end)
		err := e.authenticate(ctx, Identity{e.issued.Login, e.issued.APIKey})
		e.doubt.hasWorked = e.doubt.hasWorked || err == nil
		mayLag := !e.doubt.hasWorked && left > 0 && time.Since(e.doubt.issuedAt) < followerLag
		switch isRejected := errors.Is(err, conjur.ErrRejected); {
		case isRejected && e.doubt.open > 0 && !mayLag:
			e.doubt.open--
			e.issued = conjur.Host{}
			return errOvertaken
		case isRejected && left <= 0: // Until then, a follower may not have heard of the key yet.
			return finding.Refuse(finding.IdentityRejected, e.issued.Login,
				"a new key was issued and stored, but "+err.Error(),
				finding.Manual("make sure that the account is right, that the server allows this host's address, "+
					"and that no other machine enrols with this id"))
		case err != nil && !isRejected:
			return fmt.Errorf("a new key was issued and stored, but could not be tried: %w", err)
		case err == nil && (e.doubt.cause == nil || left <= 0):
			return nil
		}
		if !sleep(ctx, min(watchInterval, left)) {
			return e.interrupted(ctx)
		}
	}
}

func (e *enrolment) watchTime() time.Duration {
	return min(max(e.timeout(), shortestVigil), e.options.Wait/2)
}

// giveUp words the last failure.
func (e *enrolment) giveUp(err error, mayPass bool) error {
	if mayPass && e.options.Wait > 0 {
		err = fmt.Errorf("gave up after %s: %w", e.options.Wait, err)
	}
	if e.doubt.cause == nil {
		return err
	}
	_, isRefusal := finding.Refusal(err)
	if e.issued.APIKey != "" && !mayPass {
		return err // That is about the key that came.
	}
	e.report.Reply = Unknown
	if isRefusal {
		e.report.Findings.Warn(finding.IdentityUncertain, e.login, e.doubt.cause.Error()+e.mayBeDead(),
			e.verifyAgain("with a token that works, enrol again"))
		return err
	}
	if !errors.Is(err, conjur.ErrUncertain) {
		err = fmt.Errorf("%w. Before that, %w", err, e.doubt.cause)
	}
	flags := " with --verify and --wait,"
	if e.options.Verify && e.options.Wait > 0 {
		flags = ""
	}
	return fmt.Errorf("%w%s. Run the command again%s before the token expires", err, e.mayBeDead(), flags)
}

func (e *enrolment) mayBeDead() string {
	return ". The server may have issued a new key for " + e.login + ", so a stored key may no longer work"
}

// doubtFindings warns of a request that had not been seen to land when the watch ended.
func (e *enrolment) doubtFindings() (findings finding.List) {
	if e.doubt.open > 0 {
		findings.Warn(finding.IdentityUncertain, e.login,
			fmt.Sprintf("on an earlier attempt, %v. The new key still worked after %s, but will stop working if the "+
				"server carries out that request later", e.doubt.cause, e.watchTime()),
			e.verifyAgain("check the key again later, and at each boot"))
	}
	return findings
}

func (e *enrolment) verifyAgain(lead string) *finding.Remedy {
	return finding.NeedsPerson.Remedy(finding.Do(lead).By(e.enrollAgain(e.login)))
}
