package puppet

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/inquiry/dial"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetapi"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetservice"
	"github.com/nodetrust/nodetrust/internal/truth"
)

// ownServers returns the questions for each server that runs on the machine and speaks TLS. They read no settings
// that the agent has, so they may be put at the same time as its own.
func (d directory) ownServers(seen seenServices, q inquiry.Inquiry) (questions []func(context.Context) *selfProof) {
	m := seen.Machine
	isUp := func(state puppetservice.ServerState, jetty puppetconf.Jetty, err error) bool {
		// The audit reports settings that cannot be read.
		return state.Link(finding.RunningLink).Status == finding.Proven && err == nil && jetty.TLSPort != ""
	}
	if server, err := d.serverBeside(m); seen.server.IsRunning && err == nil && server.config.IsSound() {
		if jetty, err := server.config.ServerSettings(m).Jetty(m); isUp(seen.server, jetty, err) {
			p := server.newSelfProof(m, q, seen.server, jetty)
			questions = append(questions, func(ctx context.Context) *selfProof {
				server.askOwnServer(ctx, p)
				return p
			})
		}
	}
	if db, err := d.config.FindPuppetDB(m); isUp(seen.db, db.Jetty, err) {
		p := d.newSelfProof(m, q, seen.db, db.Jetty)
		// The host's certificate is from the CA of the Puppet Server that it must let in.
		if _, hasIdentity := p.identity(); !hasIdentity {
			p.client = credentials{key: readPrivateKey(m, db.Key, "").Key, certs: p.onDisk.items}
		}
		questions = append(questions, func(ctx context.Context) *selfProof {
			askOwnPuppetDB(ctx, p)
			return p
		})
	}
	return questions
}

func (d directory) newSelfProof(
	m *machine.Machine, q inquiry.Inquiry, state puppetservice.ServerState, jetty puppetconf.Jetty,
) *selfProof {
	p := &selfProof{
		m: m, q: q, state: state, route: jetty.OwnRoute(), client: d.readCredentials(m),
		reload: d.reloadStep(m, state.Name),
	}
	p.onDisk = bundle[certificate]{path: d.config.Get("hostcert"), items: p.client.certs}
	p.chains = []chain{p.client.trusted}
	if jetty.Cert != "" || jetty.Keystore != "" {
		p.onDisk = readBundle(m, jetty.Cert, parseCertificates)
		p.chains = append(p.chains, newChain(readBundle(m, jetty.CA, parseCertificates), bundle[crl]{}))
	}
	return p
}

func askOwnPuppetDB(ctx context.Context, p *selfProof) {
	if session := p.connect(ctx); session != nil {
		defer session.Close()
		p.Set(finding.ServedLink, finding.Proven, "it says that it and its database are running")
	}
}

// askOwnServer asks Puppet Server what the CA's command line and each agent's run ask first.
func (d directory) askOwnServer(ctx context.Context, p *selfProof) {
	session := p.connect(ctx)
	if session == nil {
		return
	}
	defer session.Close()
	// What the rules in force deny is known, and asking would only add an error to the server's log.
	if known := p.state.Link(finding.AcceptedLink); known.Status == finding.Broken {
		p.Set(known.Name, known.Status, known.Detail)
	} else if d.isCA(p.m) {
		d.askAsCommandLine(p, session)
	}
	if p.state.Link(finding.ServedLink).Status == finding.Broken ||
		p.Link(finding.ServedLink).Status == finding.Broken {
		return
	}
	switch reply, err := session.Ask(puppetapi.Plugins(d.config.Get("environment"))); {
	case err != nil:
		p.failAsking(finding.ServedLink, err)
	case reply.Status >= http.StatusInternalServerError || reply.Status == http.StatusNotFound && !reply.IsFromPuppet:
		p.Set(finding.ServedLink, finding.Broken, "it answers "+describeReply(reply)+" when asked for its plugins")
	default:
		p.Set(finding.ServedLink, finding.Proven, "it answers the request with which each run begins")
		d.askPuppetDBs(ctx, p)
	}
}

// askAsCommandLine learns whether `puppetserver ca` gets in.
func (d directory) askAsCommandLine(p *selfProof, session *puppetapi.Session) {
	reply, err := session.Ask(puppetapi.CertificateStatus(d.ID))
	deny := func(f finding.Finding) {
		p.findings = append(p.findings, f)
		p.Set(finding.AcceptedLink, finding.Broken, f.Message)
	}
	switch {
	case err != nil:
		p.failAsking(finding.ServedLink, err)
	case reply.Status == http.StatusForbidden:
		deny(finding.New(finding.PuppetRequestForbidden, d.config.Get("hostcert"),
			"`puppetserver ca` gets 403, so nobody can sign or revoke with it: the rules that the server has loaded "+
				"deny certificate_status to "+d.ID,
			finding.NeedsPerson.Remedy(finding.Do(`correct the rule that puppetserver.log names after "Forbidden `+
				`request", unless that has been done`), p.reload)))
	case reply.Status >= http.StatusInternalServerError:
		deny(finding.New(finding.ServiceFailing, p.Name, "the CA answers "+describeReply(reply)+" to `puppetserver ca`",
			finding.Manual("put right what the answer names, or look for more in the server's log")))
	default:
		p.Set(finding.AcceptedLink, finding.Proven, "`puppetserver ca` gets in")
		// No request that changes nothing can try this rule, and an older server has no need of it.
		sign := p.client.certs[0].request("post", signRoute)
		if verdict := d.config.ServerSettings(p.m).Rules().Judge(sign); verdict.IsDenied == truth.Yes {
			if services, err := session.Ask(puppetapi.Services); err == nil && services.SignsInBulk() {
				deny(d.commandLineDenied(p.m, sign, verdict))
			}
		}
	}
}

// askPuppetDBs goes, as the server does, to the PuppetDB without which it compiles no catalog.
func (d directory) askPuppetDBs(ctx context.Context, p *selfProof) {
	routes := d.config.PuppetDBRoutes()
	identity, _ := p.client.identity() // It has just been used.
	var faults finding.List
	for _, route := range routes {
		session := puppetapi.Identify(ctx, puppetapi.Server{
			Address: route.Address(), IsTrusted: func(presented []*x509.Certificate) bool {
				return p.client.trusted.verifies(certificatesOf(presented, route.Address()), route.Host, p.m.Now())
			},
		}, identity)
		reply, err := session.Ask(puppetapi.PuppetDBVersion)
		session.Close()
		why := "it answers " + describeReply(reply) + " to this server's certificate"
		switch {
		case err == nil && reply.Status == http.StatusOK:
			return
		case errors.Is(err, puppetapi.ErrNotTrusted):
			why = "its certificate is not for that name, has ended, or is not from this server's CA"
		case err != nil && session.WasTurnedAway(err):
			why = "it closes the connection when this server presents its certificate"
		case err != nil:
			why = clip(dial.Describe(err, p.q.Timeout))
		}
		faults.Add(finding.PuppetServerUnreachable, route.Address(),
			fmt.Sprintf("Puppet Server compiles no catalog, because it cannot use PuppetDB at %s: %s", route.Address(),
				why), finding.NeedsPerson.Remedy(
				finding.Do("look for the cause").By(nodetrustElsewhere("doctor")).On(route.Host),
				finding.Do("if that finds none, check server_urls in "+d.config.PuppetDBConf())))
	}
	if len(faults) > 0 && !p.state.IsStale() {
		p.findings = append(p.findings, faults...)
		p.Set(finding.ServedLink, finding.Broken, faults[0].Message)
	}
}
