package commands

import (
	"cmp"
	"fmt"

	"github.com/nodetrust/nodetrust/identity/access"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/limit"
	"github.com/nodetrust/nodetrust/internal/text"
)

var (
	accessUserFlag   = flag{name: "user", value: "NAME", required: true, usage: "the login; without --eauth, an account on the master, or sudo_NAME under sudo"}
	accessEauthFlag  = flag{name: "eauth", value: "BACKEND", usage: "the backend of external_auth, such as pam or ldap (default: none, so publisher_acl applies)"}
	accessGroupFlag  = flag{name: "group", value: "NAME", repeats: true, usage: "a group of the login (default: for pam the machine's, else none)"}
	accessTargetFlag = flag{name: "target", value: "EXPR", fallback: "*", mayBeEmpty: true, usage: "the minions that the job is for"}
	accessKindFlag   = flag{
		name: "kind", choices: choices(access.Local, access.Runner, access.Wheel), fallback: string(access.Local),
		usage: "a job for minions, or a function on the master",
	}
	accessExportFlag = flag{name: "syndic-export", value: "FILE", repeats: true, usage: "what access export wrote on a syndic, to see where the job would really run"}
)

func accessCheckCommand() *command {
	return &command{
		name: "access check", summary: "Say whether this master lets a user run a function, and why",
		about: `Decides as the master does, from external_auth, publisher_acl and the blacklist.
The password is taken to be right, and nothing is sent. It shows the rule that
allowed or, for a denial, the nearest rule and the minions outside it.

Functions and arguments are as on Salt's command line. Put -- before an
argument that starts with a dash.

Exit 0 if this master allows the job, 1 if it denies it, and 3 if that cannot be
known offline. A job that an export shows running outside the user's rules gives 1.`,
		examples: []example{
			{"Why does saltdev get \"Authorization error occurred\"?", "nodetrust access check --eauth pam --user saltdev --target ub1 test.ping"},
			{"Where would the job run behind a syndic?", "nodetrust access check --eauth pam --user saltdev --target 'ce*' --syndic-export syndic1.json test.ping"},
			{"A shell user, with arguments", "nodetrust access check --user deploy --type grain --target roles:web state.apply web test=true"},
			{"A runner, for a member of a directory group", "nodetrust access check --eauth ldap --user carol --group ops --kind runner jobs.active"},
		},
		args: "FUNCTION [ARG...]", minArgs: 1, maxArgs: manyArgs,
		flags: []flag{
			accessUserFlag, accessEauthFlag, accessGroupFlag, accessTargetFlag, accessTypeFlag, accessDelimiterFlag,
			accessKindFlag, accessExportFlag, configDirFlag, saltVersionFlag,
		},
		run: runAccessCheck,
	}
}

func runAccessCheck(c *call) (outcome, error) {
	request := access.Request{
		User: c.text(accessUserFlag), Eauth: c.text(accessEauthFlag), Groups: c.list(accessGroupFlag), Kind: access.Kind(c.text(accessKindFlag)),
		Function: c.args[0], Args: c.args[1:], Target: accessTarget(c, c.text(accessTargetFlag)),
	}
	if request.Kind != access.Local && c.has(accessTargetFlag) {
		return outcome{}, c.usageError("a %s runs on the master, so it takes no --target", request.Kind)
	}
	for _, path := range expandFiles(c.list(accessExportFlag)) {
		inventory, err := accessReadInventory(c, path)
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

func accessReadInventory(c *call, path string) (*access.Inventory, error) {
	data, err := c.readInput(path, limit.Document)
	if err != nil {
		return nil, err
	}
	return access.ParseInventory(inputName(path), data)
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
		rows = append(rows, []string{"  at " + syndic.ID + ":", accessSyndicLine(syndic)})
	}
	p.table(rows)
}

func accessSyndicLine(syndic access.SyndicAnswer) string {
	what := string(syndic.Decision)
	switch syndic.Decision {
	case access.Allow:
		what = "runs on " + cmp.Or(text.Join(syndic.Minions), "no minion")
	case access.NotSent:
		what = "not sent"
	}
	return fmt.Sprintf("%s; %s", what, syndic.Reason)
}
