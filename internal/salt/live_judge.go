package salt

import (
	"errors"
	"fmt"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/inquiry/dial"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt/saltconf"
	"github.com/nodetrust/nodetrust/internal/salt/wire"
	"github.com/nodetrust/nodetrust/internal/text/shell"
)

// judge turns the answers of one daemon's masters into findings and links.
type judge struct {
	client
	report *LiveReport
	// Findings is where it adds its own: the report's, or those of one link.
	Findings *finding.List
	m        *machine.Machine
	inquiry  inquiry.Inquiry
	answers  []answer
}

func (r *LiveReport) judgeOf(m *machine.Machine, c client, q inquiry.Inquiry) judge {
	return judge{client: c, report: r, Findings: &r.Findings, m: m, inquiry: c.withAnnouncedKeys(m, q)}
}

// doctorOnMaster is the step that looks at the master from its own side.
func doctorOnMaster(text string, a answer) finding.Step {
	return finding.Do(text).By(shell.POSIX.Call("nodetrust", "doctor")).On(a.master.Host)
}

// reportFailure says why a master gave no answer that can be judged.
func (j judge) reportFailure(a answer) {
	subject := a.master.String()
	refuses := func(what, remedy string) {
		j.Findings.Add(finding.SaltSignInRefused, subject,
			fmt.Sprintf("the master at %s refuses to authenticate this %s, because %s", a.master, j.noun(), what),
			finding.Manual(remedy))
	}
	const algorithmRemedy = "in this machine's Salt configuration, set %s to an algorithm that the master supports. " +
		"A master in FIPS mode needs %s"
	switch {
	case errors.Is(a.err, errProtocolTooOld):
		refuses(fmt.Sprintf("Salt %s uses protocol version 2, and the master's minimum_auth_version is 3", j.version),
			"upgrade Salt on this machine to 3006.12, 3007.4 or later. If that has to wait, setting "+
				"minimum_auth_version: 2 on the master lets old minions in, but weakens the checks on all minions")
	case errors.Is(a.err, wire.ErrSigningRefused):
		refuses("it does not support the signing algorithm "+string(j.dialect.Signing),
			fmt.Sprintf(algorithmRemedy, "signing_algorithm", "PKCS1v15-SHA224"))
	case errors.Is(a.err, wire.ErrEncryptionRefused):
		refuses("it does not support the encryption algorithm "+string(j.dialect.Encryption),
			fmt.Sprintf(algorithmRemedy, "encryption_algorithm", "OAEP-SHA224"))
	case errors.Is(a.err, wire.ErrForeignKey):
		j.Findings.Add(finding.SaltMasterKeyInvalid, subject,
			fmt.Sprintf("no minion can trust the master at %s: %v", a.master, a.err),
			finding.NeedsPerson.Remedy(doctorOnMaster("check that master.pub belongs to master.pem", a)))
	case errors.Is(a.err, wire.ErrUnsigned):
		j.Findings.CouldNotCheck(subject, fmt.Errorf("the master at %s answers, but %w", a.master, a.err))
	case errors.Is(a.err, wire.ErrFailedRequest):
		j.Findings.Add(finding.SaltMasterUnreachable, subject,
			fmt.Sprintf("the master at %s is running but has a fault of its own: %v", a.master, a.err),
			finding.NeedsPerson.Remedy(doctorOnMaster("find the master's fault", a)).
				Then(finding.Do("if that finds nothing, read the master's log").On(a.master.Host)))
	default:
		why, remedy := j.explainUnreachable(a)
		j.Findings.Add(finding.SaltMasterUnreachable, subject,
			fmt.Sprintf("the %s cannot reach its master at %s: %s", j.noun(), a.master, why), remedy)
	}
}

