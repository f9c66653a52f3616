package identity

import (
	"context"
	"net/http"
	"testing"

	"github.com/nodetrust/nodetrust/internal/change/journal"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig/conjurtest"
)

func TestAKeyThatIsOnItsWayOutlastsTheContext(t *testing.T) {
	server, m := conjurtest.New(t), machinetest.Linux(t, files{})
	ctx, cancel := context.WithCancel(t.Context())
	server.ReplySlowly(blink)
	server.Intercept(func(http.ResponseWriter, *http.Request) bool { cancel(); return false })
	must(Enroll(ctx, m, optionsFor(server), node.Login, validToken))(t)
	holdsWorkingKey(t, m, server)

	o := optionsFor(server)
	o.Force = true
	_, err := Enroll(ctx, m, o, node.Login, validToken)
	equal(t, "the error once the context has ended", "unknown", class(err))
	equal(t, "redemptions", 1, server.Redemptions())
}

func TestTheJournalHearsOfARedeemedTokenAndOfTheRecoveryFile(t *testing.T) {
	server, m := conjurtest.New(t), machinetest.Linux(t, files{})
	server.Intercept(func(http.ResponseWriter, *http.Request) bool {
		machinetest.Write(t, machinetest.Root(m), files{netrcFile + "/": ""}) // No key can be saved there.
		return false
	})
	o, writer := optionsFor(server), journal.Open(m, "identity enroll", journal.NameOnly)
	o.Journal = writer
	report, err := Enroll(t.Context(), m, o, node.Login, validToken)
	heard := writer.Changes
	equal(t, "the error", "unknown", class(err))
	equal(t, "the last two changes", report.Changes[len(report.Changes)-2:], heard[max(len(heard)-2, 0):])
	equal(t, "the first of them", enrollAction, report.Changes[len(report.Changes)-2].Action)
}
