package puppet

import (
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/service"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetservice"
)

// Services gives the links of the agent, Puppet Server and PuppetDB that need no socket.
func Services(m *machine.Machine, asked inquiry.Asked) (service.Report, error) {
	seen, err := seeServices(m, asked)
	if err != nil {
		return seen.Report, err
	}
	return seen.Result()
}

// seenServices is what a machine by itself shows of its services.
type seenServices struct {
	puppetservice.Checker
	agent      puppetservice.AgentState
	server, db puppetservice.ServerState
	// hostsServer means that the machine's keys may be there only for Puppet Server or PuppetDB.
	hostsServer bool
}

type servicesKey struct{ asked inquiry.Asked }

// seeServices looks once, for the local check and the live one.
func seeServices(m *machine.Machine, asked inquiry.Asked) (seenServices, error) {
	return machine.Cached(m, servicesKey{asked}, func() (seen seenServices, err error) {
		installs := puppetconf.Installs(m, "")
		if seen.Machine = m; len(installs) == 0 {
			return seen, nil
		}
		agent, err := directoryOf(m, keydir.Scope{}, keydir.Agent, installs[0])
		if err != nil {
			return seen, err
		}
		seen.hostsServer = agent.hostsServer(m)
		seen.addAgent(agent, asked)
		if db, hasDB := agent.config.PuppetDBService(m); hasDB {
			seen.addPuppetDB(agent, db)
		}
		if agent.config.HasServer {
			err = seen.addServer(agent)
		}
		return seen, err
	})
}

func (d directory) hostsServer(m *machine.Machine) bool {
	_, hasDB := d.config.PuppetDBService(m)
	return hasDB || d.config.HasServer
}

// keyFiles are what the program that has these settings needs in order to connect.
func (d directory) keyFiles() []string {
	return d.settings("hostprivkey", "hostcert", "localcacert", "hostcrl")
}

func (d directory) settings(names ...string) (values []string) {
	for _, name := range names {
		values = append(values, d.config.Get(name))
	}
	return values
}

// isAboutAny picks the findings about one of the paths, or about a directory above one.
func isAboutAny(m *machine.Machine, paths ...string) func(finding.Finding) bool {
	return func(f finding.Finding) bool {
		return m.IsAbs(f.Subject) && slices.ContainsFunc(paths, func(path string) bool {
			return path != "" && m.Within(f.Subject, path)
		})
	}
}

func (s *seenServices) addAgent(d directory, asked inquiry.Asked) {
	m := s.Machine
	if s.agent = s.Agent(d.config, d.hasKeys(m) && !s.hostsServer, asked); !s.agent.IsUsed {
		return
	}
	isOwn := isAboutAny(m, append(d.keyFiles(), d.config.File, d.config.Get("csr_attributes"))...)
	user, _ := d.config.AgentAccount()
	s.agent.Reads = func(f finding.Finding) bool {
		isAboutAccess := f.ID == finding.OwnershipUnreadable || f.ID == finding.OwnershipUnwritable
		return isOwn(f) && (user != "" || !isAboutAccess) // Those are the server's, since root can use any file.
	}
	s.List(s.agent.Service)
	if s.agent.Link(finding.WorkingLink).Status != finding.Broken {
		return
	}
	if word := s.agent.Word; word.IsForbidden() {
		s.Findings = append(s.Findings, d.forbidden(s.agent.Node, "", "a request of its last run"))
	} else if word.IsUndecryptable() {
		s.Findings = append(s.Findings, undecryptable(word))
	}
}

func (s *seenServices) addServer(agent directory) error {
	m := s.Machine
	d, err := agent.serverBeside(m)
	if err != nil {
		return err
	}
	java := d.config.ServerService(m)
	jetty, _ := d.config.ServerSettings(m).Jetty(m) // the audit reports it
	// It watches its CRL, and an agent on the same machine touches the CA bundle whenever it has refreshed that.
	atStart := append(d.settings("hostprivkey", "hostcert"), jetty.Key, jetty.Cert, jetty.Chain, d.config.File,
		d.config.PuppetDBConf())
	s.server = s.Server(puppetservice.Server{
		JavaService: java, Effect: "no agent gets a certificate or a catalog from it", Keys: atStart,
		Reload: finding.ByRestartStep(d.reloadStep(m, java.Name)),
	})
	if !s.server.IsUsed {
		return nil
	}
	s.server.ID = d.ID
	s.server.Reads = isAboutAny(m, slices.Concat(atStart, java.Settings, d.keyFiles(), []string{jetty.CA, jetty.CRL},
		d.caFiles(m))...)
	if s.server.Word.IsUndecryptable() {
		s.Findings = append(s.Findings, undecryptable(s.server.Word))
	}
	if d.config.IsSound() {
		s.checkRules(d, jetty)
	}
	s.List(s.server.Service)
	return nil
}

// isCA reports whether the server with these settings signs certificates.
func (d directory) isCA(m *machine.Machine) bool {
	isDisabled, _ := d.config.IsCADisabled(m) // the audit of the CA reports it
	return !isDisabled && m.MayExist(d.config.Get("cacert"))
}

// caFiles are those without which a server that is the CA does not start.
func (d directory) caFiles(m *machine.Machine) []string {
	if isDisabled, _ := d.config.IsCADisabled(m); isDisabled { // as in isCA
		return nil
	}
	return d.settings("cacert", "cakey", "cacrl", "serial", "cert_inventory")
}

func (s *seenServices) addPuppetDB(agent directory, java puppetconf.JavaService) {
	m := s.Machine
	db, _ := agent.config.FindPuppetDB(m) // the audit reports it
	atStart := []string{db.Key, db.Cert, db.Chain, db.Allowlist}
	if !m.SamePath(db.CA, agent.config.Get("localcacert")) {
		atStart = append(atStart, db.CA)
	}
	s.db = s.Server(puppetservice.Server{
		JavaService: java, Effect: "a Puppet Server that uses it compiles no catalog", Keys: atStart,
		Reload: finding.ByRestartStep(agent.reloadStep(m, java.Name)),
	})
	if !s.db.IsUsed {
		return
	}
	s.db.ID = agent.ID
	if certs := readBundle(m, db.Cert, parseCertificates).items; len(certs) > 0 {
		s.db.ID = certs[0].Subject.CommonName
	}
	s.db.Reads = isAboutAny(m, slices.Concat(atStart, java.Settings, []string{db.CA})...)
	s.List(s.db.Service)
}
