package identity

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig/conjurtest"
)

const (
	blink = 100 * time.Millisecond
	// ample is a wait that a busy test machine does not use up. Half of it is spent after each doubt.
	ample = 6 * time.Second
)

func waitingFor(server *conjurtest.Server) Options {
	o := optionsFor(server)
	o.Verify, o.Wait = true, ample
	return o
}

// holdsWorkingKey also shows that a second run needs no token and changes nothing.
func holdsWorkingKey(t *testing.T, m *machine.Machine, server *conjurtest.Server) {
	t.Helper()
	o := waitingFor(server)
	equal(t, "the identity", Identity{node.Login, server.Key(node.Login)}, must(Find(m, o))(t).Identity)
	before := snapshot(t, m)
	again := must(Enroll(t.Context(), m, o, node.Login, noToken))(t)
	equal(t, "the second reply", Accepted, again.Reply)
	equal(t, "the second run's changes", nil, again.Changes)
	equal(t, "the disk", before, snapshot(t, m))
}

func TestEnrolmentOutlastsTheServersFaults(t *testing.T) {
	t.Parallel()
	type server = conjurtest.Server
	for _, c := range []struct {
		name        string
		spoil       func(*server)
		redemptions int
		findings    string
	}{
		{"up late", func(s *server) { s.ComeUpAfter(5 * blink) }, 1, ""},
		{"slower than the timeout", func(s *server) { s.ReplySlowly(15 * blink) }, 1, ""},
		{"502 after creating", func(s *server) { s.FailAfterCreating(502) }, 2, "identity.uncertain"},
		{"dropped after creating", (*server).DropAfterCreating, 2, "identity.uncertain"},
		{"lands late behind a gateway", func(s *server) { s.LandLateBehindGateway(5 * blink) }, 3, ""},
		{"lands after the retry", func(s *server) { s.LandAfterRetry(5 * blink) }, 3, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			server, m := conjurtest.New(t), machinetest.Linux(t, files{})
			c.spoil(server)
			o := waitingFor(server)
			o.Verify, o.Timeout = false, time.Second
			asked := 0
			token := func() (string, error) { asked++; return validToken() }
			report := must(Enroll(t.Context(), m, o, node.Login, token))(t)
			equal(t, "reply", Issued, report.Reply)
			equal(t, "times that the token was read", 1, asked)
			finds(t, report.Findings, strings.Fields(c.findings)...)
			holdsWorkingKey(t, m, server)
			equal(t, "redemptions", c.redemptions, server.Redemptions())
		})
	}
}

