package identity

import (
	"strings"
	"testing"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig"
	"github.com/nodetrust/nodetrust/internal/testrig/puppettest"
)

func TestThePinnedCertificate(t *testing.T) {
	const path, named = "/etc/conjur.pem", "cert_file: /etc/conjur.pem\n"
	ca := puppettest.NewCA(t)
	dated := func(from, to int) string { return ca.Redated(ca.Root, puppettest.Days{From: from, To: to}).PEM() }
	inline := "ssl_certificate: |\n  " + strings.ReplaceAll(dated(-9, -2), "\n", "\n  ") + "\n"
	for title, c := range map[string]struct{ setting, file, want, subject, fix string }{
		"valid":           {named, dated(-9, 900), "", "", ""},
		"one of a bundle": {named, dated(-9, -2) + dated(-9, 900), "", "", ""},
		"none":            {"", dated(-9, -2), "", "", ""},
		"expired":         {named, dated(-9, -2), "error identity.tls", path, "put it in " + path},
		"not yet valid":   {named, dated(2, 900), "error identity.tls", path, "put it in " + path},
		"about to end":    {named, dated(-9, 2), "warning identity.tls", path, "put it in " + path},
		"damaged":         {named, dated(-9, 900)[:200], "error identity.tls", path, "--cert-file FILE"},
		"empty":           {named, "", "error identity.tls", path, "--cert-file FILE"},
		"missing":         {"cert_file: /absent.pem\n", "", "error identity.tls", "/absent.pem", "--cert-file FILE"},
		"in the settings": {named + inline, dated(-9, 900), "error identity.tls", "/etc/conjur.conf", "put it in"},
		"relative":        {"cert_file: etc/conjur.pem\n", "", "warning check.incomplete", "etc/conjur.pem", ""},
	} {
		t.Run(title, func(t *testing.T) {
			m := machinetest.Linux(t, files{
				"etc/conjur.conf": conf + c.setting, path: c.file, netrcFile: block(exampleURL+"/authn", node),
			})
			diagnosis := Diagnose(m, time.Now(), 30*24*time.Hour)
			findings := diagnosis.Findings
			if title == "one of a bundle" &&
				(len(diagnosis.Pinned) != 1 || diagnosis.Pinned[0].Certificate.NotAfter.Before(time.Now())) {
				t.Errorf("want the certificate that ends last, got %+v", diagnosis.Pinned)
			}
			testrig.CheckRemedies(t, findings)
			var got []string
			for _, f := range findings.Causes() {
				got = append(got, string(f.Severity), string(f.ID))
				if f.Subject != c.subject || !strings.Contains(f.Fix, c.fix) {
					t.Errorf("want %s and %q: %+v", c.subject, c.fix, f)
				}
			}
			equal(t, "findings", c.want, strings.Join(got, " "))
		})
	}
}

func TestThePythonCLIsNames(t *testing.T) {
	const rc = "---\ncert_file: ''\nconjur_account: acme\nconjur_url: " + exampleURL + "\n"
	for title, c := range map[string]struct {
		netrc, program string
		want           finding.ID
		fix            string
	}{
		"the bare URL":  {block(exampleURL, node), "usr/local/bin/conjur", "", ""},
		"with /authn":   {block(exampleURL+"/authn", node), "usr/local/bin/conjur", "", ""},
		"the bare host": {block("conjur.example.com", node), "usr/bin/conjur", finding.IdentityName, "migrate"},
		"logged out":    {"", "usr/bin/conjur", finding.IdentityMissing, "--client conjur-cli-python"},
		"summon":        {block(exampleURL, node), "usr/local/bin/summon-conjur", finding.IdentityName, "migrate"},
		"another appliance first": {
			block(exampleURL+".other", oldNode) + block(exampleURL, node), "usr/bin/conjur",
			finding.IdentityAmbiguous, "",
		},
	} {
		t.Run(title, func(t *testing.T) {
			_, findings := diagnoseIdentity(machinetest.Linux(t, files{
				"etc/passwd": "root:x:0:0::/root:/bin/sh\n", "root/.conjurrc": rc, "root/.netrc": c.netrc,
				c.program: "",
			}))
			if c.want == "" {
				finds(t, findings)
				return
			}
			finds(t, findings, string(c.want))
			if f := findings[0]; f.Subject != "/root/.netrc" || !strings.Contains(f.Fix, c.fix) {
				t.Errorf("want %q for /root/.netrc: %+v", c.fix, f)
			}
		})
	}
}
