package puppet

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/parallel"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetapi"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
)

// server is one address that an agent may turn to, with all that it answered.
type server struct {
	puppetconf.Route
	api puppetapi.Server
	// failure is why it gave no usable answer.
	failure error
	// presented holds its own certificate first.
	presented []certificate
	// skew is how far its clock is ahead of this machine's.
	skew time.Duration
	// offer is what it holds as a CA, if it was asked as one.
	offer offer
	// admission says what it made of the agent's certificate, and admissionDetail what it answered.
	admission       admission
	admissionDetail string
	// node is the name under which it was asked.
	node string
}

// admission is a server's answer to an agent's certificate.
type admission int

const (
	notShown admission = iota
	admitted
	turnedAway
	// forbidden means that it took the certificate, and its rules deny the agent its catalog.
	forbidden
	// failed means that it took the certificate, and then answered with an error.
	failed
)

// servers are an agent's servers for each service, in the order in which it tries them. One may serve both.
type servers map[puppetconf.Service][]*server

// asker puts the questions of one agent. It reads no settings, so its methods may run at the same time.
type asker struct {
	credentials
	certname, node, environment string
	now                         func() time.Time
}

// askServers asks all servers of these services at once.
func (d directory) askServers(
	ctx context.Context, m *machine.Machine, own credentials, timeout time.Duration, services ...puppetconf.Service,
) servers {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	found := servers{}
	var all []*server
	fromDNS := lookUpRoutes(ctx, d.config.SRVDomain(), timeout/2)
	for _, service := range services {
		routes := d.config.Routes(service)
		if len(fromDNS[service]) > 0 {
			// An agent falls back on its settings, but a default that nobody chose is not worth a finding.
			routes = slices.Concat(fromDNS[service],
				slices.DeleteFunc(routes, func(r puppetconf.Route) bool { return !d.config.IsSetInFile(r.Setting) }))
		}
		for _, route := range routes {
			i := slices.IndexFunc(all, func(s *server) bool { return s.Address() == route.Address() })
			if i < 0 {
				api := puppetapi.Server{
					Address: route.Address(), Proxy: d.config.Proxy(route), Source: d.config.Get("sourceaddress"),
				}
				i, all = len(all), append(all, &server{Route: route, api: api})
			}
			found[service] = append(found[service], all[i])
		}
	}
	q := asker{credentials: own, certname: d.ID, environment: d.config.Get("environment"), now: m.Now}
	q.node = cmp.Or(d.config.NodeName(), d.lastNode, d.ID)
	var asking parallel.Group
	for _, s := range all {
		asking.Go(func() {
			s.failure = q.ask(ctx, s,
				slices.Contains(found[puppetconf.CA], s), slices.Contains(found[puppetconf.Catalogs], s))
		})
	}
	asking.Wait()
	return found
}

// lookUpRoutes returns the servers that a domain's SRV records name. Like an agent, it takes a failure for none.
func lookUpRoutes(ctx context.Context, domain string, timeout time.Duration) map[puppetconf.Service][]puppetconf.Route {
	if domain == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	lookUp := func(name string) (routes []puppetconf.Route) {
		const most = 32
		_, records, _ := net.DefaultResolver.LookupSRV(ctx, name, "tcp", domain)
		for _, record := range records[:min(len(records), most)] {
			routes = append(routes, puppetconf.Route{
				Host: strings.TrimSuffix(record.Target, "."), Port: strconv.Itoa(int(record.Port)),
				Setting: "srv_domain",
			})
		}
		return routes
	}
	general, ca := lookUp("x-puppet"), lookUp("x-puppet-ca")
	if len(ca) == 0 {
		ca = general
	}
	return map[puppetconf.Service][]puppetconf.Route{puppetconf.Catalogs: general, puppetconf.CA: ca}
}

var (
	errNotPuppet        = errors.New("it speaks HTTPS, but it is not a Puppet Server")
	errNeedsCertificate = errors.New("it accepts only clients that have a certificate")
)

