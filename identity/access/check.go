package access

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/identity/access/internal/acl"
	"github.com/nodetrust/nodetrust/identity/access/internal/argument"
	"github.com/nodetrust/nodetrust/identity/access/internal/target"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt/python"
	"github.com/nodetrust/nodetrust/internal/truth"
	"github.com/nodetrust/nodetrust/pki/ownership"
)

// Kind is where a function runs.
type Kind string

// The kinds. Local is a job for minions; the others run on the master and have no target.
const (
	Local  Kind = "local"
	Runner Kind = "runner"
	Wheel  Kind = "wheel"
)

// Request is a job that a user sends to the master. The password is taken to be right.
type Request struct {
	// User is the login. Without Eauth it is an account on the master, or sudo_NAME under sudo.
	User  string
	Eauth string
	// Groups are the login's. If there are none, a pam user's are the machine's.
	Groups []string
	// Kind defaults to Local.
	Kind Kind
	// Function and Args are as on Salt's command line.
	Function string
	Args     []string
	Target   Target
	// Syndics are inventories of the syndics below this master.
	Syndics []*Inventory
}

// Decision is what a master does with a job.
type Decision string

// The decisions. NotSent is a syndic's, for a job that never reaches it.
const (
	Allow   Decision = "allow"
	Deny    Decision = "deny"
	Unknown Decision = "unknown"
	NotSent Decision = "not_sent"
)

// Answer is a master's decision with its reason. Its Match is whom this master takes the target to mean.
type Answer struct {
	Decision Decision `json:"decision"`
	Reason   string   `json:"reason"`
	// Rule is the rule that allowed or, for any other decision, the nearest. It is empty if none has a part.
	Rule string `json:"rule"`
	// RuleOwner is the user or group that Rule stands under, and RuleSource its file and line.
	RuleOwner  string `json:"rule_owner"`
	RuleSource string `json:"rule_source"`
	Match
	// Outside are those of Minions that Rule does not cover.
	Outside []string `json:"outside"`
	Groups  []string `json:"groups"`
	// Syndics has an answer for each inventory, sorted by id.
	Syndics []SyndicAnswer `json:"syndics"`
	// Escapes is set when a syndic would run the job on a minion outside the user's rules.
	Escapes bool `json:"-"`
}

// check is one request on its way through a master.
type check struct {
	*master
	Request
	answer  Answer
	calls   []argument.Call
	spec    target.Spec
	login   acl.Login
	matcher *target.Matcher
	verdict acl.Verdict
}

// Check returns what the machine's master does with a request. The decision is Unknown
// exactly when there is an error, which says why.
func Check(m *machine.Machine, options Options, request Request) (Answer, finding.List, error) {
	ms, err := open(m, options)
	c := &check{master: ms, Request: request}
	c.Kind, c.answer.Release = cmp.Or(c.Kind, Local), ms.release()
	if err = cmp.Or(c.parse(), err); err == nil {
		err = c.decide()
	}
	if err != nil {
		c.answer.Decision, c.answer.Reason = Unknown, err.Error()
	}
	c.followSyndics()
	if c.answer.Decision == Allow && c.Eauth == "" && options.ConfigDir == "" {
		c.warnOfClosedFiles()
	}
	return c.answer, ms.findings, err
}

// warnOfClosedFiles says when the rules allow a job that the user's salt command cannot send or hear the answer to.
func (c *check) warnOfClosedFiles() {
	closed, err := ownership.CheckPublisher(c.m, c.User)
	if err != nil {
		c.findings.Add(finding.OwnershipSkipped, c.User,
			"it was not checked whether "+c.User+" can open the master's files: "+err.Error(), nil)
	}
	for _, f := range closed {
		f.Severity = finding.Warning
		c.findings = append(c.findings, f)
	}
}

