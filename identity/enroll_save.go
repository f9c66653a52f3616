package identity

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/identity/conjur"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/plan"
)

// includeDoomedCopies adds the places that the options leave out, if they hold a key that enrolling kills.
func (e *enrolment) includeDoomedCopies() {
	for _, store := range e.configuredStores() {
		isKnown := slices.ContainsFunc(e.companions, func(known *scope) bool { return known.isAt(store.place) })
		if !isKnown && store.takesCopies() && store.holds(func(login string) bool { return login == e.login }) {
			e.companions = append(e.companions, store)
		}
	}
}

// replacesFor is replacesWith, and with Verify also lets another host's identity go.
func (e *enrolment) replacesFor(c contents, id Identity) replaceable {
	mayReplace := e.replacesWith(c, id)
	return func(companion *scope, old entry) bool {
		if e.options.Verify && !e.options.Force {
			return old.Login == id.Login || isHost(old.Login)
		}
		return mayReplace(companion, old)
	}
}

// checkWritable tries a write in each place that the rehearsal wrote.
func (e *enrolment) checkWritable() error {
	for _, store := range where(e.stores(), func(s *scope) bool { return s == e.scope || s.planned != nil }) {
		c, err := store.read()
		if err != nil {
			return err
		}
		if err := c.checkWritable(); err != nil {
			return err
		}
	}
	return nil
}

// save stores a new key. The scope's own store comes first and alone, so that no fault of another can lose the key.
// Each is read again, since other programs do not heed the lock while the server answers.
func (e *enrolment) save(host conjur.Host) error {
	id := Identity{host.Login, host.APIKey}
	c, err := e.read()
	if err = cmp.Or(err, checkLogin(id.Login, e.place.Store), checkSecret("key", id.Key)); err == nil {
		err = e.apply(func(p *plan.Plan) error { return e.planOwn(p, c, id) })
	}
	if err != nil {
		return e.writeRecoveryFile(host, err)
	}
	err = e.apply(func(p *plan.Plan) error {
		steps, err := e.copySteps(id, e.replacesFor(c, id))
		p.Add(steps...)
		return err
	})
	if err != nil { // The error is of no class, since a change was made.
		return fmt.Errorf("the new key of %s is in %s, but not every client has it: %s. Fix the cause, and run the "+
			"command again with --verify", id.Login, e.place, err.Error())
	}
	return nil
}

// planKeeping gives the identity that is kept to the clients that lack it.
func (e *enrolment) planKeeping(p *plan.Plan) error {
	c, err := e.read()
	if err != nil {
		return err
	}
	copies, err := e.copySteps(e.kept, e.mayReplace)
	var own []step
	if e.after = c; err == nil && !e.serves(c, e.kept) {
		e.after, own, err = c.put(e.replacement(c, e.kept))
	}
	p.Add(joinSteps(own, copies)...)
	return err
}

func (e *enrolment) planOwn(p *plan.Plan, c contents, id Identity) error {
	after, steps, err := c.put(e.replacement(c, id))
	e.after = after
	p.Add(steps...)
	return err
}

// apply carries out a plan under the lock, and reports its changes.
func (e *enrolment) apply(build plan.Builder) error {
	reported := len(e.lock.Done)
	err := e.lock.Apply(build)
	e.report.Changes = append(e.report.Changes, plan.Changes(e.lock.Done[reported:])...)
	return err
}

// reportUnplanned reports a change that no plan has made, and so none has told the machine of.
func (e *enrolment) reportUnplanned(change plan.Change) {
	e.report.Changes = append(e.report.Changes, change)
	e.m.NoteChange(string(change.Action), change.Path, change.Detail)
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
func (e *enrolment) writeRecoveryFile(host conjur.Host, cause error) error {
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
