package repair

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodetrust/nodetrust/identity"
	"github.com/nodetrust/nodetrust/internal/change/journal"
	"github.com/nodetrust/nodetrust/internal/doctor"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

const (
	conjurURL      = "https://conjur.example.com"
	conjurSettings = "appliance_url: " + conjurURL + "\naccount: acme\n"
	conjurRegistry = `Software\CyberArk\Conjur`
	conjurLogin    = "host/web/node-01"
	apiKey         = "z4rd1ttnzsjy71ft48d2at9k2bbvbfnym5p95kvv7493n76z57f15w"
	otherSecret    = "the-password-of-another-service"
)

func utf16Of(ascii string) string { return strings.Join(strings.Split(ascii, ""), "\x00") + "\x00" }

func netrcEntry(name, login, secret string) string {
	return "machine " + name + "\n  login " + login + "\n  password " + secret + "\n"
}

func vaultEntry(name, secret string) machine.Credential {
	return machine.Credential{Target: name, User: conjurLogin, Blob: []byte(secret)}
}

func conjurWindows(t *testing.T, urlName string, entries ...machine.Credential) *machine.Machine {
	m := machinetest.Windows(t, files{"Windows/System32/config/systemprofile/": "", "ProgramData/": ""})
	m.Vault = &machinetest.Vault{Entries: append(entries, vaultEntry("git:https://git.example.org", otherSecret))}
	for name, value := range map[string]string{urlName: conjurURL, "Account": "acme"} {
		machinetest.Must(t, m.Registry.Set(conjurRegistry, machine.RegistryValue{Name: name, Text: value}))
	}
	return m
}

// windowsStores lists the registry values and the vault entries, whose order means nothing.
func windowsStores(t *testing.T, m *machine.Machine) (lines []string) {
	if m.Vault == nil {
		return nil
	}
	values, _ := m.Registry.Values(conjurRegistry)
	for _, value := range values {
		lines = append(lines, fmt.Sprintf("%+v", value))
	}
	entries, err := m.Vault.List()
	machinetest.Must(t, err)
	for _, entry := range entries {
		lines = append(lines, fmt.Sprintf("%s %s %q", entry.Target, entry.User, entry.Blob))
	}
	return slices.Sorted(slices.Values(lines))
}

func repairConjur(t *testing.T, m *machine.Machine) Outcome {
	t.Helper()
	return mustRun(t, m, Options{Options: doctor.Options{Checks: doctor.Choose([]string{"conjur"}, nil)}})
}

func curableConjurFaults() map[string]func(*testing.T) *machine.Machine {
	onLinux := func(settings string, more files) func(*testing.T) *machine.Machine {
		return func(t *testing.T) *machine.Machine {
			return machinetest.Linux(t, with(files{"etc/conjur.conf": settings}, more))
		}
	}
	onWindows := func(urlName, entryName, secret string) func(*testing.T) *machine.Machine {
		return func(t *testing.T) *machine.Machine { return conjurWindows(t, urlName, vaultEntry(entryName, secret)) }
	}
	git := netrcEntry("git.example.org", "dev", otherSecret)
	sound := git + netrcEntry(conjurURL+"/authn", conjurLogin, apiKey)
	misnamed := git + netrcEntry("conjur.example.com:443", conjurLogin, apiKey)
	return map[string]func(*testing.T) *machine.Machine{
		"a misnamed netrc entry": onLinux(conjurSettings, files{"etc/conjur.identity": misnamed}),
		"a netrc in UTF-16":      onLinux(conjurSettings, files{"etc/conjur.identity": "\xff\xfe" + utf16Of(sound)}),
		"a URL without a scheme, and a misnamed entry": onLinux("appliance_url: conjur.example.com\naccount: acme\n",
			files{"etc/conjur.identity": misnamed}),
		"no netrc_path for summon": onLinux(conjurSettings,
			files{"etc/conjur.identity": sound, "usr/local/bin/summon-conjur": ""}),
		"a misnamed vault entry":      onWindows("ApplianceUrl", "conjur.example.com:443", utf16Of(apiKey)),
		"a vault entry in UTF-8":      onWindows("ApplianceUrl", conjurURL+"/authn", apiKey),
		"a vault entry in upper case": onWindows("ApplianceUrl", "https://CONJUR.example.com/authn", utf16Of(apiKey)),
		"a registry value in the wrong case, and a misnamed entry": onWindows(
			"ApplianceURL", "conjur.example.com:443", apiKey+"\r\n"),
	}
}

