//go:build linux

package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// dataset is what one of the generators makes for n.
type dataset struct {
	kind string
	n    int
}

// timed is a command line that runs in a dataset's directory, and the exit code that shows it did the work.
type timed struct {
	in   dataset
	args []string
	exit int
	// consumes says that the command changes its data, which must then be made again.
	consumes bool
	// setUp, unless empty, is a shell command that comes first, and is not timed.
	setUp string
}

// row is a command and its goal. Without a reference, it is run once.
type row struct {
	name, goal      string
	ours, reference timed
}

func command(in dataset, exit int, line string, more ...string) timed {
	return timed{in: in, args: append(strings.Fields(line), more...), exit: exit}
}

func ratioRows() []row {
	key, keys, minions := dataset{"keys", 1}, dataset{"keys", 100_000}, dataset{"minions", 10_000}
	owner := fmt.Sprint(os.Getuid())
	return []row{
		{"ratio: key fingerprint, to openssl pkey", "1.2x",
			command(key, 0, "nodetrust key fingerprint "+keyStore+"/minion0"),
			command(key, 0, "openssl pkey -pubin -in "+keyStore+"/minion0")},
		{"ratio: pki audit of 100,000 keys, to grep -rc", "1.2x, 100 MB",
			audit(keys.n), command(keys, 0, "grep -rc BEGIN "+keyStore)},
		{"ratio: access targets of 10,000 minions, to grep -rc", "1.2x, 50 MB",
			targets(minions.n), command(minions, 0, "grep -rc Ubuntu "+minionCache)},
		{"ratio: ownership check of 100,000 files, to find", "1.2x",
			command(keys, 0, "nodetrust ownership check --recurse etc --owner "+owner),
			command(keys, 0, "find etc -not -user "+owner)},
		{"ratio: fleet of 10,000 reports, to jq -c .host", "1.0x, 200 MB",
			fleet(10_000), command(dataset{"reports", 10_000}, 0, "jq -c .host input")},
		renewalRow(2_000),
	}
}

func audit(n int) timed { return command(dataset{"keys", n}, 0, "nodetrust pki audit --root .") }

func fleet(n int) timed { return command(dataset{"reports", n}, 1, "nodetrust fleet input") }

func targets(n int) timed {
	return command(dataset{"minions", n}, 0, "nodetrust access targets --root . --type compound",
		"G@os:Ubuntu and G@roles:web and not I@team:ops")
}

const conflicts = "nodetrust ownership conflicts --root . "

func tenfold(things string, n int, run func(n int) timed) row {
	return row{fmt.Sprintf("growth: %d %s, to a tenth", n, things), "12x", run(n), run(n / 10)}
}

func on(kind string, exit int, line string) func(n int) timed {
	return func(n int) timed { return command(dataset{kind, n}, exit, line) }
}

func growthRows() []row {
	normalize := func(n int) timed {
		run := command(dataset{"crlf-keys", n}, 0, "sh -c",
			"NODETRUST_STATE_DIR=$PWD/state exec nodetrust key normalize minions/*")
		run.consumes = true
		return run
	}
	locate := "nodetrust pki locate --root ."
	return []row{
		tenfold("keys audited", 100_000, audit),
		{"growth: 4000 keys normalized, to a tenth", "12x, 2000 ms", normalize(4_000), normalize(400)},
		tenfold("minions", 10_000, targets),
		tenfold("resources with chown", 50_000, on("chowns", 1, conflicts+"--catalog input")),
		tenfold("resources with find", 50_000, on("finds", 1, conflicts+"--catalog input")),
		tenfold("log lines", 500_000, on("log", 1, conflicts+"--log input")),
		tenfold("drop-ins", 10_000, on("drop-ins", 0, locate)),
		tenfold("drop-ins linted", 10_000, on("drop-ins", 0, "nodetrust access lint --root .")),
		{name: "refusal: 10,001 drop-ins", goal: "1 s", ours: on("drop-ins", 2, locate)(10_001)},
	}
}

func within(name string, in dataset, exit int, line string) row {
	return row{name: "memory: " + name, goal: "1 GiB", ours: command(in, exit, "sh -c", "ulimit -d 1048576; "+line)}
}

// memoryRows have each kind of input just below its limit. Exit 2 is a refusal by a limit on numbers.
func memoryRows() []row {
	full := func(kind string, size limit.Size, exit int, line string) row {
		return within(fmt.Sprintf("%s of %d MiB, exit %d", kind, size.Bytes>>20, exit),
			dataset{kind, int(size.Bytes)}, exit, line)
	}
	minions := dataset{"large-minions", 100_000}
	const export = "nodetrust access export --root . --pillar"
	return []row{
		full("master-groups", limit.Settings, 0, "nodetrust access lint --root ."),
		full("master-list", limit.Settings, 2, "nodetrust access lint --root ."),
		full("puppet.conf", limit.Settings, 0, "nodetrust pki locate --root ."),
		full("policy", limit.Settings, 1, "nodetrust ownership check --root . --policy input"),
		full("netrc", limit.Settings, 1, "nodetrust identity find --root . --url https://conjur.example.test"),
		full("catalog", limit.Document, 0, conflicts+"--catalog input"),
		full("bare-catalog", limit.Document, 2, conflicts+"--catalog input"),
		full("report", limit.Document, 0, conflicts+"--report input"),
		full("json-report", limit.Document, 0, conflicts+"--report input"),
		full("peer", limit.Peer, 0, "nodetrust doctor --root . --peer input"),
		full("crl", limit.Bundle, 1, "nodetrust pki audit --root ."),
		full("inventory", limit.Document, 1, "nodetrust pki audit --root ."),
		within("export of 100,000 minions of 11 KB", minions, 0, export+" --out export.json"),
		within("check with that export", minions, 0, "[ -e export.json ] || "+export+" --out export.json; "+
			"mkdir -p top/etc/salt; echo 'order_masters: true' > top/etc/salt/master; "+
			"nodetrust access check --root top --user root --syndic-export export.json "+
			"--type grain --target os:Ubuntu test.ping"),
	}
}
