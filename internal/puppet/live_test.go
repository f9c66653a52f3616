package puppet_test

import (
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nodetrust/nodetrust/internal/doctor"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/testrig/puppettest"
)

func answers(status int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }
}

// replaceCA gives the site the server of another CA with the same names.
func (s *site) replaceCA() *puppettest.CA {
	other := puppettest.NewCA(s.t)
	s.server = puppettest.NewServer(other)
	return other
}

// liveCase is a fault that only a server shows, or a sound site with something unusual.
type liveCase struct {
	breaks func(*site)
	want   []want
	// isShown means that the agent's certificate may go to the server.
	isShown bool
}

func runLiveCases(t *testing.T, cases map[string]liveCase) {
	for title, tt := range cases {
		t.Run(title, func(t *testing.T) {
			s := newSite(t)
			tt.breaks(s)
			s.start().finds(tt.want...)
			if got := s.server.SawClient.Load(); got != tt.isShown {
				t.Errorf("whether the server saw the agent's certificate is %v", got)
			}
			s.repair()
			s.wantDisk(nil)
		})
	}
}

func TestWhatTheServerShowsOfItself(t *testing.T) {
	runLiveCases(t, map[string]liveCase{
		"sound":                       {func(*site) {}, nil, true},
		"it talks only to its agents": {func(s *site) { s.server.NeedsClients = true }, nil, true},
		"the agent trusts two CAs": {func(s *site) {
			other := puppettest.NewCA(s.t)
			s.disk[bundlePath] += other.Bundle()
			s.disk[crlPath] += other.CRLs(puppettest.Valid)
		}, nil, true},
		"a value at which the agent stops": {func(s *site) { s.set("runtimeout = 1 hour") },
			fault(finding.PuppetConfigInvalid, confPath, person, "runtimeout must be a time"), true},
		"a compiler without a CA": {func(s *site) {
			s.server.Documents = map[string]string{puppettest.StatusPath: "running", puppettest.NodePath + name: "{}"}
		}, nil, true},
		"another CA": {func(s *site) { s.replaceCA() },
			fault(finding.PuppetServerUntrusted, "SERVER", fingerprint, "--fingerprint FINGERPRINT"), false},
		"a stranger who hands out the real CA's bundle, which is pinned": {func(s *site) {
			s.server.Own = puppettest.NewCA(s.t).Issue("127.0.0.1")
			s.pin(s.ca.Signing.Fingerprint())
		}, fault(finding.PuppetServerUntrusted, "SERVER", person, "a different machine answers"), false},
		"another name": {func(s *site) { s.server.Own = s.ca.Issue("ca.example.test", "puppet", "ca.example.test") },
			fault(finding.PuppetServerName, "SERVER", person, "to: server = ca.example.test"), false},
		"another name, in a list": {func(s *site) {
			s.server.Own = s.ca.Issue("ca.example.test")
			s.set("server_list = 127.0.0.1:PORT")
		}, fault(finding.PuppetServerName, "SERVER", person, "to: server_list = ca.example.test:"), false},
		"a name that is a command": {func(s *site) { s.server.Own = s.ca.Issue("x; reboot\n\x1b[2J") },
			fault(finding.PuppetServerName, "SERVER", person, "use one of the names"), false},
		"its certificate has expired": {func(s *site) { s.server.Own = s.ca.Redated(s.server.Own, puppettest.Expired) },
			fault(finding.PuppetCertExpired, "SERVER", person, "find out what is wrong with the server's certificate"),
			false},
		"its certificate is revoked": {func(s *site) {
			s.server.Documents[puppettest.CRLPath] = s.ca.CRLs(puppettest.Valid, s.server.Own)
		}, fault(finding.PuppetCertRevoked, "SERVER", person, "its CA has revoked"), false},
		"it refuses the agent": {func(s *site) { s.server.RefusesClients = true },
			fault(finding.PuppetCertRefused, "SERVER", person, "nodetrust doctor"), true},
		"its rules deny the agent": {func(s *site) {
			s.server.Handlers[puppettest.CatalogPath+name] = answers(http.StatusForbidden)
			s.server.Handlers[puppettest.NodePath+name] = answers(http.StatusForbidden)
		}, fault(finding.PuppetRequestForbidden, name, person, "auth.conf"), true},
		"its rules deny only the node, which a run can do without": {func(s *site) {
			s.server.Handlers[puppettest.NodePath+name] = answers(http.StatusForbidden)
		}, nil, true},
		"the agent asks as another node": {func(s *site) { s.set("node_name_value = other") },
			fault(finding.PuppetRequestForbidden, name, person, "node_name_value at "+confPath+":1"), true},
		"the CA is out of reach, and is not needed": {func(s *site) { s.set("ca_port = 1") },
			warning(finding.PuppetServerUnreachable, "127.0.0.1:1", person, "does not need its CA"), true},
		"it fails on the agent's node": {func(s *site) {
			s.server.Handlers[puppettest.NodePath+name] = answers(http.StatusInternalServerError)
		}, fault(finding.ServiceFailing, "puppet", person, "HTTP 500"), true},
		"it is starting": {func(s *site) {
			s.server.Handlers[puppettest.StatusPath] = answers(http.StatusServiceUnavailable)
		}, fault(finding.PuppetServerUnreachable, "SERVER", person, "starting"), false},
		"it is some other web server": {func(s *site) { s.replaceCA(); clear(s.server.Documents) },
			fault(finding.PuppetServerUnreachable, "SERVER", person, "not a Puppet Server"), false},
		"settings that Puppet ignores": {func(s *site) { s.set("[nonsense]") },
			fault(finding.PuppetConfigInvalid, confPath, person, "ignores the whole file"), false},
	})
}

