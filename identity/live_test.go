package identity

import (
	"crypto/tls"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig/conjurtest"
)

const (
	pemPath, pemFile = "/etc/conjur.pem", "etc/conjur.pem"
	// patience is the timeout of a test in which none is to pass.
	patience = time.Minute
)

// diskFor is a disk whose clients are set up for a URL, and hold a key.
func diskFor(url, certificate, key string) files {
	disk := files{
		confFile:  "appliance_url: " + url + "\naccount: acme\nnetrc_path: " + netrcPath + "\n",
		netrcFile: block(url+"/authn", Identity{node.Login, key}),
	}
	if certificate != "" {
		disk[confFile], disk[pemFile] = disk[confFile]+"cert_file: "+pemPath+"\n", certificate
	}
	return disk
}

func enrolledAt(server *conjurtest.Server) files {
	return diskFor(server.URL, server.Certificate, server.Rotate(node.Login))
}

func askLive(t *testing.T, m *machine.Machine, timeout time.Duration) finding.List {
	t.Helper()
	return must(DiagnoseLive(t.Context(), m, timeout))(t).Findings.Sorted()
}

// findsOnly requires one finding, and phrases in its message or its remedy.
func findsOnly(t *testing.T, findings finding.List, id finding.ID, subject string, phrases ...string) {
	t.Helper()
	if len(findings) != 1 || findings[0].ID != id || findings[0].Subject != subject || findings[0].Remedy == nil {
		t.Fatalf("want %s on %s with a remedy, got %+v", id, subject, findings)
	}
	said := findings[0].Message + "\n" + findings[0].Fix
	for _, phrase := range phrases {
		if !strings.Contains(said, phrase) || strings.Contains(said, node.Key) {
			t.Errorf("want %q and no key in: %s", phrase, said)
		}
	}
}

func TestLiveAuthenticatesOnceAndChangesNothing(t *testing.T) {
	server := conjurtest.New(t)
	m := liveLinux(t, enrolledAt(server))
	before := snapshot(t, m)
	equal(t, "findings", nil, askLive(t, m, patience))
	equal(t, "requests", 1, server.Requests())
	equal(t, "disk", before, snapshot(t, m))

	server.Rotate(node.Login)
	findsOnly(t, askLive(t, m, patience), finding.IdentityRejected, node.Login, netrcPath, "nodetrust identity store")
	equal(t, "redemptions", 0, server.Redemptions())
}

func TestLiveDoesNotApplyWithoutSettings(t *testing.T) {
	_, err := DiagnoseLive(t.Context(), machinetest.Linux(t, files{netrcFile: block(exampleURL, node)}), patience)
	equal(t, "is not applicable", true, errors.Is(err, finding.ErrNotApplicable))
}

func liveLinux(t *testing.T, disk files) *machine.Machine {
	m := machinetest.Linux(t, disk)
	m.Now = time.Now
	return m
}

func TestLiveTriesEachClientsOwnKey(t *testing.T) {
	server := conjurtest.New(t)
	disk := enrolledAt(server)
	disk[confFile] = strings.Replace(disk[confFile], "netrc_path: "+netrcPath+"\n", "authn_type: authn\n", 1)
	disk[puppetFile], disk["root/.netrc"] = "", block(server.URL+"/authn", node)
	findsOnly(t, askLive(t, liveLinux(t, disk), patience), finding.IdentityAmbiguous, "/root/.netrc",
		"rejects the key of "+node.Login+" in /root/.netrc", "nodetrust repair --live")
	equal(t, "requests", 2, server.Requests())
}

func TestLiveOnWindowsUsesTheRegistryAndTheVault(t *testing.T) {
	server := conjurtest.New(t)
	m, _ := windows(t, credential(server.URL+"/authn", Identity{node.Login, server.Rotate(node.Login)}))
	m.Now = time.Now
	setRegistry(t, m, conjurKey, "ApplianceUrl", server.URL, "Account", "acme", "SslCertificate", server.Certificate)
	equal(t, "findings", nil, askLive(t, m, patience))
	server.Rotate(node.Login)
	findsOnly(t, askLive(t, m, patience), finding.IdentityRejected, node.Login, "the vault of")

	// An administrator's own key says nothing of the service's.
	asAdministrator(m)
	setRegistry(t, m, puppetService, "ObjectName", "LocalSystem")
	finds(t, askLive(t, m, patience), "check.incomplete")
}

