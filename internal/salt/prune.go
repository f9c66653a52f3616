package salt

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"time"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt/miniondata"
	"github.com/nodetrust/nodetrust/internal/text"
)

// Pruning says which minions count as dead.
type Pruning struct {
	// UnseenFor is how old their latest sign of life must be, and Timeout how long they have to answer a ping.
	UnseenFor, Timeout time.Duration
}

// Prune moves the keys and cached data of dead minions to backups, and has a running master change its session key.
// On a running system it pings them first. It returns every minion that has not been seen lately, with its fate.
func Prune(
	ctx context.Context, m *machine.Machine, scope keydir.Scope, want Pruning, mode keydir.Mode,
) ([]keydir.Suspect, keydir.Repair, error) {
	hub, err := masterToRepair(m, scope, "")
	if err != nil {
		return nil, keydir.Repair{}, err
	}
	if err := hub.whyNoCensus(m); err != nil {
		return nil, keydir.Repair{}, fmt.Errorf("no key was removed, since it cannot be told when each minion was "+
			"last seen: %w", err)
	}
	p := pruner{master: hub, m: m, cutoff: m.Now().Add(-want.UnseenFor)}
	if p.census, err = hub.takeCensus(m, hub.store, p.cutoff); err != nil {
		return nil, keydir.Repair{}, err
	}
	if err := p.spareTheLiving(ctx, want.Timeout, mode.Force); err != nil {
		return nil, keydir.Repair{}, err
	}
	p.masterID = func() (string, error) { return "", nil }
	if !mode.DryRun {
		p.masterID = hub.askOwnID(ctx)
	}
	repair, err := edit(m, hub.store.Path, mode, p.plan)
	if err != nil {
		return nil, repair, err
	}
	if len(p.suspects) > 0 && p.oldest.After(p.cutoff) {
		repair.Findings.Add(finding.KeyNote, hub.config.CacheDir, "every key stays, because the master's records go "+
			"back only to "+text.Timestamp(p.oldest)+", which is too short a time to tell a dead minion", nil)
	}
	return p.suspects, repair, nil
}

// pruner plans what Prune does.
type pruner struct {
	master
	census
	m        *machine.Machine
	cutoff   time.Time
	masterID func() (string, error)
}

// spareTheLiving pings the minions that look dead. One that has been idle for months leaves no other sign.
func (p *pruner) spareTheLiving(ctx context.Context, timeout time.Duration, force bool) error {
	dead, roll := lists.Map(p.dead(), func(s keydir.Suspect) string { return s.ID }), rollCall{}
	if len(dead) > 0 && !p.m.IsMounted() {
		roll = p.callRoll(ctx, p.m, dead, timeout)
	}
	living := p.seen
	for i, suspect := range p.suspects {
		if suspect.Fate != keydir.Pruned {
			continue
		}
		if answers, err := roll.answers(suspect.ID); err != nil && !force {
			return fmt.Errorf("no key was removed, because nodetrust could not find out whether %s still answers: %w. "+
				"With --force it goes by the master's records alone", suspect.ID, err)
		} else if answers {
			p.suspects[i].Fate = keydir.Answers
			living++
		}
	}
	if living == 0 && len(dead) > 1 && !force {
		return fmt.Errorf("no key was removed, because not one minion has been seen since %s. It may be the master "+
			"that was off, cut off or restored from a backup. If all %d are really gone, give --force",
			text.Timestamp(p.cutoff), len(dead))
	}
	return nil
}

func (p *pruner) plan(e editor) error {
	// The ping has taken a while, and an answer that came too late for it is on record.
	now, err := p.takeCensus(p.m, p.store, p.cutoff)
	if err != nil {
		return err
	}
	isStillDead := map[string]bool{}
	for _, suspect := range now.dead() {
		isStillDead[suspect.ID] = true
	}
	ids := p.halfPruned(now)
	for i, suspect := range p.suspects {
		if suspect.Fate == keydir.Pruned && isStillDead[suspect.ID] {
			ids = append(ids, suspect.ID)
		} else if suspect.Fate == keydir.Pruned && now.hasKey(suspect.ID) {
			p.suspects[i].Fate = keydir.Answers
		}
	}
	if len(ids) == 0 {
		return nil
	}
	// The data goes after the keys, since a key that had lost its data would never be pruned.
	if err := e.Batch(func() error { return p.removeKeys(e, now, ids) }); err != nil {
		return err
	}
	if err := p.changeSessionKey(e); err != nil {
		return err
	}
	return e.Batch(func() error { return p.removeData(e, now, ids) })
}

