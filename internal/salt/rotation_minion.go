package salt

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt/saltconf"
	"github.com/nodetrust/nodetrust/internal/salt/wire"
	"github.com/nodetrust/nodetrust/internal/text/glob"
	"github.com/nodetrust/nodetrust/internal/text/shell"
	"github.com/nodetrust/nodetrust/keys"
)

const nextMinionKeyName = "minion-next.pem"

// Offer is a minion's next public key, signed with its present key.
type Offer struct {
	PublicKey string `json:"public_key"`
	Signature []byte `json:"signature"`
}

func offerText(id, publicKey string) []byte {
	return fmt.Appendf(nil, "nodetrust: the next key of %q is\n%s", id, publicKey)
}

// Key returns the key that is offered, if the holder of the accepted key has offered it. Masters before
// Salt 3006.12 let any minion answer a job in another's name.
func (o Offer) Key(id string, accepted *keys.Key) (*keys.Key, error) {
	if !wire.FIPSSigning.Verifies(accepted, offerText(id, o.PublicKey), o.Signature) {
		return nil, errors.New("the machine that answers does not have the accepted key on its disk")
	}
	key, err := keys.Parse([]byte(o.PublicKey), nil)
	if err != nil || key.Kind != keys.Public || key.Algorithm != keys.RSA || key.Bits < defaultBits {
		return nil, errors.New("what it offers is not a public key that Salt can use")
	}
	return key, nil
}

// OwnKey is the key that the daemon's files have it send, or nil.
func (f Follower) OwnKey() *keys.Key { return f.c.own.public.Key }

// NextKey returns the key that has been prepared, or nil. One that was made for another pair than this does not count.
func (f Follower) NextKey() *keys.Key {
	next := keydir.Read(f.m, f.c.rotationPath(f.m, nextMinionKeyName))
	if change := f.Record.OwnKey; !next.IsPrivate() || !change.To.IsOf(next.Key) || !change.Includes(f.OwnKey()) {
		return nil
	}
	return next.Key
}

// WhyKeyIsShared returns who else would be locked out if one master alone took a new key of this minion, or nil.
func (f Follower) WhyKeyIsShared(all []Follower) error {
	if len(f.c.Masters) > 1 {
		return errors.New("it has several masters, and the others would deny its new key")
	}
	for _, other := range all {
		if other.Service() != f.Service() && f.m.SamePath(other.c.Path, f.c.Path) {
			return fmt.Errorf("%s uses the same key pair, and would be denied", other.Service())
		}
	}
	return nil
}

// OfferNextKey makes the next key beside the present one, unless there is one already.
func (f Follower) OfferNextKey() (Offer, error) {
	next := f.NextKey()
	if next == nil || next.Same(f.OwnKey()) {
		var err error
		if next, err = f.prepareNextKey(); err != nil {
			return Offer{}, err
		}
	}
	public := string(next.PublicPEM())
	signature, err := wire.FIPSSigning.Sign(f.c.own.private.Key, offerText(f.c.ID, public))
	return Offer{public, signature}, err
}

func (f Follower) prepareNextKey() (*keys.Key, error) {
	if err := errors.Join(f.m.CheckWrite(f.c.own.private.Path), f.m.CheckWrite(f.c.own.public.Path)); err != nil {
		return nil, err
	}
	next, err := f.c.generateSuccessor(f.OwnKey())
	if err != nil {
		return nil, err
	}
	private, err := next.PrivatePEM()
	if err != nil {
		return nil, err
	}
	if _, err := edit(f.m, f.c.Path, keydir.Mode{}, func(e editor) error {
		return e.writeForRotation(f.c.daemon, nextMinionKeyName, private, "the minion's next key")
	}); err != nil {
		return nil, err
	}
	return next, f.Update(func(r *FollowerRecord) {
		r.OwnKey, r.IsSwitching = KeyChange{FingerprintOf(f.OwnKey()), FingerprintOf(next)}, false
	})
}

// HasBegunToInstall reports whether the private half of the minion's pair is that key already.
func (f Follower) HasBegunToInstall(key *keys.Key) bool { return f.c.own.private.Holds(key) }

// IsAccepted reports whether the trusted master lets the minion in with the key on its disk.
func (f Follower) IsAccepted(ctx context.Context) bool {
	a := f.ask(ctx, inquiry.SignIn, f.c.Masters[0])
	return a.signIn.Verdict == wire.Accepted && a.holds(f.c.cached.Key)
}

// WouldBeAccepted is IsAccepted for another private key. If the answer is no, the master files that key as denied.
func (f Follower) WouldBeAccepted(ctx context.Context, key *keys.Key) bool {
	f.c.own = pair{keydir.File{Key: key}, keydir.NewFile("", key.PublicPEM(), nil)}
	return f.IsAccepted(ctx)
}

// Install makes a key the minion's own.
func (f Follower) Install(key *keys.Key) error {
	_, err := edit(f.m, f.c.Path, keydir.Mode{}, func(e editor) error {
		return e.replacePair(f.c.daemon, f.c.ownPair(f.m), key)
	})
	return err
}

