package salt

import (
	"context"
	"slices"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/text/shell"
	"github.com/nodetrust/nodetrust/keys"
)

// scope names the audited directory to a repair, as pkiCommand does to a command.
func (a *auditor) scope() keydir.Scope {
	scope := keydir.Scope{Tool: finding.Salt, ConfigDir: a.options.ConfigDir, PKIDir: a.options.PKIDir}
	if a.daemon.Role == keydir.Proxy || a.daemon.whyUnconfirmed() != nil {
		scope.PKIDir = a.daemon.Path
	} else if a.daemon.config.IsFurther {
		scope.ConfigDir = a.daemon.config.ConfigDir
	}
	return scope
}

// normalizeRemedy rewrites a file whose text is proven to be the fault, or proven not to matter.
func (a *auditor) normalizeRemedy(f keydir.File) *finding.Remedy {
	return finding.Automatic(f.NormalizeCommand(a.m), a.normalizeOp(f))
}

// normalizeOp leaves out the warning about the other side's text, which the remedy has weighed already.
func (a *auditor) normalizeOp(f keydir.File) plan.Op {
	m, d := a.m, a.daemon
	return keydir.Op(func(mode keydir.Mode) (keydir.Repair, error) {
		dir := lockDirOf(m, f.Path)
		repair, err := edit(m, dir, mode, func(e editor) error {
			err := e.normalize(dir, f.Path)
			if m.SamePath(m.Dir(f.Path), d.Path) { // a master reads its minions' keys at each sign-in
				e.adviseRestart(d.config)
			}
			return err
		})
		isOfOtherSide := func(f finding.Finding) bool { return f.ID == finding.SaltKeyText }
		repair.Findings = slices.DeleteFunc(repair.Findings, isOfOtherSide)
		return repair, err
	})
}

// seeding is a command and what it does, as are accepting and activating.
// It installs a minion's pair from a private key that it has already. id may be empty.
func (a *auditor) seeding(private keydir.File, id string) (shell.Call, plan.Op) {
	m, scope := a.m, a.scope()
	return a.pkiCommand("seed").Flag("key-file", m.CallerPath(private.Path)).Flag("id", id),
		keydir.Op(func(mode keydir.Mode) (keydir.Repair, error) { return Seed(m, scope, private.Key, id, mode) })
}

// accepting makes a key that the master holds in some state the accepted one. keep may be empty.
func (a *storeAuditor) accepting(id string, key *keys.Key, keep keydir.State) (shell.Call, plan.Op) {
	m, scope, call := a.m, a.scope(), a.reconcileCommand(id, a.daemon.fingerprint(key), keep)
	want := Acceptance{
		ID: id, Pin: pinOf(key), Keep: keep, SaltVersion: a.options.SaltVersion, Timeout: a.inquiry.Timeout,
	}
	return call, func(ctx context.Context, mode plan.Mode) (plan.Done, error) {
		done, err := ReconcileMaster(ctx, m, scope, want, mode)
		return done.Done(), err
	}
}

// sweepOp removes a half-written file of nodetrust's own. That is no change which anyone would want to take back.
func (a *storeAuditor) sweepOp(state keydir.State, name string) plan.Op {
	m, store := a.m, a.store
	return func(_ context.Context, mode plan.Mode) (plan.Done, error) {
		if mode.DryRun {
			return plan.Done{}, nil
		}
		unlock, err := m.Lock(store.Path) // its writer may still be at work
		if err != nil {
			return plan.Done{}, err
		}
		defer unlock()
		return plan.Done{}, m.Remove(m.Join(store.Dir(state), name))
	}
}

// activating makes one of a minion's keys the one that its service sends.
func (a *auditor) activating(key *keys.Key) (shell.Call, plan.Op) {
	m, scope := a.m, a.scope()
	call := m.Nodetrust("pki", "reconcile").Flag("fingerprint", a.daemon.fingerprint(key))
	return call, keydir.Op(func(mode keydir.Mode) (keydir.Repair, error) {
		return ReconcileMinion(m, scope, pinOf(key), mode)
	})
}

func pinOf(key *keys.Key) keys.Pin {
	pin, _ := keys.ParsePin(key.SaltFingerprint(keys.SHA256)) // a key's own fingerprint always parses
	return pin
}

// normalizeOnMinion is for advice on a master, which cannot know the minion's paths. Give findMinionPub with it.
func normalizeOnMinion(id string) finding.Step {
	return finding.Do("rewrite the minion's public key in Salt's standard format").
		By(shell.POSIX.Call("nodetrust", "key", "normalize", "/etc/salt/pki/minion/minion.pub")).On(id)
}

const findMinionPub = "If minion.pub is not in the usual place, find it with `nodetrust pki locate`."

// locateElsewhere shows a role's key, and its fingerprint, on another machine.
func locateElsewhere(role keydir.Role) shell.Call {
	return shell.POSIX.Call("nodetrust", "pki", "locate").Flag("role", string(role))
}
