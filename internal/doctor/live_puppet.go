package doctor

import (
	"context"

	"github.com/nodetrust/nodetrust/internal/puppet"
)

func askPuppetServers(ctx context.Context, env Env) (Result, error) {
	report, err := puppet.Live(ctx, env.Machine, env.AuditOptions(), env.Inquiry)
	return Result{Findings: report.Findings, Withdraws: report.Settles}, err
}
