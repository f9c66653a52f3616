package access_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/nodetrust/nodetrust/identity/access"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

func TestTargets(t *testing.T) {
	split := files{
		cacheDir + "grains/web1.p": packed("{os: Rocky}"),
		cacheDir + "grains/db1.p":  packed("{os: Ubuntu}"), cacheDir + "pillar/db1.p": packed("{role: db}"),
	}
	onlySplit := files{dataOf("web1"): removed, dataOf("db1"): removed}
	for name, content := range split {
		onlySplit[name] = content
	}
	for name, c := range map[string]struct {
		settings, version, expression string
		changes                       files
		minions, faults, says         string
	}{
		"missing data matches": {expression: "G@os:Ubuntu", changes: files{keyDir + "new1": ""},
			minions: "new1 web1", faults: "warning cache.missing", says: "new1 matches only because"},
		"missing data is left out": {expression: "not G@os:Ubuntu", changes: files{keyDir + "new1": ""}, minions: "db1",
			faults: "warning cache.missing", says: "new1 is left out only"},
		"missing data is no cause": {expression: "G@os:Ubuntu or new1",
			changes: files{keyDir + "new1": ""}, minions: "new1 web1"},

		"corrupt file": {expression: "web1 or G@os:Ubuntu",
			changes: files{dataOf("db1"): "\x81"}, faults: "error cache.corrupt", says: "/" + dataOf("db1")},
		"length that lies": {expression: "G@os:Ubuntu",
			changes: files{dataOf("db1"): "\xdf\xff\xff\xff\xff"},
			faults:  "error cache.corrupt", says: "no minion at all"},
		"list in place of a mapping": {expression: "G@os:Ubuntu",
			changes: files{dataOf("db1"): "\x90"}, faults: "error cache.corrupt"},
		"corrupt file that is unread": {expression: "web*", changes: files{dataOf("db1"): "\x81"}, minions: "web1"},
		"corrupt leftover": {expression: "G@os:Ubuntu",
			changes: files{dataOf("gone"): "\x81"}, minions: "web1"},
		"corrupt leftover and ipcidr": {expression: "S@10.0.0.0/8",
			changes: files{dataOf("gone"): "\x81"}, faults: "error cache.corrupt"},
		"address that is none": {expression: "S@10.0.0.0/8",
			changes: files{dataOf("db1"): packed("{grains: {ipv4: [" + secret + "]}}")},
			faults:  "error cache.corrupt", says: "not an address"},
		"text that is not UTF-8": {expression: "G@os:*",
			changes: files{dataOf("db1"): strings.Replace(packed("{grains: {os: a}, pillar: {k: Z}}"), "Z", "\xff", 1)},
			minions: "web1", faults: "warning cache.corrupt"},
		"directory in place of a file": {expression: "G@os:*",
			changes: files{dataOf("db1"): removed, dataOf("db1") + "/": ""}, minions: "web1",
			faults: "warning cache.corrupt", says: "it is a directory"},
		"link loop": {expression: "G@os:*",
			changes: files{dataOf("db1"): "-> data.p"}, minions: "web1", faults: "warning cache.corrupt", says: "loop"},
		"linked folder": {expression: "G@os:Ubuntu and db1",
			changes: files{dataOf("db1"): removed, cacheDir + "minions/db1": "-> web1"}, minions: "db1"},

		"3008 layout":                  {expression: "G@os:Ubuntu and I@role:db", changes: onlySplit, minions: "db1"},
		"3008 layout without a pillar": {expression: "I@role:*", changes: onlySplit, minions: "db1"},
		"both layouts, new version":    {version: "3008.0", expression: "G@os:Ubuntu", changes: split, minions: "db1"},
		"both layouts, old version":    {version: "3007.1", expression: "G@os:Ubuntu", changes: split, minions: "web1"},
		"old cache after an upgrade": {
			expression: "G@os:Ubuntu", changes: files{"usr/lib/python3/dist-packages/salt-3008.0.dist-info/": ""},
			minions: "db1 web1", faults: "warning cache.missing", says: "does not read",
		},
		"missing data fails": {
			version: "3006.26", expression: "G@os:Ubuntu", changes: files{keyDir + "new1": ""},
			minions: "web1", faults: "warning cache.missing", says: "new1 is left out only",
		},
		"missing data still passes an address test": {
			version: "3008.2", expression: "S@10.0.0.1", changes: files{keyDir + "new1": ""},
			minions: "new1 web1", faults: "warning cache.missing",
		},
		"also pending in 3008": {
			version: "3008.0", expression: "*", changes: files{"etc/salt/pki/master/minions_pre/db1": ""},
			minions: "web1",
		},
		"no cache in 3008": {
			version: "3008.0", settings: "minion_data_cache: False", expression: "web1",
			faults: "error target.invalid", says: "set minion_data_cache: True",
		},
		"key driver before 3008": {
			version: "3007.1", settings: "keys.cache_driver: mmap_key", expression: "*", minions: "db1 web1",
		},

		"commas in 3008": {version: "3008.0", expression: "w*,db1", minions: "db1 web1"},
		"commas without a version": {
			expression: "w*,db1", faults: "warning target.suspect", says: "matched as in Salt 3006.0",
		},
		"directory in 3007": {
			version: "3007.0", expression: "d*", changes: files{keyDir + "dir/": ""}, minions: "db1 dir",
		},

		"linked key before 3007": {version: "3006.9", expression: "*",
			changes: files{keyDir + "web2": "-> web1", keyDir + ".hidden": "", keyDir + "dir/": ""},
			minions: "db1 web1 web2"},
		"linked key in 3008": {version: "3008.0", expression: "*",
			changes: files{keyDir + "web2": "-> web1"}, minions: "db1 web1"},
		"glob on a key, 3008.2": {version: "3008.2", expression: "G@site:r*"},
		"glob on a key, 3008.3": {version: "3008.3", expression: "G@site:r*", minions: "web1"},
		"key_cache serves globs": {settings: "key_cache: sched", expression: "*",
			changes: files{keyDir + ".key_cache": packed("[web1, old1]")}, minions: "old1 web1"},
		"key_cache but not grains": {settings: "key_cache: sched", expression: "G@os:*",
			changes: files{keyDir + ".key_cache": packed("[web1, old1]")}, minions: "db1 web1"},
		"another driver, unneeded": {settings: "cache: redis",
			expression: "web1 or G@os:Ubuntu and web1", minions: "web1"},
		"moved directories": {settings: "cachedir: /srv/c", expression: "G@os:Plan9",
			changes: files{"srv/c/minions/web1/": "", "srv/c/minions/db1/data.p": packed("{grains: {os: Plan9}}")},
			minions: "db1"},

		"upper-case operator": {expression: "web1 OR db1", faults: "error target.invalid", says: "in lower case"},
		"space in a value": {expression: "G@os:Rocky Linux", faults: "error target.invalid",
			says: "(and, or) is missing before Linux"},
		"bad regex": {expression: "web1 or E@db(",
			faults: "error target.invalid", says: "not a valid regex"},
		"tight bracket": {expression: "(web1 or db1)",
			faults: "warning target.suspect", says: "a space on each side"},
		"bad network": {expression: "web1 or S@10.0.1.1/24", minions: "web1",
			faults: "warning target.suspect", says: "host bits"},
		"inverted mask": {expression: "S@10.0.0.0/0.0.0.255", minions: "web1"},
		"number in a group": {settings: "nodegroups: {g: [web1, 7]}", expression: "N@g",
			faults: "error target.invalid", says: "quotes"},
		"group without bracket": {settings: "nodegroups: {g: web1 or db1}",
			expression: "N@g and db*", minions: "db1 web1", faults: "warning target.suspect", says: "Write ( N@g )"},
		"behind a syndic": {settings: "order_masters: True", expression: "ub1",
			faults: "error syndic.unknown", says: "behind its syndics"},
	} {
		t.Run(name, func(t *testing.T) {
			match, findings, err := access.Targets(master(t, c.settings, c.changes),
				access.Options{SaltVersion: c.version}, compound(c.expression))
			machinetest.Must(t, err)
			same(t, "minions", strings.Fields(c.minions), match.Minions)
			same(t, "faults", c.faults, faults(findings))
			says(t, c.says, findings)
		})
	}
}

