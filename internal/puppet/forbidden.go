package puppet

import (
	"cmp"
	"crypto/x509/pkix"
	"fmt"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
	"github.com/nodetrust/nodetrust/internal/text"
)

// Why a server answers 403 to a good certificate, as the agent can tell and as the server's own rules show.

// forbidden explains a 403 to an agent that asked under the name node. host is the server, if that is known.
func (d directory) forbidden(node, host, what string) finding.Finding {
	message := "the Puppet server takes the certificate of " + d.ID + ", but answers 403 to " + what + ". "
	run := finding.Do("run the agent")
	var cure finding.Step
	switch setting := d.config.NodeNameSetting(); {
	case node != "" && !strings.EqualFold(node, d.ID) && setting != "":
		message += fmt.Sprintf("The setting %s at %s makes the agent ask as %s, and by default auth.conf gives an "+
			"agent only the catalog of its certname", setting, d.config.Origin(setting), node)
		cure = finding.Do("remove that setting, or else allow this certname that node in the server's auth.conf")
	case node != "" && !strings.EqualFold(node, d.ID):
		message += "That run asked as " + node + ", which is not the certname and is not what the settings now say"
		return finding.New(finding.PuppetRequestForbidden, d.ID, message, finding.NeedsPerson.Remedy(run))
	case strings.HasSuffix(d.ID, "."):
		message += "The certname ends in a dot, which the rules of auth.conf never match"
		cure = finding.Do(d.config.LineToSet("certname", strings.TrimRight(d.ID, ".")))
		run = finding.Do("run the agent, and have the CA sign its request under that name")
	default:
		message += "A rule in the server's auth.conf denies it, or a proxy does not pass the certificate on"
		cure = finding.Do(`correct the rule that puppetserver.log names after "Forbidden request", and reload the ` +
			"server").On(cmp.Or(host, d.config.Routes(puppetconf.Catalogs)[0].Host))
	}
	return finding.New(finding.PuppetRequestForbidden, d.ID, message, finding.NeedsPerson.Remedy(cure).Then(run))
}

// request is one that the holder of the certificate sends.
func (c certificate) request(method, path string) puppetconf.Request {
	isCLIAuth := func(e pkix.Extension) bool {
		return e.Id.String() == puppetconf.CLIAuthOID && strings.HasSuffix(string(e.Value), "true")
	}
	return puppetconf.Request{
		Method: method, Path: path, Names: append([]string{c.Subject.CommonName}, c.DNSNames...),
		MayUseCA: slices.ContainsFunc(c.Extensions, isCLIAuth),
	}
}

// checkRules holds the server's auth.conf against what its agents and the CA's command line ask for.
func (s *seenServices) checkRules(d directory) {
	m := s.Machine
	rules := d.config.ServerSettings(m).Rules()
	changed, _ := m.ModTime(rules.File) // it has just been read
	breaks := func(link finding.LinkName, f finding.Finding) {
		s.Findings = append(s.Findings, f)
		if !s.server.IsRunning || changed.After(s.server.Loaded) {
			link = finding.SettingsLink
		}
		s.server.Set(link, finding.Broken, f.Message)
	}
	if f, found := d.findCatalogDenial(m, rules); found && f.Severity == finding.Error {
		breaks(finding.ServedLink, f)
	} else if found {
		s.Findings = append(s.Findings, f)
	}
	own := readBundle(m, d.config.Get("hostcert"), parseCertificates).items
	if len(own) == 0 || !d.isCA(m) {
		return
	}
	for _, request := range []puppetconf.Request{
		own[0].request("get", "/puppet-ca/v1/certificate_statuses/any_key"),
		own[0].request("get", "/puppet-ca/v1/certificate_status/"+d.ID),
		own[0].request("put", "/puppet-ca/v1/certificate_status/"+d.ID),
	} {
		if denial, isDenied := rules.Denies(request); isDenied {
			breaks(finding.AcceptedLink, d.commandLineDenied(m, request, denial))
			s.server.WorksUntilRestart = s.server.IsRunning
			return
		}
	}
}

// findCatalogDenial tries the catalog's rule on the nodes that the CA has signed. It is an error only if none gets in.
func (d directory) findCatalogDenial(m *machine.Machine, rules puppetconf.Rules) (f finding.Finding, found bool) {
	const route, mostTried = "/puppet/v3/catalog/", 500
	askAs := func(name string) (puppetconf.Denial, bool) {
		// Most nodes are let in by their name, and then their certificates need not be read.
		denial, isDenied := rules.Denies(puppetconf.Request{Method: "post", Path: route + name, Names: []string{name}})
		if !isDenied {
			return denial, false
		} else if signed := readBundle(m, d.signedPath(m, name), parseCertificates).items; len(signed) > 0 {
			return rules.Denies(signed[0].request("post", route+name))
		}
		return denial, true
	}
	var first puppetconf.Denial
	var denied []string
	tried := 0
	if d.isCA(m) { // The audit reports a directory that cannot be read.
		_ = eachPEM(m, d.config.Get("signeddir"), func(name, _ string) {
			if name == d.ID || tried == mostTried {
				return
			}
			tried++
			if denial, isDenied := askAs(name); isDenied {
				first, denied = cmp.Or(first, denial), append(denied, name)
			}
		})
	}
	severity, whom := finding.Error, "every agent"
	switch own, isDenied := askAs(d.ID); {
	case tried == 0 && isDenied && own.IsForAll:
		first = own
	case len(denied) == 0:
		return f, false
	case len(denied) < tried:
		severity, whom = finding.Warning, clip(text.Join(denied))
	}
	return finding.New(finding.PuppetRequestForbidden, rules.File,
		fmt.Sprintf("%s denies %s its catalog, which the agent sees as Error 403", describeRule(first), whom),
		finding.NeedsPerson.Remedy(finding.Do(`unless that is meant, have a rule for ^/puppet/v3/catalog/([^/]+)$ `+
			`allow "$1" the methods get and post`), d.reloadStep(m, d.config.ServiceName()))).As(severity), true
}

func describeRule(denial puppetconf.Denial) string {
	if denial.Rule == "" {
		return "for want of a rule, " + denial.Origin.File
	}
	return fmt.Sprintf("the rule %q at %s", denial.Rule, denial.Origin)
}

// commandLineDenied explains why `puppetserver ca`, which shows the server's own certificate, gets a 403.
func (d directory) commandLineDenied(
	m *machine.Machine, request puppetconf.Request, denial puppetconf.Denial,
) finding.Finding {
	route := strings.Join(strings.SplitN(request.Path, "/", 5)[:4], "/")
	message := fmt.Sprintf("`puppetserver ca` gets 403, so nobody can sign or revoke with it: %s denies %s to %s",
		describeRule(denial), route, d.ID)
	cure := fmt.Sprintf("give %s a rule that allows %s the method %s on %s, as the package's own file does",
		denial.Origin.File, d.ID, request.Method, route)
	if denial.WantsExtension {
		message += ". It asks for the extension pp_cli_auth, which the server's certificate lacks"
		cure = fmt.Sprintf("in each rule of %s that asks for pp_cli_auth, allow the name %s too",
			denial.Origin.File, d.ID)
	}
	return finding.New(finding.PuppetRequestForbidden, d.config.Get("hostcert"), message,
		finding.NeedsPerson.Remedy(finding.Do(cure), d.reloadStep(m, d.config.ServiceName())))
}
