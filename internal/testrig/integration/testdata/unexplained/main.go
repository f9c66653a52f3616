// Unexplained is plain doctor with every explanation switched off: the checks give their links, and no finding.
// It prints the report's result, and exits 1 if that has an error.
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"

	"github.com/nodetrust/nodetrust/internal/doctor"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/machine"
)

func main() {
	checks := doctor.Checks()
	for i, check := range checks {
		checks[i].Run = func(ctx context.Context, env doctor.Env) (doctor.Result, error) {
			result, err := check.Run(ctx, env)
			return doctor.Result{Services: result.Services, Components: result.Components}, err
		}
	}
	diagnosis, findings, err := doctor.Examine(context.Background(), machine.Running(),
		doctor.Options{Checks: checks, Inquiry: inquiry.Inquiry{Asked: inquiry.SignIn, IsUnprompted: true}})
	if err == nil {
		err = json.NewEncoder(os.Stdout).Encode(doctor.Report{Result: diagnosis, Findings: findings})
	}
	if err != nil {
		log.Print(err)
		os.Exit(3)
	}
	if findings.Proves(finding.Error) {
		os.Exit(1)
	}
}
