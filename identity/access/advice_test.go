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

func TestMinionsWithoutDataAreOneCauseWithOneFix(t *testing.T) {
	machinetest.NeedUnix(t)
	for last, want := range map[string]string{"new3": `-L new1,new2,new3`, "x,y": `-E '^new1\Z|^new2\Z|^x,y\Z'`} {
		keys := files{keyDir + "new1": "", keyDir + "new2": "", keyDir + last: ""}
		_, findings, err := access.Lint(master(t, "", keys), access.Options{})
		machinetest.Must(t, err)
		missing := findings.With("access.cache.missing")
		if len(missing) != 3 || len(missing.Causes()) != 1 {
			t.Fatalf("want three findings with one cause, and got %v", missing)
		}
		says(t, "The same goes for new2 and "+last, missing.Causes()[0].Message)
		says(t, "salt "+want+" saltutil.refresh_pillar", missing.Causes()[0].Fix)
	}
}

func TestBackendHintIsQuoted(t *testing.T) {
	m := master(t, "external_auth: {'a;b': {u: [.*]}}", nil)
	request := access.Request{User: "u", Function: "test.ping", Target: compound("*")}
	answer, _, err := access.Check(m, access.Options{}, request)
	machinetest.Must(t, err)
	says(t, "add --eauth 'a;b'", answer.Reason)
}
