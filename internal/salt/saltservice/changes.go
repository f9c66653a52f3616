package saltservice

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/salt/python"
	"github.com/nodetrust/nodetrust/internal/salt/saltconf"
	"github.com/nodetrust/nodetrust/internal/salt/saltversion"
)

const (
	// scheduleFile and beaconsFile are settings that a minion writes by itself.
	scheduleFile, beaconsFile = "_schedule.conf", "beacons.conf"
	// keyMakingTime is how long after its start a daemon may still be writing its first key and id.
	keyMakingTime = 2 * time.Minute
)

// identitySettings decide whom a daemon talks to, as whom, and whom it believes. It reads them only at its start.
var identitySettings = []string{
	"id", "append_domain", "pki_dir", "root_dir", "transport", "ipv6", "open_mode", "hash_type",
	"master", "master_type", "master_port", "publish_port", "master_finger", "source_address", "source_interface_name",
	"syndic_master", "syndic_master_port", "syndic_finger", "interface", "ret_port", "minimum_auth_version",
	"verify_master_pubkey_sign", "always_verify_signature", "master_sign_pubkey", "master_use_pubkey_signature",
	"master_sign_key_name", "signing_algorithm", "encryption_algorithm", "publish_signing_algorithm",
	"sign_pub_messages", "minion_sign_messages", "require_minion_sign_messages", "drop_messages_signature_fail",
}

// Changes name files that have changed under a running daemon. Each is empty if there is none.
type Changes struct {
	// Settings is a file that has been written, and sets one of identitySettings.
	Settings string
	// Pair is the private key, if both halves of a minion's pair have been written. A half alone is the same key,
	// or no pair at all.
	Pair string
	// ID is the file that the id comes from, if that has been written.
	ID string
	// Any is any key or settings file that has been written, moved, removed, or given another owner or mode.
	Any string
}

// HasNewIdentity reports whether the daemon may be signed in with another key or id than its files have.
func (c Changes) HasNewIdentity() bool { return c.Pair != "" || c.ID != "" }

func everySetting(python.Value) bool { return true }

func setsIdentity(file python.Value) bool {
	return slices.ContainsFunc(file.Keys, func(key python.Value) bool {
		return slices.Contains(identitySettings, key.Text)
	})
}

// settingsWrittenSince returns the first such file whose settings matter, or "".
func (d *Daemon) settingsWrittenSince(at time.Time, matters func(file python.Value) bool) string {
	for _, file := range d.FileSettings {
		if file.Origin == nil || !matters(file) {
			continue
		}
		if path := file.Origin.File; !d.isOwnFile(path) && d.written(path).After(at) {
			return path
		}
	}
	return ""
}

func (d *Daemon) isOwnFile(path string) bool {
	return slices.Contains([]string{scheduleFile, beaconsFile}, d.m.Base(path))
}

// loadedAt is a time by which the running daemon had read its key and id, or had made them.
func (d *Daemon) loadedAt() time.Time {
	sign := d.signedInAt()
	if d.Role == saltconf.Master {
		sign = d.written(d.m.Join(d.CacheDir, ".root_key"))
	}
	latest := d.Run.Since.Add(keyMakingTime)
	if sign.Before(d.Run.Since) || d.Role == saltconf.Master && sign.After(latest) {
		return latest
	}
	return sign
}

func (d *Daemon) findChanges() (c Changes) {
	if d.Run.Since.IsZero() {
		return c
	}
	m, loaded := d.m, d.loadedAt()
	c.Settings = d.settingsWrittenSince(d.Run.Since, setsIdentity)
	private, public := m.Join(d.PKIDir, "minion.pem"), m.Join(d.PKIDir, "minion.pub")
	if d.Role != saltconf.Master && d.written(private).After(loaded) && d.written(public).After(loaded) {
		c.Pair = private
	}
	switch origin := d.Settings.Get("id").Origin; {
	case d.IDSource == saltconf.FromCache && d.written(d.IDFile).After(loaded):
		c.ID = d.IDFile
	case d.IDSource == saltconf.FromSettings && origin != nil && d.written(origin.File).After(d.Run.Since):
		c.ID = origin.File
	}
	keyFiles := []string{private, public, m.Join(d.PKIDir, "minion_master.pub"), m.Join(d.PKIDir, "master_sign.pub")}
	settingsFiles := slices.DeleteFunc(slices.Clone(d.Files), d.isOwnFile)
	all := slices.Concat(settingsFiles, keyFiles, []string{d.dropInDir(), d.PKIDir})
	c.Any = cmp.Or(c.Pair, c.Settings, c.ID, d.firstTouched(all, loaded))
	return c
}

func (d *Daemon) firstTouched(paths []string, after time.Time) string {
	for _, path := range paths {
		resolved, _ := d.m.Resolve(path) // A file that is gone shows in its directory.
		if changed, err := d.m.ChangeTime(resolved); err == nil && changed.After(after) {
			return path
		}
	}
	return ""
}

// HasOldKey reports whether the running daemon has a key in memory whose files have been written since,
// and has run no job after that.
func (d *Daemon) HasOldKey() bool {
	version, _ := saltversion.Choose(d.m, "") // only a version that is given can be invalid
	rereadsKey := !version.AtLeast(3006, 1)
	return d.Changes.Pair != "" && !rereadsKey &&
		(d.Failure != nil || !d.lastJobAt().After(d.written(d.Changes.Pair)))
}

// HasUnsentIdentity reports whether the files hold a key or an id that the running daemon may never have sent.
// It sends the new public key when it next signs in, which is when it starts to fail.
func (d *Daemon) HasUnsentIdentity() bool {
	isCachedIDNew := d.Changes.ID != "" && d.IDSource == saltconf.FromCache
	return (d.Changes.Pair != "" || isCachedIDNew) && d.Failure == nil && !d.IsDisconnected()
}

// twoSidedSettings are those that cut a master off from minions which do not have their counterpart.
var twoSidedSettings = []string{
	"master_sign_pubkey", "master_use_pubkey_signature", "master_sign_key_name", "sign_pub_messages",
	"require_minion_sign_messages", "minimum_auth_version", "publish_signing_algorithm",
}

// staleRemedy is for a daemon that works with its earlier settings. repair leaves the restart to a person wherever
// no answer of a master can show beforehand that the new ones work.
func (d *Daemon) staleRemedy() *finding.Remedy {
	remedy := finding.ByRestart("if the change is meant, and doctor finds no error, restart it", d.RestartCommand(d.m))
	isTwoSided := d.settingsWrittenSince(d.Run.Since, func(file python.Value) bool {
		return slices.ContainsFunc(file.Keys, func(key python.Value) bool {
			return slices.Contains(twoSidedSettings, key.Text)
		})
	}) != ""
	if remedy.NewSettings = finding.TriedByAsking; isTwoSided || d.Role == saltconf.Master && !d.listensAsSet() {
		remedy.NewSettings = finding.Untried
	}
	return remedy
}

// listensAsSet reports whether a master's settings name an address that it is seen to be able to listen on.
func (d *Daemon) listensAsSet() bool {
	address, err := netip.ParseAddr(d.m.AddressOf(d.Text("interface", "0.0.0.0")))
	return err == nil && slices.ContainsFunc(d.Listeners, func(l netip.AddrPort) bool { return l.Addr() == address })
}
