package identity

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/machine"
)

// includeStoresOf adds the places that the options leave out, if they hold a key of the login, which enrolling kills.
func (s *scope) includeStoresOf(login string) {
	for _, store := range s.configuredStores() {
		isKnown := slices.ContainsFunc(s.companions, func(known *scope) bool { return known.isAt(store.place) })
		if !isKnown && store.takesCopies() && store.holds(func(held string) bool { return held == login }) {
			s.companions = append(s.companions, store)
		}
	}
}

// replacesOnEnrolment is replacesWith, and with Verify also lets another host's identity go.
func (s *scope) replacesOnEnrolment(c contents, id Identity) replaceable {
	if s.options.Verify && !s.options.Force {
		return func(_ *scope, old entry) bool { return old.Login == id.Login || isHost(old.Login) }
	}
	return s.replacesWith(c, id)
}

// checkStores is the last look before a request. It tries a write in each place that the rehearsal wrote.
func (e *enrolment) checkStores() error {
	for _, store := range where(e.stores(), func(s *scope) bool { return s == e.scope || s.planned != nil }) {
		c, err := store.read()
		if err != nil {
			return e.cannotSave(err)
		}
		// Once a request may come late, no stored key is worth keeping.
		if store == e.scope && e.late.lastFailure == nil {
			if err := e.decision.checkCurrent(c); err != nil {
				return err
			}
		}
		if err := c.checkWritable(); err != nil {
			return e.cannotSave(err)
		}
	}
	return nil
}

// save writes the scope's own store first and alone, so that no fault of another can lose the key.
func (e *enrolment) save(context.Context) (phase, error) {
	id := Identity{e.issued.Login, e.issued.APIKey}
	alone := *e.scope
	alone.companions = nil
	var mayReplace replaceable
	changes, err := alone.change(func(c contents) (steps []step, err error) {
		mayReplace = e.replacesOnEnrolment(c, id)
		if err = cmp.Or(checkLogin(id.Login, e.place.Store), checkSecret("key", id.Key)); err == nil {
			e.after, steps, err = c.put(e.replacement(c, id))
		}
		return steps, err
	})
	if e.report.Changes = append(e.report.Changes, changes...); err != nil {
		return 0, e.writeRecoveryFile(err)
	}
	changes, err = e.change(func(contents) ([]step, error) { return e.copySteps(id, mayReplace) })
	if e.report.Changes = append(e.report.Changes, changes...); err != nil {
		// The error is of no class, since a change was made.
		return 0, fmt.Errorf("the new key of %s is in %s, but not every client has it: %s. Fix the cause, and run "+
			"`%s`", id.Login, e.place, err.Error(), e.command("enroll").Flag("host-id", hostID(id.Login)).
			Switch("verify", true))
	}
	return confirming, nil
}

// reportUnplanned reports a change that no plan has made, and so none has told the journal of.
func (e *enrolment) reportUnplanned(change plan.Change) {
	e.report.Changes = append(e.report.Changes, change)
	e.options.mode().Note(change)
}

const recoveryPrefix = "nodetrust-recovery-"

// recoveryDirs are the places for a recovery file, the best first.
func (s *scope) recoveryDirs() []string {
	beside, _ := s.lockDir()
	home, _ := s.m.Home()
	dirs := []string{beside, home, "/var/tmp", "/tmp", "/dev/shm", "/"}
	if s.m.IsWindows() {
		dirs = []string{beside, home, s.m.Expand(`%SystemRoot%\Temp`), s.m.Expand("%ProgramData%")}
	}
	return where(dirs, s.m.IsAbs)
}

// recoveryFiles are those that nobody has deleted yet.
func (s *scope) recoveryFiles() (paths []string) {
	for _, dir := range s.recoveryDirs() {
		files, _ := s.m.ReadDir(dir) // Most of these need not exist.
		for _, file := range files {
			if path := s.m.Join(dir, file.Name); strings.HasPrefix(file.Name, recoveryPrefix) {
				paths = append(paths, path)
			}
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// writeRecoveryFile writes the only copy of a key to the first place that takes it. Its error is of
// no class, whatever the cause's: the call was sound, and a change was made.
func (e *enrolment) writeRecoveryFile(cause error) error {
	host := e.issued.Host
	failure := fmt.Sprintf("the server issued a key for %s, but saving it failed: %s", host.Login, cause.Error())
	for _, dir := range e.recoveryDirs() {
		// The name cannot be guessed, so nobody can have made the file ahead of us.
		path := e.m.Join(dir, recoveryPrefix+strings.ToLower(rand.Text()[:12])+".key")
		if e.m.WriteFile(path, machine.Content{Data: []byte(host.APIKey + "\n"), Secret: true}) == nil {
			e.reportUnplanned(plan.Change{Action: plan.Create, Path: path, Detail: "the key that could not be saved"})
			return fmt.Errorf("%s. The key is in the private file %s and nowhere else. "+
				"Fix the cause, run `%s`, and delete that file",
				failure, path, e.command("store").Flag("login", host.Login).Flag("key-file", e.m.CallerPath(path)))
		}
	}
	return fmt.Errorf("%s. No recovery file could be written either, so enrol again before the token expires", failure)
}