func TestLiveSendsNoKeyThatIsNotTheAppliances(t *testing.T) {
	for name, c := range map[string]struct {
		settings, netrc string
		isMissing       bool
	}{
		"a default entry":       {netrc: "default login dev password " + node.Key, isMissing: true},
		"another authenticator": {settings: "authn_type: iam\n"},
	} {
		t.Run(name, func(t *testing.T) {
			server := conjurtest.New(t)
			server.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
				if r.Method != http.MethodGet || r.ContentLength != 0 {
					t.Errorf("the server got %s %s", r.Method, r.URL)
				}
				return false
			})
			disk := enrolledAt(server)
			disk[confFile], disk[netrcFile] = disk[confFile]+c.settings, c.netrc
			findings := askLive(t, liveLinux(t, disk), patience)
			equal(t, "is missing", c.isMissing, len(findings.With(finding.IdentityMissing)) > 0)
			equal(t, "is sound", !c.isMissing, len(findings) == 0)
			equal(t, "requests", 1, server.Requests())
		})
	}
}

func TestLiveNamesWhatIsWrongWithTheCertificate(t *testing.T) {
	server := conjurtest.New(t)
	byName := strings.Replace(server.URL, "127.0.0.1", "localhost", 1)
	served, _ := pem.Decode([]byte(server.Certificate))
	withoutFile := diskFor(server.URL, server.Certificate, node.Key)
	delete(withoutFile, pemFile)
	for name, c := range map[string]struct {
		disk    files
		subject string
		says    []string
	}{
		"another CA": {
			diskFor(server.URL, machinetest.ReadFixture(t, "keys/a-cert.pem"), node.Key), server.URL,
			[]string{"not issued by a valid CA that is in " + pemPath, "Acme Co",
				"identity configure", "--cert-file FILE"},
		},
		"no file is named": {diskFor(server.URL, "", node.Key), server.URL, []string{"that this system trusts"}},
		"another name": {
			diskFor(byName, server.Certificate, node.Key), byName, []string{"is not for localhost", "127.0.0.1"},
		},
		"the file is gone":  {withoutFile, pemPath, []string{"cannot be loaded", "--cert-file FILE"}},
		"the file is DER":   {diskFor(server.URL, string(served.Bytes), node.Key), pemPath, []string{"not PEM"}},
		"the file is a key": {diskFor(server.URL, "secret", node.Key), pemPath, []string{"contains no certificate"}},
	} {
		t.Run(name, func(t *testing.T) {
			m := liveLinux(t, c.disk)
			diagnosis := must(DiagnoseLive(t.Context(), m, patience))(t)
			findsOnly(t, diagnosis.Findings.Sorted(), finding.IdentityTLS, c.subject, c.says...)
			equal(t, "requests", 0, server.Requests())
			_, offline := diagnoseIdentity(m)
			equal(t, "offline findings that stay", nil, where(offline, func(f finding.Finding) bool {
				return !diagnosis.Settles(f)
			}))
		})
	}
}

func TestLiveBlamesTheClockOnlyOnProof(t *testing.T) {
	// The mock's certificate is valid from 1970 to 2084.
	late, early := time.Date(2090, 1, 1, 0, 0, 0, 0, time.UTC), time.Date(1960, 1, 1, 0, 0, 0, 0, time.UTC)
	for name, c := range map[string]struct {
		here, there time.Time
		id          finding.ID
		severity    finding.Severity
		says        string
	}{
		"this clock is ahead":     {late, time.Now(), finding.ClockSkew, finding.Error, "2090-01-01T00:00:00Z"},
		"this clock is behind":    {early, time.Now(), finding.ClockSkew, finding.Error, "1960-01-01T00:00:00Z"},
		"both clocks are past it": {late, late, finding.IdentityTLS, finding.Error, "expired on 2084"},
		"the clocks only differ":  {time.Now(), time.Now().Add(time.Hour), finding.ClockSkew, finding.Warning, "NTP"},
	} {
		t.Run(name, func(t *testing.T) {
			server := conjurtest.New(t)
			server.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
				w.Header().Set("Date", c.there.UTC().Format(http.TimeFormat))
				if c.severity == finding.Error && r.Method != http.MethodGet {
					t.Error("a key was sent to a server whose certificate did not hold")
				}
				return false
			})
			m := machinetest.Linux(t, enrolledAt(server))
			m.Now = func() time.Time { return c.here }
			findings := askLive(t, m, patience)
			findsOnly(t, findings, c.id, server.URL, c.says)
			equal(t, "severity", c.severity, findings[0].Severity)
		})
	}
}

