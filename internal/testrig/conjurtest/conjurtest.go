// Package conjurtest is a Conjur server on loopback, for tests. It follows the routes and
// answers of the real server's source: a host factory token is reusable until it expires,
// and redeeming it for a host that exists rotates that host's key.
package conjurtest

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/base32"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// The server's one account, and its one host factory token.
const (
	Account = "acme"
	Token   = "3zt94bb200p69nanj64v9sdn1e15rjqqt12kf68x1d6gb7z33vfskx"
)

// Server is a running mock. Its methods are safe to call while it serves.
type Server struct {
	// URL is the appliance URL.
	URL string
	// Certificate is the PEM to trust, and CertFile a file that holds it. Plain HTTP has neither.
	Certificate, CertFile string

	mutex                 sync.Mutex
	keys                  map[string]string // by login
	foreign               map[string]bool
	expired, isFollower   bool
	prefixes              []string
	requests, redemptions int
	intercept             func(http.ResponseWriter, *http.Request) bool
	faults                []fault

	// lifetime ends with the test, and so does all that runs in the background.
	lifetime   context.Context
	background sync.WaitGroup
	test       testing.TB
	listener   net.Listener
	https      *tls.Config
}

// quiet drops the server's log, since a client that distrusts the certificate is no news.
var quiet = log.New(io.Discard, "", 0)

// New starts an HTTPS server that lasts as long as the test.
func New(t testing.TB) *Server {
	t.Helper()
	s, server := start(t, (*httptest.Server).StartTLS)
	s.Certificate = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	s.CertFile = filepath.Join(t.TempDir(), "conjur.pem")
	if err := os.WriteFile(s.CertFile, []byte(s.Certificate), 0o644); err != nil {
		t.Fatal(err)
	}
	return s
}

// NewPlain starts a server without TLS.
func NewPlain(t testing.TB) *Server {
	s, _ := start(t, (*httptest.Server).Start)
	return s
}

func start(t testing.TB, listen func(*httptest.Server)) (*Server, *httptest.Server) {
	s := NewHandler()
	server := httptest.NewUnstartedServer(s)
	server.Config.ErrorLog = quiet
	s.test, s.lifetime = t, t.Context()
	listen(server)
	t.Cleanup(s.background.Wait)
	t.Cleanup(server.Close)
	s.URL, s.listener, s.https = server.URL, server.Listener, server.TLS
	return s, server
}

// NewHandler returns a server that does not listen, for a caller with a listener of its own.
func NewHandler() *Server {
	return &Server{keys: map[string]string{}, foreign: map[string]bool{}, lifetime: context.Background()}
}

func locked[T any](s *Server, read func() T) T {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return read()
}

// Requests counts every request so far.
func (s *Server) Requests() int { return locked(s, func() int { return s.requests }) }

// Redemptions counts the keys that the server has issued on request.
func (s *Server) Redemptions() int { return locked(s, func() int { return s.redemptions }) }

// Key is the one key that works for a login such as host/web/node-01, or "".
func (s *Server) Key(login string) string { return locked(s, func() string { return s.keys[login] }) }

// Rotate gives a login a new key, and makes the host if need be. That kills a stored key. For another
// login, it returns a working key such as a cloned image holds.
func (s *Server) Rotate(login string) string {
	return locked(s, func() string { return s.rotate(login) })
}

// AddForeignHost makes a host that the factory does not own, and returns its key.
func (s *Server) AddForeignHost(login string) string {
	return locked(s, func() string { s.foreign[login] = true; return s.rotate(login) })
}

// ExpireToken ends the life of Token. Hosts outlive it.
func (s *Server) ExpireToken() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.expired = true
}

// BecomeFollower makes the server read-only: it authenticates, and changes no key.
func (s *Server) BecomeFollower() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.isFollower = true
}

// AlsoServeBelow has the routes answer below a path too, as "/api" does on Conjur Enterprise and Cloud.
func (s *Server) AlsoServeBelow(path string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.prefixes = append(s.prefixes, path)
}