func (c *check) parse() (err error) {
	switch {
	case c.User == "" || c.Function == "":
		return finding.Invalidf("a request needs a user and a function")
	case c.Kind == Runner || c.Kind == Wheel:
		c.calls = []argument.Call{argument.ParseCall(c.Function, c.Args)}
		return nil
	case c.Kind != Local:
		return finding.Invalidf("%q is not a kind of job", c.Kind)
	}
	if c.spec, err = c.Target.spec(); err == nil {
		c.calls, err = argument.ParseJob(c.Function, c.Args)
	}
	return err
}

func (c *check) decide() error {
	c.authenticate()
	judge := c.judgeJob
	if c.Kind != Local {
		judge = c.judgeRunnerOrWheel
	}
	if err := judge(); err != nil {
		return err
	}
	isDecided := c.decideBeforeRules()
	switch err := c.settings.Regexes.Err(); {
	case err != nil:
		return err
	case isDecided:
		c.verdict.Deciding = nil
		return nil
	}
	if deciding := c.verdict.Deciding; deciding != nil && c.Eauth == "" && !strings.HasPrefix(c.User, "sudo_") {
		c.warnOfPatternOwner(deciding.Owner, deciding.Entry.Origin)
	}
	return c.applyVerdict()
}

func (c *check) authenticate() {
	if c.Eauth == "" {
		c.login = c.settings.ShellLogin(c.User)
		return
	}
	groups, err := c.groups()
	c.answer.Groups = slices.Compact(slices.Sorted(slices.Values(groups)))
	c.login = c.settings.ExternalLogin(c.Eauth, c.User, groups)
	keys := c.config.Settings.Get(acl.ExternalAuth).Get(c.Eauth).Keys
	if err != nil && slices.ContainsFunc(keys, namesGroup) {
		c.login.UnseenRules = fmt.Errorf("cannot tell the groups of %s, so give them with --group: %w", c.User, err)
	}
	if !acl.IsStock(c.Eauth) && c.login.Refused == "" {
		c.findings.Add(finding.AccessAssumed, c.Eauth,
			"the backend "+c.Eauth+" does not come with Salt, so nodetrust assumes that it adds no rules of its own",
			nil)
	}
}

func namesGroup(key python.Value) bool {
	_, isGroup := acl.GroupOf(key.Text)
	return isGroup
}

