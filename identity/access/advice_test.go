package access_test

import (
	"testing"

	"github.com/nodetrust/nodetrust/identity/access"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

func TestRefreshAdviceNamesOneMinion(t *testing.T) {
	machinetest.NeedUnix(t)
	for id, want := range map[string]string{
		"new1":     `-L new1`,
		"x;touch":  `-L 'x;touch'`,
		"-rf":      `-E '^-rf\Z'`,
		"a,b.c":    `-E '^a,b\.c\Z'`,
		"db1 web*": `-E '^db1 web\*\Z'`,
	} {
		_, findings, err := access.Lint(master(t, "", files{keyDir + id: ""}), access.Options{})
		machinetest.Must(t, err)
		says(t, "on the master: salt "+want+" saltutil.refresh_pillar", findings.With("access.cache.missing")[0].Fix)
	}
}

func TestBackendHintIsQuoted(t *testing.T) {
	m := master(t, "external_auth: {'a;b': {u: [.*]}}", nil)
	request := access.Request{User: "u", Function: "test.ping", Target: compound("*")}
	answer, _, err := access.Check(m, access.Options{}, request)
	machinetest.Must(t, err)
	says(t, "add --eauth 'a;b'", answer.Reason)
}