// DropNextKey ends the change of the minion's own key, whether that was installed or not.
func (f Follower) DropNextKey() error {
	if _, err := edit(f.m, f.c.Path, keydir.Mode{}, func(e editor) error {
		return e.Remove(f.c.rotationPath(f.m, nextMinionKeyName), "the minion's next key")
	}); err != nil {
		return err
	}
	return f.Update(func(r *FollowerRecord) { r.OwnKey, r.IsSwitching, r.Job = KeyChange{}, false, 0 })
}

// NewIdentity is what ReplaceMinionKey has given a minion.
type NewIdentity struct {
	keydir.Repair
	ID string
	// Accept is the command that lets it in, on its master.
	Accept shell.Call
}

// ReplaceMinionKey gives this machine's minion a new key and, unless newID is empty, that id. The old pair goes to
// the backups. Of the scope it uses ConfigDir.
func ReplaceMinionKey(m *machine.Machine, scope keydir.Scope, newID string, mode keydir.Mode) (NewIdentity, error) {
	if problem := idProblem(newID); newID != "" && problem != "" {
		return NewIdentity{}, finding.Invalidf("--new-id %+q %s", newID, problem)
	}
	scope = keydir.Scope{Tool: finding.Salt, Role: keydir.Minion, ConfigDir: scope.ConfigDir}
	if minions, err := saltconf.Active(m, saltconf.Minion, scope.ConfigDir); err == nil && len(minions) == 0 {
		return NewIdentity{}, scope.NothingFound()
	}
	targets, err := seedTargets(m, scope, newID)
	if err != nil {
		return NewIdentity{}, err
	}
	d := targets[0]
	made := NewIdentity{ID: d.config.ID}
	if newID != "" {
		if err := d.checkTakesID(newID); err != nil {
			return made, err
		}
		made.ID = d.config.WithCachedID(m, newID).ID
	}
	fresh := sync.OnceValues(func() (*keys.Key, error) { return d.generateSuccessor(d.ownPair(m).presented()) })
	made.Repair, err = edit(m, d.Path, mode, func(e editor) error { return e.replaceIdentity(targets, fresh, newID) })
	if err != nil || mode.DryRun { // A dry run's key is thrown away.
		return made, err
	}
	key, _ := fresh() // It has been installed.
	made.Fingerprint = d.fingerprint(key)
	made.Accept = shell.POSIX.Call("nodetrust", "pki", "accept").Flag("id", made.ID).
		Flag("fingerprint", made.Fingerprint)
	made.Findings.AddAs(finding.Warning, finding.RotationPending, made.ID,
		"the minion "+made.ID+" has a new key, and gets no jobs until its master has accepted that",
		d.admitRemedy(m, made))
	return made, nil
}

func (d daemon) checkTakesID(id string) error {
	switch origin := d.config.Settings.Get("id").Origin.String(); {
	case d.config.IDSource == saltconf.FromSettings && d.config.ID != id:
		return finding.Refuse(finding.Refused, origin,
			fmt.Sprintf("%s sets the id to %s, which overrides --new-id. Nothing was changed", origin, d.config.ID),
			finding.Manual("remove that setting, and run this command again"))
	case d.config.IDSource != saltconf.FromSettings && !d.config.Flag("minion_id_caching", true):
		return finding.Refuse(finding.Refused, d.config.IDFile,
			"minion_id_caching is off, so Salt would not read the new id from "+d.config.IDFile,
			finding.Manual("set id in the minion's configuration file, and run this command again"))
	}
	return nil
}

func (e editor) replaceIdentity(targets []daemon, fresh func() (*keys.Key, error), id string) error {
	key, err := fresh()
	if err != nil {
		return err
	}
	private, err := key.PrivatePEM()
	if err != nil {
		return err
	}
	for _, d := range targets {
		if err := e.seed(d, key, id, true); err != nil {
			return err
		}
	}
	e.MarkOnlyCopy(private)
	// admitRemedy has the steps, in their order.
	e.Findings = slices.DeleteFunc(e.Findings, func(f finding.Finding) bool { return f.ID == finding.KeyNote })
	for _, user := range targets[0].users(e.m) {
		e.Restarts = append(e.Restarts, plan.Restart{Service: user.Service, Argv: user.RestartCommand(e.m).Argv()})
	}
	return nil
}

func (d daemon) admitRemedy(m *machine.Machine, made NewIdentity) *finding.Remedy {
	var restarts []finding.Step
	for _, restart := range made.Restarts {
		restarts = append(restarts,
			finding.Do("restart "+restart.Service+", so that it sends the new key").By(m.Shell().Call(restart.Argv...)))
	}
	master := d.masterName()
	remedy := finding.NeedsPerson.Remedy(finding.Do("accept the new key").By(made.Accept).On(master)).After(restarts...)
	switch oldID := d.config.ID; oldID {
	case "":
		return remedy
	case made.ID:
		return remedy.Then(
			finding.Do("restart the minion again, since it stops when it is denied").By(d.config.RestartCommand(m)))
	default:
		return remedy.Then(finding.Do("unless another machine has kept the old id, as after cloning, delete its key").
			By(shell.POSIX.Call("salt-key").Flag("delete", glob.Literal(oldID))).On(master))
	}
}

func newKeyCommand(sh shell.Shell) shell.Call {
	return sh.Call("nodetrust", "pki", "rotate").Flag("role", "minion")
}

// NewIDCommand gives a minion an id and a key of its own.
func NewIDCommand(sh shell.Shell) shell.Call { return newKeyCommand(sh).Flag("new-id", "ID") }