func (c *check) groups() ([]string, error) {
	if len(c.Groups) > 0 {
		return c.Groups, nil
	}
	const none = "the user %s is assumed to be in no group, because %s. Name the user's groups with --group"
	if c.Eauth != "pam" {
		c.findings.Add(finding.AccessLoginGroups, c.User,
			fmt.Sprintf(none, c.User, "groups can be looked up on this machine only for pam"), nil)
		return nil, nil
	}
	user, err := c.m.User(c.User)
	if machine.IsAbsent(err) {
		c.findings.Add(finding.AccessLoginGroups, c.User,
			fmt.Sprintf(none, c.User, "the machine has no such account"), nil)
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	gids, err := c.m.GroupsOf(user)
	return lists.Map(gids, c.m.GroupName), err
}

func (c *check) judgeJob() (err error) {
	if c.matcher, err = c.master.matcher(); err != nil {
		return err
	}
	c.spec.ClientNodegroups = &c.matcher.Nodegroups
	judge := newJudge(c.settings, c.matcher, c.behaviour)
	if c.verdict, err = judge.Job(c.login.Rules, c.calls, c.spec); err != nil {
		return err
	}
	c.answer.fill(c.verdict.Target)
	c.explainTarget(c.Target, c.verdict.Target)
	if err := unsureError(c.verdict.Target); err != nil {
		c.findings.CouldNotCheck(c.Target.String(), err)
	}
	return nil
}

func newJudge(settings acl.Settings, matcher *target.Matcher, b behaviour) acl.Judge {
	return acl.Judge{
		Settings: settings, Matcher: matcher, RefusesEmptyRule: b.refusesEmptyRule, ReadsKeyFirst: b.readsKeyFirst,
	}
}

func (c *check) judgeRunnerOrWheel() (err error) {
	call := c.calls[0]
	if c.Kind == Runner && c.hidesRunnerArguments {
		call = argument.ParseCall(call.Function, nil)
	}
	c.verdict, err = c.settings.RunnerOrWheel(c.login.Rules, string(c.Kind), call)
	return err
}

// decideBeforeRules makes the decisions that come before the rules, in Salt's order, and reports whether one applied.
func (c *check) decideBeforeRules() bool {
	switch entry, name, isBanned := c.banned(); {
	case c.Kind == Local && c.verdict.Target.IsNeverSent:
		c.answer.Decision = Deny
		c.answer.Reason = "the salt command does not send the job, because " + c.verdict.Target.Malformed
	case isBanned:
		c.answer.Decision, c.answer.Reason = Deny, fmt.Sprintf("%s lists %s", acl.Blacklist, name)
		c.answer.Rule, c.answer.RuleOwner, c.answer.RuleSource = acl.AsYAML(entry), acl.Blacklist, entry.Origin.String()
	case c.login.Refused != "":
		c.answer.Decision, c.answer.Reason = Deny, c.login.Refused
	case c.login.Unrestricted != "":
		c.answer.Decision, c.answer.Reason = Allow, c.login.Unrestricted
	case c.Kind != Local && c.Eauth == "":
		c.answer.Decision = Allow
		c.answer.Reason = "publisher_acl lists " + c.User + ", and Salt does not apply its rules to a " + string(c.Kind)
	case c.Kind != Local && strings.Count(c.Function, ".") != 1:
		c.answer.Decision = Deny
		c.answer.Reason = fmt.Sprintf("the name of a %s function must have exactly one dot, as in module.function",
			c.Kind)
	default:
		return false
	}
	return true
}

// banned applies the blacklist, which holds only for jobs, and whose users are shell accounts.
func (c *check) banned() (entry python.Value, name string, ok bool) {
	if c.Kind != Local {
		return python.Value{}, "", false
	}
	blacklist := c.config.Settings.Get(acl.Blacklist)
	if entry, ok := c.settings.Banned(blacklist.Get("users"), c.User); ok && c.Eauth == "" {
		return entry, "the user " + c.User, true
	} else if ok {
		c.findings.Add(finding.AccessAssumed, c.User,
			"the blacklist blocks "+c.User+" only as a shell user. This answer assumes that the job is sent from "+
				"another account", nil)
	}
	return c.bannedFunction(blacklist.Get("modules"))
}

func (c *check) bannedFunction(modules python.Value) (entry python.Value, name string, ok bool) {
	for _, call := range c.calls {
		if entry, ok := c.settings.Banned(modules, call.Function); ok {
			return entry, "the function " + call.Function, true
		}
	}
	return python.Value{}, "", false
}

var errExpanded = errors.New("auth.enable_expanded_auth_matching makes Salt match rules in a different way, which " +
	"nodetrust can predict only for a rule without a target")

func (c *check) applyVerdict() error {
	if c.Kind == Local && c.config.Flag("auth.enable_expanded_auth_matching", false) {
		i := slices.IndexFunc(c.verdict.Trials, func(t *acl.Trial) bool {
			return t.Grant == acl.Granted && t.Entry.Kind == python.Str
		})
		if i < 0 {
			return errExpanded
		}
		c.verdict.Allowed, c.verdict.Deciding = truth.Yes, c.verdict.Trials[i]
	}
	if t := c.verdict.Deciding; t != nil {
		c.answer.Rule, c.answer.RuleOwner, c.answer.RuleSource = t.String(), t.Owner, t.Entry.Origin.String()
		c.answer.Outside = c.verdict.Outside(t)
		c.explainScope(t)
	}
	switch {
	case c.verdict.Allowed == truth.Yes:
		c.answer.Decision, c.answer.Reason = Allow, c.whyAllowed()
	case c.verdict.Allowed == truth.Maybe:
		return c.verdict.Cause
	case c.login.UnseenRules != nil:
		return c.login.UnseenRules
	default:
		c.answer.Decision, c.answer.Reason = Deny, c.whyDenied(&c.verdict, c.version.String())
	}
	return nil
}
