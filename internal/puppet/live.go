package puppet

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/parallel"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetservice"
	"github.com/nodetrust/nodetrust/internal/text"
)

// LiveReport is what the servers' answers add to the audit of a machine's files.
type LiveReport struct {
	Findings finding.List
	Services []finding.Service
	// settled holds the findings of the checks before it that a server's answer has replaced.
	settled finding.List
}

// Settles reports whether a server's answer has replaced a finding, or disproved a failure.
func (r LiveReport) Settles(f finding.Finding) bool {
	return slices.ContainsFunc(r.settled, func(settled finding.Finding) bool {
		return settled.ID == f.ID && settled.Subject == f.Subject && settled.Message == f.Message
	})
}

// settle takes back the findings of the local check that have this id and subject.
func (r *LiveReport) settle(seen seenServices, id finding.ID, subject string) {
	r.settled = append(r.settled, slices.DeleteFunc(seen.Findings.With(id),
		func(f finding.Finding) bool { return f.Subject != subject })...)
}

// Live asks the servers and the CA of this machine's agent, and its own Puppet Server and PuppetDB. It changes nothing
// on them. options.At must be set.
func Live(ctx context.Context, m *machine.Machine, options keydir.AuditOptions, q inquiry.Inquiry) (LiveReport, error) {
	dirs, survey, err := locate(m, options.Scope)
	if err != nil {
		return LiveReport{}, err
	}
	i := slices.IndexFunc(dirs, func(d directory) bool { return d.Active && d.Role == keydir.Agent })
	switch {
	case i < 0 && len(survey.Findings) > 0, i >= 0 && !dirs[i].config.IsSound():
		// The defaults of settings that do not load say nothing of which server was meant.
		return LiveReport{Findings: survey.Findings}, nil
	case i < 0:
		return LiveReport{}, finding.ErrNotApplicable
	}
	own := dirs[i].readCredentials(m)
	askServers := sync.OnceValue(func() servers {
		return dirs[i].askServers(ctx, m, own, q.Timeout, puppetconf.Catalogs, puppetconf.CA)
	})
	if c := dirs[i].config; c.NamesServer() && c.NodeName() != "" && !dirs[i].hostsServer(m) {
		askServers() // Nothing in the journal bears on that, so it is read meanwhile.
	}
	seen, _ := seeServices(m, q.Asked) // The local check reports it.
	dirs[i].lastNode = seen.agent.Node
	questions, asksAsAgent := dirs[i].ownServers(seen, q), dirs[i].mayAsk(seen, q.IsUnprompted)
	if len(questions) == 0 && !asksAsAgent {
		return LiveReport{}, finding.ErrNotApplicable
	}
	ownCtx, cancel := context.WithTimeout(ctx, q.Timeout)
	defer cancel()
	var asking parallel.Group
	proofs := make([]*selfProof, len(questions))
	for i, ask := range questions {
		asking.Go(func() { proofs[i] = ask(ownCtx) })
	}
	var report LiveReport
	if asksAsAgent {
		report = dirs[i].judgeAsAgent(dirs, own, askServers(), seen, options, q)
	}
	asking.Wait()
	for _, p := range proofs {
		p.IsCutOff = p.IsCutOff || puppetservice.FailsNow(p.Service) || puppetservice.FailsNow(p.state.Service)
		report.Findings, report.Services = append(report.Findings, p.findings...), append(report.Services, p.Service)
		if p.findings.Has(finding.ServiceStale) {
			report.settle(seen, finding.ServiceStale, p.Name)
		}
	}
	return report, nil
}

// judgeAsAgent holds the agent's files against what its servers have answered.
func (d directory) judgeAsAgent(
	dirs []directory, own credentials, asked servers, seen seenServices, options keydir.AuditOptions, q inquiry.Inquiry,
) LiveReport {
	m := seen.Machine
	judgeAt := func(at time.Time) *judge {
		options.At = at
		a := &auditor{Report: &keydir.Report{}, m: m, options: options, inquiry: q, isForAgent: true}
		a.audit(dirs)
		a.dir = d
		j := &judge{auditor: a, own: own, seen: seen, offline: slices.Clone(a.Findings)}
		j.judge(asked)
		return j
	}
	isNow := options.At.Sub(m.Now()).Abs() < q.Timeout+time.Minute
	j := judgeAt(options.At)
	if s := j.firstSkewed(asked); s != nil {
		// Only a server that has proved who it is can explain a fault away.
		var byItsClock *judge
		if isNow && j.isSigned(s) {
			byItsClock = judgeAt(m.Now().Add(s.skew))
		}
		j.reportSkew(s, byItsClock)
	}
	return j.report(asked)
}

// judge carries on from the audit of the files, and corrects its findings by what the servers said.
type judge struct {
	*auditor
	own  credentials
	seen seenServices
	// offline holds the findings as the audit left them.
	offline finding.List
	// isAdmitted means that the server which the agent would come to has served it.
	isAdmitted bool
}