func TestUncertainAttemptSaysThatTheKeyMayBeDead(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(*conjurtest.Server){
		"502":     func(s *conjurtest.Server) { s.FailAfterCreating(502) },
		"500":     func(s *conjurtest.Server) { s.FailAfterCreating(500) },
		"dropped": (*conjurtest.Server).DropAfterCreating,
		"silent":  func(s *conjurtest.Server) { s.LandAfterRetry(0) },
	} {
		server, m := conjurtest.New(t), machinetest.Linux(t, files{})
		spoil(server)
		o := optionsFor(server)
		o.Timeout = time.Second
		report, err := Enroll(t.Context(), m, o, node.Login, validToken)
		equal(t, name+": reply", Unknown, report.Reply)
		equal(t, name+": requests", 1, server.Requests())
		if class(err) != "unknown" || !strings.Contains(err.Error(), "may no longer work") ||
			strings.Contains(err.Error(), "unreachable") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestLateRequestAfterTheTokenHasExpiredIsNoSuccess(t *testing.T) {
	t.Parallel()
	server, m := conjurtest.New(t), machinetest.Linux(t, files{})
	server.LandLateBehindGateway(blink)
	server.Intercept(func(http.ResponseWriter, *http.Request) bool {
		if server.Redemptions() == 2 {
			server.ExpireToken()
		}
		return false
	})
	report, err := Enroll(t.Context(), m, waitingFor(server), node.Login, validToken)
	equal(t, "the error", "identity.rejected", class(err))
	finds(t, report.Findings, "identity.uncertain")
}

func TestWaitingEnds(t *testing.T) {
	t.Parallel()
	server, m := conjurtest.New(t), machinetest.Linux(t, files{})
	o := waitingFor(server)
	o.Wait = time.Hour
	server.ExpireToken()
	report, err := Enroll(t.Context(), m, o, node.Login, validToken)
	equal(t, "with a bad token", []any{"identity.rejected", Rejected, 1},
		[]any{class(err), report.Reply, server.Requests()})

	// A server that is down says nothing about the stored key.
	must(Save(m, o, node))(t)
	server.ComeUpAfter(time.Hour)
	o.Wait = blink
	report, err = Enroll(t.Context(), m, o, node.Login, noToken)
	equal(t, "with no server", []any{"unknown", Unreachable}, []any{class(err), report.Reply})
}

func TestVerifyReplacesOnlyWhatIsDeadOrAnotherHosts(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, file, under, login string
		isDead                   bool
		reply                    Reply
		why                      finding.ID
	}{
		{"working", netrcFile, "/authn", node.Login, false, Accepted, ""},
		{"misnamed", netrcFile, "", node.Login, false, Accepted, ""},
		{"in another client's file", "root/.netrc", "/authn", node.Login, false, Accepted, ""},
		{"rotated", netrcFile, "/authn", node.Login, true, Issued, "identity.rejected"},
		{"cloned", netrcFile, "/authn", oldNode.Login, false, Issued, "identity.login"},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := conjurtest.New(t)
			old := Identity{c.login, server.Rotate(c.login)}
			m := machinetest.Linux(t, files{"etc/": "", c.file: block(server.URL+c.under, old)})
			machinetest.Must(t, os.Chmod(filepath.Join(machinetest.Root(m), c.file), 0o600))
			if c.isDead {
				server.Rotate(c.login)
			}
			o, before := waitingFor(server), snapshot(t, m)
			o.DryRun = true
			planned := must(Enroll(t.Context(), m, o, node.Login, noToken))(t)
			equal(t, "the disk after a dry run", before, snapshot(t, m))
			equal(t, "whether a change is planned", c.name != "working", len(planned.Changes) > 0)

			report := must(Enroll(t.Context(), m, waitingFor(server), node.Login, validToken))(t)
			equal(t, "reply", c.reply, report.Reply)
			equal(t, "notes of why", c.reply == Issued, len(report.Findings.With(c.why)) == 1)
			equal(t, "errors", false, report.Findings.Proves(finding.Error))
			equal(t, "whether the old key lives", !c.isDead, server.Key(c.login) == old.Key)
			holdsWorkingKey(t, m, server)
		})
	}
}

func TestVerifyKeepsAPersonsLogin(t *testing.T) {
	server := conjurtest.New(t)
	m := machinetest.Linux(t, files{netrcFile: block(server.URL+"/authn", Identity{"alice", node.Key})})
	_, err := Enroll(t.Context(), m, waitingFor(server), node.Login, validToken)
	equal(t, "the error", "identity.login", class(err))
	equal(t, "requests", 0, server.Requests())
}

func TestNewKeyThatIsRejectedIsRedeemedOnce(t *testing.T) {
	server, m := conjurtest.New(t), machinetest.Linux(t, files{})
	o := waitingFor(server)
	o.Account, o.Wait = "other", 2*blink
	report, err := Enroll(t.Context(), m, o, node.Login, validToken)
	equal(t, "the error", "identity.rejected", class(err))
	finds(t, report.Findings, "identity.config")
	equal(t, "redemptions", 1, server.Redemptions())
}

func TestEnrolmentsThatWaitRedeemOnce(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		spoil       func(*conjurtest.Server)
		redemptions int
	}{
		"up late": {func(s *conjurtest.Server) { s.ComeUpAfter(5 * blink) }, 1},
		"slow":    {func(s *conjurtest.Server) { s.ReplySlowly(5 * blink) }, 1},
		"502":     {func(s *conjurtest.Server) { s.FailAfterCreating(502) }, 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server, m := conjurtest.New(t), machinetest.Linux(t, files{})
			must(Save(m, optionsFor(server), node))(t) // The server does not know this key.
			c.spoil(server)
			var group sync.WaitGroup
			for range 5 {
				group.Go(func() {
					if _, err := Enroll(t.Context(), m, waitingFor(server), node.Login, validToken); err != nil {
						t.Error(err)
					}
				})
			}
			group.Wait()
			equal(t, "redemptions", c.redemptions, server.Redemptions())
			holdsWorkingKey(t, m, server)
		})
	}
}

