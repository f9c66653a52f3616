package saltservice

import (
	"regexp"
	"slices"

	"github.com/nodetrust/nodetrust/internal/salt/saltconf"
	"github.com/nodetrust/nodetrust/internal/salt/saltversion"
	"github.com/nodetrust/nodetrust/internal/text/glob"
)

func (d *Daemon) socketDir() string {
	return d.Path(d.m, "sock_dir", d.DefaultSocketDir())
}

// lostFile returns the name of a file that the running daemon makes only at its start, that every job needs, and that
// is gone. It is empty if there is none.
func (d *Daemon) lostFile() string {
	if !d.SeesSockets || d.IsDisconnected() || d.IsStarting() {
		return ""
	}
	inDir := func(dir, pattern string) string { return d.m.Join(glob.Literal(dir), pattern) }
	version, _ := saltversion.Choose(d.m, "") // only a version that is given can be invalid
	hasSocketFiles := d.Text("ipc_mode", "ipc") == "ipc"
	var needed []string
	switch {
	case d.Role == saltconf.Master && hasSocketFiles: // The salt command looks where the settings point now.
		needed = []string{inDir(d.CacheDir, ".*_key"), inDir(d.socketDir(), "master_event_pub.ipc")}
	case d.settingsWrittenSince(d.Run.Since, everySetting) != "": // Its files may be where the earlier ones said.
	case d.Role == saltconf.Minion && hasSocketFiles && version.AtLeast(3006, 10): // Earlier jobs return by themselves.
		needed = []string{inDir(d.socketDir(), "minion_event_*_pull.ipc")}
	}
	i := slices.IndexFunc(needed, func(pattern string) bool {
		found, err := d.m.Glob(pattern)
		return err == nil && len(found) == 0
	})
	if i < 0 {
		return ""
	}
	return needed[i]
}

// isHalfStarted reports whether a connected daemon has neither finished its start nor run a job since.
func (d *Daemon) isHalfStarted() bool {
	since := d.Run.Since
	hasLogged := func(message *regexp.Regexp) bool {
		return slices.ContainsFunc(d.log.records, func(r record) bool {
			return r.time.After(since) && message.MatchString(r.lines[0])
		})
	}
	switch {
	case !d.IsConnected() || d.lastJobAt().After(since):
		return false
	case d.Role != saltconf.Minion: // Only its log shows it, and only at the level info.
		return hasLogged(startingUp) && !hasLogged(success)
	}
	return d.signedInAt().Before(since) && d.written(d.dropInDir()).Before(since) && !hasLogged(scheduleUnsaved)
}