func TestWhatTheCAHolds(t *testing.T) {
	const signed, waiting = puppettest.CertificatePath + name, puppettest.RequestPath + name
	const clean = "puppetserver ca clean --certname " + name
	runLiveCases(t, map[string]liveCase{
		"the agent is revoked": {func(s *site) {
			s.server.Documents[puppettest.CRLPath] = s.ca.CRLs(puppettest.Valid, s.own)
			s.server.RefusesClients = true
		}, fault(finding.PuppetCertRevoked, certPath, decision, "on purpose"), true},
		"the agent is revoked, and its name has gone to another host": {func(s *site) {
			s.server.Documents[puppettest.CRLPath] = s.ca.CRLs(puppettest.Valid, s.own)
			s.server.Documents[signed] = s.ca.Issue(name).PEM()
		}, fault(finding.PuppetCertRevoked, certPath, decision, "find the host that now uses this certname"), true},
		"an earlier certificate for the same key": {func(s *site) {
			s.server.Documents[signed] = s.ca.Redated(s.own, puppettest.Days{From: -1, To: 60}).PEM()
		}, nil, true},
		"a certificate for another key": {func(s *site) {
			s.unenrol()
			s.server.Documents[signed] = s.ca.Issue(name).PEM()
		}, fault(finding.PuppetCertTaken, certPath, person, clean), false},
		"a request for another key": {func(s *site) {
			s.unenrol()
			s.disk[requestPath], s.server.Documents[waiting] = s.ca.Request(s.own), s.ca.Request(s.ca.Issue(name))
		}, fault(finding.PuppetCertTaken, certPath, person, "do not sign"), false},
		"the agent's request": {func(s *site) { s.unenrol(); s.server.Documents[waiting] = s.ca.Request(s.own) },
			fault(finding.PuppetRequestPending, certPath, person, "puppetserver ca sign --certname "+name), false},
		"its expired certificate": {func(s *site) {
			s.unenrol()
			s.server.Documents[signed] = s.ca.Redated(s.own, puppettest.Expired).PEM()
		}, fault(finding.PuppetCertExpired, certPath, person, renewAgent), false},
		"nothing": {func(s *site) { s.unenrol() },
			fault(finding.PuppetCertMissing, certPath, person, "puppet ssl submit_request"), false},
		"an expired CRL": {func(s *site) {
			s.disk[crlPath] = s.ca.CRLs(puppettest.Expired)
			s.server.Documents[puppettest.CRLPath], s.server.RefusesClients = s.disk[crlPath], true
		}, fault(finding.PuppetCRLExpired, "SERVER", person, "nodetrust pki renew --crl"), true},
		"a CRL from before a revocation that the agent knows": {func(s *site) {
			s.disk[crlPath] = s.ca.CRLs(puppettest.Expired, s.ca.Issue("old"))
		}, fault(finding.PuppetCRLExpired, crlPath, person, "CRL is older"), true},
		"a CRL of another CA": {func(s *site) {
			s.server.Documents[puppettest.CRLPath] = puppettest.NewCA(s.t).CRLs(puppettest.Valid, s.own)
		}, fault(finding.PuppetCRLUntrusted, "SERVER", person, "nodetrust doctor"), true},
	})
}

