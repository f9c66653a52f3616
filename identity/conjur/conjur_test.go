package conjur

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/nodetrust/nodetrust/internal/testrig/conjurtest"
)

const secret = conjurtest.Token

func newClient(t *testing.T, url string, timeout time.Duration) *Client {
	t.Helper()
	client, err := New(url, nil, timeout)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func kindOf(err error) error {
	for _, kind := range []error{ErrRejected, ErrUntrusted, ErrUnreachable} {
		if errors.Is(err, kind) {
			return kind
		}
	}
	return nil
}

func answer(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func TestOddAnswers(t *testing.T) {
	elsewhere := conjurtest.NewPlain(t)
	for _, c := range []struct {
		name   string
		answer http.HandlerFunc
		kind   error
		says   string
		// authentications is how often Authenticate asks. CreateHost always asks once.
		authentications int
	}{
		{"401", answer(401, ""), ErrRejected, "401", 1},
		{"an error that repeats the secret",
			answer(500, `{"error":{"message":"bad `+secret+`"}}`), nil, "bad [secret]", 1},
		{"a gateway", answer(503, secret), ErrUnreachable, "503", 3},
		{"a web page", answer(200, "<html>"+secret), nil, "Conjur's URL", 1},
		{"an error with status 200", answer(200, `{"error":{"message":"`+secret+`"}}`), nil, "Conjur's URL", 1},
		{"a gateway's JSON", answer(200, `{"status":"maintenance"}`), nil, "Conjur's URL", 1},
		{"an error with a payload", answer(200, `{"error":"down","payload":"x"}`), nil, "Conjur's URL", 1},
		{"a flood", answer(200, strings.Repeat("x", 2<<20)), nil, "1 MiB", 1},
		{"a redirect", func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, elsewhere.URL+"/"+secret, http.StatusTemporaryRedirect)
		}, nil, "redirects (307) to " + elsewhere.URL, 1},
		{"a lost reply",
			func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, ErrUnreachable, "EOF", 3},
		{"not HTTP", func(w http.ResponseWriter, _ *http.Request) {
			if connection, _, err := http.NewResponseController(w).Hijack(); err == nil {
				_, _ = io.WriteString(connection, secret+"\r\n\r\n")
				_ = connection.Close()
			}
		}, ErrUnreachable, "not HTTP", 3},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			server := conjurtest.NewPlain(t)
			server.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
				_, _ = io.Copy(io.Discard, r.Body)
				c.answer(w, r)
				return true
			})
			client := newClient(t, server.URL, 0)
			_, createErr := client.CreateHost(t.Context(), secret, "a")
			for _, err := range []error{createErr, client.Authenticate(t.Context(), "acme", "host/a", secret)} {
				if err == nil || !errors.Is(kindOf(err), c.kind) ||
					!strings.Contains(err.Error(), c.says) || strings.Contains(err.Error(), secret) {
					t.Errorf("got %v", err)
				}
			}
			if got := server.Requests(); got != 1+c.authentications || elsewhere.Requests() != 0 {
				t.Errorf("%d requests, and %d elsewhere", got, elsewhere.Requests())
			}
		})
	}
}

func TestSilentServerTimesOut(t *testing.T) {
	server := conjurtest.NewPlain(t)
	server.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
		return true
	})
	err := newClient(t, server.URL, 50*time.Millisecond).Authenticate(t.Context(), "acme", "host/a", secret)
	if !errors.Is(err, ErrUnreachable) || !strings.Contains(err.Error(), "no answer within 50ms") {
		t.Errorf("got %v", err)
	}
}

func TestUntrustedServerHearsNothing(t *testing.T) {
	server := conjurtest.New(t)
	if _, err := newClient(t, server.URL, 0).CreateHost(t.Context(), secret, "a"); !errors.Is(err, ErrUntrusted) ||
		server.Requests() != 0 {
		t.Errorf("got %v after %d requests", err, server.Requests())
	}
}

func TestRefusedIDs(t *testing.T) {
	server := conjurtest.NewPlain(t)
	server.AddForeignHost("host/theirs")
	for id, says := range map[string]string{"theirs": "does not own it", "conjur/x": "(422): Invalid id"} {
		if _, err := newClient(t, server.URL, 0).CreateHost(t.Context(), secret, id); !errors.Is(err, ErrRejected) ||
			!strings.Contains(err.Error(), says) {
			t.Errorf("%s: got %v", id, err)
		}
	}
}

func TestCloudGetsAPIAndAnAccount(t *testing.T) {
	for url, want := range map[string]string{
		"https://acme.secretsmgr.cyberark.cloud":      "https://acme.secretsmgr.cyberark.cloud/api conjur",
		"https://acme.secretsmgr.cyberark.cloud/api/": "https://acme.secretsmgr.cyberark.cloud/api conjur",
		"https://conjur.example.com/":                 "https://conjur.example.com ",
	} {
		if got := newClient(t, url, 0).base.String() + " " + DefaultAccount(url); got != want {
			t.Errorf("%s: got %q, want %q", url, got, want)
		}
	}
}
