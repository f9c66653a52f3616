package puppet

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/inquiry/dial"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetapi"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetservice"
)

// decisionTime is what a CA has to sign or revoke. It is long, since a CA that is given up on may still go ahead.
const decisionTime = time.Minute

// caClient talks to the CA of this machine on its own port, with the certificate that `puppetserver ca` uses.
type caClient struct {
	server   puppetapi.Server
	identity tls.Certificate
}

func (d directory) ownCAClient(m *machine.Machine) (client caClient, err error) {
	if m.IsMounted() || d.isElsewhere {
		return client, fmt.Errorf("only the running Puppet Server signs and revokes for the CA in %s, so run this "+
			"command on that machine, without --root or --cadir", d.Path)
	}
	agent, err := directoryToRepair(m, keydir.Scope{ConfigDir: d.scope.ConfigDir}, keydir.Agent)
	if err != nil {
		return client, err
	}
	server, err := agent.serverBeside(m)
	if err != nil {
		return client, err
	}
	jetty, err := server.config.ServerSettings(m).Jetty(m)
	if err != nil {
		return client, err
	} else if jetty.TLSPort == "" {
		return client, errors.New("the settings of Puppet Server name no ssl-port on which to reach the CA")
	}
	own := server.newSelfProof(m, inquiry.Inquiry{}, puppetservice.ServerState{}, jetty)
	identity, isUsable := own.identity()
	if !isUsable {
		return client, fmt.Errorf("the CA takes orders only with the server's own certificate and key, and %s cannot "+
			"be used. For the cause, run `nodetrust doctor`", server.config.Get("hostcert"))
	}
	isTrusted := func(presented []*x509.Certificate) bool {
		return own.distrusts(certificatesOf(presented, own.route.Address())) == ""
	}
	return caClient{puppetapi.Server{Address: own.route.Address(), IsTrusted: isTrusted}, identity}, nil
}

// decide returns a refusal if the CA's rules are against this one name. Any other error holds for every name.
func (c caClient) decide(ctx context.Context, certname string, decision puppetapi.Decision) error {
	ctx, cancel := context.WithTimeout(ctx, decisionTime)
	defer cancel()
	session := puppetapi.Identify(ctx, c.server, c.identity)
	defer session.Close()
	reply, err := session.Decide(certname, decision)
	switch {
	case err != nil:
		return fmt.Errorf("the CA on %s could not be asked: %s. For the cause, run `nodetrust doctor`",
			c.server.Address, clip(dial.Describe(err, decisionTime)))
	case reply.Status < http.StatusMultipleChoices:
		return nil
	case reply.Status == http.StatusConflict || reply.Status == http.StatusNotFound:
		return finding.Refuse(finding.Refused, certname,
			fmt.Sprintf("the CA has not %s %s. It says: %s", decision, certname,
				clip(strings.TrimSpace(string(reply.Body)))),
			finding.Decide("correct the request on that host, or change the CA's rule if it should allow this"))
	}
	return fmt.Errorf("the CA on %s answers %s. For the cause, run `nodetrust doctor`", c.server.Address,
		describeReply(reply))
}