func (j *judge) judge(asked servers) {
	chosen, ca := chooseServer(asked[puppetconf.Catalogs]), j.chooseCA(asked[puppetconf.CA])
	j.isAdmitted = chosen.admission == admitted
	if ca != nil {
		j.dir.caHost = ca.Host
		j.judgeOffer(ca)
	}
	j.requireCRLsOf(chosen, ca)
	j.judgeServers(asked, ca)
	if ca != nil && ca.offer.failure == nil && (j.isSigned(ca) || j.own.trusted.cas.isAbsent) {
		j.judgeOwnRecord(ca)
	}
	j.foldUnderAttributes()
	j.judgeAdmission(asked[puppetconf.Catalogs])
}

// chooseCA returns the CA that the agent would come to, or else the first that answered.
func (j *judge) chooseCA(candidates []*server) *server {
	for _, isChosen := range []func(*server) bool{
		func(s *server) bool { return s.offer.failure == nil && j.isSigned(s) },
		func(s *server) bool { return s.offer.failure == nil },
		func(*server) bool { return true },
	} {
		if i := slices.IndexFunc(candidates, func(s *server) bool { return s.failure == nil && isChosen(s) }); i >= 0 {
			return candidates[i]
		}
	}
	return nil
}

// report sorts the findings into those that are new, and those of the audit that are gone.
func (j *judge) report(asked servers) (report LiveReport) {
	for _, f := range j.Findings {
		// Until a server has taken the certificate, a fault in the files is this check's answer too.
		isInTheWay := !j.isAdmitted && (f.Severity == finding.Error || f.ID == finding.Incomplete)
		if isInTheWay || !slices.Contains(j.offline, f) {
			report.Findings = append(report.Findings, f)
		}
	}
	report.settled = slices.DeleteFunc(j.offline,
		func(f finding.Finding) bool { return slices.Contains(j.Findings, f) })
	if report.Findings.Has(finding.PuppetRequestForbidden) {
		report.settle(j.seen, finding.PuppetRequestForbidden, j.dir.ID)
	}
	proof := j.proveAgent(asked, j.chooseCA(asked[puppetconf.CA]))
	isUnstarted := j.inquiry.IsUnprompted && j.seen.agent.IsStopped && !j.seen.agent.HasRun() && !j.dir.hasKeys(j.m)
	if isUnstarted && proof.Link(finding.ReachableLink).Status == finding.Broken {
		for i, f := range report.Findings { // Where its image is built, its server need not be within reach.
			if f.ID == finding.PuppetServerUnreachable {
				report.Findings[i] = f.As(finding.Warning)
			}
		}
		return report
	}
	if proof.IsCutOff = puppetservice.FailsNow(proof); proof.Link(finding.ServedLink).Status == finding.Proven {
		proof.WorksUntilRestart = j.hasWorkedWithItsFiles() && !puppetservice.FailsNow(j.seen.agent.Service)
		if j.disproves(asked) {
			proof.WorksUntilRestart = j.seen.agent.WorksUntilRestart // which it has only if it runs
			proof.Set(finding.WorkingLink, finding.Proven, "what failed at "+text.Timestamp(j.seen.agent.Time)+
				" has just been shown to work")
			report.settle(j.seen, finding.ServiceFailing, proof.Name)
		}
	}
	// An agent that has left no trace is in use as soon as it is seen that it could not have.
	if j.seen.agent.IsUsed || !j.seen.hostsServer && len(proof.LinksThat(finding.Broken)) > 0 {
		report.Services = append(report.Services, proof)
	}
	return report
}

// toleratedSkew is what Puppet itself allows for a CRL that has not yet begun.
const toleratedSkew = 5 * time.Minute

func (j *judge) firstSkewed(asked servers) *server {
	for _, s := range slices.Concat(asked[puppetconf.CA], asked[puppetconf.Catalogs]) {
		if s.failure == nil && s.skew.Abs() > toleratedSkew {
			return s
		}
	}
	return nil
}

// reportSkew reports two clocks that differ.
// That is an error if a date is wrong by one of them, and right by the other.
func (j *judge) reportSkew(s *server, byItsClock *judge) {
	severity := finding.Warning
	if byItsClock != nil {
		isOnlyIn := func(f finding.Finding, other finding.List) bool {
			isSame := func(o finding.Finding) bool { return o.ID == f.ID && o.Subject == f.Subject }
			return f.Severity == finding.Error && isAboutDates(f.ID) && !slices.ContainsFunc(other, isSame)
		}
		explainsRefusal := slices.ContainsFunc(byItsClock.Findings,
			func(f finding.Finding) bool { return isOnlyIn(f, j.Findings) })
		if j.Findings.FoldUnder(finding.ClockSkew, func(f finding.Finding) bool {
			return isOnlyIn(f, byItsClock.Findings) || f.ID == finding.PuppetCertRefused && explainsRefusal
		}) {
			severity = finding.Error
		}
	}
	now := j.m.Now()
	j.Findings.AddAs(severity, finding.ClockSkew, s.Address(),
		fmt.Sprintf("this machine's clock says %s, but the clock of the Puppet server %s says %s. Each checks the "+
			"dates of certificates and CRLs by its own clock", text.Timestamp(now), s.Address(),
			text.Timestamp(now.Add(s.skew))),
		finding.Manual("set the clock that is wrong, and keep both synchronised with NTP"))
}
