package salt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/inquiry/dial"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt/python"
	"github.com/nodetrust/nodetrust/internal/salt/saltconf"
	"github.com/nodetrust/nodetrust/internal/salt/saltservice"
	"github.com/nodetrust/nodetrust/internal/salt/wire"
	"github.com/nodetrust/nodetrust/keys"
)

// followerTimeout is long because a master that has just started has its whole fleet signing in.
const followerTimeout = 30 * time.Second

// FollowerRecord is what a minion, syndic or proxy minion has stored of the rotations that it takes part in.
type FollowerRecord struct {
	// MasterKey is the change that its master has announced. Until that is finished, either key is the master's.
	MasterKey KeyChange `json:"master_key,omitzero"`
	// OwnKey is the change of its own key, and IsSwitching says that the master may make that change at any moment.
	OwnKey      KeyChange `json:"own_key,omitzero"`
	IsSwitching bool      `json:"switching,omitempty"`
	// Job is the process that tells the master so. It is zero once that has ended.
	Job int `json:"job,omitempty"`
	// Restart are the services that are owed a restart.
	Restart []string `json:"restart,omitempty"`
}

// NeedsWatching reports whether the daemon could be locked out if nothing looked after it.
func (r FollowerRecord) NeedsWatching() bool {
	return r.MasterKey != KeyChange{} || r.IsSwitching || len(r.Restart) > 0
}

func (d daemon) followerRecord(m *machine.Machine) recordFile[FollowerRecord] {
	if d.Role == keydir.Syndic {
		return recordFile[FollowerRecord]{m, d, "syndic.json"}
	}
	return recordFile[FollowerRecord]{m, d, "minion.json"}
}

// isFollowersFile tells the files of a minion or syndic from those of a master that has the same directory.
func isFollowersFile(name string) bool {
	return name == "minion.json" || name == "syndic.json" || name == nextMinionKeyName
}

// Follower is a minion, syndic or proxy minion of this machine, as it was when Followers looked.
type Follower struct {
	Record FollowerRecord
	c      client
	m      *machine.Machine
}

// Followers returns the daemons that sign in to a master. With an error, it returns those that could be read.
func Followers(m *machine.Machine) (followers []Follower, failure error) {
	var unread finding.List
	for _, c := range findClients(m, inquiry.Inquiry{}, &unread) {
		if record, err := c.followerRecord(m).read(); err != nil {
			failure = err
		} else {
			followers = append(followers, Follower{record, c, m})
		}
	}
	if len(unread) > 0 {
		failure = errors.New(unread[0].Message)
	}
	return followers, failure
}

// Service is the name of the daemon's service.
func (f Follower) Service() string { return f.c.config.Service }

// ID is the one that it signs in with.
func (f Follower) ID() string { return f.c.ID }

// IsMinion tells the minion from a syndic and a proxy minion.
func (f Follower) IsMinion() bool { return f.c.config.Role == saltconf.Minion }

// Masters counts its masters.
func (f Follower) Masters() int { return len(f.c.Masters) }

// CachedKey is its copy of the master's key, or nil.
func (f Follower) CachedKey() *keys.Key { return f.c.cached.Key }

// WasRunning reports whether the daemon ran when Followers looked.
func (f Follower) WasRunning() bool { return f.c.seen.Run.IsRunning }

// ShouldRun reports whether the daemon runs or has died, and so has not been stopped by anybody.
func (f Follower) ShouldRun() bool {
	seen := saltservice.Observe(f.m, f.c.config)
	return seen.Run.IsRunning || seen.HasDied()
}

// Update changes the stored record.
func (f Follower) Update(change func(*FollowerRecord)) error {
	return f.c.followerRecord(f.m).update(change)
}

// WhyCannotFollow returns what would keep it from fetching and trusting an announced key, or nil.
func (f Follower) WhyCannotFollow() error {
	if err := f.c.whyNotSignIn(); err != nil {
		return err
	}
	// Following takes a restart, and what has been checked would then no longer be what the daemon runs with.
	if changes := f.c.seen.Changes; changes.Settings != "" || changes.ID != "" {
		return fmt.Errorf("%s has changed since it started, so it might not come back from a restart. "+
			"Run `nodetrust doctor` on it, and restart it first", cmp.Or(changes.Settings, changes.ID))
	}
	if pin := f.pin(); pin.IsTrue() {
		if f.pinCorrection(f.c.cached.Key) == nil {
			return fmt.Errorf("nodetrust cannot rewrite the fingerprint at %s", pin.Origin)
		}
		return cmp.Or(f.m.CheckWrite(pin.Origin.File), f.m.CheckWrite(f.c.cached.Path))
	}
	return f.m.CheckWrite(f.c.cached.Path)
}

func (f Follower) pin() python.Value { return f.c.pinned.Settings.Get(trustOf(f.c.Role).pinSetting) }

// pinCorrection pins the cached key or an announced one. It is nil if the setting cannot be rewritten.
func (f Follower) pinCorrection(key *keys.Key) *finding.Remedy {
	cached := f.c.cached
	if !cached.Holds(key) && key != nil {
		cached = keydir.NewFile(cached.Path, key.PublicPEM(), nil)
	}
	return f.c.pinRemedy(f.m, f.c.withAnnouncedKeys(f.m, inquiry.Inquiry{}), f.c.pinned, cached, f.c.version.Version)
}

