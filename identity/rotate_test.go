package identity

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig/conjurtest"
)

// enrolled returns a server, and the options of a host that has a working key of it on m.
func enrolled(t *testing.T, m *machine.Machine) (*conjurtest.Server, Options) {
	t.Helper()
	server := conjurtest.New(t)
	o := optionsFor(server)
	must(Save(m, o, Identity{node.Login, server.Rotate(node.Login)}))(t)
	return server, o
}

func answerRotationWith(status int, body string) func(*conjurtest.Server) {
	return func(s *conjurtest.Server) {
		s.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
			if r.Method == http.MethodPut {
				w.WriteHeader(status)
				_, _ = io.WriteString(w, body)
			}
			return r.Method == http.MethodPut
		})
	}
}

func TestRotationSaysWhichKeyLives(t *testing.T) {
	type result struct {
		Class        string
		Reply        Reply
		IsNew, Works bool
	}
	drop, sound := (*conjurtest.Server).DropAfterCreating, func(*conjurtest.Server) {}
	kill := func(s *conjurtest.Server) { s.Rotate(node.Login) }
	replaced, lost := result{"", Issued, true, true}, result{"identity.rejected", Rejected, false, false}
	kept := func(reply Reply) result { return result{"unknown", reply, false, true} }
	for name, c := range map[string]struct {
		spoil func(*conjurtest.Server)
		token func() (string, error)
		want  result
		says  string
	}{
		"a sound server":        {sound, nil, replaced, ""},
		"an expired token":      {(*conjurtest.Server).ExpireToken, validToken, replaced, ""},
		"a lost reply":          {drop, nil, lost, "one that nobody has"},
		"a lost reply, a token": {drop, validToken, replaced, ""},
		"a dead key":            {kill, nil, lost, "rejects the stored key"},
		"a dead key, a token":   {kill, validToken, replaced, ""},
		"an unreadable token":   {sound, noToken, kept(NotAsked), "not changed"},
		"a follower":            {(*conjurtest.Server).BecomeFollower, nil, kept(Unexpected), "leader"},
		"a gateway's error":     {answerRotationWith(502, ""), validToken, kept(Unknown), "still worked"},
		"a gateway's page":      {answerRotationWith(200, "<html>"), nil, kept(Unknown), "no API key"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := machinetest.Linux(t, files{})
			server, o := enrolled(t, m)
			old := server.Key(node.Login)
			o.Timeout = 3 * time.Second
			c.spoil(server)
			report, err := Rotate(t.Context(), m, o, c.token)
			stored := must(Find(m, o))(t).Key
			works := stored == server.Key(node.Login)
			equal(t, "result", c.want, result{class(err), report.Reply, stored != old, works})
			if err != nil && (!strings.Contains(err.Error(), c.says) || strings.Contains(err.Error(), old)) {
				t.Errorf("the error lacks %q, or holds the key: %v", c.says, err)
			}
		})
	}
}

func TestRotationReachesEveryClientsCopy(t *testing.T) {
	server := conjurtest.New(t)
	old := block(server.URL+"/authn", Identity{node.Login, server.Rotate(node.Login)})
	settings := "appliance_url: " + server.URL + "\naccount: acme\n"
	m := machinetest.Linux(t, files{
		"etc/conjur.conf": settings, netrcFile: old,
		"root/.conjurrc": settings + "netrc_path: /root/go.netrc\n", "root/go.netrc": old,
	})
	must(Rotate(t.Context(), m, optionsFor(server), nil))(t)
	equal(t, "keys issued", 1, server.Redemptions())
	for _, path := range []string{netrcPath, "/root/go.netrc"} {
		o := optionsFor(server)
		o.Netrc = path
		equal(t, path, server.Key(node.Login), must(Find(m, o))(t).Key)
	}
}

func TestRotationsAtOnceLeaveAWorkingKeyInTheVault(t *testing.T) {
	m, _ := windows(t)
	server, o := enrolled(t, m)
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			if _, err := Rotate(t.Context(), m, o, nil); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	equal(t, "keys issued", 4, server.Redemptions())
	equal(t, "reply", Accepted, must(Verify(t.Context(), m, o))(t).Reply)
}

func TestRotationOutlastsASignal(t *testing.T) {
	m := machinetest.Linux(t, files{})
	server, o := enrolled(t, m)
	ctx, signal := context.WithCancel(t.Context())
	defer signal()
	server.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodPut {
			signal()
		}
		return false
	})
	server.ReplySlowly(100 * time.Millisecond)
	equal(t, "reply", Issued, must(Rotate(ctx, m, o, nil))(t).Reply)
	equal(t, "key", server.Key(node.Login), must(Find(m, o))(t).Key)
}

func TestRotationAsksForNoKey(t *testing.T) {
	t.Run("in a dry run", func(t *testing.T) {
		m := machinetest.Linux(t, files{})
		server, o := enrolled(t, m)
		before := snapshot(t, m)
		o.DryRun = true
		equal(t, "changes", 1, len(must(Rotate(t.Context(), m, o, nil))(t).Changes))
		equal(t, "disk", before, snapshot(t, m))
		equal(t, "keys issued", 0, server.Redemptions())
	})
	t.Run("for a person", func(t *testing.T) {
		m, server := machinetest.Linux(t, files{}), conjurtest.New(t)
		must(Save(m, optionsFor(server), Identity{"alice", server.Rotate("alice")}))(t)
		_, err := Rotate(t.Context(), m, optionsFor(server), nil)
		equal(t, "error", "identity.login", class(err))
		equal(t, "requests", 0, server.Requests())
	})
	t.Run("that it could not save", func(t *testing.T) {
		m, vault := windows(t)
		server, o := enrolled(t, m)
		m.Vault = fullVault{vault}
		_, err := Rotate(t.Context(), m, o, nil)
		equal(t, "error", "unknown", class(err))
		equal(t, "keys issued", 0, server.Redemptions())
	})
}

type fullVault struct{ *machinetest.Vault }

func (fullVault) Write(machine.Credential) error { return io.ErrShortWrite }
