package identity

import (
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig/conjurtest"
)

const (
	conjurKey  = `Software\CyberArk\Conjur`
	confFile   = "etc/conjur.conf"
	withNetrc  = conf + "netrc_path: " + netrcPath + "\n"
	puppetFile = "opt/puppetlabs/puppet/VERSION"
	summonFile = "usr/local/lib/summon/summon-conjur"
)

func TestCheckFollowsEachClientsSettings(t *testing.T) {
	good := block(authn, node)
	for _, c := range []struct {
		name          string
		disk          files
		puppet, apiGo Outcome
		findings      string
	}{
		{"healthy", files{confFile: withNetrc, netrcFile: good}, Found, Found, ""},
		{"no netrc_path", files{confFile: conf, netrcFile: good}, Found, NotFound, "identity.config"},
		{"a netrc of its own", files{confFile: conf + "netrc_path: /srv/id\n", "srv/id": good}, Found, Found, ""},
		{"keyring", files{confFile: withNetrc + "credential_storage: keyring\n", netrcFile: good}, Found, NotFound,
			"identity.config"},
		{"a BOM", files{confFile: "\ufeff" + withNetrc, netrcFile: good}, Fails, Found, "identity.config"},
		{"another spelling in .conjurrc",
			files{confFile: withNetrc, "root/.conjurrc": "appliance_url: " + exampleURL + "/\n", netrcFile: good},
			Found, NotFound, "identity.name"},
		{"only the CLI", files{"root/.conjurrc": conf, "root/.netrc": good}, NotFound, Found, ""},
		{"no identity", files{confFile: withNetrc}, NotFound, NotFound, "identity.missing"},
		{"a leftover that nobody reads",
			files{confFile: withNetrc, netrcFile: good + block("conjur.example.com:443", oldNode)}, Found, Found, ""},
		{"not a netrc", files{confFile: withNetrc, netrcFile: "junk\n"}, NotFound, Fails, "identity.config"},
		{"duplicates",
			files{confFile: withNetrc, netrcFile: good + block(authn, oldNode)}, Found, Found, "identity.ambiguous"},
	} {
		t.Run(c.name, func(t *testing.T) {
			v := must(Check(machinetest.Linux(t, c.disk), Options{}))(t)
			equal(t, "outcomes", []Outcome{c.puppet, c.apiGo},
				[]Outcome{outcomes(v)["conjur-puppet"], outcomes(v)["conjur-api-go"]})
			finds(t, v.Findings, strings.Fields(c.findings)...)
		})
	}
}

func TestReleasesThatDisagreeAreListedApart(t *testing.T) {
	m, _ := windows(t, credential("conjur-master:30443", node))
	v := must(Check(m, Options{URL: "https://conjur-master:30443"}))(t)
	equal(t, "outcomes",
		map[string]Outcome{"conjur-puppet@2.0.0-2.0.3": NotFound,
			"conjur-puppet@2.0.4+": Found, "conjur-api-go": NotFound}, outcomes(v))
	finds(t, v.Findings, "identity.name")
}

func TestRegistryValueInTheWrongCase(t *testing.T) {
	m, _ := windows(t, credential(authn, node))
	setRegistry(t, m, conjurKey, "ApplianceURL", exampleURL, "Account", "acme", "SSLCertificate", "text")
	v := must(Check(m, Options{}))(t)
	equal(t, "outcome", NotFound, outcomes(v)["conjur-puppet"])
	finds(t, v.Findings, "identity.config")
	must(Configure(m, Options{}))(t)
	equal(t, "values", []machine.RegistryValue{
		{Name: "Account", Text: "acme"}, {Name: "ApplianceUrl", Text: exampleURL},
		{Name: "Version", Text: "5", IsDWORD: true}, {Name: "SslCertificate", Text: "text"},
	}, must(m.Registry.Values(conjurKey))(t))
	finds(t, must(Check(m, Options{}))(t).Findings)
	equal(t, "a second run", nil, must(Configure(m, Options{}))(t).Changes)
}

func TestConfigureKeepsWhatItWasNotGiven(t *testing.T) {
	certificate := conjurtest.New(t).Certificate
	m := machinetest.Linux(t,
		files{confFile: "---\n# ours\naccount: old # tenant\nssl_certificate: |\n  old\n\n# more\nplugins: []\n" +
			"version: 4\n"})
	o := Options{
		URL: exampleURL, Account: "yes", CertFile: "-", Certificate: func() ([]byte, error) {
			return []byte("\ufeff" + certificate), nil
		},
	}
	must(Configure(m, o))(t)
	equal(t, "the disk", files{
		"etc/conjur.pem": certificate,
		confFile: "---\n# ours\naccount: \"yes\" # tenant\n\n# more\nplugins: []\nversion: 4\nappliance_url: " +
			exampleURL +
			"\ncert_file: /etc/conjur.pem\nnetrc_path: /etc/conjur.identity\ncredential_storage: file\n",
	}, snapshot(t, m))
	equal(t, "a second run", nil, must(Configure(m, o))(t).Changes)
}

func TestConfigureHidesNoWorkingIdentity(t *testing.T) {
	m := machinetest.Linux(t, files{confFile: conf, "root/.netrc": block(authn, node)})
	must(Configure(m, Options{}))(t)
	equal(t, "outcome", Found, ask(t, m, Options{}, "conjur-api-go").Outcome)
}

