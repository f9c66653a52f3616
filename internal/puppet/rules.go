package puppet

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/truth"
)

// Whom the server's auth.conf shuts out.

// request is one that the holder of the certificate sends.
func (c certificate) request(method, path string) puppetconf.Request {
	return puppetconf.Request{
		Method: method, Path: path, Client: puppetconf.Client{Name: c.Subject.CommonName, Certificate: c.Certificate},
	}
}

// ruleCheck holds one server's auth.conf against what its agents and the CA's command line ask for.
type ruleCheck struct {
	*seenServices
	directory
	rules puppetconf.Rules
}

func (s *seenServices) checkRules(d directory, jetty puppetconf.Jetty) {
	c := ruleCheck{s, d, d.config.ServerSettings(s.Machine).Rules()}
	switch file := c.rules.File; {
	case file == "":
	case c.rules.Invalid != nil:
		s.Findings.Add(finding.PuppetConfigInvalid, file, c.rules.Invalid.Error()+", so Puppet Server will not start",
			finding.Manual("correct the file"))
		s.server.WorksUntilRestart = s.server.IsRunning
	case c.rules.TrustsHeaders && jetty.TLSPort != "":
		s.Findings.CouldNotCheck(file, fmt.Errorf("%s sets allow-header-cert-info, so the server ignores "+
			"certificates. An agent gets 403 on its TLS port, unless a proxy adds the headers", file))
	default:
		c.checkAgents()
		if d.isCA(s.Machine) {
			c.checkEnrolment()
			c.checkCommandLine()
		}
	}
}

// report adds a finding. An error also breaks a link, unless the server has yet to load the rules.
func (c ruleCheck) report(link finding.LinkName, f finding.Finding) {
	if c.Findings = append(c.Findings, f); f.Severity != finding.Error {
		return
	}
	changed, _ := c.Machine.ModTime(c.rules.File) // it has just been read
	if !c.server.IsRunning || changed.After(c.server.Loaded) {
		link = finding.SettingsLink
	}
	c.server.Set(link, finding.Broken, f.Message)
}

// isDenied reports whether a verdict is a sure no, and records one that cannot be told.
func (c ruleCheck) isDenied(verdict puppetconf.Verdict) bool {
	if verdict.IsDenied == truth.Maybe {
		c.Findings.CouldNotCheck(c.rules.File, fmt.Errorf("whom %s lets in. It depends on a variable, a query, a "+
			"custom extension, a part of a name, or a pattern that only Java can read", describeRule(verdict)))
	}
	return verdict.IsDenied == truth.Yes
}

// agentRoute is a request of each run. Its path ends in a slash if the certname follows.
type agentRoute struct {
	method, path, what, cure string
	// severity is that of a rule which lets no agent in.
	severity finding.Severity
}

var agentRoutes = []agentRoute{
	{"post", "/puppet/v3/catalog/", "its catalog",
		`have a rule for ^/puppet/v3/catalog/([^/]+)$ allow "$1" the methods get and post`, finding.Error},
	{"get", "/puppet/v3/file_metadatas/plugins", "its plugins",
		`have a rule for /puppet/v3/file_metadata allow "*" the methods get and post`, finding.Error},
	{"put", "/puppet/v3/report/", "the right to send its report",
		`have a rule for ^/puppet/v3/report/([^/]+)$ allow "$1" the method put`, finding.Warning},
}

// checkAgents tries each route with the nodes that the CA has signed, and reports the first that is closed to some.
func (c ruleCheck) checkAgents() {
	const mostTried = 500
	m := c.Machine
	var names []string
	if c.isCA(m) { // The audit reports a directory that cannot be read.
		_ = eachPEM(m, c.config.Get("signeddir"), func(name, _ string) {
			if name != c.ID && len(names) < mostTried {
				names = append(names, name)
			}
		})
		if len(names) == 0 && m.IsOwnName(c.config.Routes(puppetconf.Catalogs)[0].Host) {
			names = []string{c.ID}
		}
	}
	for _, route := range agentRoutes {
		first, denied := c.deniedAt(route, names)
		severity, whom := route.severity, "every agent"
		switch {
		case len(names) == 0 && first.IsForAll:
		case len(denied) == 0:
			continue
		case len(denied) < len(names):
			severity, whom = finding.Warning, clip(text.Join(denied))
		}
		c.report(finding.ServedLink, finding.New(finding.PuppetRequestForbidden, c.rules.File,
			fmt.Sprintf("%s denies %s %s, which the agent sees as Error 403", describeRule(first), whom, route.what),
			c.ruleRemedy("unless that is meant, "+route.cure)).As(severity))
		return
	}
}

// deniedAt returns the nodes that a route is closed to, and the verdict on the first. With no nodes to try, the
// verdict is that on the server itself.
func (c ruleCheck) deniedAt(route agentRoute, names []string) (first puppetconf.Verdict, denied []string) {
	if len(names) == 0 {
		first = c.askAs(route, c.ID, c.config.Get("hostcert"))
		c.isDenied(first)
		return first, nil
	}
	for _, name := range names {
		verdict := c.askAs(route, name, c.signedPath(c.Machine, name))
		if c.isDenied(verdict) {
			first, denied = cmp.Or(first, verdict), append(denied, name)
		} else if verdict.IsDenied == truth.Maybe {
			break
		}
	}
	return first, denied
}

