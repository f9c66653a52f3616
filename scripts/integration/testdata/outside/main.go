// This program is built as a module of its own, so it can use only what nodetrust exports.
package main

import (
	"fmt"
	"log"
	"os"

	"github.com/nodetrust/nodetrust/identity"
	"github.com/nodetrust/nodetrust/identity/access"
	"github.com/nodetrust/nodetrust/identity/node"
	"github.com/nodetrust/nodetrust/keys"
	"github.com/nodetrust/nodetrust/pki"
	"github.com/nodetrust/nodetrust/pki/ownership"
)

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	disk, err := node.Mounted(os.Args[1], node.Linux)
	must(err)

	report, err := pki.Audit(disk,
		pki.AuditOptions{Scope: pki.Scope{Role: pki.Master}, SaltVersion: "3004", List: true})
	must(err)
	for _, f := range report.Findings {
		fmt.Println("audit:", f.ID, "needs", f.Remedy.Needs)
	}

	pin, err := keys.ParsePin(report.Keys[0].Fingerprint)
	must(err)
	want := pki.Acceptance{ID: "web1", Pin: pin, Keep: pki.Denied, SaltVersion: "3004"}
	repair, err := pki.ReconcileMaster(disk, pki.Scope{}, want, pki.Mode{})
	must(err)
	var changes []node.Change = repair.Changes
	for _, change := range changes {
		fmt.Println("reconcile:", change.Action, change.Path)
	}

	_, _, err = ownership.Check(disk, ownership.Request{})
	must(err)
	fmt.Println("ownership: checked")

	_, findings, err := access.Lint(disk, access.Options{})
	must(err)
	if !findings.Proves(node.Error) {
		fmt.Println("access: no fault")
	}

	hasConjur, _ := identity.Diagnose(disk)
	fmt.Println("conjur:", hasConjur)
}