func TestBothClientsOnWindowsTheWayOut(t *testing.T) {
	m, _ := windows(t)
	must(Configure(m, Options{URL: exampleURL, Account: "acme"}))(t)
	must(Save(m, Options{}, node))(t)
	forGo := Options{Clients: clients(t, "conjur-api-go"), Store: Netrc}
	must(Configure(m, forGo))(t)
	finds(t, must(Migrate(m, forGo))(t).Findings)
	v := must(Check(m, Options{}))(t)
	equal(t, "outcomes", map[string]Outcome{"conjur-puppet": Found, "conjur-api-go": Found}, outcomes(v))
	finds(t, v.Findings)

	rotated := Identity{node.Login, oldNode.Key}
	finds(t, must(Save(m, Options{Store: Vault}, rotated))(t).Findings, "identity.ambiguous")
	finds(t, must(Check(m, Options{}))(t).Findings, "identity.ambiguous")
	finds(t, must(Save(m, forGo, rotated))(t).Findings)
	finds(t, must(Check(m, Options{}))(t).Findings)
}

func TestGoOnWindowsIsGivenTheRegistrysCertificate(t *testing.T) {
	m, _ := windows(t)
	certificate := conjurtest.New(t).Certificate
	setRegistry(t, m, conjurKey, "ApplianceUrl", exampleURL, "Account", "acme", "SslCertificate", certificate)
	forGo := Options{Clients: clients(t, "conjur-api-go"), Store: Netrc}
	must(Configure(m, forGo))(t)
	disk := snapshot(t, m)
	equal(t, "the certificate", certificate, disk["Windows/conjur.pem"])
	equal(t, "cert_file is set", true, strings.Contains(disk["Windows/conjur.conf"], "conjur.pem"))
	equal(t, "a second run", nil, must(Configure(m, forGo))(t).Changes)
}

func TestDiagnose(t *testing.T) {
	good, bare, oneLine := block(authn, node), block("conjur.example.com", node), "machine "+authn+
		" login host/a password b\n"
	for _, c := range []struct {
		name     string
		disk     files
		applies  bool
		findings string
	}{
		{"no Conjur", files{"root/.netrc": git}, false, ""},
		{"an identity alone", files{netrcFile: good}, true, "identity.config"},
		{"settings alone", files{confFile: conf}, true, "identity.missing"},
		{"settings that do not parse", files{confFile: "account: [\n", netrcFile: good}, true, "identity.config"},
		{"settings without a URL", files{confFile: "account: acme\n", netrcFile: good}, true, "identity.config"},
		{"a URL without a scheme", files{confFile: "appliance_url: conjur.example.com\naccount: a\n", netrcFile: bare},
			true, "identity.config"},
		{"as conjur-puppet writes it", files{confFile: conf, netrcFile: good, puppetFile: ""}, true, ""},
		{"as its README has it", files{confFile: withNetrc, netrcFile: bare, puppetFile: ""}, true, ""},
		{"on one line for Puppet",
			files{confFile: withNetrc, netrcFile: oneLine, puppetFile: ""}, true, "identity.name"},
		{"on one line without Puppet", files{confFile: withNetrc, netrcFile: oneLine}, true, ""},
		{"summon beside Puppet",
			files{confFile: withNetrc, netrcFile: bare, puppetFile: "", summonFile: ""}, true, "identity.name"},
		{"summon on a node that Puppet manages",
			files{confFile: conf, "root/.netrc": good, puppetFile: "", summonFile: ""}, true, ""},
		{"a program of the site's own", files{confFile: conf, "root/.netrc": good, puppetFile: ""}, true, ""},
		{"the CLI alone", files{"root/.conjurrc": conf, "root/.netrc": oneLine}, true, ""},
		{"another authenticator", files{confFile: conf + "authn_type: iam\n"}, true, ""},
		{"misnamed", files{confFile: conf, netrcFile: block("conjur.example.com:443", node)}, true, "identity.name"},
	} {
		t.Run(c.name, func(t *testing.T) {
			m := machinetest.Linux(t, c.disk)
			applies, findings := diagnoseIdentity(m)
			equal(t, "applies", c.applies, applies)
			finds(t, findings, strings.Fields(c.findings)...)
			for _, f := range findings.With(finding.IdentityName) {
				if !strings.HasPrefix(f.Fix, "nodetrust identity migrate ") || !strings.Contains(f.Fix, "--root") {
					t.Errorf("the fix is %s", f.Fix)
				}
				must(plan.CarryOut(t.Context(), f.Remedy, plan.Mode{}))(t)
				_, findings = diagnoseIdentity(m)
				finds(t, findings)
			}
		})
	}
}

func TestDiagnoseWindows(t *testing.T) {
	m, vault := windows(t, credential("git:https://git.example.org", Identity{"dev", "x"}))
	diagnosed := func(ids ...string) {
		t.Helper()
		applies, findings := diagnoseIdentity(m)
		equal(t, "applies", true, applies)
		finds(t, findings, ids...)
	}
	if applies, _ := diagnoseIdentity(m); applies {
		t.Error("it applies to a machine without Conjur")
	}
	must(Configure(m, Options{URL: exampleURL, Account: "acme"}))(t)
	vault.Entries = append(vault.Entries, credential("conjur.example.com:443", node))
	diagnosed("identity.name")
	machinetest.Write(t, machinetest.Root(m),
		files{"ProgramData/PuppetLabs/puppet/cache/lib/conjur/puppet_module/identity.rb": "uri.port"})
	diagnosed()
	asAdministrator(m)
	setRegistry(t, m, puppetService, "ObjectName", "LocalSystem")
	diagnosed("check.incomplete", "identity.account")
	vault.Entries = nil
	diagnosed("check.incomplete")
}
