package rotate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/service"
	"github.com/nodetrust/nodetrust/internal/salt"
)

// Step is a minion's part of a rotation. Masters and minions may have different releases of nodetrust,
// so the steps, their flags and their Reply are a format.
type Step string

// The steps for the master's key.
const (
	// Announce has the minion trust both From and To, and starts the watcher.
	Announce Step = "announce"
	// Confirm asks whether the minion has no more need of another key than To.
	Confirm Step = "confirm"
	// Forget has it trust only To.
	Forget Step = "forget"
)

// The steps for the minion's own key.
const (
	// Offer makes the next key, and gives its public half.
	Offer Step = "offer"
	// Claim asks whether the next key is among To. A minion that says yes is slow to say it, so that the no of another
	// machine with the same id comes first: Salt passes on only the first answer.
	Claim Step = "claim"
	// Switch has the watcher take the next key, which must be among To, as soon as the master accepts it.
	Switch Step = "switch"
	// Show gives the key that the minion has.
	Show Step = "show"
)

// Watch is the watcher, which runs until there is nothing to follow.
const Watch Step = "watch"

// Steps are all of them.
var Steps = []Step{Announce, Confirm, Forget, Offer, Claim, Switch, Show, Watch}

const claimDelay = 3 * time.Second

// Request is a step and the keys that it is about.
type Request struct {
	Step Step
	From salt.Fingerprint
	To   []salt.Fingerprint
}

// Reply is what a minion tells its master.
type Reply struct {
	// Key is the minion's own, and Offer the next.
	Key   salt.Fingerprint `json:"key,omitempty"`
	Offer salt.Offer       `json:"offer,omitzero"`
	// ID is the one that the key is for.
	ID string `json:"id,omitempty"`
	// Masters counts the masters that it has.
	Masters int `json:"masters,omitempty"`
}

// Follow carries out a step on this machine. log is for the watcher.
func Follow(ctx context.Context, m *machine.Machine, r Request, log func(string)) (Reply, error) {
	if err := r.validate(); err != nil {
		return Reply{}, err
	}
	if r.Step == Watch {
		return Reply{}, (&watcher{m: m, log: log, started: time.Now()}).run(ctx)
	}
	all, err := salt.Followers(m)
	if err != nil {
		return Reply{}, err
	}
	switch r.Step {
	case Announce:
		return announce(ctx, m, all, salt.KeyChange{From: r.From, To: r.To[0]})
	case Confirm, Forget:
		return Reply{}, forget(ctx, m, all, r)
	}
	minion, hasOne := lists.Find(all, salt.Follower.IsMinion)
	if !hasOne {
		return Reply{}, refuse("its machine has no salt-minion that signs in to a master")
	}
	reply := Reply{ID: minion.ID(), Key: salt.FingerprintOf(minion.OwnKey())}
	switch r.Step {
	case Offer:
		if why := minion.WhyCannotFollow(); why != nil {
			return reply, refuse(why.Error())
		}
		if why := cmp.Or(minion.WhyKeyIsShared(all), whyNoWatcher(ctx, m, minion)); why != nil {
			return reply, refuse(why.Error() + ". Run `nodetrust pki rotate --role minion` on it")
		}
		reply.Offer, err = minion.OfferNextKey()
	case Claim:
		if err = checkClaim(minion, r.To); err == nil {
			pause(ctx, claimDelay)
		}
	case Switch:
		err = beginSwitch(ctx, m, minion, r.To)
	}
	return reply, err
}

func (r Request) validate() error {
	switch {
	case r.Step == Announce && (r.From == "" || len(r.To) != 1):
		return finding.Invalidf("--step announce takes one --from and one --to")
	case (r.Step == Confirm || r.Step == Forget) && len(r.To) != 1:
		return finding.Invalidf("--step %s takes one --to", r.Step)
	}
	return nil
}

func refuse(why string) error { return finding.Refuse(finding.Refused, "pki follow", why, nil) }

// announce tells every daemon of the machine that has that master's key.
func announce(ctx context.Context, m *machine.Machine, all []salt.Follower, change salt.KeyChange) (Reply, error) {
	all = slices.DeleteFunc(all, func(f salt.Follower) bool { return !change.Includes(f.CachedKey()) })
	if len(all) == 0 {
		return Reply{}, refuse("it has cached another master key than this master's")
	}
	var reply Reply
	var noWatcher error
	for _, f := range all {
		if why := f.WhyCannotFollow(); why != nil {
			return reply, refuse(fmt.Sprintf("its %s cannot follow a new key: %v", f.Service(), why))
		}
		reply.Masters, noWatcher = max(reply.Masters, f.Masters()), cmp.Or(noWatcher, whyNoWatcher(ctx, m, f))
	}
	record := func() (err error) {
		for _, f := range all {
			err = cmp.Or(err, f.Update(func(r *salt.FollowerRecord) { r.MasterKey = change }))
		}
		return err
	}
	if noWatcher == nil {
		return reply, withWatcher(ctx, m, record)
	}
	if err := record(); err != nil || hasTimer(ctx, m) {
		return reply, err
	}
	return reply, refuse("it has been told, but has no way to follow by itself, because " + noWatcher.Error() +
		". Run `nodetrust timer enable` on it")
}

func forget(ctx context.Context, m *machine.Machine, all []salt.Follower, r Request) error {
	key := r.To[0]
	all = slices.DeleteFunc(all, func(f salt.Follower) bool {
		return f.Record.MasterKey.From != key && f.Record.MasterKey.To != key
	})
	for _, f := range all {
		if err := f.CheckSettledOn(ctx, key); err != nil {
			return err
		}
	}
	if r.Step == Confirm {
		return nil
	}
	for _, f := range all {
		if err := f.Update(func(r *salt.FollowerRecord) { r.MasterKey = salt.KeyChange{} }); err != nil {
			return err
		}
	}
	return wakeWatcher(ctx, m)
}

var errSeveralMachines = errors.New("several machines answer to this id. Give each but one its own, with " +
	"`nodetrust pki rotate --role minion --new-id ID`")

func checkClaim(minion salt.Follower, offered []salt.Fingerprint) error {
	if next := minion.NextKey(); next == nil || !slices.Contains(offered, salt.FingerprintOf(next)) {
		return refuse(errSeveralMachines.Error())
	}
	return nil
}

// beginSwitch checks the claim last. By then an earlier watcher, which might have given the key up, has gone.
func beginSwitch(ctx context.Context, m *machine.Machine, minion salt.Follower, offered []salt.Fingerprint) error {
	if err := checkClaim(minion, offered); err != nil {
		return err
	}
	job, _ := service.JobOf(minion.Service()) // Without one, the watcher waits for this process.
	if err := withWatcher(ctx, m, func() error {
		return minion.Update(func(r *salt.FollowerRecord) { r.IsSwitching, r.Job = true, cmp.Or(job, os.Getpid()) })
	}); err != nil {
		return err
	}
	return checkClaim(minion, offered)
}