// listen serves each connection with a function, and returns the address.
func listen(t *testing.T, serve func(net.Conn)) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() { serve(conn); _ = conn.Close() }()
		}
	}()
	return listener.Addr().String()
}

func closedPort(t *testing.T) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	machinetest.Must(t, listener.Close())
	return listener.Addr().String()
}

// replying answers a request with a start, and then repeats the rest until the client has gone.
func replying(start, rest string, pause time.Duration) func(net.Conn) {
	return func(conn net.Conn) {
		_, _ = conn.Read(make([]byte, 4096))
		_, err := io.WriteString(conn, start)
		for ; err == nil && rest != ""; time.Sleep(pause) {
			_, err = io.WriteString(conn, rest)
		}
		_, _ = io.Copy(io.Discard, conn)
	}
}

func TestLiveEndsOnAServerThatMisbehaves(t *testing.T) {
	const ok, short = "HTTP/1.1 200 OK\r\n", 300 * time.Millisecond
	page := strings.Repeat("x", 4096)
	for name, c := range map[string]struct {
		scheme  string
		serve   func(net.Conn)
		timeout time.Duration
		says    string
	}{
		"refused":          {"https", nil, patience, "nothing listens"},
		"silent":           {"https", replying("", "", 0), short, "within 300ms"},
		"slow":             {"http", replying(ok+"\r\n", "x", 20*time.Millisecond), short, "within 300ms"},
		"closed":           {"https", func(net.Conn) {}, patience, "closed it without an answer"},
		"an endless body":  {"http", replying(ok+"\r\n", page, 0), patience, "over the limit of 1 MiB"},
		"endless headers":  {"http", replying(ok, "X: "+page+"\r\n", 0), patience, "not HTTP"},
		"garbage":          {"http", replying("\x1b[2J"+node.Key+"\r\n\r\n", "", 0), patience, "not HTTP"},
		"garbage over TLS": {"https", replying("SSH-2.0-OpenSSH\r\n", "", 0), patience, "does not speak TLS"},
		"a web site":       {"http", replying(ok+"Content-Length: 2\r\n\r\nhi", "", 0), patience, "Conjur's URL"},
		"a gateway":        {"http", replying("HTTP/1.1 503 x\r\nContent-Length: 0\r\n\r\n", "", 0), patience, "503"},
	} {
		t.Run(name, func(t *testing.T) {
			url := c.scheme + "://" + closedPort(t)
			if c.serve != nil {
				url = c.scheme + "://" + listen(t, c.serve)
			}
			findings := askLive(t, liveLinux(t, diskFor(url, "", node.Key)), c.timeout)
			findsOnly(t, findings, finding.IdentityUnreachable, url, c.says, "Conjur is running")
		})
	}
}

func TestLiveNamesAServerThatWantsAClientCertificate(t *testing.T) {
	server := httptest.NewUnstartedServer(conjurtest.NewHandler())
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert, MaxVersion: tls.VersionTLS12}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	findings := askLive(t, liveLinux(t, diskFor(server.URL, string(certificate), node.Key)), patience)
	findsOnly(t, findings, finding.IdentityTLS, server.URL, "broke off the TLS handshake")
}

func TestLiveAndVerifyObeyTheProxySetting(t *testing.T) {
	// A proxy for plain HTTP is sent the whole URL, so the mock can play it. Nothing listens at the URL itself.
	proxy, url := conjurtest.NewPlain(t), "http://"+closedPort(t)
	key := proxy.Rotate(node.Login)
	through := func(setting string, more ...string) *machine.Machine {
		disk := diskFor(url, "", key)
		disk[confFile] += "proxy: " + setting + "\n"
		for _, name := range more {
			disk[name] = ""
		}
		return liveLinux(t, disk)
	}
	equal(t, "findings", nil, askLive(t, through(proxy.URL), patience))
	equal(t, "reply", Accepted, must(Verify(t.Context(), through(proxy.URL), Options{}))(t).Reply)
	equal(t, "requests", 2, proxy.Requests())

	down := closedPort(t)
	findsOnly(t, askLive(t, through("http://user:"+node.Key+"@"+down), patience),
		finding.IdentityUnreachable, url, "the proxy "+down, "nothing listens")
	findsOnly(t, askLive(t, through("user:"+node.Key+"@"+down), patience),
		finding.IdentityConfig, "/etc/conjur.conf", "correct the proxy setting")
	findsOnly(t, askLive(t, through(proxy.URL, puppetFile), patience),
		finding.IdentityUnreachable, url, "conjur-puppet does not read the proxy setting")
}
