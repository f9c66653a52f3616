package puppettest

import (
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// The paths of a Puppet Server. A name follows those that end in a slash.
const (
	StatusPath      = "/status/v1/simple"
	BundlePath      = CertificatePath + "ca"
	CRLPath         = "/puppet-ca/v1/certificate_revocation_list/ca"
	CertificatePath = "/puppet-ca/v1/certificate/"
	RequestPath     = "/puppet-ca/v1/certificate_request/"
	NodePath        = "/puppet/v3/node/"
	CatalogPath     = "/puppet/v3/catalog/"
)

// Server stands in for a Puppet Server on loopback. Set its fields, and then start it.
type Server struct {
	Own Pair
	// Documents are the answers by path, and Handlers come before them. An agent gets its own node. Any other path is
	// a 404.
	Documents map[string]string
	Handlers  map[string]http.HandlerFunc
	// RefusesClients makes it end the handshake with a client that shows a certificate, and NeedsClients with one
	// that shows none.
	RefusesClients, NeedsClients bool
	// Skew is how far its clock is ahead.
	Skew time.Duration
	// SawClient records that a client has shown a certificate.
	SawClient atomic.Bool
}

// NewServer returns the sound server of a CA, with a certificate for 127.0.0.1.
func NewServer(ca *CA) *Server {
	return &Server{Own: ca.Issue("127.0.0.1"), Handlers: map[string]http.HandlerFunc{}, Documents: map[string]string{
		StatusPath: "running", BundlePath: ca.Bundle(), CRLPath: ca.CRLs(Valid),
	}}
}

// Start serves until the test ends, and returns the port. Any request but a GET fails the test.
func (s *Server) Start(t testing.TB) (port string) {
	t.Helper()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			t.Errorf("the server was sent %s %s", r.Method, r.URL)
		}
		s.answer(w, r)
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{s.Own.Raw}, PrivateKey: s.Own.Key}},
		ClientAuth:   tls.RequestClientCert, VerifyConnection: s.judgeClient,
	}
	server.StartTLS()
	t.Cleanup(server.Close)
	_, port, _ = net.SplitHostPort(server.Listener.Addr().String())
	return port
}

func (s *Server) judgeClient(state tls.ConnectionState) error {
	hasCertificate := len(state.PeerCertificates) > 0
	if hasCertificate {
		s.SawClient.Store(true)
	}
	if hasCertificate && s.RefusesClients || !hasCertificate && s.NeedsClients {
		return errors.New("refused")
	}
	return nil
}

func (s *Server) answer(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Date", time.Now().Add(s.Skew).UTC().Format(http.TimeFormat))
	switch document, isThere := s.Documents[r.URL.Path]; {
	case s.Handlers[r.URL.Path] != nil:
		s.Handlers[r.URL.Path](w, r)
	case strings.HasPrefix(r.URL.Path, NodePath), strings.HasPrefix(r.URL.Path, CatalogPath):
		answerAgent(w, r)
	case !isThere:
		w.WriteHeader(http.StatusNotFound)
	default:
		_, _ = io.WriteString(w, document)
	}
}

// answerAgent follows the default auth.conf, and like the real server compiles no catalog without an environment.
func answerAgent(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Puppet-Version", "8.10.0")
	switch shown := r.TLS.PeerCertificates; {
	case len(shown) == 0 || shown[0].Subject.CommonName != path.Base(r.URL.Path):
		http.Error(w, "Forbidden request: "+r.URL.Path+" (method :get).", http.StatusForbidden)
	case r.URL.Query().Get("environment") == "":
		http.Error(w, "The environment must be purely alphanumeric, not 'null'", http.StatusBadRequest)
	default:
		_, _ = io.WriteString(w, "{}")
	}
}
