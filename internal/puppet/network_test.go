package puppet_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig/puppettest"
)

// listen serves each connection on a loopback port, and then waits for the client to hang up.
func listen(t *testing.T, serve func(net.Conn)) (address string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	machinetest.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				serve(conn)
				_, _ = io.Copy(io.Discard, conn)
				_ = conn.Close()
			}()
		}
	}()
	return listener.Addr().String()
}

func TestAPortThatIsNotPuppet(t *testing.T) {
	for says, serve := range map[string]func(net.Conn){
		"no complete answer within": func(net.Conn) {},
		"closed it":                 func(conn net.Conn) { _ = conn.Close() },
		"does not speak TLS":        func(conn net.Conn) { _, _ = io.WriteString(conn, "SSH-2.0-\x1b[2J\r\n") },
	} {
		s, address := newSite(t), listen(t, serve)
		s.set("server_list = " + address)
		s.q.Timeout = time.Second
		s.start().finds(fault(finding.PuppetServerUnreachable, address, person, says)...)
	}
}

func TestAnAnswerThatMakesNoSense(t *testing.T) {
	endless := func(chunk string, pause time.Duration) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			for ; r.Context().Err() == nil; time.Sleep(pause) {
				_, _ = io.WriteString(w, chunk)
				w.(http.Flusher).Flush()
			}
		}
	}
	sends := func(body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) }
	}
	elsewhere := listen(t, func(net.Conn) { t.Error("a redirect was followed") })
	for says, handler := range map[string]http.HandlerFunc{
		"no complete answer within": endless("x", 10*time.Millisecond),
		"over the limit of 1 MiB":   endless(strings.Repeat("x", 1<<16), 0),
		"does not load":             sends("-----BEGIN CERTIFICATE-----\n\x1b[2J"),
		"more than 16 certificates": sends(strings.Repeat(puppettest.NewCA(t).Bundle(), 300)),
		"HTTP 302":                  http.RedirectHandler("https://"+elsewhere, http.StatusFound).ServeHTTP,
	} {
		s := newSite(t)
		if s.server.Handlers[puppettest.BundlePath] = handler; strings.HasPrefix(says, "no complete") {
			s.q.Timeout = time.Second
		}
		s.start().finds(fault(finding.PuppetServerUnreachable, "SERVER", person, says)...)
	}
}

func TestServersAreAskedAtOnce(t *testing.T) {
	// Each of the two hangs up only when the other has been reached too.
	var both sync.WaitGroup
	both.Add(2)
	meet := func(conn net.Conn) { both.Done(); both.Wait(); _ = conn.Close() }
	down := []string{listen(t, meet), listen(t, meet)}
	first, second := min(down[0], down[1]), max(down[0], down[1])
	s := newSite(t)
	s.set("server_list = " + first + ", " + second + ", 127.0.0.1")
	s.start().finds(append(warning(finding.PuppetServerUnreachable, first, person, "closed it"),
		warning(finding.PuppetServerUnreachable, second, person, "closed it")...)...)
}

func TestACAOfItsOwnIsAskedAndNotShownTheCertificate(t *testing.T) {
	s := newSite(t)
	ca := puppettest.NewServer(s.ca)
	ca.Documents[puppettest.CRLPath] = s.ca.CRLs(puppettest.Valid, s.own)
	s.set("server_list = 127.0.0.1\nca_server = 127.0.0.1\nca_port = " + ca.Start(t))
	s.start().finds(fault(finding.PuppetCertRevoked, certPath, decision, "The server still takes it")...)
	if ca.SawClient.Load() {
		t.Error("the CA was shown the agent's certificate")
	}
}

func TestTheAgentsProxyIsUsed(t *testing.T) {
	s := newSite(t)
	s.server.Own = s.ca.Issue("ca.example.test")
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		server, err := net.Dial("tcp", s.address)
		if err != nil || r.Method != http.MethodConnect || !strings.HasPrefix(r.Host, "ca.example.test:") {
			t.Errorf("the proxy was sent %s %s (%v)", r.Method, r.Host, err)
			return
		}
		client, _, _ := w.(http.Hijacker).Hijack()
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(client, server) }()
		_, _ = io.Copy(server, client)
		_, _ = client.Close(), server.Close()
	}))
	defer proxy.Close()
	s.set(fmt.Sprintf("server = ca.example.test\nhttp_proxy_host = 127.0.0.1\nhttp_proxy_port = %d",
		proxy.Listener.Addr().(*net.TCPAddr).Port))
	s.start().finds()
	if !s.server.SawClient.Load() {
		t.Error("the server was not reached")
	}
}

func TestWithoutLiveNoServerIsAsked(t *testing.T) {
	s := newSite(t)
	s.set("server_list = " + listen(t, func(net.Conn) { t.Error("a connection was made") }))
	s.q.Asked, s.disk[crlPath] = inquiry.Files, s.ca.CRLs(puppettest.Expired)
	s.start().finds(fault(finding.PuppetCRLExpired, crlPath, nothing, "nodetrust repair --live")...)
	s.repair()
	s.wantDisk(nil)
}
