package commands

import (
	"errors"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/pki"
)

var pkiServerToolFlag = oneOf(&cli.StringFlag{
	Name:  pkiToolFlag.Name,
	Usage: "on a machine that is both a Salt master and a Puppet CA, work only on this `TOOL`",
}, pki.Salt, pki.Puppet)

// serversIn returns a scope for the Salt master and one for the Puppet CA, as far as the machine has them.
func serversIn(m *machine.Machine, scope pki.Scope) (servers []pki.Scope, err error) {
	if err := scope.Validate(m); err != nil {
		return nil, err
	}
	for _, role := range []pki.Role{pki.Master, pki.CA} {
		if !slices.Contains(scope.Roles(role.Tool()), role) {
			continue
		}
		server := scope
		server.Tool, server.Role = role.Tool(), role
		survey, err := pki.Search(m, server)
		if err != nil {
			return nil, err
		}
		// What keeps a server from being found is told by the command that then opens it.
		isInUse := func(dir keydir.Dir) bool { return dir.Active && m.MayExist(dir.Path) }
		isItsConfigDir := scope.ConfigDir == "" || scope.Tool != "" ||
			m.MayExist(m.Join(scope.ConfigDir, "puppet.conf")) == (server.Tool == finding.Puppet)
		if isItsConfigDir && (survey.Partial || slices.ContainsFunc(survey.Dirs, isInUse)) {
			servers = append(servers, server)
		}
	}
	if len(servers) == 0 {
		return nil, errors.New("found no keys of a Salt master or Puppet CA. Run this command on the master or CA. " +
			"If its configuration is somewhere else, name the directory with --config-dir")
	}
	return servers, nil
}
