package puppet_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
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
		wanted := fault(finding.PuppetServerUnreachable, "SERVER", person, says)
		// Where the server goes on to serve the agent, only its CA is of no use.
		wanted[0].isWarning = !strings.HasPrefix(says, "no complete") && !strings.HasPrefix(says, "over")
		s.start().finds(wanted...)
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
	s.start().finds(fault(finding.PuppetCertRevoked, certPath, decision, "The server still accepts it")...)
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

// answerSRV is a name server on one connection. Its only record leads _x-puppet._tcp to a port of localhost.
func answerSRV(conn net.Conn, port uint16) {
	const header, lengthSize = 12, 2
	buffer := make([]byte, 512)
	n, _ := conn.Read(buffer)
	query := buffer[lengthSize:n]
	reply := query[:header+bytes.IndexByte(query[header:], 0)+5]
	copy(reply[2:], "\x85\x80\x00\x01\x00\x00\x00\x00\x00\x00")
	if bytes.Contains(reply, []byte("_x-puppet\x04_tcp\x07example\x04test\x00")) {
		reply[7] = 1
		reply = append(reply, "\xc0\x0c\x00\x21\x00\x01\x00\x00\x00\x00\x00\x11\x00\x00\x00\x00"...)
		reply = append(binary.BigEndian.AppendUint16(reply, port), "\x09localhost\x00"...)
	}
	_, _ = conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(reply))), reply...))
}

func TestSRVRecordsNameTheServerAndTheCA(t *testing.T) {
	machinetest.NeedUnix(t)
	s := newSite(t)
	s.server.Own = s.ca.Issue("localhost")
	s.server.Documents[puppettest.CRLPath] = s.ca.CRLs(puppettest.Valid, s.own)
	s.disk[confPath] = "use_srv_records = true\ncertname = " + name
	port := netip.MustParseAddrPort(s.start().address).Port()
	system := net.DefaultResolver
	defer func() { net.DefaultResolver = system }()
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		client, server := net.Pipe()
		go answerSRV(server, port)
		return client, nil
	}}
	s.finds(fault(finding.PuppetCertRevoked, certPath, decision, "on localhost, clean")...)
}

func TestWithoutLiveNoServerIsAsked(t *testing.T) {
	s := newSite(t)
	s.set("server_list = " + listen(t, func(net.Conn) { t.Error("a connection was made") }))
	s.q.Asked, s.disk[crlPath] = inquiry.Files, s.ca.CRLs(puppettest.Expired)
	s.start().finds(fault(finding.PuppetCRLExpired, crlPath, nothing, "nodetrust repair --live")...)
	s.repair()
	s.wantDisk(nil)
}
