package commands

import (
	"cmp"
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/identity/access"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

var (
	accessUserFlag = &cli.StringFlag{
		Name: "user", Required: true,
		Usage: "the user's `NAME`; without --eauth this is an account on the master, or sudo_NAME under sudo",
	}
	accessEauthFlag = &cli.StringFlag{
		Name: "eauth", DefaultText: "none, so publisher_acl applies",
		Usage: "the `BACKEND` of external_auth, such as pam or ldap",
	}
	accessGroupFlag = &cli.StringSliceFlag{
		Name: "group", DefaultText: "the account's groups with pam, otherwise none",
		Usage: "the `NAME` of a group that the user belongs to",
	}
	accessTargetFlag = &cli.StringFlag{
		Name: "target", Value: "*",
		Usage: "the job's target, `EXPR`",
	}
	accessKindFlag = oneOf(&cli.StringFlag{
		Name: "kind", Value: string(access.Local),
		Usage: "the `KIND` of job: local runs on minions, the others on the master",
	}, access.Local, access.Runner, access.Wheel)
	accessExportFlag = &cli.StringSliceFlag{
		Name:  "syndic-export",
		Usage: "a `FILE` that access export wrote on a syndic, to see where the job would really run",
	}
)

func accessCheckCommand() *cli.Command {
	return &cli.Command{
		Name:  "check",
		Usage: "Say whether this master lets a user run a function, and why",
		Description: describe(`Makes the same decision as the master, from external_auth, publisher_acl and
publisher_acl_blacklist. It assumes that the password is right, and sends no job.
It shows the rule that allows the job. For a denial, it shows the nearest rule
and the targeted minions that the rule does not cover.

Functions and arguments are written as on Salt's command line. Put -- before an
argument that starts with a dash.

Exits 0 if this master allows the job, 1 if it denies it, and 3 if that cannot be
known offline. It also exits 1 if a syndic's export shows that the job would run
on minions outside the user's rules.`,
			example{
				"Why does saltdev get \"Authorization error occurred\"?",
				"nodetrust access check --eauth pam --user saltdev --target ub1 test.ping",
			},
			example{
				"Where would the job run behind a syndic?",
				"nodetrust access check --eauth pam --user saltdev --target 'ce*' --syndic-export syndic1.json " +
					"test.ping",
			},
			example{
				"A shell user, with arguments",
				"nodetrust access check --user deploy --type grain --target roles:web state.apply web test=true",
			},
			example{
				"A runner, for a member of a directory group",
				"nodetrust access check --eauth ldap --user carol --group ops --kind runner jobs.active",
			},
		),
		ArgsUsage: "FUNCTION [ARG...]",
		Flags: []cli.Flag{
			accessUserFlag, accessEauthFlag, accessGroupFlag, accessTargetFlag, accessTypeFlag, accessDelimiterFlag,
			accessKindFlag, accessExportFlag, configDirFlag, saltVersionFlag,
		},
		Action: action(runAccessCheck),
	}
}

func runAccessCheck(c *call) (outcome, error) {
	request := access.Request{
		User: c.text(accessUserFlag), Eauth: c.text(accessEauthFlag), Groups: c.list(accessGroupFlag),
		Kind: access.Kind(c.text(accessKindFlag)), Function: c.args[0], Args: c.args[1:],
		Target: accessTarget(c, c.text(accessTargetFlag)),
	}
	if request.Kind != access.Local && c.has(accessTargetFlag) {
		return outcome{}, c.usageError("a %s runs on the master, so it takes no --target", request.Kind)
	}
	for _, path := range expandFiles(c.list(accessExportFlag)) {
		inventory, err := readSyndicExport(c, path)
		if err != nil {
			return outcome{}, err
		}
		request.Syndics = append(request.Syndics, inventory)
	}
	answer, findings, err := access.Check(c.m, accessOptions(c), request)
	if finding.IsInvalid(err) {
		return outcome{findings: findings}, err
	}
	o := outcome{result: accessCheckResult{answer, request}, findings: findings, answer: undecided}
	if err == nil {
		o.answer = answerOf(answer.Decision == access.Allow && !answer.Escapes)
	}
	return o, err
}

func readSyndicExport(c *call, path string) (*access.Inventory, error) {
	file, err := c.openInput(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	if _, err := limit.Export.CheckFile(inputName(path), file); err != nil {
		return nil, err
	}
	return access.ReadInventory(inputName(path), &meter{file: file, m: c.m, what: "MiB read of " + inputName(path)})
}

type accessCheckResult struct {
	access.Answer
	request access.Request
}

func (r accessCheckResult) print(p *printer) {
	job := fmt.Sprintf("the %s %s", r.request.Kind, r.request.Function)
	if r.request.Kind == access.Local {
		job = fmt.Sprintf("%s on '%s'", r.request.Function, r.request.Target)
	}
	p.line("%s: %s for %s (%s); %s", r.Decision, job, r.request.User, cmp.Or(r.request.Eauth, "shell"), r.Describe())
	var rows [][]string
	if r.Decision != access.Unknown { // whose reason is the error
		rows = append(rows, []string{"  because:", r.Reason})
	}
	if r.Rule != "" {
		label := "  rule:"
		if r.Decision != access.Allow {
			label = "  nearest rule:"
		}
		rows = append(rows, []string{label, fmt.Sprintf("%s  (%s, %s)", r.Rule, r.RuleOwner, r.RuleSource)})
	}
	if len(r.Minions) > 0 {
		rows = append(rows, []string{"  matched here:", text.Join(r.Minions)})
	}
	for _, syndic := range r.Syndics {
		rows = append(rows, []string{"  at " + syndic.ID + ":", describeSyndicAnswer(syndic)})
	}
	p.table(rows)
}

func describeSyndicAnswer(syndic access.SyndicAnswer) string {
	what := string(syndic.Decision)
	switch syndic.Decision {
	case access.Allow:
		what = "runs on " + cmp.Or(text.Join(syndic.Minions), "no minion")
	case access.NotSent:
		what = "not sent"
	}
	return fmt.Sprintf("%s; %s", what, syndic.Reason)
}
