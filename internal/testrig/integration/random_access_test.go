//go:build integration

package integration

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

const randomGroups, randomUsers = 16, 80

func (d dice) minionID() string {
	return d.pick("web1", "web2", "web10", "Web3", "db1", "db2", "bare1", "nograins", "zero1", "nobody", "pending1")
}

func (d dice) glob() string {
	return d.pick(d.minionID(), d.minionID(), "web*", "db?", "*", "web[12]", "*1", "w*b1*", "[!w]*", "web1,db1", "*.*")
}

func (d dice) grain() string {
	return d.pick("os", "os", "os_family", "roles", "kernel", "missing") + ":" +
		d.pick("Ubuntu", "ubuntu", "Rocky", "Debian", "web", "db", "*", "U*", "?ocky", "Linux", "")
}

func (d dice) regex() string {
	return d.pick("web", `web\d$`, "(web|db)1", ".*2", "^db", "w.b1$", "(", "[wW]eb")
}

// nodegroup is now and then one that does not exist.
func (d dice) nodegroup() string { return fmt.Sprint("g", d.IntN(randomGroups+1)) }

func (d dice) term() string {
	return d.pick(d.glob(), d.glob(), "G@"+d.grain(), "G@"+d.grain(), "P@os:(Ubuntu|Rocky)", "E@"+d.regex(),
		"L@"+strings.Join(several(d, 3, d.minionID), ","), "N@"+d.nodegroup(), "I@env:prod", "S@10.0.0.0/8")
}

func (d dice) compound(depth int) string {
	switch {
	case depth == 0 || d.oneIn(3):
		return d.term()
	case d.oneIn(6):
		return "( " + d.compound(depth-1) + " )"
	case d.oneIn(5):
		return "not " + d.compound(depth-1)
	case d.oneIn(20):
		return d.compound(depth-1) + d.pick(" ", " OR ", " and and ", " ) ", " ( ", " not ") + d.compound(depth-1)
	}
	return d.compound(depth-1) + d.pick(" or ", " and ", " and not ", "  or ") + d.compound(depth-1)
}

func (d dice) target() (kind, expression string) {
	kind = d.pick("glob", "list", "list", "pcre", "grain", "compound", "compound", "compound", "nodegroup", "nodegroup")
	return kind, map[string]string{
		"glob": d.glob(), "pcre": d.regex(), "grain": d.grain(), "compound": d.compound(3), "nodegroup": d.nodegroup(),
		"list": strings.Join(several(d, 3, d.minionID), d.pick(",", ", ", " ", " ,", "  ")),
	}[kind]
}

func (d dice) groupDefinition() any {
	switch expression := d.compound(2); d.IntN(5) {
	case 0:
		return several(d, 3, d.minionID)
	case 1:
		return strings.Fields(expression)
	case 2:
		return []string{expression}
	default:
		return expression
	}
}

func (d dice) rule() any {
	function := func() string { return d.pick("test.ping", "test.*", "pkg", "cmd.run", ".*", `sys\..*`, "test.p$") }
	if d.oneIn(6) {
		return function()
	}
	return map[string][]string{d.pick(d.glob(), d.term(), d.compound(2)): several(d, 2, function)}
}

func TestRandomTargetsAndRulesAgainstSalt(t *testing.T) {
	t.Parallel()
	d := newDice(t)
	groups, external, shell := map[string]any{}, map[string]any{}, map[string]any{}
	for i := range randomGroups {
		groups[fmt.Sprint("g", i)] = d.groupDefinition()
	}
	for i := range randomUsers {
		external[fmt.Sprint("user", i)], shell[fmt.Sprint("user", i)] = several(d, 3, d.rule), several(d, 3, d.rule)
	}
	settings, err := json.Marshal(map[string]any{
		"nodegroups": groups, "external_auth": map[string]any{"ldap": external}, "publisher_acl": shell,
	})
	machinetest.Must(t, err)

	var targets, decisions []map[string]any
	for range 400 {
		kind, expression := d.target()
		targets = append(targets, map[string]any{"tree": "fleet", "type": kind, "expression": expression})
		kind, expression = d.target()
		decisions = append(decisions, map[string]any{
			"tree": "fleet", "client": "local", "eauth": d.pick("ldap", ""),
			"user":   fmt.Sprint("user", d.IntN(randomUsers)),
			"groups": []string{"staff"}, "target": expression, "target_type": kind, "args": []string{},
			"kwargs": map[string]string{}, "function": d.pick("test.ping", "test.ping", "pkg.install", "sys.doc"),
		})
	}
	compareAccess(t, targets, decisions, machinetest.Files{
		"fleet/etc/salt/master":      "id: hub\ndefault_include: random.conf",
		"fleet/etc/salt/random.conf": string(settings),
	})
}
