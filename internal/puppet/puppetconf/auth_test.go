package puppetconf

import (
	"testing"

	"github.com/nodetrust/nodetrust/internal/puppet/hocon"
)

func rulesOf(list string) Rules {
	merged, _ := hocon.Parse("auth.conf", []byte("authorization.rules: ["+list+"]"),
		func(string, string) (string, []byte, error) { return "", nil, hocon.ErrNotFollowed })
	return ServerSettings{merged: merged}.Rules()
}

const (
	catalogRule = `match-request: {path: "^/puppet/v3/catalog/([^/]+)$", type: regex, method: [get, post]}, ` +
		`sort-order: 500, name: catalog, `
	denyAll = `{match-request: {path: "/", type: path}, deny: "*", sort-order: 999, name: rest}`
)

var catalogRequest = Request{
	Method: "post", Path: "/puppet/v3/catalog/web1.example.test", Names: []string{"web1.example.test", "shop"},
}

func TestOnlyARuleThatSurelyDeniesIsNamed(t *testing.T) {
	const allowed = "nobody denies it"
	rule := func(entries string) string { return denyAll + ", {" + catalogRule + entries + "}" }
	for list, want := range map[string]string{
		rule(`allow: "$1"`):                              allowed,
		rule(`allow: ["other", "*.EXAMPLE.test"]`):       allowed,
		rule(`allow: {certname: shop}`):                  allowed,
		rule(`allow: "/^web[0-9]/"`):                     allowed,
		rule(`allow-unauthenticated: true`):              allowed,
		rule(`allow: {extensions: {pp_role: shop}}`):     allowed,
		rule(`allow: "/(?<=w)eb/"`):                      allowed,
		rule(`allow: "*", deny: {extensions: {a: b}}`):   allowed,
		rule(`allow: "*.other.test"`):                    "catalog",
		rule(`allow: "$1", deny: "web1.example.test"`):   "catalog",
		rule(`allow: {extensions: {pp_cli_auth: true}}`): "catalog",
		denyAll: "rest",
		"":      "",
		`{match-request: {path: "/", type: path, method: get}, allow: "*", sort-order: 1, name: a}, ` + denyAll: "rest",
	} {
		denial, isDenied := rulesOf(list).Denies(catalogRequest)
		if !isDenied {
			denial.Rule = allowed
		}
		if denial.Rule != want {
			t.Errorf("%s gives %q, not %q", list, denial.Rule, want)
		}
	}
}

func FuzzRules(f *testing.F) {
	f.Add(denyAll + ", {" + catalogRule + `allow: ["$1", "/a/", {extensions: {pp_cli_auth: true}}]}`)
	f.Fuzz(func(t *testing.T, list string) {
		rules := rulesOf(list)
		if _, isDenied := rules.Denies(catalogRequest); isDenied && rules.File == "" {
			t.Error("rules that are not known deny a request")
		}
	})
}
