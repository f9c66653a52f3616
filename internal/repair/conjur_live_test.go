package repair

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nodetrust/nodetrust/identity"
	"github.com/nodetrust/nodetrust/internal/change/journal"
	"github.com/nodetrust/nodetrust/internal/doctor"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig/conjurtest"
)

// disagreeingStores gives Puppet the vault, and conjur-api-go a file.
func disagreeingStores(t *testing.T, server *conjurtest.Server, inVault, inFile string) *machine.Machine {
	m := machinetest.Windows(t, files{
		"Windows/System32/config/systemprofile/": "", "ProgramData/": "", "ca.pem": server.Certificate,
	})
	m.Now = time.Now
	for name, key := range map[string]string{"conjur-puppet": inVault, "conjur-api-go": inFile} {
		client, err := identity.ParseClient(name)
		machinetest.Must(t, err)
		o := identity.Options{
			URL: server.URL, Account: conjurtest.Account, CertFile: `C:\ca.pem`, Clients: []identity.Client{client},
		}
		if name == "conjur-api-go" {
			o.Store = identity.Netrc
		}
		_, err = identity.Configure(m, o)
		machinetest.Must(t, err)
		_, err = identity.Save(m, o, identity.Identity{Login: conjurLogin, Key: key})
		machinetest.Must(t, err)
	}
	return m
}

func repairConjurLive(t *testing.T, m *machine.Machine) Outcome {
	t.Helper()
	return mustRun(t, m, Options{Options: doctor.Options{
		Checks: doctor.Choose([]string{"conjur"}, nil), Inquiry: inquiry.Inquiry{Asked: inquiry.Live},
	}})
}

func TestTheServerSettlesStoresThatDisagree(t *testing.T) {
	server := conjurtest.New(t)
	working := server.Rotate(conjurLogin)
	for _, keys := range [][2]string{{working, apiKey}, {apiKey, working}} {
		m := disagreeingStores(t, server, keys[0], keys[1])
		disk, stores := tree(t, m), windowsStores(t, m)
		if offline := repairConjur(t, m); offline.Run != "" || len(errorsIn(offline.Findings)) != 1 {
			t.Fatalf("without the server, got %+v", offline)
		}
		outcome := repairConjurLive(t, m)
		if left := errorsIn(outcome.Findings); outcome.Run == "" || len(left) > 0 {
			t.Fatalf("the run %q leaves %q", outcome.Run, left)
		}
		for _, store := range []identity.Store{identity.Vault, identity.Netrc} {
			if match, err := identity.Find(m, identity.Options{Store: store}); err != nil || match.Key != working {
				t.Errorf("%s lacks the key that works: %v", store, err)
			}
		}
		recorded := fmt.Sprint(machinetest.Snapshot(t, m.CallerPath(journal.Dir(m))), outcome)
		if strings.Contains(recorded, apiKey) || strings.Contains(recorded, working) {
			t.Errorf("a key is in the journal or the outcome: %s", recorded)
		}
		mustUndo(t, m, UndoOptions{})
		wantTree(t, m, disk)
		if diff := cmp.Diff(stores, windowsStores(t, m)); diff != "" {
			t.Errorf("the registry and the vault (-want +got):\n%s", diff)
		}
	}
}

func TestStoresThatDisagreeAreLeftAloneWithoutProof(t *testing.T) {
	server := conjurtest.New(t)
	working := server.Rotate(conjurLogin)
	leavesAlone := func(m *machine.Machine, want finding.ID) {
		t.Helper()
		if outcome := repairConjurLive(t, m); outcome.Run != "" || len(outcome.Findings.With(want)) == 0 {
			t.Errorf("want %s and no run, got %+v", want, outcome)
		}
	}
	leavesAlone(disagreeingStores(t, server, apiKey, "1dead"), finding.IdentityRejected)

	// A failure is no rejection.
	server.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		key, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(key))
		if string(key) != working {
			w.WriteHeader(http.StatusBadGateway)
		}
		return string(key) != working
	})
	leavesAlone(disagreeingStores(t, server, working, apiKey), finding.IdentityAmbiguous)
}
