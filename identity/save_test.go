package identity

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/machine/windows/sddl"
)

const (
	authn = exampleURL + "/authn"
	git   = "machine git.example.org login dev password gitpass\n"
)

func TestSaveToNetrc(t *testing.T) {
	ours, crlf := block(authn, node), strings.NewReplacer("\n", "\r\n").Replace
	neighbour := block(exampleURL+".other/authn", oldNode)
	for _, c := range []struct{ name, url, before, after string }{
		{"empty", exampleURL, "", ours},
		{"after others", exampleURL, "# mine\n" + git, "# mine\n" + git + ours},
		{"no final newline", exampleURL, strings.TrimSpace(git), git + ours},
		{"CRLF", exampleURL, crlf(git), crlf(git + ours)},
		{"bare CR", exampleURL, strings.ReplaceAll(git, "\n", "\r"), git + ours},
		{"BOM", exampleURL, "\ufeff" + git, git + ours},
		{"UTF-16", exampleURL, "\xff\xfe" + string(wide(git)), git + ours},
		{"ahead of the default and its comment", exampleURL, git + "# ftp\ndefault login a password b\n",
			git + ours + "# ftp\ndefault login a password b\n"},
		{"ahead of a neighbour that conjur-puppet would take", exampleURL, neighbour, ours + neighbour},
		{"ahead of a bare host, which stays", exampleURL, block("conjur.example.com", oldNode),
			ours + block("conjur.example.com", oldNode)},
		{"after an open macro", exampleURL, git + "macdef init\n cd /pub\n", git + "macdef init\n cd /pub\n\n" + ours},
		{"a new key where the old one stood", exampleURL,
			"machine " + authn + "\n\t# March\n\tlogin host/old\n\taccount acme\n\tpassword old # current\n" + git,
			"machine " + authn + "\n\t# March\n\tlogin " + node.Login +
				"\n\taccount acme\n\tpassword " + node.Key + " # current\n" + git},
		{"one line becomes three", exampleURL, "machine " + authn + " login a password b\n" + git, ours + git},
		{"sharing a line with another entry", exampleURL,
			"machine " + authn + " login a password b " + git, ours + " " + git},
		{"duplicates", exampleURL, block(authn, oldNode) + git + block(authn, oldNode), ours + git},
		{"a dead key under host:port goes", exampleURL + ":8443",
			block("conjur.example.com:8443", oldNode), block(exampleURL+":8443/authn", node)},
		{"another spelling gets the new key too", exampleURL, block(exampleURL+":443/authn", oldNode),
			ours + block(exampleURL+":443/authn", node)},
		{"trailing slash", exampleURL + "/", "", block(exampleURL+"//authn", node)},
		{"two names", exampleURL + ":443/api", "",
			block(exampleURL+"/api/authn", node) + block(exampleURL+":443/api/authn", node)},
	} {
		t.Run(c.name, func(t *testing.T) {
			m, o := machinetest.Linux(t, files{netrcFile: c.before}), Options{URL: c.url}
			finds(t, must(Save(m, o, node))(t).Findings)
			equal(t, "the file", c.after, snapshot(t, m)[netrcFile])
			equal(t, "a second run", nil, must(Save(m, o, node))(t).Changes)
		})
	}
}

func TestSaveRefusesBadInputAndChangesNothing(t *testing.T) {
	for _, c := range []struct {
		name, url, netrc string
		id               Identity
	}{
		{"no scheme", "conjur.example.com", "", node},
		{"password in the URL", "https://u:hunter2@conjur.example.com", "", node},
		{"key of two lines", exampleURL, "", Identity{node.Login, "hunter2\nmachine evil"}},
		{"key with a mangled BOM", exampleURL, "", Identity{node.Login, "?hunter2"}},
		{"key in UTF-16 without a BOM", exampleURL, "", Identity{node.Login, string(wide("hunter2"))}},
		{"quoted key", exampleURL, "", Identity{node.Login, `"hunter2"`}},
		{"login with a space", exampleURL, "", Identity{"host/a b", "hunter2"}},
		{"not a netrc", exampleURL, "hunter2: yes\n", node},
		{"cut short", exampleURL, "machine git login hunter2 password", node},
		{"two encodings", exampleURL, git + string(wide(git)), node},
	} {
		t.Run(c.name, func(t *testing.T) {
			m := machinetest.Linux(t, files{netrcFile: c.netrc})
			_, err := Save(m, Options{URL: c.url}, c.id)
			if class(err) != "invalid" || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("got %v", err)
			}
			equal(t, "the disk", files{netrcFile: c.netrc}, snapshot(t, m))
		})
	}
}