func TestTargetsThatHaveNoAnswer(t *testing.T) {
	bomb := "nodegroups:\n  g0: web1\n"
	for i := range 40 {
		bomb += fmt.Sprintf("  g%d: N@g%d or N@g%[2]d\n", i+1, i)
	}
	deep := func(n int) string {
		return packed("{grains: " + strings.Repeat("{a: ", n) + "b" + strings.Repeat("}", n+1))
	}
	for name, c := range map[string]struct {
		settings, expression, says string
		changes                    files
		overLimit                  bool
	}{
		"another driver":  {settings: "cache: redis", expression: "G@os:Ubuntu", says: "cache driver redis"},
		"key driver":      {settings: "keys.cache_driver: mmap_key", expression: "*", says: "driver is mmap_key"},
		"null key driver": {settings: "keys.cache_driver:", expression: "*", says: "keys.cache_driver is None"},
		"resources": {expression: "*",
			changes: files{cacheDir + "resource_grains/vm:a.p": ""}, says: "resources"},
		"resource target": {expression: "T@vm", changes: files{cacheDir + "grains/db1.p": ""}, says: "names resources"},
		"runaway regex": {expression: `J@key:(\w+\w+)+$`,
			changes: files{dataOf("db1"): packed("{pillar: {key: " + strings.Repeat(secret, 9) + "!}}")},
			says:    "time limit"},
		"broken settings": {settings: "a: [", expression: "*", says: "cannot start"},
		"bad key_cache": {settings: "key_cache: sched", expression: "*",
			changes: files{keyDir + ".key_cache": "\x91"}, says: ".key_cache is corrupt"},
		"deep brackets": {expression: strings.Repeat("( ", 101) + "web1", says: "nesting", overLimit: true},
		"deep data": {expression: "G@os:x",
			changes: files{dataOf("db1"): "\x81\xa1k" + strings.Repeat("\x91", 200)},
			says:    dataOf("db1"), overLimit: true},
		"nodegroup bomb": {settings: bomb, expression: "N@g40", says: "expands to", overLimit: true},
		"endless search": {expression: "G@" + strings.Repeat("*:", 50) + "x",
			changes: files{dataOf("db1"): deep(50)}, says: "steps", overLimit: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, findings, err := access.Targets(master(t, c.settings, c.changes), access.Options{},
				compound(c.expression))
			if err == nil || finding.IsInvalid(err) != c.overLimit || errors.Is(err, limit.ErrExceeded) != c.overLimit {
				t.Fatalf("got the error %v", err)
			}
			says(t, c.says, err, findings)
		})
	}
}