func (j judge) explainUnreachable(a answer) (why string, remedy *finding.Remedy) {
	why = dial.Describe(a.err, j.inquiry.Timeout)
	checkSettings := fmt.Sprintf("check %s and %s in this %s's configuration", j.MasterSetting, j.PortSetting, j.noun())
	switch failure := dial.FailureOf(a.err); {
	case errors.Is(a.err, dial.ErrSource):
		return fmt.Sprintf("source_address is %s, and %s", j.Source, why),
			j.editRemedy("source_address", "correct source_address, or remove it")
	case errors.Is(a.err, wire.ErrOtherTransport):
		theirs := map[wire.Transport]wire.Transport{wire.ZeroMQ: wire.TCP, wire.TCP: wire.ZeroMQ}[j.transport]
		return fmt.Sprintf("the master uses the transport %s, and this %s uses %s", theirs, j.noun(), j.transport),
			j.editRemedy("transport", fmt.Sprint("set transport: ", theirs))
	case errors.Is(a.err, wire.ErrOtherSocket):
		return "that port uses ZeroMQ but does not accept requests, so it is probably the master's publish port",
			j.editRemedy(j.PortSetting, "set "+j.PortSetting+" to the master's ret_port, which is 4506 by default")
	case errors.Is(a.err, wire.ErrNotSalt):
		return why, finding.Manual(checkSettings)
	case failure == dial.UnknownName && j.IsDefault:
		return why + `. No master is configured, so Salt uses the default name "salt"`,
			finding.Manual(fmt.Sprintf("set master in this %s's configuration", j.noun()))
	case failure == dial.UnknownName:
		return why,
			finding.Manual(fmt.Sprintf("correct %s in this %s's configuration, or the name in DNS or the hosts file",
				j.MasterSetting, j.noun()))
	case failure == dial.NoRoute, failure == dial.NoConnection:
		return why, finding.NeedsPerson.Remedy(
			finding.Do(fmt.Sprintf("check that the master's host is up, and that firewalls allow TCP port %d",
				a.master.Port)),
			finding.Do(checkSettings))
	case failure == dial.Refused:
		return why, finding.NeedsPerson.Remedy(doctorOnMaster("check whether salt-master is running", a)).
			Then(finding.Do("if salt-master is running, " + checkSettings +
				" against the master's interface and ret_port"))
	}
	return why, finding.NeedsPerson.Remedy(doctorOnMaster("find out why salt-master does not answer", a)).
		Then(finding.Do("if the master is healthy, "+checkSettings),
			finding.Do("if the master is only busy, try again with a longer --timeout"))
}

// editRemedy says where a setting is made, what to do to it, and how to put that into effect.
func (j judge) editRemedy(setting, edit string) *finding.Remedy {
	where := "this " + j.noun() + "'s configuration"
	if origin := j.config.Settings.Get(setting).Origin; origin != nil {
		where = origin.String()
	}
	return finding.NeedsPerson.Remedy(
		finding.Do("in "+where+", "+edit), finding.Do("restart the "+j.noun()).By(j.config.RestartCommand(j.m)))
}

// checkPublisher reports a closed publish port, which a minion's own log does not show.
func (j judge) checkPublisher(a answer) {
	if a.publishErr == nil {
		return
	}
	why := dial.Describe(a.publishErr, j.inquiry.Timeout)
	message := fmt.Sprintf("the master answers at %s, but not on its publish port %d: %s. "+
		"Even if this %s authenticates, it gets no jobs", a.master, a.publisher.Port, why, j.noun())
	remedy := finding.Manual(fmt.Sprintf("allow TCP port %d in the firewalls between this machine and the master, "+
		"and check that it is the master's publish_port", a.publisher.Port))
	switch told := a.signIn.PublishPort; {
	case j.PublishPort != 0 && told != 0 && told != j.PublishPort:
		message += fmt.Sprintf(". The master says that it publishes on port %d", told)
		remedy = j.editRemedy("publish_port", fmt.Sprint("set publish_port: ", told))
	case j.PublishPort != 0 || told != 0:
	case j.inquiry.IsUnprompted && a.signIn.Verdict == "":
		return // The port was only a guess.
	case a.master.Port != saltconf.DefaultRequestPort: // A master that has moved one port has likely moved both.
		j.Findings.CouldNotCheck(a.publisher.String(), fmt.Errorf("the master at %s does not publish on the default "+
			"port %d, and it reveals its publish port only to a minion that has authenticated", a.master,
			a.publisher.Port))
		return
	default:
		message += ". Only the default port was tried, because a master reveals its publish port only to a minion " +
			"that has authenticated"
	}
	j.Findings.Add(finding.SaltMasterPublish, a.publisher.String(), message, remedy)
}
