package puppetconf

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/puppet/hocon"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/truth"
)

func rulesOf(list string) Rules {
	merged, _ := hocon.Parse("auth.conf", []byte("authorization: {version: 1, rules: ["+list+"]}"),
		func(string, string) (string, []byte, error) { return "", nil, hocon.ErrNotFollowed })
	return ServerSettings{merged: merged}.Rules()
}

const (
	catalogRule = `match-request: {path: "^/puppet/v3/catalog/([^/]+)$", type: regex, method: [get, post]}, ` +
		`sort-order: 500, name: catalog, `
	denyAll = `{match-request: {path: "/", type: path}, deny: "*", sort-order: 999, name: rest}`
)

// judgeCatalog asks as an agent in production, whose certificate has the alt name and the pp_role shop.
func judgeCatalog(list, certname string) string {
	rules := rulesOf(list)
	if rules.Invalid != nil {
		return "invalid"
	}
	role := pkix.Extension{Id: asn1.ObjectIdentifier{1, 3, 6, 1, 4, 1, 34380, 1, 1, 13}, Value: []byte("\x0c\x04shop")}
	certificate := &x509.Certificate{DNSNames: []string{certname, "shop"}, Extensions: []pkix.Extension{role}}
	verdict := rules.Judge(Request{
		Method: "post", Path: "/puppet/v3/catalog/" + certname, Environment: "production",
		Client: Client{certname, certificate},
	})
	return map[truth.Value]string{truth.No: "allowed", truth.Maybe: "unknown", truth.Yes: "denied"}[verdict.IsDenied]
}

func TestRulesAreJudgedAsTheServerDoes(t *testing.T) {
	for _, line := range text.Lines([]byte(machinetest.ReadFixture(t, "puppet/auth-rules.tsv"))) {
		row := strings.SplitN(line, "\t", 3)
		if got := judgeCatalog(row[2], row[1]); got != row[0] {
			t.Errorf("%s is %s, not %s, under %s", row[1], got, row[0], row[2])
		}
	}
}

func TestWhatIsNotModelledDecidesNothing(t *testing.T) {
	rule := func(entries string) string { return denyAll + ", {" + catalogRule + entries + "}" }
	before := func(match, entries string) string {
		return "{match-request: {" + match + "}, sort-order: 1, name: first, " + entries + "}, "
	}
	const javaOnly, inLab = `path: "(?<=/)catalog", type: regex`, `path: "/", type: path, query-params.environment: lab`
	for list, want := range map[string]string{
		rule(`allow: "/(?<=w)eb/"`):                          "unknown",
		rule(`allow: "/[a-z&&[^w]]eb/"`):                     "unknown",
		rule(`allow: ["$1", "/(?<=w)eb/"]`):                  "allowed",
		rule(`allow: {extensions: {site_role: shop}}`):       "unknown",
		rule(`allow: "example.test"`):                        "unknown",
		rule(`allow: ${NODES}`):                              "unknown",
		before(javaOnly, `deny: "*"`) + rule(`allow: "$1"`):  "unknown",
		before(javaOnly, `allow: "*"`) + rule(`allow: "$1"`): "allowed",
		before(inLab, `deny: "*"`) + rule(`allow: "$1"`):     "allowed",
		before(inLab, `allow: "*"`) + denyAll:                "unknown",
	} {
		if got := judgeCatalog(list, "web1.example.test"); got != want {
			t.Errorf("%s gives %s, not %s", list, got, want)
		}
	}
}

func FuzzRules(f *testing.F) {
	f.Add(denyAll + ", {" + catalogRule + `allow: ["$1", "/a/", {extensions: {pp_cli_auth: "true"}}]}`)
	f.Fuzz(func(t *testing.T, list string) {
		if judgeCatalog(list, "web1") == "denied" && rulesOf(list).File == "" {
			t.Error("rules that are not known deny a request")
		}
	})
}