func TestBlankLinesAroundAKeyAreDropped(t *testing.T) {
	m := machinetest.Linux(t, files{"etc/": ""})
	must(Save(m, Options{URL: exampleURL}, Identity{node.Login, " \n" + node.Key + " \r\n\t "}))(t)
	equal(t, "the file", block(authn, node), snapshot(t, m)[netrcFile])
}

func TestADashIsNoNetrc(t *testing.T) {
	_, err := Save(machinetest.Linux(t, nil), Options{URL: exampleURL, Netrc: "-"}, node)
	equal(t, "the error", "invalid", class(err))
}

func TestSavesAtOnceLoseNothing(t *testing.T) {
	m := machinetest.Linux(t, files{})
	options := func(i int) Options { return Options{URL: fmt.Sprintf("https://conjur%d.example.com", i)} }
	var group sync.WaitGroup
	for i := range 8 {
		group.Go(func() {
			if _, err := Save(m, options(i), Identity{node.Login, fmt.Sprint("key", i)}); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	for i := range 8 {
		equal(t, "key", fmt.Sprint("key", i), must(Find(m, options(i)))(t).Key)
	}
}

func TestReplacedKeyIsBackedUpUntilDelete(t *testing.T) {
	m, o := machinetest.Linux(t, files{netrcFile: git + block(authn, oldNode)}), Options{URL: exampleURL}
	backup := must(Save(m, o, node))(t).Changes[0].Path
	equal(t, "the backup", block(authn, oldNode), snapshot(t, m)[backup[1:]])
	must(Delete(m, o))(t)
	equal(t, "the disk", files{netrcFile: git}, snapshot(t, m))
	equal(t, "a second run", nil, must(Delete(m, o))(t).Changes)
}

func TestOpenNetrcIsReported(t *testing.T) {
	machinetest.NeedUnix(t)
	m := machinetest.Linux(t, files{netrcFile: block(authn, node)})
	finds(t, must(Save(m, Options{URL: exampleURL}, node))(t).Findings, "ownership.exposed")
	machinetest.Must(t, os.Chmod(filepath.Join(machinetest.Root(m), netrcFile), 0o640))
	finds(t, must(Save(m, Options{URL: exampleURL}, node))(t).Findings)
}

// oneDACL gives every file the same descriptor.
type oneDACL struct {
	machine.Security
	text string
}

func (d oneDACL) Descriptor(string) (sddl.Descriptor, error) { return sddl.Parse(d.text) }

func (oneDACL) Name(sid sddl.SID) string { return string(sid) }

func TestOpenNetrcIsReportedOnWindows(t *testing.T) {
	m := machinetest.Windows(t, files{"netrc": block(authn, node)})
	for dacl, want := range map[string][]string{"O:SYD:(A;;FA;;;SY)(A;;FR;;;BU)": {"ownership.exposed"},
		"O:SYD:(A;;FA;;;SY)": nil} {
		m.Security = oneDACL{text: dacl}
		finds(t, must(Save(m, Options{URL: exampleURL, Netrc: `C:\netrc`}, node))(t).Findings, want...)
	}
}

func TestVariantWithAnotherIdentityIsAnotherAppliance(t *testing.T) {
	m, plain, api := machinetest.Linux(t, files{}), Options{URL: exampleURL}, Options{URL: exampleURL + "/api"}
	must(Save(m, api, oldNode))(t)
	equal(t, "alone, it is a spelling", oldNode, must(Find(m, plain))(t).Identity)
	must(Save(m, plain, node))(t)
	equal(t, "without /api", node, must(Find(m, plain))(t).Identity)
	must(Delete(m, plain))(t)
	_, err := Delete(m, plain)
	equal(t, "a second delete", "change.refused", class(err))
	equal(t, "with /api", oldNode, must(Find(m, api))(t).Identity)
}

func TestDeleteSparesAnotherServiceOnTheSameHost(t *testing.T) {
	before := files{netrcFile: block(authn, node) + block("conjur.example.com", Identity{"dev", "gitpass"})}
	m := machinetest.Linux(t, before)
	_, err := Delete(m, Options{URL: exampleURL})
	equal(t, "the error", "change.refused", class(err))
	equal(t, "the disk", before, snapshot(t, m))
	must(Delete(m, Options{URL: exampleURL, Force: true}))(t)
	equal(t, "the file after --force", "", snapshot(t, m)[netrcFile])
}

func TestSaveToVault(t *testing.T) {
	type vault = []machine.Credential
	ours, unrelated := credential(authn, node), credential("git:https://git.example.org", oldNode)
	for _, c := range []struct {
		name          string
		clients       []string
		force         bool
		before, after vault
		refusal       string
	}{
		{name: "for conjur-puppet", before: vault{unrelated}, after: vault{unrelated, ours}},
		{name: "for conjur-api-go", clients: []string{"conjur-api-go"}, after: pair(authn, node)},
		{name: "over UTF-8",
			before: vault{{Target: authn, User: node.Login, Blob: []byte(node.Key)}}, after: vault{ours}},
		{name: "over a name in another case",
			before: vault{credential("https://CONJUR.example.com/authn", node)}, after: vault{ours}},
		{name: "a dead key that would shadow it", before: vault{credential("conjur.example.com", oldNode)},
			after: vault{credential("nodetrust-backup:conjur.example.com", oldNode), ours}},
		{name: "for both", clients: []string{"conjur-puppet", "conjur-api-go"}, force: true, refusal: "change.refused"},
		{name: "beside conjur-api-go's",
			before: pair(authn, node), after: pair(authn, node), refusal: "change.refused"},
		{name: "beside conjur-puppet's",
			clients: []string{"conjur-api-go"}, before: vault{ours}, after: vault{ours}, refusal: "change.refused"},
		{name: "in place of conjur-api-go's", force: true, before: pair(authn, node), after: vault{ours}},
	} {
		t.Run(c.name, func(t *testing.T) {
			m, got := windows(t, slices.Clone(c.before)...)
			o := Options{URL: exampleURL, Clients: clients(t, c.clients...), Force: c.force}
			report, err := Save(m, o, node)
			equal(t, "the error", c.refusal, class(err))
			equal(t, "the vault", c.after, got.Entries)
			finds(t, report.Findings)
			report, _ = Save(m, o, node)
			equal(t, "a second run", nil, report.Changes)
		})
	}
}

func TestWhoseVault(t *testing.T) {
	for _, c := range []struct {
		name, service   string
		isAdministrator bool
		want            string
	}{
		{"SYSTEM before Puppet", "", false, ""},
		{"Administrator before Puppet", "", true, "warning"},
		{"SYSTEM's service", "LocalSystem", false, ""},
		{"Administrator beside SYSTEM's service", "LocalSystem", true, "error"},
		{"Administrator's service", `.\administrator`, true, ""},
		{"a domain's Administrator", `CORP\Administrator`, true, "error"},
		{"SYSTEM beside another's service", "puppet@corp.example.com", false, "error"},
	} {
		m, _ := windows(t)
		if c.isAdministrator {
			asAdministrator(m)
		}
		if c.service != "" {
			setRegistry(t, m, puppetService, "ObjectName", c.service)
		}
		got := ""
		for _, f := range must(Save(m, Options{URL: exampleURL}, node))(t).Findings.With(finding.IdentityAccount) {
			got += string(f.Severity)
		}
		equal(t, c.name, c.want, got)
	}
}

func TestOSAccount(t *testing.T) {
	m, vault := windows(t)
	for name, want := range map[string]string{"SYSTEM": "", `nt authority\system`: "", "S-1-5-18": "",
		"Administrator": "identity.account"} {
		vault.Entries = nil
		_, err := Save(m, Options{URL: exampleURL, OSAccount: name}, node)
		equal(t, name, want, class(err))
		equal(t, name+" wrote", want == "", len(vault.Entries) > 0)
	}
}

func TestNoVaultIsNotAbsent(t *testing.T) {
	m, vault := windows(t)
	finds(t, must(Find(m, Options{URL: exampleURL}))(t).Findings, "identity.missing")
	vault.Err = machine.ErrNoVault
	if _, err := Find(m, Options{URL: exampleURL}); !errors.Is(err, machine.ErrNoVault) || class(err) != "unknown" ||
		!strings.Contains(err.Error(), "SYSTEM") {
		t.Errorf("got %v", err)
	}
}

// dyingVault fails every change after the first few, as if the process had been killed there.
type dyingVault struct {
	*machinetest.Vault
	left int
}

func (v *dyingVault) after(change func() error) error {
	if v.left--; v.left < 0 {
		return errors.New("killed")
	}
	return change()
}

func (v *dyingVault) Write(c machine.Credential) error {
	return v.after(func() error { return v.Vault.Write(c) })
}

func (v *dyingVault) Delete(target string) error {
	return v.after(func() error { return v.Vault.Delete(target) })
}

func TestMigrationSurvivesAKillAtEachStep(t *testing.T) {
	for name, before := range map[string][]machine.Credential{
		"host:port":    {credential("conjur.example.com:443", node)},
		"another case": {credential("https://CONJUR.example.com/authn", node)},
		"a pair":       pair(authn, node),
		"UTF-8 twice": {{Target: authn, User: node.Login, Blob: []byte(node.Key)},
			{Target: exampleURL, User: node.Login, Blob: []byte(node.Key + "\n")}},
	} {
		for steps, err := 0, errors.New("not run yet"); err != nil && steps < 10; steps++ {
			m, vault := windows(t, slices.Clone(before)...)
			m.Vault = &dyingVault{vault, steps}
			_, err = Migrate(m, Options{URL: exampleURL})
			m.Vault = vault
			what := fmt.Sprintf("%s, killed after %d", name, steps)
			equal(t, what, node, must(Find(m, Options{URL: exampleURL}))(t).Identity)
			must(Migrate(m, Options{URL: exampleURL}))(t)
			equal(t, what+" and run again", []machine.Credential{credential(authn, node)}, vault.Entries)
		}
	}
}

// forgetfulVault reports success and stores nothing.
type forgetfulVault struct{ *machinetest.Vault }

func (forgetfulVault) Write(machine.Credential) error { return nil }

func TestMigrationRemovesNothingUntilItReadsBack(t *testing.T) {
	m, vault := windows(t, credential("conjur.example.com:443", node))
	m.Vault = forgetfulVault{vault}
	_, err := Migrate(m, Options{URL: exampleURL})
	equal(t, "the error", "unknown", class(err))
	equal(t, "the vault", []machine.Credential{credential("conjur.example.com:443", node)}, vault.Entries)
}

func TestMigrationWillNotChooseBetweenKeys(t *testing.T) {
	m, vault := windows(t, credential("conjur.example.com", oldNode), credential("conjur.example.com:443", node))
	_, err := Migrate(m, Options{URL: exampleURL})
	if class(err) != "identity.ambiguous" ||
		!strings.Contains(err.Error(), "conjur.example.com:443 (host/web/node-01) and conjur.example.com (host/old)") {
		t.Fatalf("got %v", err)
	}
	must(Migrate(m, Options{URL: exampleURL, Name: "conjur.example.com"}))(t)
	equal(t, "the vault",
		[]machine.Credential{credential("nodetrust-backup:conjur.example.com:443", node), credential(authn, oldNode)},
		vault.Entries)
	must(Delete(m, Options{URL: exampleURL}))(t)
	equal(t, "the vault after a delete", nil, vault.Entries)
}