func (c ruleCheck) askAs(route agentRoute, name, certPath string) puppetconf.Verdict {
	request := puppetconf.Request{
		Method: route.method, Path: route.path, Environment: c.config.Get("environment"),
		Client: puppetconf.Client{Name: name},
	}
	if strings.HasSuffix(route.path, "/") {
		request.Path += name
	}
	// Most nodes are let in by their name, and then their certificates need not be read.
	if verdict := c.rules.Judge(request); verdict.IsDenied == truth.No {
		return verdict
	}
	certs := readBundle(c.Machine, certPath, parseCertificates).items
	if len(certs) == 0 || c.Machine.Now().After(certs[0].NotAfter) {
		return puppetconf.Verdict{} // No rule matters to it, and the audit reports its certificate.
	}
	request.Certificate = certs[0].Certificate
	return c.rules.Judge(request)
}

// checkEnrolment tries what an agent asks before it has a certificate.
func (c ruleCheck) checkEnrolment() {
	const newcomer = "new-agent"
	for _, asked := range []struct{ method, route, name string }{
		{"get", "/puppet-ca/v1/certificate/", "ca"},
		{"get", "/puppet-ca/v1/certificate_revocation_list/", "ca"},
		{"put", "/puppet-ca/v1/certificate_request/", newcomer},
		{"get", "/puppet-ca/v1/certificate/", newcomer},
	} {
		verdict := c.rules.Judge(puppetconf.Request{Method: asked.method, Path: asked.route + asked.name})
		if c.isDenied(verdict) {
			c.Findings.AddAs(finding.Warning, finding.PuppetRequestForbidden, c.rules.File,
				fmt.Sprintf("a new agent gets 403 and cannot enrol: %s denies %s to a client with no certificate",
					describeRule(verdict), asked.route),
				c.ruleRemedy(fmt.Sprintf("unless that is meant, give the method %s on %s a rule with "+
					"allow-unauthenticated: true", asked.method, asked.route)))
			return
		}
	}
}

// checkCommandLine tries what `puppetserver ca` asks, with the server's own certificate.
func (c ruleCheck) checkCommandLine() {
	own := readBundle(c.Machine, c.config.Get("hostcert"), parseCertificates).items
	if len(own) == 0 {
		return
	}
	type command struct {
		request  puppetconf.Request
		severity finding.Severity
	}
	commands := []command{
		{own[0].request("get", "/puppet-ca/v1/certificate_statuses/any_key"), finding.Error},
		{own[0].request("get", "/puppet-ca/v1/certificate_status/"+c.ID), finding.Error},
		{own[0].request("put", "/puppet-ca/v1/certificate_status/"+c.ID), finding.Error},
	}
	// A server that runs is asked for its version. Otherwise that of its Puppet has to stand in.
	if !c.server.IsRunning && c.config.IsAtLeast(8, 4) {
		commands = append(commands, command{own[0].request("post", signRoute), finding.Warning})
	}
	for _, asked := range append(commands, command{own[0].request("put", cleanRoute), finding.Warning}) {
		if verdict := c.rules.Judge(asked.request); c.isDenied(verdict) {
			c.report(finding.AcceptedLink, c.commandLineDenied(c.Machine, asked.request, verdict).As(asked.severity))
			if asked.severity == finding.Error {
				c.server.WorksUntilRestart = c.server.IsRunning
			}
			return
		}
	}
}

const signRoute, cleanRoute = "/puppet-ca/v1/sign", "/puppet-ca/v1/clean"

func (c ruleCheck) ruleRemedy(cure string) *finding.Remedy {
	return finding.NeedsPerson.Remedy(finding.Do(cure), c.reloadStep(c.Machine, c.config.ServiceName()))
}

func describeRule(verdict puppetconf.Verdict) string {
	if verdict.Rule == "" {
		return "for want of a rule, " + verdict.Origin.File
	}
	return fmt.Sprintf("the rule %q at %s", verdict.Rule, verdict.Origin)
}

// commandLineDenied explains why `puppetserver ca`, which shows the server's own certificate, gets a 403.
func (d directory) commandLineDenied(
	m *machine.Machine, request puppetconf.Request, verdict puppetconf.Verdict,
) finding.Finding {
	route := strings.Join(strings.SplitN(request.Path, "/", 5)[:4], "/")
	effect := cmp.Or(map[string]string{
		signRoute: "sign with it, from Puppet Server 8.4 on", cleanRoute: "clean a certname with it",
	}[route], "sign or revoke with it")
	message := fmt.Sprintf("`puppetserver ca` gets 403, so nobody can %s: %s denies %s to %s",
		effect, describeRule(verdict), route, d.ID)
	cure := fmt.Sprintf("give %s a rule that allows %s the method %s on %s, as the package's own file does",
		verdict.Origin.File, d.ID, request.Method, route)
	if verdict.WantsExtension {
		message += ". It asks for the extension pp_cli_auth, which the server's certificate lacks"
		cure = fmt.Sprintf("in each rule of %s that asks for pp_cli_auth, allow the name %s too",
			verdict.Origin.File, d.ID)
	}
	return finding.New(finding.PuppetRequestForbidden, d.config.Get("hostcert"), message,
		finding.NeedsPerson.Remedy(finding.Do(cure), d.reloadStep(m, d.config.ServiceName())))
}