func TestConjurFaultsAreCuredAndTakenBack(t *testing.T) {
	for name, makeMachine := range curableConjurFaults() {
		t.Run(name, func(t *testing.T) {
			m := makeMachine(t)
			disk, stores := tree(t, m), windowsStores(t, m)

			outcome := repairConjur(t, m)
			if left := errorsIn(outcome.Findings); outcome.Run == "" || len(left) > 0 {
				t.Fatalf("the run %q leaves %q", outcome.Run, left)
			}
			if match, err := identity.Find(m, identity.Options{}); err != nil || match.Key != apiKey {
				t.Errorf("the key is not found: %v", err)
			}
			if again := repairConjur(t, m); again.Run != "" {
				t.Errorf("a second repair makes %v", again.Changes)
			}
			recorded := fmt.Sprint(machinetest.Snapshot(t, m.CallerPath(journal.Dir(m))), outcome)
			if strings.Contains(recorded, apiKey) || strings.Contains(recorded, otherSecret) {
				t.Errorf("a secret is in the journal or the outcome: %s", recorded)
			}

			if undone := mustUndo(t, m, UndoOptions{}); len(errorsIn(undone.Findings)) > 0 {
				t.Fatalf("undo finds %+v", undone.Findings)
			}
			wantTree(t, m, disk)
			if diff := cmp.Diff(stores, windowsStores(t, m)); diff != "" {
				t.Errorf("the registry and the vault (-want +got):\n%s", diff)
			}
		})
	}
}

func TestDeletingAnIdentityAlsoDeletesTheCopiesThatRepairKept(t *testing.T) {
	for name, makeMachine := range curableConjurFaults() {
		t.Run(name, func(t *testing.T) {
			m := makeMachine(t)
			repairConjur(t, m)
			_, err := identity.Delete(m, identity.Options{})
			machinetest.Must(t, err)
			left := fmt.Sprint(machinetest.Snapshot(t, machinetest.Root(m)), windowsStores(t, m))
			if strings.Contains(strings.NewReplacer("\x00", "", `\x00`, "").Replace(left), apiKey) {
				t.Errorf("the key is still in %q", left)
			}
		})
	}
}

func TestACopyOfANetrcIsPrivate(t *testing.T) {
	machinetest.NeedUnix(t)
	m := curableConjurFaults()["a misnamed netrc entry"](t)
	repairConjur(t, m)
	copies, err := m.Glob("/etc/nodetrust-backup/conjur.identity*")
	machinetest.Must(t, err)
	dir, _ := m.Stat("/etc/nodetrust-backup")
	if len(copies) != 1 || dir.Mode&0o077 != 0 {
		t.Errorf("the copies are %q, in a directory of mode %s", copies, dir.Mode)
	}
}

func TestUndoKeepsAKeyThatWasStoredSince(t *testing.T) {
	m := curableConjurFaults()["a misnamed vault entry"](t)
	repairConjur(t, m)
	_, err := identity.Save(m, identity.Options{}, identity.Identity{Login: conjurLogin, Key: "1rotatedkey"})
	machinetest.Must(t, err)
	stores := windowsStores(t, m)
	if undone := mustUndo(t, m, UndoOptions{}); len(errorsIn(undone.Findings)) == 0 {
		t.Errorf("undo does not refuse: %+v", undone)
	}
	if diff := cmp.Diff(stores, windowsStores(t, m)); diff != "" {
		t.Errorf("the registry and the vault (-want +got):\n%s", diff)
	}
}

func TestConjurFaultsThatNeedADecisionAreLeftAlone(t *testing.T) {
	rivals := netrcEntry(conjurURL+"/authn", conjurLogin, apiKey) + netrcEntry(conjurURL+"/authn", "host/old", "1old")
	for netrc, want := range map[string]string{
		"": "identity.missing /etc/conjur.identity person",
		"machine conjur.example.com login dev password " + otherSecret: "identity.name /etc/conjur.identity decision",
		rivals: "identity.ambiguous /etc/conjur.identity decision",
	} {
		m := machinetest.Linux(t, files{"etc/conjur.conf": conjurSettings, "etc/conjur.identity": netrc})
		disk := tree(t, m)
		if outcome := repairConjur(t, m); outcome.Run != "" || !slices.Contains(errorsIn(outcome.Findings), want) {
			t.Errorf("want %q and no run, got %+v", want, outcome)
		}
		wantTree(t, m, disk)
	}
}
