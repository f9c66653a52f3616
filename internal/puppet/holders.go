package puppet

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
	"github.com/nodetrust/nodetrust/internal/text/shell"
)

const renewedCertificate = "the renewed certificate, which has the same key"

// holder is a file in which a program on this machine keeps its own certificate.
type holder struct {
	certs bundle[certificate]
	// services read the file only when they start. The agent reads it for each run.
	services []string
}

// localHost is the certificates of a machine's own agent, Puppet Server and PuppetDB.
type localHost struct {
	// serverName is the certname of its Puppet Server, if it has one.
	serverName string
	// holders has the server's first.
	holders []holder
}

// readLocalHost finds those of the machine that a directory belongs to. One that was brought from elsewhere has none.
func (d directory) readLocalHost(m *machine.Machine) (local localHost, err error) {
	agent := d
	if d.Role == keydir.CA && d.isElsewhere {
		return local, nil
	} else if d.Role == keydir.CA {
		if agent, err = directoryToRepair(m, keydir.Scope{ConfigDir: d.scope.ConfigDir}, keydir.Agent); err != nil {
			return local, err
		}
	}
	if agent.config.HasServer && !agent.isElsewhere {
		server, err := agent.serverBeside(m)
		if err != nil {
			return local, err
		}
		jetty, err := server.config.ServerSettings(m).Jetty(m)
		if err != nil {
			return local, err
		}
		local.serverName = server.ID
		local.add(m, server.config.Get("hostcert"), server.config.ServiceName())
		local.add(m, jetty.Cert, server.config.ServiceName())
	}
	local.add(m, agent.config.Get("hostcert"))
	if !agent.isElsewhere {
		db, _ := agent.config.FindPuppetDB(m) // the audit reports settings that cannot be read
		local.add(m, db.Cert, puppetDBService(agent.config))
	}
	for _, h := range local.holders {
		err = cmp.Or(err, h.certs.unread)
	}
	return local, err
}

func (l *localHost) add(m *machine.Machine, path string, services ...string) {
	if path == "" {
		return
	}
	i := slices.IndexFunc(l.holders, func(h holder) bool { return isSameFile(m, h.certs.path, path) })
	if i < 0 {
		i, l.holders = len(l.holders), append(l.holders, holder{certs: readBundle(m, path, parseCertificates)})
	}
	l.holders[i].services = append(l.holders[i].services, services...)
}

// certificateOf returns the certificate that the machine uses under a name.
func (l localHost) certificateOf(certname string) (certificate, bool) {
	for _, h := range l.holders {
		if len(h.certs.items) > 0 && h.certs.items[0].Subject.CommonName == certname {
			return h.certs.items[0], true
		}
	}
	return certificate{}, false
}

// updateHolders gives a renewed certificate to each file that has an earlier one of that name, key and issuer.
func (e editor) updateHolders(holders []holder, renewed certificate) error {
	for _, h := range holders {
		if len(h.certs.items) == 0 {
			continue
		}
		old := h.certs.items[0]
		isEarlier := old.hasKeyOf(renewed) && old.name() == renewed.name() &&
			bytes.Equal(old.RawIssuer, renewed.RawIssuer) && !old.NotAfter.After(renewed.NotAfter)
		if isEarlier && !old.Equal(renewed.Certificate) {
			if err := e.replaceCertificateIn(h, renewed); err != nil {
				return err
			}
		}
	}
	return nil
}

// replaceCertificateIn replaces a file's first certificate, and keeps the rest, such as a chain or the key.
func (e editor) replaceCertificateIn(h holder, c certificate) error {
	data := encodeCertificates([]certificate{c})
	before, rest, _ := bytes.Cut(h.certs.file.Data, []byte("-----BEGIN CERTIFICATE-----"))
	if _, after, found := bytes.Cut(rest, []byte("-----END CERTIFICATE-----")); found && len(h.certs.items) > 0 {
		data = slices.Concat(before, data, bytes.TrimLeft(after, "\r\n"))
	}
	for _, service := range h.services {
		e.AdviseRestart(service,
			service+" goes on with its old certificate until it is made to read the new one",
			e.reloadStep(e.Machine, service))
	}
	return e.replace(h.certs.file, data, renewedCertificate)
}

// reloadStep has a service read its certificate again. Debian's PuppetDB can only be restarted.
func (d directory) reloadStep(m *machine.Machine, service string) finding.Step {
	verb := "restart"
	if service == d.config.ServiceName() {
		verb = "reload"
	}
	return d.onItsHost(m, finding.Do("if the service is running, "+verb+" it").
		By(shell.POSIX.Call("systemctl", verb, service)))
}

func puppetDBService(c *puppetconf.Config) string {
	if c.IsEnterprise {
		return "pe-puppetdb"
	}
	return "puppetdb"
}