func (f Follower) ask(ctx context.Context, asked inquiry.Asked, master saltconf.Endpoint) answer {
	return f.c.ask(ctx, inquiry.Inquiry{Asked: asked, Timeout: followerTimeout}, master)
}

// AnnouncedKeyInUse returns the announced key that a master has proved to hold. While masters that share a key change
// it one by one, that is the new one. If there is none, the error says what the last master did.
func (f Follower) AnnouncedKeyInUse(ctx context.Context) (inUse *keys.Key, failure error) {
	for _, a := range f.c.askAll(ctx, inquiry.Inquiry{Asked: inquiry.Live, Timeout: followerTimeout}) {
		key := f.c.cached.Key
		if !a.holds(key) && a.err == nil {
			a = f.ask(ctx, inquiry.SignIn, a.master) // A master sends its key only to a minion.
			key = a.signIn.Key
		}
		switch change := f.Record.MasterKey; {
		case !a.holds(key) && a.err != nil:
			failure = fmt.Errorf("the master at %s does not answer: %s", a.master,
				dial.Describe(a.err, followerTimeout))
		case key == nil:
			failure = fmt.Errorf("the master at %s has another key, and does not accept %s", a.master, f.c.ID)
		case !change.Includes(key):
			failure = fmt.Errorf("the master at %s has the key %s, which was not announced, and is not trusted",
				a.master, FingerprintOf(key))
		case inUse == nil || change.To.IsOf(key):
			inUse = key
		}
	}
	if inUse != nil {
		return inUse, nil
	}
	return nil, failure
}

// Trust caches an announced key, and corrects the setting that pins it.
func (f Follower) Trust(ctx context.Context, key *keys.Key, mode keydir.Mode) (hasChanged bool, _ error) {
	if !f.c.cached.Holds(key) {
		if _, err := trustKey(f.m, f.c.daemon, key, mode); err != nil {
			return false, err
		}
		hasChanged = true
	}
	if !f.pin().IsTrue() || f.c.isPinnedIn(f.c.pinned, key) {
		return hasChanged, nil
	}
	correction := f.pinCorrection(key)
	if correction == nil {
		return hasChanged, fmt.Errorf("the fingerprint at %s cannot be rewritten", f.pin().Origin)
	}
	_, err := plan.CarryOut(ctx, correction, mode)
	return true, err
}

// CheckSettledOn fails unless the daemon has cached that key, and each of its masters that answers has it.
func (f Follower) CheckSettledOn(ctx context.Context, key Fingerprint) error {
	refuse := func(why string) error { return finding.Refuse(finding.RotationPending, f.Service(), why, nil) }
	if !key.IsOf(f.c.cached.Key) || f.pin().IsTrue() && !f.c.isPinnedIn(f.c.pinned, f.c.cached.Key) {
		return refuse(fmt.Sprintf("its %s has cached or pinned another master key", f.c.noun()))
	}
	if len(f.c.Masters) == 1 {
		return nil
	}
	for _, a := range f.c.askAll(ctx, inquiry.Inquiry{Asked: inquiry.Live}) {
		if a.probe.Verdict != "" && !a.holds(f.c.cached.Key) {
			return refuse(fmt.Sprintf("its master at %s has another key", a.master))
		}
	}
	return nil
}

// WatchMasters keeps an idle connection to each of the daemons' masters until ctx ends, and calls hungUp when one
// breaks or cannot be made. A master that restarts is so noticed at once, and one that does not is asked nothing.
// It returns when the connections stand, or have had their time.
func WatchMasters(ctx context.Context, followers []Follower, hungUp func()) {
	var masters []saltconf.Endpoint
	var attempts []chan struct{}
	for _, f := range followers {
		for _, master := range f.c.Masters {
			if slices.Contains(masters, master) {
				continue
			}
			attempt := make(chan struct{})
			masters, attempts = append(masters, master), append(attempts, attempt)
			go func() {
				defer hungUp()
				channel, err := wire.Open(ctx, master.String(), f.c.route())
				if close(attempt); err == nil {
					channel.AwaitHangUp()
				}
			}()
		}
	}
	connecting, cancel := context.WithTimeout(ctx, inquiry.DefaultTimeout)
	defer cancel()
	for _, attempt := range attempts {
		select {
		case <-attempt:
		case <-connecting.Done():
			hungUp()
		}
	}
}

// announcedKeys returns the fingerprints of the two keys that the daemon's master has announced, if it has.
// The audit reports a record that cannot be read.
func (d daemon) announcedKeys(m *machine.Machine) []string {
	record, _ := d.followerRecord(m).read()
	if record.MasterKey == (KeyChange{}) {
		return nil
	}
	return lists.Convert[string]([]Fingerprint{record.MasterKey.From, record.MasterKey.To})
}

// withAnnouncedKeys adds them to the operator's proof: they came from the master that was trusted.
func (d daemon) withAnnouncedKeys(m *machine.Machine, q inquiry.Inquiry) inquiry.Inquiry {
	q.Announced = nil
	for _, fingerprint := range d.announcedKeys(m) {
		if pin, err := keys.ParsePin(fingerprint); err == nil {
			q.Announced = append(q.Announced, pin)
		}
	}
	return q
}
