package access_test

import (
	"fmt"
	"log"

	"github.com/nodetrust/nodetrust/identity/access"
	"github.com/nodetrust/nodetrust/identity/node"
)

// A master of masters on 3005.1 denies a job for a minion behind a syndic.
func Example() {
	top, err := node.Mounted("../../fixtures/access/mom", node.Linux)
	if err != nil {
		log.Fatal(err)
	}
	answer, findings, err := access.Check(top, access.Options{SaltVersion: "3005.1"}, access.Request{
		User: "saltdev", Eauth: "pam", Function: "test.ping",
		Target: access.Target{Type: access.Glob, Words: []string{"ub1"}},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(answer.Decision, answer.Rule)
	fmt.Println(findings.Sorted()[0].ID)
	// Output:
	// deny 'G@os:Ubuntu': '.*'
	// access.syndic.unknown
}
