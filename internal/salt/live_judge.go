package salt

import (
	"errors"
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/internal/dial"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt/saltconf"
	"github.com/nodetrust/nodetrust/internal/salt/saltservice"
	"github.com/nodetrust/nodetrust/internal/salt/wire"
	"github.com/nodetrust/nodetrust/internal/shell"
)

// judge turns the answers of one daemon's masters into findings.
type judge struct {
	*LiveReport
	client
	m       *machine.Machine
	inquiry inquiry.Inquiry
	answers []answer
}

func (j judge) judgeAll() {
	before := len(j.Findings)
	for _, a := range j.answers {
		if a.err != nil {
			j.reportFailure(a)
			continue
		}
		j.checkMasterKey(a)
		j.checkSignIn(a)
		j.checkPublisher(a)
	}
	if len(j.Findings) == before && j.disprovesLoggedFailure() {
		j.settled = append(j.settled, settledFinding{finding.ServiceFailing, j.config.Service})
	}
}

// disprovesLoggedFailure reports whether answers with no fault in them cover what the daemon's log complains of.
func (j judge) disprovesLoggedFailure() bool {
	isUnaccepted := func(a answer) bool { return a.signIn.Verdict != wire.Accepted }
	return len(j.answers) > 0 &&
		(!slices.ContainsFunc(j.answers, isUnaccepted) || saltservice.DisprovedBy(j.m, j.config) == inquiry.Live)
}

// doctorOnMaster is the step that looks at the master from its own side.
func doctorOnMaster(text string, a answer) finding.Step {
	return finding.Do(text).By(shell.POSIX.Call("nodetrust", "doctor")).On(a.master.Host)
}

// reportFailure says why a master gave no answer that can be judged.
func (j judge) reportFailure(a answer) {
	subject := a.master.String()
	refuses := func(what, remedy string) {
		j.Findings.Error(finding.SaltSignInRefused, subject,
			fmt.Sprintf("the master at %s turns away every sign-in of this %s, because %s", a.master, j.noun(), what),
			finding.Manual(remedy))
	}
	const algorithmRemedy = "set %s here to one that the master takes; a master in FIPS mode needs %s"
	switch {
	case errors.Is(a.err, errProtocolTooOld):
		refuses(fmt.Sprintf("Salt %s speaks protocol version 2, and the master's minimum_auth_version is 3", j.version),
			"upgrade Salt here to 3006.12, 3007.4 or later; until then, minimum_auth_version: 2 on the master "+
				"lets old minions in, at the price of weaker checks on all")
	case errors.Is(a.err, wire.ErrSigningRefused):
		refuses("it does not take the signing algorithm "+string(j.dialect.Signing),
			fmt.Sprintf(algorithmRemedy, "signing_algorithm", "PKCS1v15-SHA224"))
	case errors.Is(a.err, wire.ErrEncryptionRefused):
		refuses("it does not take the encryption algorithm "+string(j.dialect.Encryption),
			fmt.Sprintf(algorithmRemedy, "encryption_algorithm", "OAEP-SHA224"))
	case errors.Is(a.err, wire.ErrForeignKey):
		j.Findings.Error(finding.SaltMasterKeyInvalid, subject,
			fmt.Sprintf("no minion can trust the master at %s: %v", a.master, a.err),
			finding.NeedsPerson.Remedy(doctorOnMaster("check that master.pub belongs to master.pem", a)))
	case errors.Is(a.err, wire.ErrUnsigned):
		j.Findings.CouldNotCheck(subject, fmt.Errorf("the master at %s is there, but %w", a.master, a.err))
	default:
		why, remedy := j.explainUnreachable(a)
		j.Findings.Error(finding.SaltMasterUnreachable, subject,
			fmt.Sprintf("the %s cannot reach its master at %s: %s", j.noun(), a.master, why), remedy)
	}
}

func (j judge) explainUnreachable(a answer) (why string, remedy *finding.Remedy) {
	why = dial.Describe(a.err, j.inquiry.Timeout)
	checkSettings := fmt.Sprintf("check %s and %s in this %s's settings", j.MasterSetting, j.PortSetting, j.noun())
	switch failure := dial.FailureOf(a.err); {
	case errors.Is(a.err, wire.ErrOtherTransport):
		theirs := map[wire.Transport]wire.Transport{wire.ZeroMQ: wire.TCP, wire.TCP: wire.ZeroMQ}[j.transport()]
		return fmt.Sprintf("it uses the transport %s, and this %s uses %s", theirs, j.noun(), j.transport()),
			finding.Manual(fmt.Sprintf("in this %s's settings, set transport: %s", j.noun(), theirs))
	case errors.Is(a.err, wire.ErrOtherSocket):
		return "that port speaks ZeroMQ but takes no requests, so it is probably the master's publish port",
			finding.Manual("set " + j.PortSetting + " to the master's ret_port, which is 4506 by default")
	case errors.Is(a.err, wire.ErrNotSalt):
		return why, finding.Manual(checkSettings)
	case failure == dial.UnknownName && j.IsDefault:
		return why + `; no setting names a master, so Salt uses the name "salt"`,
			finding.Manual(fmt.Sprintf("set master in this %s's settings", j.noun()))
	case failure == dial.UnknownName:
		return why, finding.Manual(fmt.Sprintf("correct %s in this %s's settings, or the name in DNS or the hosts file",
			j.MasterSetting, j.noun()))
	case failure == dial.NoRoute, failure == dial.NoConnection:
		return why, finding.Manual(fmt.Sprintf("check that the master's host is up, and that firewalls let "+
			"TCP port %d through; then %s", a.master.Port, checkSettings))
	case failure == dial.Refused:
		return why, finding.NeedsPerson.Remedy(doctorOnMaster("see whether salt-master is running", a)).
			Then(finding.Do("if it is, " + checkSettings + " against its interface and ret_port"))
	}
	return why, finding.NeedsPerson.Remedy(doctorOnMaster("see why salt-master does not answer", a)).
		Then(finding.Do("if the master is sound, " + checkSettings + "; if it is only busy, raise --timeout"))
}

// checkPublisher reports a closed publish port, which a minion's own log does not show.
func (j judge) checkPublisher(a answer) {
	if a.publishErr == nil {
		return
	}
	why := dial.Describe(a.publishErr, j.inquiry.Timeout)
	message := fmt.Sprintf("the master answers at %s, but not on its publish port %d, so this %s can sign in and "+
		"still get no jobs: %s", a.master, a.publisher.Port, j.noun(), why)
	remedy := finding.Manual(fmt.Sprintf("let TCP port %d through the firewalls on the way to the master, "+
		"and compare it with the master's publish_port", a.publisher.Port))
	switch told := a.signIn.PublishPort; {
	case j.PublishPort != 0 && told != 0 && told != j.PublishPort:
		message += fmt.Sprintf(". The master says that it publishes on port %d", told)
		remedy = finding.Manual(fmt.Sprintf("in this %s's settings, set publish_port: %d", j.noun(), told))
	case j.PublishPort != 0 || told != 0:
	case a.master.Port != saltconf.DefaultRequestPort: // A master that has moved one port has likely moved both.
		j.Findings.CouldNotCheck(a.publisher.String(), fmt.Errorf("the master at %s does not publish on the default "+
			"port %d, and names its own only when it accepts a sign-in", a.master, a.publisher.Port))
		return
	default:
		message += ". That is the default port; a master names another only when it accepts a sign-in"
	}
	j.Findings.Error(finding.SaltMasterPublish, a.publisher.String(), message, remedy)
}
