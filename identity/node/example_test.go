package node_test

import (
	"fmt"
	"log"

	"github.com/nodetrust/nodetrust/identity/node"
	"github.com/nodetrust/nodetrust/pki"
)

// On a real host, node.Running() takes the place of the mounted disk.
func ExampleMounted() {
	disk, err := node.Mounted("../../fixtures/salt-config/duplicate-key", node.Linux)
	if err != nil {
		log.Fatal(err)
	}
	_, findings, err := pki.Locate(disk, pki.Scope{Tool: pki.Salt})
	if err != nil {
		log.Fatal(err)
	}
	for _, f := range findings {
		fmt.Printf("%s in %s needs a %s\n", f.ID, f.Subject, f.Remedy.Needs)
	}
	fmt.Println("broken:", findings.Proves(node.Error))
	// Output:
	// salt.config.invalid in /etc/salt/minion needs a person
	// broken: true
}
