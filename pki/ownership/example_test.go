package ownership_test

import (
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	"github.com/nodetrust/nodetrust/identity/node"
	"github.com/nodetrust/nodetrust/pki/ownership"
)

// This checks a Salt master, and lists what a repair would change.
func Example() {
	m := node.Running()
	request := ownership.Request{Profiles: []ownership.Profile{ownership.ProfileSaltMaster}}
	_, findings, err := ownership.Check(m, request)
	if err != nil {
		log.Fatal(err)
	}
	for _, f := range findings.With(ownership.IDUnreadable) {
		fmt.Println(f.Message, f.Remedy.Argv)
	}
	changes, _, err := ownership.Fix(m, request, ownership.FixOptions{DryRun: true})
	if err != nil {
		log.Fatal(err)
	}
	for _, change := range changes {
		if change.Action == ownership.SetOwner {
			fmt.Println(change.Path, change.Detail)
		}
	}
}

func ExampleConflicts() {
	const catalog = `{"resources": [
		{"type": "File", "title": "/srv/example/key.pem", "parameters": {"mode": "0640"}},
		{"type": "Exec", "title": "lock down", "parameters": {"command": "chmod -R u=rwX,go= /srv/example"}}]}`
	// An empty disk stands in for the node, so that the catalog is judged by itself.
	disk, err := os.MkdirTemp("", "disk")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.Remove(disk) }()
	m, err := node.Mounted(disk, node.Linux)
	if err != nil {
		fmt.Println(err)
		return
	}
	diagnosis, _, err := ownership.Conflicts(m, ownership.Evidence{Catalog: &ownership.Input{
		Name: "catalog.json",
		Open: func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(catalog)), nil },
	}})
	if err != nil {
		fmt.Println(err)
	}
	for _, conflict := range diagnosis.Conflicts {
		for _, party := range conflict.Parties {
			fmt.Println(*party.Resource, "sets the", conflict.Attribute, "to", party.Value)
		}
	}
	// Output:
	// File[/srv/example/key.pem] sets the mode to 0640
	// Exec[lock down] sets the mode to u=rwX,go=
}
