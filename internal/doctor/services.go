package doctor

import (
	"context"

	"github.com/nodetrust/nodetrust/internal/puppet/puppetservice"
	"github.com/nodetrust/nodetrust/internal/salt/saltservice"
)

func checkSaltServices(_ context.Context, env Env) (Result, error) {
	findings, err := saltservice.Check(env.Machine, env.Asked)
	return Result{Findings: findings}, err
}

func checkPuppetServices(_ context.Context, env Env) (Result, error) {
	findings, err := puppetservice.Check(env.Machine, env.Asked)
	return Result{Findings: findings}, err
}
