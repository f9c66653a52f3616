// Package puppetapi asks a Puppet Server questions over HTTPS. Only Decide changes anything there. It follows no
// redirect, and reads each answer only up to a limit.
package puppetapi

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/nodetrust/nodetrust/internal/inquiry/dial"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// Server is where to ask.
type Server struct {
	// Address is host:port, and Proxy is nil for a direct connection.
	Address string
	Proxy   *url.URL
	// Source, unless empty, is the address of this machine from which to connect.
	Source string
	// IsTrusted reports whether the certificates that a server presents, its own first, prove who it is.
	IsTrusted func(presented []*x509.Certificate) bool
}

// Question is one thing that may be asked.
type Question struct {
	path string
	size limit.Size
}

// The questions that are the same for every agent. Only PuppetDBVersion needs a client certificate.
var (
	Status          = Question{"/status/v1/simple", limit.ShortAnswer}
	CABundle        = Certificate("ca")
	CRLs            = Question{"/puppet-ca/v1/certificate_revocation_list/ca", limit.Bundle}
	Services        = Question{"/status/v1/services", limit.ShortAnswer}
	PuppetDBVersion = Question{"/pdb/meta/v1/version", limit.ShortAnswer}
)

// Certificate asks for what the CA has signed under a name, even if it is revoked.
func Certificate(certname string) Question {
	return Question{"/puppet-ca/v1/certificate/" + url.PathEscape(certname), limit.ShortAnswer}
}

// Request asks for the request that waits under a name.
func Request(certname string) Question {
	return Question{"/puppet-ca/v1/certificate_request/" + url.PathEscape(certname), limit.ShortAnswer}
}

// Node asks for an agent's own node, which needs its certificate.
func Node(certname, environment string) Question {
	query := url.Values{"environment": {environment}}.Encode()
	return Question{"/puppet/v3/node/" + url.PathEscape(certname) + "?" + query, limit.LongAnswer}
}

// Catalog asks whether an agent may have its catalog. For want of an environment the server compiles none, and
// answers 400 once its rules have let the request through. It logs that as an error.
func Catalog(node string) Question {
	return Question{"/puppet/v3/catalog/" + url.PathEscape(node), limit.ShortAnswer}
}

// Plugins is the request with which each run begins.
func Plugins(environment string) Question {
	query := url.Values{"environment": {environment}, "recurse": {"false"}}.Encode()
	return Question{"/puppet/v3/file_metadatas/plugins?" + query, limit.ShortAnswer}
}

// CertificateStatus asks what `puppetserver ca` asks about a name.
func CertificateStatus(certname string) Question {
	return Question{"/puppet-ca/v1/certificate_status/" + url.PathEscape(certname), limit.ShortAnswer}
}

// Session is a series of questions to one server, all of which end when its context does.
type Session struct {
	ctx       context.Context
	server    Server
	identity  *tls.Certificate
	transport *http.Transport

	// The transport shakes hands on goroutines of its own.
	mutex            sync.Mutex
	presented        []*x509.Certificate
	wantsCertificate bool
}

// Look starts a session that talks to whoever answers, and has no client certificate to give away.
func Look(ctx context.Context, server Server) *Session { return newSession(ctx, server, nil) }

// Identify starts a session that shows a client certificate, and talks only to a server that is trusted.
func Identify(ctx context.Context, server Server, identity tls.Certificate) *Session {
	return newSession(ctx, server, &identity)
}

func newSession(ctx context.Context, server Server, identity *tls.Certificate) *Session {
	const longestHeader = 64 << 10
	s := &Session{ctx: ctx, server: server, identity: identity}
	s.transport = &http.Transport{
		Proxy: http.ProxyURL(server.Proxy),
		DialContext: func(_ context.Context, _, address string) (net.Conn, error) {
			return dial.ConnectFrom(ctx, server.Source, address)
		},
		// Go's own verification knows neither Puppet's CRLs nor a name that is only a common name.
		TLSClientConfig: &tls.Config{
			InsecureSkipVerify: true, VerifyConnection: s.verify, GetClientCertificate: s.clientCertificate,
		},
		DisableCompression: true, MaxResponseHeaderBytes: longestHeader,
	}
	return s
}

