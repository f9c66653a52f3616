package rotate

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/service"
	"github.com/nodetrust/nodetrust/internal/salt"
)

const (
	// restTime is between looks while all is well, and the master's connection stands.
	restTime = 15 * time.Minute
	// A watcher that has something to wait for looks often during alertTime, and seldom after it.
	alertTime, shortPause, longPause = 3 * time.Minute, time.Second, 30 * time.Second
	// longestReturn is how long the job that has begun a switch may take to send its answer.
	longestReturn = 30 * time.Second
	// swapTime is how long the master has to act on that answer, before a sign-in would be denied.
	swapTime = 2 * time.Second
	// offerLife is how long a minion waits for the master to accept its next key. It is far more than latestSwap.
	offerLife = 15 * time.Minute
)

// watcher brings this machine's daemons to the keys that their masters use and accept. It keeps all that it owes in
// the records, so a watcher that is started after a kill or a reboot goes on where this one was.
type watcher struct {
	m       *machine.Machine
	log     func(string)
	started time.Time
	// hasTriedNextKey is set by the first sign-in with the minion's next key.
	hasTriedNextKey bool
}

func (w *watcher) run(ctx context.Context) error {
	var lastFailure string
	for alertSince := time.Now(); ; {
		if isOver, err := removeIdleWatcher(ctx, w.m); isOver {
			return err
		}
		hasRested, err := w.round(ctx)
		if failure := fmt.Sprint(err); err != nil && failure != lastFailure {
			w.log(failure)
		}
		if lastFailure = fmt.Sprint(err); hasRested {
			alertSince = time.Now()
		}
		delay := longPause
		if time.Since(alertSince) < alertTime {
			delay = shortPause
		}
		// The pauses differ, so that a fleet does not come back all at once.
		if !pause(ctx, delay/2+rand.N(delay)) {
			return ctx.Err()
		}
	}
}

// round does what there is to do. If that leaves all well, it rests until a master goes away.
func (w *watcher) round(ctx context.Context) (hasRested bool, _ error) {
	all, err := salt.Followers(w.m)
	all = slices.DeleteFunc(all, func(f salt.Follower) bool { return !f.Record.NeedsWatching() })
	// The connections come first, or a master that restarts just after it was asked would not be noticed.
	resting, wake := context.WithTimeout(ctx, restTime+rand.N(restTime))
	defer wake()
	salt.WatchMasters(resting, all, wake)
	isSettled, failure := w.followMasterKey(ctx, all)
	err = errors.Join(err, failure)
	for _, f := range all {
		if f.IsMinion() && f.Record.IsSwitching {
			isSettled, err = false, errors.Join(err, w.followOwnKey(ctx, f))
		}
	}
	if err = errors.Join(err, w.payRestarts(ctx)); err != nil || !isSettled || resting.Err() != nil {
		return false, err
	}
	<-resting.Done()
	return true, nil
}

// followMasterKey reports whether a master with an announced key was found for each daemon.
func (w *watcher) followMasterKey(ctx context.Context, all []salt.Follower) (isSettled bool, failure error) {
	isSettled = len(all) > 0
	var changes []func() error
	for _, f := range all {
		if f.Record.MasterKey == (salt.KeyChange{}) {
			isSettled = false
			continue
		}
		key, err := f.AnnouncedKeyInUse(ctx)
		if key == nil {
			isSettled, failure = false, errors.Join(failure, err)
			continue
		}
		// Proxy minions share their files, so all are looked at before any is changed.
		if isNeeded, err := f.Trust(ctx, key, plan.Mode{DryRun: true}); err != nil || !isNeeded {
			failure = errors.Join(failure, err)
			continue
		}
		failure = errors.Join(failure, oweRestart(f))
		changes = append(changes, func() error {
			w.log(fmt.Sprintf("%s now trusts the master key %s", f.Service(), salt.FingerprintOf(key)))
			_, err := f.Trust(ctx, key, plan.Mode{})
			return errors.Join(err, oweRestart(f)) // It may have started in the meantime, as at boot.
		})
	}
	for _, change := range changes {
		failure = errors.Join(failure, change())
	}
	return isSettled, failure
}

// oweRestart leaves alone a daemon that somebody has stopped.
func oweRestart(f salt.Follower) error {
	if !f.ShouldRun() {
		return nil
	}
	return f.Update(func(r *salt.FollowerRecord) { r.Restart = with(r.Restart, f.Service()) })
}

func with(services []string, service string) []string {
	if slices.Contains(services, service) {
		return services
	}
	return append(services, service)
}

func (w *watcher) payRestarts(ctx context.Context) error {
	all, _ := salt.Followers(w.m) // The round has reported a failure.
	var failure error
	for _, f := range all {
		if !slices.Contains(f.Record.Restart, f.Service()) {
			continue
		}
		w.log("restarting " + f.Service())
		err := service.Systemctl(ctx, "restart", f.Service())
		if err == nil {
			err = f.Update(func(r *salt.FollowerRecord) {
				isPaid := func(service string) bool { return service == f.Service() }
				if r.Restart = slices.DeleteFunc(r.Restart, isPaid); len(r.Restart) == 0 {
					r.Restart = nil
				}
			})
		}
		failure = errors.Join(failure, err)
	}
	return failure
}

// followOwnKey installs the minion's next key if the master accepts it. A master files any key that it does not
// accept as denied, so the key that is the more likely is tried first.
func (w *watcher) followOwnKey(ctx context.Context, minion salt.Follower) error {
	next := minion.NextKey()
	if next == nil {
		return minion.DropNextKey()
	}
	if minion.Record.Job != 0 {
		if err := w.stopAfterJob(ctx, minion); err != nil {
			return err
		}
	}
	if !minion.HasBegunToInstall(next) {
		if w.hasTriedNextKey && minion.IsAccepted(ctx) {
			return w.giveUpInTime(minion)
		}
		if w.hasTriedNextKey = true; !minion.WouldBeAccepted(ctx, next) {
			return errors.New("the master does not accept the next key, so the minion keeps the old one for now")
		}
	}
	w.log("the master accepts the key " + string(salt.FingerprintOf(next)))
	for _, step := range []func() error{
		func() error { return oweRestart(minion) },
		func() error { return minion.Install(next) },
		func() error { return oweRestart(minion) },
		minion.DropNextKey,
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// stopAfterJob stops the minion once its answer has gone, since the master then denies the key that it has in memory.
func (w *watcher) stopAfterJob(ctx context.Context, minion salt.Follower) error {
	job := "/proc/" + strconv.Itoa(minion.Record.Job) + "/exe" // A process that has ended has none.
	for end := time.Now().Add(longestReturn); isThere(job) && time.Now().Before(end); {
		pause(ctx, 100*time.Millisecond)
	}
	answered := time.Now()
	if err := minion.Update(func(r *salt.FollowerRecord) {
		r.Job, r.Restart = 0, with(r.Restart, minion.Service())
	}); err != nil {
		return err
	}
	err := service.Systemctl(ctx, "stop", minion.Service())
	pause(ctx, time.Until(answered.Add(swapTime)))
	return err
}

func isThere(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func (w *watcher) giveUpInTime(minion salt.Follower) error {
	if time.Since(w.started) < offerLife {
		return nil
	}
	w.log("the master has not taken the next key, so the minion keeps the old one")
	return minion.DropNextKey()
}