// Intercept has f see each request first. If it returns true, it has answered.
func (s *Server) Intercept(f func(http.ResponseWriter, *http.Request) bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.intercept = f
}

func (s *Server) rotate(login string) string {
	crockford := base32.NewEncoding("0123456789abcdefghjkmnpqrstvwxyz").WithPadding(base32.NoPadding)
	s.keys[login] = crockford.EncodeToString([]byte(rand.Text() + rand.Text()))[:54]
	return s.keys[login]
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	intercept := locked(s, func() func(http.ResponseWriter, *http.Request) bool { s.requests++; return s.intercept })
	if intercept != nil && intercept(w, r) {
		return
	}
	if strings.HasSuffix(r.URL.Path, "/host_factories/hosts") || strings.HasSuffix(r.URL.Path, "/api_key") {
		if f := locked(s, s.nextFault); f != nil {
			s.serveWith(f, w, r)
			return
		}
	}
	s.route(w, r)
}

func (s *Server) route(w http.ResponseWriter, r *http.Request) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	routes := http.NewServeMux()
	routes.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "Status") })
	routes.HandleFunc("/", askForAccessToken)
	for _, prefix := range append([]string{""}, s.prefixes...) {
		routes.HandleFunc("POST "+prefix+"/host_factories/hosts", s.createHost)
		routes.HandleFunc("POST "+prefix+"/authn/{account}/{login}/authenticate", s.authenticate)
		routes.HandleFunc("PUT "+prefix+"/authn/{account}/api_key", s.rotateOwnKey)
	}
	routes.ServeHTTP(w, r)
}

// askForAccessToken is what the real server does at any path that it does not know.
func askForAccessToken(w http.ResponseWriter, _ *http.Request) {
	w.WriteHeader(http.StatusUnauthorized)
	_, _ = io.WriteString(w, "Authorization missing")
}

func (s *Server) createHost(w http.ResponseWriter, r *http.Request) {
	switch id := r.FormValue("id"); {
	case s.isFollower:
		w.WriteHeader(http.StatusMethodNotAllowed)
	case s.expired || r.Header.Get("Authorization") != `Token token="`+Token+`"`:
		w.WriteHeader(http.StatusUnauthorized)
	case id == "" || strings.HasPrefix(strings.TrimPrefix(id, "/"), "conjur/"):
		w.WriteHeader(http.StatusUnprocessableEntity)
		_, _ = io.WriteString(w, `{"error":{"code":"argument_error","message":"Invalid id"}}`)
	case s.foreign["host/"+id]:
		w.WriteHeader(http.StatusForbidden)
	default:
		s.redemptions++
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusCreated)
		_ = json.NewEncoder(w).Encode(map[string]string{
			"id": Account + ":host:" + id, "api_key": s.rotate("host/" + id), "owner": Account + ":host_factory:nodes",
		})
	}
}

// rotateOwnKey takes only the key itself, and no access token. The old key dies before the reply is sent.
func (s *Server) rotateOwnKey(w http.ResponseWriter, r *http.Request) {
	switch login, key, _ := r.BasicAuth(); {
	case s.isFollower:
		w.WriteHeader(http.StatusMethodNotAllowed)
	case key == "" || key != s.keys[login] || r.PathValue("account") != Account:
		w.WriteHeader(http.StatusUnauthorized)
	default:
		s.redemptions++
		_, _ = io.WriteString(w, s.rotate(login))
	}
}

func (s *Server) authenticate(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	if key := s.keys[r.PathValue("login")]; key == "" || key != string(body) || r.PathValue("account") != Account {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	token := `{"protected":"e30=","payload":"` + base64.StdEncoding.EncodeToString([]byte(`{"iat":1}`)) +
		`","signature":"c2ln"}`
	if r.Header.Get("Accept-Encoding") == "base64" {
		w.Header().Set("Content-Encoding", "base64")
		token = base64.StdEncoding.EncodeToString([]byte(token))
	}
	_, _ = io.WriteString(w, token)
}
