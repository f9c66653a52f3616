package conjurtest

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"time"
)

// fault spoils one request for a key. land carries that request out, and returns its reply.
type fault func(w http.ResponseWriter, land func() *httptest.ResponseRecorder)

// ComeUpAfter has the server refuse connections, and listen on the same port again after a delay.
func (s *Server) ComeUpAfter(delay time.Duration) {
	address := s.listener.Addr().String()
	_ = s.listener.Close()
	s.background.Go(func() {
		if !s.sleep(delay) {
			return
		}
		listener, err := net.Listen("tcp", address)
		if err != nil {
			s.test.Errorf("the mock cannot listen again: %v", err)
			return
		}
		if s.https != nil {
			listener = tls.NewListener(listener, s.https)
		}
		server := &http.Server{Handler: s, ErrorLog: quiet, ReadHeaderTimeout: time.Minute}
		context.AfterFunc(s.lifetime, func() { _ = server.Close() })
		_ = server.Serve(listener) // It ends with the test.
	})
}

// The switches below each spoil one request for a key, in the order in which they were called.
// The requests after those are served as usual.

// ReplySlowly issues the key at once, and sends it after a delay.
func (s *Server) ReplySlowly(delay time.Duration) {
	s.spoil(func(w http.ResponseWriter, land func() *httptest.ResponseRecorder) {
		reply := land()
		s.sleep(delay)
		relay(w, reply)
	})
}

// FailAfterCreating issues the key, and answers with a status such as 502 in its place.
func (s *Server) FailAfterCreating(status int) {
	s.spoil(func(w http.ResponseWriter, land func() *httptest.ResponseRecorder) {
		land()
		w.WriteHeader(status)
	})
}

// DropAfterCreating issues the key, and closes the connection without an answer.
func (s *Server) DropAfterCreating() {
	s.spoil(func(_ http.ResponseWriter, land func() *httptest.ResponseRecorder) {
		land()
		panic(http.ErrAbortHandler)
	})
}

// LandLate issues the key after a delay, whether or not the client still listens.
func (s *Server) LandLate(delay time.Duration) {
	s.spoil(func(w http.ResponseWriter, land func() *httptest.ResponseRecorder) {
		s.sleep(delay)
		relay(w, land())
	})
}

// LandLateBehindGateway answers 504 at once. It issues the key, to nobody, a delay after the next request got one.
func (s *Server) LandLateBehindGateway(delay time.Duration) {
	s.spoil(func(w http.ResponseWriter, land func() *httptest.ResponseRecorder) {
		before := s.Redemptions()
		s.background.Go(func() {
			if s.awaitRedemption(before) && s.sleep(delay) {
				land()
			}
		})
		w.WriteHeader(http.StatusGatewayTimeout)
	})
}

// LandAfterRetry holds the request until another has got a key, and a delay longer. Then it issues and sends one.
func (s *Server) LandAfterRetry(delay time.Duration) {
	s.spoil(func(w http.ResponseWriter, land func() *httptest.ResponseRecorder) {
		if s.awaitRedemption(s.Redemptions()) && s.sleep(delay) {
			relay(w, land())
		}
	})
}

func (s *Server) spoil(f fault) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.faults = append(s.faults, f)
}

func (s *Server) nextFault() fault {
	if len(s.faults) == 0 {
		return nil
	}
	next := s.faults[0]
	s.faults = s.faults[1:]
	return next
}

// serveWith keeps a copy of the request, which may land when its connection is long gone.
func (s *Server) serveWith(f fault, w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	kept := r.Clone(context.WithoutCancel(r.Context()))
	kept.Body = io.NopCloser(bytes.NewReader(body))
	f(w, func() *httptest.ResponseRecorder {
		reply := httptest.NewRecorder()
		s.route(reply, kept)
		return reply
	})
}

func relay(w http.ResponseWriter, reply *httptest.ResponseRecorder) {
	maps.Copy(w.Header(), reply.Header())
	w.WriteHeader(reply.Code)
	_, _ = reply.Body.WriteTo(w)
}

// sleep reports whether the test outlasted the delay.
func (s *Server) sleep(delay time.Duration) bool {
	select {
	case <-time.After(delay):
		return true
	case <-s.lifetime.Done():
		return false
	}
}

func (s *Server) awaitRedemption(before int) bool {
	for s.Redemptions() == before {
		if !s.sleep(5 * time.Millisecond) {
			return false
		}
	}
	return true
}
