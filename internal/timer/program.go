package timer

import (
	"cmp"
	"os"
	"os/exec"

	"github.com/nodetrust/nodetrust/internal/change/journal"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/machine"
)

// Program returns the nodetrust that the timer is to run: this one, or the one that a disk has.
// The name by which it was called is kept, since a link may lead to another version after an upgrade.
func Program(m *machine.Machine) (string, error) {
	if m.IsMounted() {
		installed, _ := lists.Find([]string{"/usr/local/bin/nodetrust"}, m.Exists)
		return cmp.Or(installed, "/usr/bin/nodetrust"), nil
	}
	own, err := os.Executable()
	if called, lookErr := exec.LookPath(os.Args[0]); lookErr == nil && m.IsAbs(called) {
		if resolved, _ := m.Resolve(called); m.SamePath(resolved, own) {
			return called, nil
		}
	}
	return own, err
}

// checkProgram refuses a program that an ordinary account could replace, since root is to run it unasked.
func checkProgram(m *machine.Machine, program string) error {
	if m.IsMounted() {
		return nil // Its owners may be those of whoever has mounted or unpacked it.
	}
	trail, err := m.Trace(program)
	if err != nil {
		return err
	}
	places := append(trail.Searched, trail.Place) //nolint:gocritic // The trail is not used again.
	if m.IsWindows() {
		places = places[len(places)-2:] // Any account may add to the top of a drive, which replaces nothing.
	}
	for _, place := range places {
		const othersWrite, groupWrites, sticky = 0o002, 0o020, 0o1000
		why, info := "", place.Info
		switch {
		case m.IsWindows():
			why, err = journal.ForeignWriter(m, place.Path)
		case info.UID != 0:
			why = "it belongs to " + m.UserName(info.UID)
		case info.Mode&sticky == 0 && (info.Mode&othersWrite != 0 || info.Mode&groupWrites != 0 && info.GID != 0):
			why = "its mode is " + info.Mode.String()
		}
		if err != nil {
			return err
		} else if why != "" {
			return finding.Refuse(finding.Refused, place.Path,
				"the timer would run "+program+" with full privileges, and another account could replace that through "+
					place.Path+" ("+why+")",
				finding.Manual("install nodetrust where only root or an administrator can write, and run that one"))
		}
	}
	return nil
}
