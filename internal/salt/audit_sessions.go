package salt

import (
	"fmt"
	"strconv"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/salt/wire"
	"github.com/nodetrust/nodetrust/internal/text"
)

// checkSessions finds the session keys that were cut short, as on a full disk. A master goes on sending such a key
// until it is older than publish_session. Only their sizes are read.
func (a *storeAuditor) checkSessions() {
	config := a.daemon.config
	hasSessions := signInBehaviourOf(a.ownVersion.Version).protocol >= wire.Protocol3
	if !hasSessions || config.CacheDir == "" || !a.daemon.isConfigured(a.m) {
		return
	}
	lifetime := 24 * time.Hour
	if seconds, err := strconv.Atoi(config.Text("publish_session", "")); err == nil {
		lifetime = time.Duration(seconds) * time.Second
	}
	dir := a.m.Join(config.CacheDir, "sessions")
	entries, _ := a.m.ReadDir(dir) // The check of owners reports a directory that cannot be read.
	var damaged []string
	for _, entry := range entries {
		path := a.m.Join(dir, entry.Name)
		if info, err := a.m.Lstat(path); err != nil || info.Size >= wire.SessionKeyLength {
			continue
		}
		written, _ := a.m.ModTime(path)
		if a.held[keydir.Accepted].has(entry.Name) && a.m.Now().Sub(written) < lifetime {
			damaged = append(damaged, entry.Name)
		}
	}
	if len(damaged) == 0 {
		return
	}
	a.Findings.Add(finding.SaltSession, dir,
		fmt.Sprintf("%s has an empty or damaged session key for %s, such as %s, as after a full disk. A minion "+
			"that is sent one fails with \"AssertionError: invalid key\"",
			dir, text.Count(len(damaged), "minion"), damaged[0]),
		finding.ByRepair(a.inquiry.RepairCommand(a.m, inquiry.Files).Switch("restart", !a.m.IsMounted()),
			a.clearSessionsOp(dir, damaged)).
			Then(finding.Do("run `nodetrust repair --restart` on each minion that still does not answer")))
}

// clearSessionsOp removes those of the files that are still damaged. The master makes new ones.
func (a *storeAuditor) clearSessionsOp(dir string, names []string) finding.Op {
	m, beside, config := a.m, a.daemon.Path, a.daemon.config
	return keydir.Op(func(mode keydir.Mode) (keydir.Repair, error) {
		return edit(m, beside, mode, func(e editor) error {
			for _, name := range names {
				path := m.Join(dir, name)
				if info, err := m.Lstat(path); err != nil || info.Size >= wire.SessionKeyLength {
					continue
				}
				if err := e.Retire(keydir.Read(m, path), beside, "an empty or damaged session key"); err != nil {
					return err
				}
			}
			e.adviseRestart(config) // Its workers may have those keys in memory.
			return nil
		})
	})
}
