package salt

import (
	"fmt"
	"strconv"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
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
	remove := a.m.Shell().Call("find", a.m.CallerPath(dir), "-type", "f", "-size",
		fmt.Sprintf("-%dc", wire.SessionKeyLength), "-delete")
	a.Findings.Add(finding.SaltSession, dir,
		fmt.Sprintf("%s has an empty or damaged session key for %s, such as %s, as after a full disk. A minion "+
			"that is sent one fails with \"AssertionError: invalid key\"",
			dir, text.Count(len(damaged), "minion"), damaged[0]),
		finding.NeedsPerson.Remedy(
			finding.Do("once the disk has room, remove those files. The master makes new ones").By(remove),
			finding.Do("restart the master").By(config.RestartCommand(a.m)),
			finding.Do("restart each minion that still does not answer")))
}