// ErrNotTrusted is in the chain of the error for a connection that was dropped because of the server's certificate.
var ErrNotTrusted = errors.New("on a later connection it presented a certificate that is not trusted")

// verify runs before any client certificate is sent. A session that began with a trusted server stays with one.
func (s *Session) verify(state tls.ConnectionState) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	needsTrust := s.identity != nil || s.presented != nil && s.server.IsTrusted(s.presented)
	if s.presented == nil {
		s.presented = state.PeerCertificates
	}
	if needsTrust && !s.server.IsTrusted(state.PeerCertificates) {
		return ErrNotTrusted
	}
	return nil
}

// clientCertificate sends the certificate even if the server does not list its issuer, as Puppet does.
func (s *Session) clientCertificate(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.wantsCertificate = true
	if s.identity == nil {
		return &tls.Certificate{}, nil
	}
	return s.identity, nil
}

// Presented returns the certificates that the server showed first, its own in front.
func (s *Session) Presented() []*x509.Certificate {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.presented
}

// WasTurnedAway reports whether an error from Ask means that the server asked for a client certificate,
// and hung up on what it got. Under TLS 1.3 its alert can be lost to the reset that follows.
func (s *Session) WasTurnedAway(err error) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	isBeforeReply := errors.As(err, new(noReplyError)) && !errors.Is(err, ErrNotTrusted)
	failure := dial.FailureOf(err)
	return s.wantsCertificate && isBeforeReply && (failure == dial.Closed || failure == dial.Other)
}

// IsAlert reports whether the server ended the connection with a TLS alert.
func IsAlert(err error) bool {
	operation, ok := errors.AsType[*net.OpError](err)
	return ok && operation.Op == "remote error"
}

// noReplyError is a failure that came before the header of a reply.
type noReplyError struct{ error }

func (e noReplyError) Unwrap() error { return e.error }

// Ask puts one question. A reply of any status is no error.
func (s *Session) Ask(question Question) (Reply, error) { return s.send(http.MethodGet, question, "") }

// Decision is the state that a CA is to give a certname.
type Decision string

// The decisions of `puppetserver ca sign` and `puppetserver ca revoke`.
const (
	Sign   Decision = "signed"
	Revoke Decision = "revoked"
)

// Decide has the CA sign the request or revoke the certificate of a name, if its own rules allow that.
func (s *Session) Decide(certname string, decision Decision) (Reply, error) {
	return s.send(http.MethodPut, CertificateStatus(certname), `{"desired_state":"`+string(decision)+`"}`)
}

func (s *Session) send(method string, question Question, body string) (Reply, error) {
	request, err := http.NewRequestWithContext(s.ctx, method, "https://"+s.server.Address+question.path,
		strings.NewReader(body))
	if err != nil {
		return Reply{}, fmt.Errorf("that is not a host name and port: %w", errors.Unwrap(err))
	}
	request.Header.Set("Accept", "application/json, text/plain")
	request.Header.Set("User-Agent", "nodetrust")
	if body != "" {
		request.Header.Set("Content-Type", "application/json")
	}
	response, err := s.transport.RoundTrip(request)
	if err != nil {
		return Reply{}, noReplyError{err}
	}
	defer response.Body.Close()
	reply := Reply{Status: response.StatusCode, IsFromPuppet: response.Header.Get("X-Puppet-Version") != ""}
	reply.Date, _ = http.ParseTime(response.Header.Get("Date"))
	reply.Body, err = question.size.Read("its answer", response.Body)
	return reply, err
}

// Close ends the session's connections.
func (s *Session) Close() { s.transport.CloseIdleConnections() }
