// This program does what the examples of the last release show. It is built as a module of its own,
// so it can use only what nodetrust exports. Add to it at a release, and change nothing that is there.
//
// Usage: program FIXTURES EMPTY-DIRECTORY CONJUR-URL HOST-FACTORY-TOKEN
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"strings"
	"time"

	"github.com/nodetrust/nodetrust/identity"
	"github.com/nodetrust/nodetrust/identity/access"
	"github.com/nodetrust/nodetrust/identity/conjur"
	"github.com/nodetrust/nodetrust/identity/node"
	"github.com/nodetrust/nodetrust/keys"
	"github.com/nodetrust/nodetrust/pki"
	"github.com/nodetrust/nodetrust/pki/ownership"
)

func main() {
	fixtures, empty := os.Args[1], mounted(os.Args[2])
	compareKeys(fixtures + "/keys/a-lf.pub")
	locate(mounted(fixtures + "/salt-config/duplicate-key"))
	audit(mounted(fixtures + "/puppet/ssldir"))
	checkAccess(mounted(fixtures + "/access/mom"))
	findConflicts(empty)
	storeIdentity(empty)
	enrol(os.Args[3], os.Args[4])
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func mounted(root string) *node.Machine {
	m, err := node.Mounted(root, node.Linux)
	must(err)
	return m
}

func compareKeys(path string) {
	stored, err := os.ReadFile(path)
	must(err)
	presented := bytes.ReplaceAll(stored, []byte("\n"), []byte("\r\n"))
	a, _ := keys.Parse(stored, nil)
	b, _ := keys.Parse(presented, nil)
	fmt.Println("same key:", a.Same(b), "with", b.DescribeDefects())
	for _, master := range []keys.SaltVersion{{Major: 3006}, {Major: 3006, Minor: 8}} {
		fmt.Println(master, keys.SignIn{Stored: stored, Presented: presented, Master: master}.Outcome())
	}
}

func locate(disk *node.Machine) {
	_, findings, err := pki.Locate(disk, pki.Scope{Tool: pki.Salt})
	must(err)
	for _, f := range findings {
		fmt.Printf("%s in %s needs a %s\n", f.ID, f.Subject, f.Remedy.Needs)
	}
	fmt.Println("broken:", findings.Proves(node.Error))
}

func audit(disk *node.Machine) {
	report, err := pki.Audit(disk, pki.AuditOptions{Scope: pki.Scope{SSLDir: "/certname-cn-differs"},
		At: time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)})
	must(err)
	for _, f := range report.Findings {
		fmt.Println(f.ID, strings.Contains(f.Message, "web2.example.test"))
	}
}

func checkAccess(top *node.Machine) {
	answer, findings, err := access.Check(top, access.Options{SaltVersion: "3005.1"}, access.Request{
		User: "saltdev", Eauth: "pam", Function: "test.ping",
		Target: access.Target{Type: access.Glob, Words: []string{"ub1"}},
	})
	must(err)
	fmt.Println(answer.Decision, answer.Rule)
	fmt.Println(findings.Sorted()[0].ID)
}

// checkOwnership is only compiled, as its example is, since it examines the machine that it runs on.
func checkOwnership() {
	m := node.Running()
	request := ownership.Request{Profiles: []ownership.Profile{ownership.ProfileSaltMaster}}
	_, findings, err := ownership.Check(m, request)
	must(err)
	for _, f := range findings.With(ownership.IDUnreadable) {
		fmt.Println(f.Message, f.Remedy.Argv)
	}
	changes, _, err := ownership.Fix(m, request, ownership.FixOptions{DryRun: true})
	must(err)
	for _, change := range changes {
		if change.Action == ownership.SetOwner {
			fmt.Println(change.Path, change.Detail)
		}
	}
}

func findConflicts(m *node.Machine) {
	const catalog = `{"resources": [
		{"type": "File", "title": "/srv/example/key.pem", "parameters": {"mode": "0640"}},
		{"type": "Exec", "title": "lock down", "parameters": {"command": "chmod -R u=rwX,go= /srv/example"}}]}`
	diagnosis, _, err := ownership.Conflicts(m, ownership.Evidence{Catalog: &ownership.Input{
		Name: "catalog.json",
		Open: func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(catalog)), nil },
	}})
	must(err)
	for _, conflict := range diagnosis.Conflicts {
		for _, party := range conflict.Parties {
			fmt.Println(*party.Resource, "sets the", conflict.Attribute, "to", party.Value)
		}
	}
}

func storeIdentity(m *node.Machine) {
	options := identity.Options{URL: "https://conjur.example.com:443/", Netrc: "/etc/conjur.identity"}
	_, err := identity.Save(m, options, identity.Identity{Login: "host/web/node-01", Key: "1inventedkey"})
	must(err)
	options.URL = "https://conjur.example.com"
	match, err := identity.Find(m, options)
	must(err)
	fmt.Println(match.Login, "under", match.Name)
}

func enrol(url, token string) {
	ctx := context.Background()
	client, err := conjur.New(url, nil, 0)
	must(err)
	host, err := client.CreateHost(ctx, token, "web/node-01")
	must(err)
	fmt.Println(host.Login, client.Authenticate(ctx, host.Account, host.Login, host.APIKey))
	_, err = client.CreateHost(ctx, token, "web/node-01")
	must(err)
	fmt.Println(errors.Is(client.Authenticate(ctx, host.Account, host.Login, host.APIKey), conjur.ErrRejected))
}
