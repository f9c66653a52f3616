package identity

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"strings"

	"github.com/nodetrust/nodetrust/identity/conjur"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/plan"
)

// save gives the clients an identity, under the lock.
func (e *enrolment) save(id Identity) error {
	if err := cmp.Or(checkLogin(id.Login, e.place.Store), checkSecret("key", id.Key)); err != nil {
		return err
	}
	reported := len(e.lock.Done)
	err := e.lock.Apply(func(p *plan.Plan) error { return e.planSaving(p, id) })
	e.report.Changes = append(e.report.Changes, plan.Changes(e.lock.Done[reported:])...)
	return err
}

// planSaving reads the store again, since other programs do not heed the lock while the server answers.
func (e *enrolment) planSaving(p *plan.Plan, id Identity) error {
	c, err := e.read()
	if err != nil {
		return err
	}
	after, steps, err := c.put(e.replacement(c, id))
	e.after = after
	p.Add(steps...)
	return err
}

// writeRecoveryFile writes the only copy of a key to the first place that takes it. Its error is of
// no class, whatever the cause's: the call was sound, and a change was made.
func (e *enrolment) writeRecoveryFile(host conjur.Host, cause error) error {
	failure := fmt.Sprintf("the server issued a key for %s, but saving it failed: %s", host.Login, cause.Error())
	beside, _ := e.lockDir()
	home, _ := e.m.Home()
	dirs := []string{beside, home, "/var/tmp", "/tmp", "/dev/shm", "/"}
	if e.m.IsWindows() {
		dirs = []string{beside, home, e.m.Expand(`%SystemRoot%\Temp`), e.m.Expand("%ProgramData%")}
	}
	for _, dir := range where(dirs, e.m.IsAbs) {
		// The name cannot be guessed, so nobody can have made the file ahead of us.
		path := e.m.Join(dir, "nodetrust-recovery-"+strings.ToLower(rand.Text()[:12])+".key")
		if e.m.WriteFile(path, machine.Content{Data: []byte(host.APIKey + "\n"), Secret: true}) == nil {
			change := plan.Change{Action: plan.Create, Path: path, Detail: "the key that could not be saved"}
			e.report.Changes = append(e.report.Changes, change)
			return fmt.Errorf("%s; the key is in the private file %s and nowhere else: mend the cause, run `%s`, "+
				"and delete that file",
				failure, path, e.command("store").Flag("login", host.Login).Flag("key-file", e.m.CallerPath(path)))
		}
	}
	return fmt.Errorf("%s; no recovery file could be written either, so enrol again while the token lives", failure)
}
