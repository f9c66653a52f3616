package ownership_test

import (
	"fmt"
	"io"
	"strings"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/pki/ownership"
)

func ExampleConflicts() {
	const catalog = `{"resources": [
		{"type": "File", "title": "/srv/example/key.pem", "parameters": {"mode": "0640"}},
		{"type": "Exec", "title": "lock down", "parameters": {"command": "chmod -R u=rwX,go= /srv/example"}}]}`
	m := machine.Running()
	m.OS = machine.Linux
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
