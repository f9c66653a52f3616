package salt

import (
	"errors"
	"fmt"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry/dial"
	"github.com/nodetrust/nodetrust/internal/salt/wire"
)

// checkSession reports a master that accepts the daemon's key, and then does not serve it.
func (j judge) checkSession(a answer) {
	if a.sessionErr == nil {
		return
	}
	why := dial.Describe(a.sessionErr, j.inquiry.Timeout)
	restart := finding.Do("restart the " + j.noun()).By(j.config.RestartCommand(j.m))
	remedy := finding.NeedsPerson.Remedy(doctorOnMaster("find the master's fault", a)).
		Then(finding.Do("if that finds nothing, read the master's log").On(a.master.Host))
	switch {
	case errors.Is(a.sessionErr, wire.ErrNoSession):
		why += fmt.Sprintf(", so it is older than Salt 3006.12 or 3007.4, and Salt %s fails on that with a KeyError",
			j.version)
		remedy = finding.NeedsPerson.Remedy(
			finding.Do("upgrade the master, which must not be older than its minions").On(a.master.Host), restart)
	case errors.Is(a.sessionErr, wire.ErrInvalidSession):
		why += `, as after a full disk. The log here says "AssertionError: invalid key"`
		remedy = finding.NeedsPerson.Remedy(doctorOnMaster("find the damaged files in the master's cache", a)).
			Then(restart)
	case errors.Is(a.sessionErr, wire.ErrUndecryptable) && j.dialect.Encryption != wire.DefaultEncryption:
		remedy = finding.Manual("upgrade the master, or remove encryption_algorithm from this machine's Salt " +
			"configuration")
	case errors.Is(a.sessionErr, wire.ErrRequestRefused):
		why += ". Either it cannot use its file of this minion's key, or it has request_server_ttl and this " +
			"machine's clock is behind"
	}
	j.Findings.Add(finding.SaltSession, a.master.String(),
		fmt.Sprintf("the master at %s accepts the key of %s, but gives it no session that works: %s",
			a.master, j.ID, why), remedy)
}