// halfPruned returns the ids whose keys an earlier run has moved to a backup, and whose data it has left.
func (p *pruner) halfPruned(now census) (ids []string) {
	if p.keepsData() {
		return nil
	}
	backups, _ := p.m.ReadDir(p.m.Join(p.store.Path, plan.BackupDir)) // Without them, that data only stays.
	isBackedUp := map[string]bool{}
	for _, backup := range backups {
		isBackedUp[plan.OriginalName(backup.Name)] = true
	}
	for _, id := range slices.Sorted(maps.Keys(now.cached)) {
		if isBackedUp[id] && !now.hasKey(id) && now.sightings[id].at.Before(p.cutoff) {
			ids = append(ids, id)
		}
	}
	return ids
}

func (p *pruner) keepsData() bool { return p.config.Flag("preserve_minion_cache", false) }

// removeKeys leaves a rejected key, which is there to keep its id out.
func (p *pruner) removeKeys(e editor, now census, ids []string) error {
	for _, state := range []keydir.State{keydir.Denied, keydir.Pending, keydir.Accepted} {
		for _, id := range ids {
			if !now.held[state][id] {
				continue
			}
			detail := fmt.Sprintf("the %s key of a minion last seen on %s", state, text.Timestamp(now.sightings[id].at))
			if err := e.MoveToBackup(p.m.Join(p.store.Dir(state), id), p.store.Path, id, detail); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *pruner) removeData(e editor, now census, ids []string) error {
	if p.keepsData() {
		return nil
	}
	for _, id := range ids {
		for before, file := range now.cached[id] {
			if file.Holds == "" {
				// With anything else in it, a minion's directory is not the cache's alone.
				if entries, err := p.m.ReadDir(file.Path); err != nil || len(entries) > before {
					continue
				}
			}
			if err := e.MoveToBackup(file.Path, p.config.CacheDir, p.backupNameOf(file), "cached data"); err != nil {
				return err
			}
		}
	}
	return nil
}

// backupNameOf is web1.data.p for minions/web1/data.p, and grains.web1.p for grains/web1.p.
func (p *pruner) backupNameOf(file miniondata.File) string {
	return p.m.Base(p.m.Dir(file.Path)) + "." + p.m.Base(file.Path)
}

// changeSessionKey asks for that as salt-key does, with a file that the master looks for every loop_interval.
// A master that is not running makes a new key when it starts.
func (p *pruner) changeSessionKey(e editor) error {
	const exposure = "a removed minion gets no more pillar or files. But if it is still connected, it can read " +
		"the jobs that the master publishes, with their arguments, until the master changes its session key. "
	if run, err := p.config.Running(p.m); err != nil || !run.IsRunning {
		return err
	}
	if !p.config.Flag("rotate_aes_key", true) {
		e.Findings.Add(finding.KeyNote, p.config.Service, exposure+"Since rotate_aes_key is off, that waits for "+
			"publish_session, which is a day by default, or for a restart", nil)
		return nil
	}
	e.Findings.Add(finding.KeyNote, p.config.Service, exposure+"As after salt-key -d, it does so within "+
		p.config.Text("loop_interval", "60")+" seconds, and the other minions then authenticate again", nil)
	request := p.m.Join(p.config.CacheDir, ".dfn")
	if p.m.Exists(request) {
		return nil
	}
	id, err := p.masterID()
	if err != nil {
		return err
	}
	cache, err := p.m.Stat(p.config.CacheDir)
	if err != nil {
		return err
	}
	content := machine.Content{Data: []byte(id), Mode: 0o400, Owner: machine.IfGivable(cache.Owner)}
	return e.Write(request, content, "asks the master to change its session key")
}

// askOwnID returns a function that asks Salt for the master's id, once. That may come from DNS, and must not be
// guessed: from 3007, a request with another id is never carried out, and blocks all later ones.
func (d daemon) askOwnID(ctx context.Context) func() (string, error) {
	var id string
	return func() (string, error) {
		if id != "" {
			return id, nil
		}
		ctx, cancel := context.WithTimeout(ctx, saltPatience)
		defer cancel()
		ask := exec.CommandContext(ctx, "salt-run", "--config-dir="+d.config.ConfigDir, "--out=json",
			"config.get", "id")
		ask.WaitDelay = time.Second
		printed, err := ask.Output()
		if err != nil || json.Unmarshal(printed, &id) != nil || id == "" {
			return "", fmt.Errorf("no key was removed, because `salt-run config.get id` did not give the master's "+
				"id, which is needed to change its session key. It printed %+.200q", printed)
		}
		return id, nil
	}
}
