package access_test

import (
	"bytes"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/nodetrust/nodetrust/identity/access"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/salt/python"
)

const (
	keyDir   = "etc/salt/pki/master/minions/"
	cacheDir = "var/cache/salt/master/"
	// secret is in web1's pillar, and must be in no message.
	secret = "hunter2"
)

type files = machinetest.Files

// packed is YAML of mappings, lists and text, as msgpack.
func packed(document string) string {
	value, err := python.LoadYAML("test", []byte(document))
	if err != nil {
		panic(err)
	}
	var data bytes.Buffer
	encode(msgpack.NewEncoder(&data), value)
	return data.String()
}

// encode ignores errors, since a buffer has none.
func encode(e *msgpack.Encoder, value python.Value) {
	switch value.Kind {
	case python.Dict:
		_ = e.EncodeMapLen(len(value.Items))
	case python.List:
		_ = e.EncodeArrayLen(len(value.Items))
	default:
		_ = e.EncodeString(value.Text)
	}
	for i, item := range value.Items {
		if value.Kind == python.Dict {
			encode(e, value.Keys[i])
		}
		encode(e, item)
	}
}

func dataOf(id string) string { return cacheDir + "minions/" + id + "/data.p" }

// master has the minions web1 (Ubuntu) and db1 (Rocky) in a classic cache, and then the changes.
func master(t testing.TB, settings string, changes files) *machine.Machine {
	all := files{
		"etc/salt/master": settings, keyDir + "web1": "", keyDir + "db1": "",
		dataOf("web1"): packed("{grains: {os: Ubuntu, ipv4: [10.0.0.1], site: {rack: a}}, pillar: {password: " +
			secret + "}}"),
		dataOf("db1"): packed("{grains: {os: Rocky, ipv4: [10.0.1.1]}, pillar: {role: db}}"),
	}
	maps.Copy(all, changes)
	maps.DeleteFunc(all, func(_, content string) bool { return content == removed })
	return machinetest.Linux(t, all)
}

const removed = "(removed)"

func compound(expression string) access.Target {
	return access.Target{Words: []string{expression}, Type: access.Compound}
}

// faults lists the errors and warnings as "severity id", without the prefix "access.".
// It marks an error that has neither a remedy nor a cause, which no test expects.
func faults(findings finding.List) string {
	var all []string
	for _, f := range findings.Sorted() {
		name := fmt.Sprint(f.Severity, " ", strings.TrimPrefix(string(f.ID), "access."))
		if f.Severity == finding.Error && f.Remedy == nil && f.CausedBy == "" {
			name += " without a remedy"
		}
		if f.Severity != finding.Info && (len(all) == 0 || all[len(all)-1] != name) {
			all = append(all, name)
		}
	}
	return strings.Join(all, ", ")
}

// says requires a phrase in what a call returned, and that the secret is not.
func says(t *testing.T, phrase string, returned ...any) {
	t.Helper()
	if all := fmt.Sprint(returned...); !strings.Contains(all, phrase) || strings.Contains(all, secret) {
		t.Errorf("want %q and no secret in: %s", phrase, all)
	}
}