func TestAFollowersLagIsNotTakenForALateRequest(t *testing.T) {
	t.Parallel()
	server, m := conjurtest.New(t), machinetest.Linux(t, files{})
	server.FailAfterCreating(http.StatusBadGateway)
	var lag sync.Once
	server.Intercept(func(w http.ResponseWriter, r *http.Request) (hasAnswered bool) {
		if strings.HasSuffix(r.URL.Path, "/authenticate") {
			lag.Do(func() { w.WriteHeader(http.StatusUnauthorized); hasAnswered = true })
		}
		return hasAnswered
	})
	report := must(Enroll(t.Context(), m, waitingFor(server), node.Login, validToken))(t)
	finds(t, report.Findings, "identity.uncertain")
	equal(t, "redemptions", 2, server.Redemptions())
}

func TestAMissingTokenIsToldWithTheReasonForOne(t *testing.T) {
	server, m := conjurtest.New(t), machinetest.Linux(t, files{})
	must(Save(m, optionsFor(server), node))(t)
	_, err := Enroll(t.Context(), m, waitingFor(server), node.Login, func() (string, error) { return "", nil })
	if !finding.IsInvalid(err) || !strings.Contains(err.Error(), "the server rejected the key") {
		t.Errorf("got %v", err)
	}
}

func TestAWaitingEnrolmentHoldsUpNoOtherRun(t *testing.T) {
	t.Parallel()
	server, elsewhere, m := conjurtest.New(t), conjurtest.New(t), machinetest.Linux(t, files{})
	server.FailAfterCreating(http.StatusBadGateway)
	// Each request is one that the enrolment waits for: the first, the one after it failed, and those of the watch.
	server.Intercept(func(http.ResponseWriter, *http.Request) bool {
		o := optionsFor(elsewhere)
		o.Force = true
		if _, err := Enroll(t.Context(), m, o, "other", validToken); err != nil {
			t.Error(err)
		}
		return false
	})
	o := waitingFor(server)
	o.Timeout = time.Minute
	must(Enroll(t.Context(), m, o, node.Login, validToken))(t)
	equal(t, "the key", server.Key(node.Login), must(Find(m, o))(t).Key)
	equal(t, "the other key", elsewhere.Key("host/other"), must(Find(m, optionsFor(elsewhere)))(t).Key)
}

func TestAKeyThatIsStoredWhileEnrolmentDecidesIsKept(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		file     string
		requests int
	}{
		"before a copy":    {"root/.netrc", 1},
		"before a request": {netrcFile, 2}, // The dead key is tried again after queuing.
	} {
		t.Run(name, func(t *testing.T) {
			server := conjurtest.New(t)
			old := Identity{node.Login, server.Rotate(node.Login)}
			m := machinetest.Linux(t, files{"etc/": "", c.file: block(server.URL+"/authn", old)})
			var seen atomic.Int64
			server.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
				request := int(seen.Add(1))
				if request == c.requests {
					fresh := Identity{node.Login, server.Rotate(node.Login)}
					if _, err := Save(m, optionsFor(server), fresh); err != nil {
						t.Error(err)
					}
				}
				if request <= c.requests && c.file == netrcFile {
					w.WriteHeader(http.StatusUnauthorized)
				} else if request <= c.requests {
					_, _ = io.WriteString(w, `{"protected": "a", "payload": "b", "signature": "c"}`)
				}
				return request <= c.requests
			})
			must(Enroll(t.Context(), m, waitingFor(server), node.Login, validToken))(t)
			equal(t, "redemptions", 0, server.Redemptions())
			equal(t, "the key", server.Key(node.Login), must(Find(m, optionsFor(server)))(t).Key)
		})
	}
}