// ask looks at a server without the agent's certificate, and shows that only to a server that has proved who it is.
func (q asker) ask(ctx context.Context, s *server, asCA, forCatalogs bool) error {
	if err := s.Validate(); err != nil {
		return err
	}
	s.api.IsTrusted = func(presented []*x509.Certificate) bool {
		return q.trusted.verifies(certificatesOf(presented, s.Address()), s.Host, q.now())
	}
	session := puppetapi.Look(ctx, s.api)
	defer session.Close()
	status, err := session.Ask(puppetapi.Status)
	s.presented = certificatesOf(session.Presented(), s.Address())
	if tooMuch := checkSizeLimits(s.presented, nil); tooMuch != nil {
		return tooMuch
	}
	identity, mayIdentify := q.identity()
	mayIdentify = mayIdentify && len(s.presented) > 0 && s.api.IsTrusted(session.Presented())
	known := puppetapi.Identify(ctx, s.api, identity)
	defer known.Close()
	if err != nil && session.WasTurnedAway(err) {
		// A server with client-auth: need says nothing to a stranger.
		isDemand := puppetapi.IsAlert(err)
		if mayIdentify {
			session = known
			status, err = known.Ask(puppetapi.Status)
		}
		if err != nil && (isDemand || puppetapi.IsAlert(err)) && session.WasTurnedAway(err) {
			s.offer.failure = errNeedsCertificate
			if mayIdentify {
				s.admission = turnedAway
			}
			return nil
		}
	}
	if err != nil {
		return err
	}
	if !status.Date.IsZero() {
		s.skew = status.Date.Sub(q.now())
	}
	if status.Status >= http.StatusInternalServerError {
		return fmt.Errorf("it answers %s, so Puppet Server is starting, stopping or down", statusText(status))
	}
	if asCA {
		if s.offer, err = q.askCA(session, s.Address()); err != nil {
			return err
		}
	}
	if forCatalogs && mayIdentify && !s.isRevokedBy(q.trusted) {
		if err := q.askAdmission(known, s); err != nil {
			return err
		}
	}
	isRunning := status.Status == http.StatusOK && strings.TrimSpace(string(status.Body)) == "running"
	if !isRunning && !status.IsFromPuppet && len(s.offer.cas.items) == 0 && s.admission != admitted &&
		!slices.Contains([]int{http.StatusForbidden, http.StatusUnauthorized}, status.Status) {
		return errNotPuppet
	}
	return nil
}

// isRevokedBy reports whether the lists that the server itself hands out revoke its certificate.
func (s *server) isRevokedBy(trusted chain) bool {
	return newChain(trusted.cas, s.offer.crls).isRevoked(s.presented[0])
}

// identity is the agent's certificate and key, if it has a pair.
func (c credentials) identity() (identity tls.Certificate, ok bool) {
	if len(c.certs) == 0 || c.key == nil || c.key.Signer() == nil || !c.certs[0].isFor(c.key) {
		return identity, false
	}
	return tls.Certificate{Certificate: [][]byte{c.certs[0].Raw}, PrivateKey: c.key.Signer()}, true
}

// askAdmission asks for the agent's node, as a run does. Since a run can do without that, a 403 counts only if the
// catalog is denied too.
func (q asker) askAdmission(known *puppetapi.Session, s *server) error {
	reply, err := known.Ask(puppetapi.Node(q.node, q.environment))
	s.node, s.admissionDetail = q.node, "answers "+describeReply(reply)+" when asked for the node "+q.node
	if err == nil && reply.Status == http.StatusForbidden {
		if catalog, err := known.Ask(puppetapi.Catalog(q.node)); err == nil && catalog.Status == http.StatusBadRequest {
			s.admission, s.admissionDetail = admitted, "lets "+q.node+" ask for its catalog"
			return nil
		}
	}
	switch {
	case err != nil && known.WasTurnedAway(err):
		s.admission = turnedAway
	case err != nil:
		return err
	case reply.Status == http.StatusOK, reply.Status == http.StatusNotFound && reply.IsFromPuppet:
		s.admission = admitted
	case reply.Status == http.StatusNotFound:
		return errNotPuppet
	case reply.Status == http.StatusForbidden, reply.Status == http.StatusUnauthorized:
		s.admission = forbidden
	default:
		s.admission = failed
	}
	return nil
}

// statusText names a reply's status in this program's words, not the server's.
func statusText(reply puppetapi.Reply) string {
	return strings.TrimSpace(fmt.Sprintf("HTTP %d %s", reply.Status, http.StatusText(reply.Status)))
}

// fetchChain fetches the bundle and lists of the agent's CA. Nothing in them is trusted yet.
func (d directory) fetchChain(ctx context.Context, m *machine.Machine, timeout time.Duration) (chain, error) {
	timeout = cmp.Or(timeout, inquiry.DefaultTimeout)
	d.ID = "" // nothing is asked about the agent itself
	candidates := d.askServers(ctx, m, credentials{}, timeout, puppetconf.CA)[puppetconf.CA]
	for _, s := range candidates {
		if s.failure == nil && s.offer.failure == nil {
			return newChain(s.offer.cas, s.offer.crls), nil
		}
	}
	first := candidates[0]
	first.failure = cmp.Or(first.failure, first.offer.failure)
	f := d.unreachable(first, timeout)
	return chain{}, finding.Refuse(f.ID, f.Subject, f.Message,
		f.Remedy.Then(finding.Do("if it stays out of reach, copy ca_crt.pem from the CA, and name that file with "+
			"--ca-file")))
}