func someExpression(t *rapid.T, depth int) string {
	if depth == 0 || rapid.Bool().Draw(t, "leaf") {
		return rapid.SampledFrom(strings.Fields("web* *1 L@db1,db2 E@.*[02]$ G@os:Ubuntu P@os:r I@team:pay* "+
			"S@10.1.0.0/16 N@pair")).Draw(t, "term")
	}
	return fmt.Sprintf("( %s %s %s )", someExpression(t, depth-1),
		rapid.SampledFrom([]string{"and", "or", "and not", "or not", "not"}).Draw(t, "operator"),
		someExpression(t, depth-1))
}

func TestAnExpressionAndItsNegationPartTheMinions(t *testing.T) {
	fleet := tree(t, "fleet")
	matched := func(expression string) []string {
		match, _, err := access.Targets(fleet, access.Options{}, compound(expression))
		machinetest.Must(t, err)
		return match.Minions
	}
	all := matched("*")
	rapid.Check(t, func(t *rapid.T) {
		expression := someExpression(t, 3)
		if both := slices.Concat(matched(expression),
			matched("not "+expression)); !slices.Equal(slices.Sorted(slices.Values(both)), all) {
			t.Fatalf("%s and its negation match %v", expression, both)
		}
	})
}

// FuzzTargets requires that any target gets an answer among the keys, and that a malformed one matches nobody.
func FuzzTargets(f *testing.F) {
	for i, seed := range []string{"not ( G|@site|*|a or N@nested ) S@::/0", "site:*:-1",
		"10.0.0.0/255.0.0.0", "loop", `(?<=\d)[`} {
		f.Add(seed, uint8(i), ":")
	}
	fleet, types := tree(f, "fleet"), []access.TargetType{
		"compound", "grain", "ipcidr", "nodegroup", "pcre", "glob", "list", "pillar_pcre",
	}
	f.Fuzz(func(t *testing.T, expression string, kind uint8, delimiter string) {
		match, findings, _ := access.Targets(fleet, access.Options{},
			access.Target{Words: []string{expression}, Type: types[int(kind)%len(types)], Delimiter: delimiter})
		if !slices.IsSorted(match.Minions) || slices.Contains(match.Minions, "gone") ||
			len(findings.With("access.target.invalid")) > 0 && len(match.Minions) > 0 {
			t.Fatalf("got %v with %v", match.Minions, findings)
		}
	})
}