func TestAWrongClockIsNamedAndRetiresNothing(t *testing.T) {
	runLiveCases(t, map[string]liveCase{
		"it harms nothing": {func(s *site) { s.server.Skew = time.Hour },
			warning(finding.ClockSkew, "SERVER", person, "NTP"), true},
		"this machine's is ahead": {func(s *site) {
			s.holdCertificate(s.ca.Redated(s.own, puppettest.Expired).PEM())
			s.server.Skew = -5 * 24 * time.Hour
		}, fault(finding.ClockSkew, "SERVER", person, "NTP"), true},
		"the server's is ahead": {func(s *site) {
			s.holdCertificate(s.ca.Redated(s.own, puppettest.Days{From: -1, To: 100}).PEM())
			s.server.Skew, s.server.RefusesClients = 200*24*time.Hour, true
		}, fault(finding.ClockSkew, "SERVER", person, "NTP"), true},
	})
}

func TestTheLiveCheckAloneDoesNotPassAnAgentThatIsLockedOut(t *testing.T) {
	s := newSite(t)
	s.holdCertificate(s.ca.Redated(s.own, puppettest.Expired).PEM())
	s.server.RefusesClients = true
	options := s.start().options()
	options.Checks = doctor.Choose([]string{"live.puppet"}, nil)
	diagnosis, findings, err := doctor.Examine(t.Context(), s.m, options)
	if err != nil || diagnosis.Status != doctor.Failed || len(findings.With(finding.PuppetCertExpired)) != 1 {
		t.Errorf("got %s with %v, %v", diagnosis.Status, findings, err)
	}
}

func TestANewSigningCAUnderTheTrustedRootIsTakenWithoutAFingerprint(t *testing.T) {
	s := newSite(t)
	next := s.ca.Successor("Next CA")
	s.server.Own = next.Issue("127.0.0.1")
	s.server.Documents[puppettest.BundlePath] = next.Bundle()
	s.server.Documents[puppettest.CRLPath] = next.CRLs(puppettest.Valid)
	s.start().finds(fault(finding.PuppetServerUntrusted, "SERVER", nothing, "new signing CA under the root")...)
	s.repair()
	s.finds()
}

func TestTheDefaultNameIsAskedOnlyIfTheAgentHasTriedIt(t *testing.T) {
	const failed = "logs:\n- {level: err, source: Puppet, message: 'Request to https://puppet:8140/ failed'}\n"
	for report, want := range map[string]bool{"logs: []\n": false, failed: true} {
		s := newSite(t)
		var isAsked atomic.Bool
		proxy := listen(t, func(conn net.Conn) {
			isAsked.Store(true)
			_ = conn.Close()
		})
		host, port, _ := net.SplitHostPort(proxy)
		// The proxy keeps the name from being looked up.
		s.disk[confPath] = "certname = " + name + "\nhttp_proxy_host = " + host + "\nhttp_proxy_port = " + port
		s.disk["/opt/puppetlabs/puppet/cache/state/last_run_report.yaml"] = report
		s.q.IsUnprompted = true
		if s.start().doctor(); isAsked.Load() != want {
			t.Errorf("after %q, whether the default name was asked is %v", report, !want)
		}
	}
}

func TestAPuppetWithNoServerAsksNone(t *testing.T) {
	s := newSite(t)
	s.disk = files{confPath: "certname = " + name}
	if diagnosis, _ := s.start().doctor(); len(diagnosis.ChecksThat(doctor.NotApplicable)) != 1 {
		t.Errorf("got %+v", diagnosis.Checks)
	}
}
