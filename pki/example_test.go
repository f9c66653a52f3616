package pki_test

import (
	"fmt"
	"log"
	"time"

	"github.com/nodetrust/nodetrust/identity/node"
	"github.com/nodetrust/nodetrust/pki"
)

// Puppet's own `ssl verify` passes this directory.
func ExampleAudit() {
	disk, err := node.Mounted("../fixtures/puppet/ssldir", node.Linux)
	if err != nil {
		log.Fatal(err)
	}
	report, err := pki.Audit(disk, pki.AuditOptions{Scope: pki.Scope{SSLDir: "/certname-cn-differs"},
		At: time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)})
	if err != nil {
		log.Fatal(err)
	}
	for _, f := range report.Findings {
		fmt.Println(f.ID)
		fmt.Println(f.Message)
	}
	// Output:
	// puppet.cert.name
	// the certificate is for web2.example.test, but the certname is web1.example.test, so the server refuses it (403)
}
