package puppet

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/inquiry/dial"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/service"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetapi"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetservice"
	"github.com/nodetrust/nodetrust/internal/text"
)

// selfProof is Puppet Server or PuppetDB as it answers on its own port.
type selfProof struct {
	finding.Service
	findings finding.List

	m     *machine.Machine
	q     inquiry.Inquiry
	state puppetservice.ServerState
	route puppetconf.Route
	// onDisk is the certificate that it would show after a restart, and chains are those that may vouch for it.
	onDisk bundle[certificate]
	chains []chain
	// client is what it is shown.
	client credentials
	reload finding.Step

	// shown is the certificate that it really serves.
	shown certificate
}

// identity is the client's certificate and key, unless the server would be right to refuse them.
func (p *selfProof) identity() (identity tls.Certificate, ok bool) {
	identity, ok = p.client.identity()
	return identity, ok && p.client.certs[0].period().holds(p.m.Now()) &&
		!slices.ContainsFunc(p.chains, func(c chain) bool { return c.isRevoked(p.client.certs[0]) })
}

// connect proves the links up to accepted. It returns a session that the server has let in, or else nil.
func (p *selfProof) connect(ctx context.Context) *puppetapi.Session {
	p.Name, p.ID = p.state.Name, p.state.ID
	api := puppetapi.Server{Address: p.route.Address(), IsTrusted: func(presented []*x509.Certificate) bool {
		return p.distrusts(certificatesOf(presented, p.route.Address())) == ""
	}}
	identity, hasIdentity := p.identity()
	session := puppetapi.Look(ctx, api)
	if hasIdentity {
		session = puppetapi.Identify(ctx, api, identity)
	}
	status, err := session.Ask(puppetapi.Status)
	if p.judgeConnection(session, status, err) && hasIdentity {
		p.Set(finding.AcceptedLink, finding.Proven, "it takes the certificate of "+p.client.certs[0].Subject.CommonName)
		return session
	}
	session.Close()
	return nil
}

func (p *selfProof) judgeConnection(session *puppetapi.Session, status puppetapi.Reply, err error) (isUp bool) {
	address := p.route.Address()
	presented := certificatesOf(session.Presented(), address)
	if len(presented) == 0 || err != nil && !session.WasTurnedAway(err) && p.distrusts(presented) == "" {
		p.failAsking(finding.ReachableLink, err)
		return false
	}
	p.shown = presented[0]
	p.Set(finding.ReachableLink, finding.Proven, address)
	if why := p.distrusts(presented); why != "" {
		p.Set(finding.TrustedLink, finding.Broken, "the certificate that it serves on "+address+" "+why)
		p.checkIsCurrent(finding.Error)
		return false
	}
	p.Set(finding.TrustedLink, finding.Proven, fmt.Sprintf("it serves the certificate %s, which ends on %s",
		p.shown.name(), text.Timestamp(p.shown.NotAfter)))
	isCurrent := p.checkIsCurrent(finding.Warning)
	_, hasIdentity := p.identity()
	switch {
	case err != nil && hasIdentity && isCurrent:
		p.Set(finding.AcceptedLink, finding.Broken, fmt.Sprintf("it closes the connection when it is shown the "+
			"certificate %s. The CA bundle or the CRL that it has loaded may be out of date", p.client.certs[0].path))
		p.Remedy, p.IsCutOff = finding.ByRestartStep(p.reload), true
	case err != nil: // Nothing on the disk is what it has loaded, so nothing can be asked of it.
		p.WorksUntilRestart = true
	case status.Status >= http.StatusInternalServerError:
		p.Set(finding.ServedLink, finding.Broken, "it answers "+describeReply(status)+" when asked for its status")
	default:
		p.WorksUntilRestart = true
		return true
	}
	return false
}

// failAsking breaks a link for a question that got no answer.
func (p *selfProof) failAsking(link finding.LinkName, err error) {
	detail := fmt.Sprintf("it does not answer on %s: %s", p.route.Address(), clip(dial.Describe(err, p.q.Timeout)))
	if puppetapi.IsAlert(err) && link == finding.ReachableLink { // It may offer only ciphers that Go does not have.
		p.Set(link, finding.Undecided, detail)
		return
	}
	p.Set(link, finding.Broken, detail)
	p.Remedy = finding.NeedsPerson.Remedy(finding.Do("if it has only just been started, wait a minute"), p.reload)
	// It goes on listening where its settings pointed when it read them.
	if p.state.IsStale() && dial.FailureOf(err) == dial.Refused {
		p.Set(link, finding.Undecided, detail+". Its settings have changed since it read them")
	}
}

// distrusts ends a sentence that says why a client would refuse a certificate. It is empty for a good one.
func (p *selfProof) distrusts(presented []certificate) string {
	own, now := presented[0], p.m.Now()
	switch {
	case now.After(own.NotAfter):
		return "expired on " + text.Timestamp(own.NotAfter)
	case now.Before(own.NotBefore):
		return "is not valid until " + text.Timestamp(own.NotBefore)
	case slices.ContainsFunc(p.chains, func(c chain) bool { return c.isRevoked(own) }):
		return "is revoked"
	case !own.mayServe():
		return "is not meant for a server"
	case slices.ContainsFunc(p.chains, func(c chain) bool { return len(c.pathOf(presented)) > 0 }):
		return ""
	case !slices.ContainsFunc(p.chains, func(c chain) bool { return len(c.cas.items) > 0 }):
		return "" // A bundle that does not load is a finding of its own, and the running server does not need it.
	}
	return "is not from a CA that this machine trusts"
}

// checkIsCurrent holds the certificate that is served against the one on the disk.
func (p *selfProof) checkIsCurrent(severity finding.Severity) bool {
	if len(p.onDisk.items) == 0 || p.onDisk.items[0].Equal(p.shown.Certificate) {
		return true
	}
	detail := fmt.Sprintf("it still serves another certificate, which ends on %s, and not that in %s",
		text.Timestamp(p.shown.NotAfter), p.onDisk.path)
	p.Set(finding.CurrentLink, finding.Broken, detail)
	p.findings.AddAs(severity, finding.ServiceStale, p.Name, p.Name+" is not current: "+detail,
		finding.ByRestartStep(p.reload))
	return false
}

// describeReply gives a reply's status, with what Puppet says of an error.
func describeReply(reply puppetapi.Reply) string {
	if said := reply.Complaint(); said != "" {
		return statusText(reply) + ", " + service.Quote(said) + ","
	}
	return statusText(reply)
}
