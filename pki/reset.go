package pki

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/plan"
	"github.com/nodetrust/nodetrust/internal/puppetconf"
	"github.com/nodetrust/nodetrust/internal/saltconf"
)

// Reset removes the agent's own keys, their backups and its cached id, so that each
// clone of an image makes its own. What the agent knows of its server stays: without
// that it would trust whoever answers next. A server's or a CA's key is never removed.
func Reset(m *machine.Machine, scope Scope, mode Mode) (Repair, error) {
	scope.Role = Minion
	build := (*repairer).resetMinion
	if scope.Tool == Puppet {
		scope.Role, build = Agent, (*repairer).resetAgent
	}
	sites, findings, err := locate(m, scope)
	if err != nil {
		return Repair{}, err
	}
	if unread := findings.With(finding.Incomplete); len(unread) > 0 {
		return Repair{Findings: unread}, nil
	}
	// With settings that do not load, the keys may lie somewhere else.
	invalid := append(findings.With(saltconf.Invalid), findings.With(puppetconf.Invalid)...)
	if len(sites) == 0 {
		return Repair{Findings: invalid}, nil
	}
	// The lock needs a directory that exists, and a reset makes none.
	lockDir := sites[0].Path
	for !m.MayExist(lockDir) && m.Dir(lockDir) != lockDir {
		lockDir = m.Dir(lockDir)
	}
	repair, err := runRepair(m, lockDir, mode, func(r *repairer) error { return build(r, sites, scope, mode.Force) })
	repair.Dir = sites[0].Path
	repair.Findings = append(repair.Findings, invalid...)
	return repair, err
}

// purge removes the files of dir that doomed picks, their backups, and what killed runs left there.
func (r *repairer) purge(dir string, doomed func(name string) bool) error {
	backups := r.m.Join(dir, plan.BackupDir)
	for _, in := range []string{backups, dir} {
		entries, err := r.m.ReadDir(in)
		if machine.IsAbsent(err) {
			continue
		} else if err != nil {
			return err
		}
		kept := 0
		for _, entry := range entries {
			name, detail := entry.Name, ""
			if in == backups {
				name, detail = plan.OriginalName(name), "a backup"
			}
			if entry.Kind == machine.Directory || name == machine.LockName || !doomed(name) && !machine.IsScratch(name) {
				kept++
			} else if err := r.Remove(r.m.Join(in, entry.Name), detail); err != nil {
				return err
			}
		}
		if in == backups && kept == 0 {
			if err := r.Remove(backups, ""); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *repairer) resetMinion(sites []site, scope Scope, force bool) error {
	syndics, err := saltconf.Active(r.m, saltconf.Syndic, scope.ConfigDir)
	if err != nil {
		return err
	}
	isPair := func(name string) bool { return r.m.SamePath(name, "minion.pem") || r.m.SamePath(name, "minion.pub") }
	var idFiles []string
	for _, s := range sites {
		if err := r.purge(s.Path, isPair); err != nil {
			return err
		}
		if !s.named {
			idFiles = append(idFiles, s.salt.IDFile, r.m.Join(s.salt.ConfigDir, "minion_id"))
		}
		if s.Active && s.salt.IDSource == saltconf.FromSettings {
			origin := s.salt.Settings.Get("id").Origin.String()
			r.findings.Warn(pkiNote, origin, fmt.Sprintf("%s sets the id to %s, and every clone will have it", origin, s.ID), "remove that setting before imaging")
		}
	}
	if len(syndics) > 0 && !force && !r.IsEmpty() {
		return finding.Refuse(finding.Refused, sites[0].Path, "this machine is a syndic, and signs in to the master above it with the minion's pair", "to remove that pair all the same, add --force")
	}
	// The id goes last, since the directory's name may depend on it.
	slices.Sort(idFiles)
	for _, path := range slices.Compact(idFiles) {
		if err := r.Remove(path, "the cached id"); err != nil {
			return err
		}
	}
	r.stopFirst(sites[0].salt.Service)
	return nil
}

func (r *repairer) stopFirst(service string) {
	if !r.IsEmpty() {
		r.findings.Add(finding.Info, finding.Restart, service, service+" makes a new key when it next starts; keep it stopped until the image is taken", "")
	}
}

func (r *repairer) resetAgent(sites []site, _ Scope, _ bool) error {
	for _, s := range sites {
		if err := refuseServer(r.m, s); err != nil {
			return err
		}
		names := append(hostNames(r.m, s.puppet), s.ID)
		for _, setting := range []string{"hostcert", "hostcsr", "hostpubkey", "hostprivkey"} {
			own := s.puppet.Get(setting)
			dir := r.m.Dir(own)
			// Outside the ssldir, a directory may hold the keys of other programs.
			err := r.purge(dir, func(name string) bool {
				isHost := r.m.Within(s.Path, dir) && slices.ContainsFunc(names, func(host string) bool { return strings.EqualFold(name, host+".pem") })
				return (isHost || name == r.m.Base(own)) && !r.m.SamePath(r.m.Join(dir, name), s.puppet.Get("localcacert"))
			})
			if err != nil {
				return err
			}
		}
		if origin := s.puppet.Origin("certname"); s.Active && strings.Contains(origin, "puppet.conf") {
			r.findings.Warn(pkiNote, origin, fmt.Sprintf("%s sets the certname to %s, and every clone will have it", origin, s.ID), "remove that setting before imaging")
		}
	}
	r.stopFirst("puppet")
	return nil
}

// refuseServer stops at a machine whose agent shares its key with a server or a CA.
func refuseServer(m *machine.Machine, s site) error {
	server, err := puppetconf.Load(m, s.puppet.Install, puppetconf.Server, nil)
	if err != nil {
		return err
	}
	sign := ""
	if s.puppet.HasServer {
		sign = "is a Puppet server"
	}
	for _, path := range []string{server.Get("cadir"), m.Join(s.Path, "ca")} {
		if path != "" && m.HasEntries(path) {
			sign = "has a CA in " + path
		}
	}
	if sign == "" {
		return nil
	}
	return finding.Refuse(finding.Refused, s.Path, "this machine "+sign+", and the key in "+s.Path+" is the server's too; nodetrust never removes that", "make the image from a machine that is only an agent")
}
