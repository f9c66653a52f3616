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
	// shortestWaitForRequest keeps a short Timeout from cutting short the wait for a request that was sent.
	shortestWaitForRequest = 10 * time.Second
	// longestPatience is within the time for which another enrolment waits for the lock.
	longestPatience = 100 * time.Second
	watchInterval   = time.Second
	// followerLag is how long a key that has never worked may be unknown to a follower, before it is taken for dead.
	followerLag = 3 * time.Second
)

// lateRequests are those that were sent and brought no key. The server may carry out
// each of them at any time, which kills whichever key is stored by then.
type lateRequests struct {
	// lastFailure is nil if there was no such request.
	lastFailure error
	// open counts those that are not known to be over.
	open int
}

// findings warns of a request that had not been seen to land when the watch ended.
func (l *lateRequests) findings(a applicant) (findings finding.List) {
	if l.open > 0 {
		findings.Add(finding.IdentityUncertain, a.login,
			fmt.Sprintf("on an earlier attempt, %v. The new key still worked after %s, but will stop working if the "+
				"server carries out that request later", l.lastFailure, a.watchTime()),
			a.verifyAgain("check the key again later, and at each boot"))
	}
	return findings
}

// issuedKey is what the server sent last.
type issuedKey struct {
	conjur.Host
	at time.Time
	// hasWorked means that the server has accepted it.
	hasWorked bool
}

func mayPass(err error) bool { return conjur.IsTemporary(err) || errors.Is(err, machine.ErrLocked) }

func nextPause(last time.Duration) time.Duration { return min(2*last, longestPause) }

// pause waits before another attempt, and reports whether there is to be one.
// The pauses differ, so that nodes which booted together do not come back together.
func (a applicant) pause(ctx context.Context, atMost time.Duration) bool {
	left := time.Until(a.deadline)
	return left > 0 && sleep(ctx, min(atMost/2+rand.N(atMost/2), left))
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

// patience is how long to listen for the reply to a request that was sent. It leaves time for another.
func (a applicant) patience() time.Duration {
	timeout := cmp.Or(a.options.Timeout, defaultTimeout)
	return min(max(3*timeout, shortestWaitForRequest), longestPatience, time.Until(a.deadline)/2)
}

// watchTime is how long a new key is watched, in case a late request kills it.
func (a applicant) watchTime() time.Duration {
	return min(max(cmp.Or(a.options.Timeout, defaultTimeout), shortestWaitForRequest), a.options.Wait/2)
}

func (a applicant) verifyAgain(lead string) *finding.Remedy {
	return finding.NeedsPerson.Remedy(finding.Do(lead).By(a.enrollAgain(a.login)))
}

// confirm authenticates with the new key. While an earlier request may still kill it, it goes on doing so for a time.
func (e *enrolment) confirm(ctx context.Context) (phase, error) {
	key, mustWatch := &e.issued, e.late.lastFailure != nil
	if !e.options.Verify && !mustWatch {
		return finished, nil
	}
	client, _ := e.client() // It has brought the key.
	end := key.at.Add(e.watchTime())
	for {
		left := time.Until(end)
		err := client.Authenticate(ctx, cmp.Or(e.accountToAsk(), key.Account), key.Login, key.APIKey)
		key.hasWorked = key.hasWorked || err == nil
		mayLag := !key.hasWorked && left > 0 && time.Since(key.at) < followerLag
		switch isRejected := errors.Is(err, conjur.ErrRejected); {
		case isRejected && e.late.open > 0 && !mayLag:
			e.late.open-- // Each request can kill only one key.
			return redeeming, nil
		case isRejected && left <= 0: // Until then, a follower may not have heard of the key yet.
			return 0, finding.Refuse(finding.IdentityRejected, key.Login,
				"a new key was issued and stored, but "+err.Error(),
				finding.Manual("make sure that the account is right, that the server allows this host's address, "+
					"and that no other machine enrols with this id"))
		case err != nil && !isRejected:
			return 0, fmt.Errorf("a new key was issued and stored, but could not be tried: %w", err)
		case err == nil && (!mustWatch || left <= 0):
			return finished, nil
		}
		if !sleep(ctx, min(watchInterval, left)) {
			return 0, e.interrupted(ctx)
		}
	}
}

func (e *enrolment) interrupted(ctx context.Context) error {
	if e.hasKey() {
		return fmt.Errorf("a new key was issued and stored, but the enrolment was stopped (%w) before it was sure "+
			"that the key works", context.Cause(ctx))
	}
	return fmt.Errorf("the enrolment was stopped (%w)", context.Cause(ctx))
}

// giveUp words the last failure.
func (e *enrolment) giveUp(ctx context.Context, err error) error {
	isOutOfTime := mayPass(err) && ctx.Err() == nil
	switch {
	case isOutOfTime && e.options.Wait > 0:
		err = fmt.Errorf("gave up after %s: %w", e.options.Wait, err)
	case mayPass(err) && !isOutOfTime:
		err = e.interrupted(ctx)
	}
	if e.late.lastFailure == nil || e.hasKey() && !isOutOfTime { // The latter error is about the key that came.
		return err
	}
	e.report.Reply = Unknown
	mayBeDead := ". The server may have issued a new key for " + e.login + ", so a stored key may no longer work"
	if _, isRefusal := finding.Refusal(err); isRefusal {
		e.report.Findings.Add(finding.IdentityUncertain, e.login, e.late.lastFailure.Error()+mayBeDead,
			e.verifyAgain("with a token that works, enrol again"))
		return err
	}
	if !errors.Is(err, conjur.ErrUncertain) {
		err = fmt.Errorf("%w. Before that, %w", err, e.late.lastFailure)
	}
	flags := " with --verify and --wait,"
	if e.options.Verify && e.options.Wait > 0 {
		flags = ""
	}
	return fmt.Errorf("%w%s. Run the command again%s before the token expires", err, mayBeDead, flags)
}
