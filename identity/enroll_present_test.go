package identity

import (
	"net/http"
	"testing"
	"time"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig/conjurtest"
)

func TestEnrolmentTriesTheStoredKeyAndKeepsIt(t *testing.T) {
	t.Parallel()
	type server = conjurtest.Server
	answering := func(status int, body string) func(*server, *Options) {
		return func(s *server, _ *Options) {
			s.Intercept(func(w http.ResponseWriter, _ *http.Request) bool { http.Error(w, body, status); return true })
		}
	}
	for _, c := range []struct {
		name     string
		prepare  func(*server, *Options)
		reply    Reply
		class    string
		findings []string
	}{
		{"working", func(*server, *Options) {}, Accepted, "", nil},
		{"dead", func(s *server, _ *Options) { s.Rotate(node.Login) }, Rejected, "identity.rejected", nil},
		{"dead, and the server is up late", func(s *server, o *Options) {
			s.Rotate(node.Login)
			s.ComeUpAfter(10 * blink)
			o.Wait = ample
		}, Rejected, "identity.rejected", nil},
		{"down", func(s *server, _ *Options) { s.ComeUpAfter(time.Hour) },
			Unreachable, "", []string{"identity.unreachable"}},
		{"failing", answering(500, ""), Unexpected, "", []string{"identity.unreachable"}},
		{"behind a password", answering(401, "<html>"), Unexpected, "unknown", nil},
		{"untrusted", func(_ *server, o *Options) { o.CertFile = "" }, Untrusted, "unknown", nil},
		{"no account", func(_ *server, o *Options) { o.Account = "" }, NotAsked, "", []string{"identity.config"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			server, m := conjurtest.New(t), machinetest.Linux(t, files{})
			o := optionsFor(server)
			must(Save(m, o, Identity{node.Login, server.Rotate(node.Login)}))(t)
			before := snapshot(t, m)
			c.prepare(server, &o)
			for _, o.DryRun = range []bool{true, false} {
				report, err := Enroll(t.Context(), m, o, node.Login, noToken)
				equal(t, "reply", c.reply, report.Reply)
				equal(t, "the error", c.class, class(err))
				finds(t, report.Findings, c.findings...)
				equal(t, "the disk", before, snapshot(t, m))
			}
		})
	}
}

func TestVerifyKeepsAWorkingKeyThatLacksItsLogin(t *testing.T) {
	server := conjurtest.New(t)
	m, _ := windows(t, credential(server.URL+"/authn", Identity{Key: server.Rotate(node.Login)}))
	must(Enroll(t.Context(), m, waitingFor(server), node.Login, noToken))(t)
	holdsWorkingKey(t, m, server)
}
