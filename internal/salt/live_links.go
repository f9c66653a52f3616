package salt

import (
	"errors"
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry/dial"
	"github.com/nodetrust/nodetrust/internal/salt/wire"
)

// outcome is one master's answer, judged.
type outcome struct {
	answer
	// proof has the links from reachable to served.
	proof    finding.Service
	findings finding.List
}

func (o outcome) isSound() bool { return len(o.proof.LinksThat(finding.Broken)) == 0 }

// judgeAnswer holds an answer against each link in turn. A link is broken by whatever is wrong with its part of the
// answer, and proven only if that part is there.
func (j judge) judgeAnswer(a answer) outcome {
	o := outcome{answer: a}
	prove := func(link finding.LinkName, check func(judge, answer), isShown bool, detail string) {
		part := j
		part.Findings = &finding.List{}
		check(part, a)
		found := *part.Findings
		o.findings = append(o.findings, found...)
		switch i := slices.IndexFunc(found, isError); {
		case i >= 0:
			o.proof.Set(link, finding.Broken, found[i].Message)
		case found.Has(finding.Incomplete):
			o.proof.Set(link, finding.Undecided, found.With(finding.Incomplete)[0].Message)
		case isShown:
			o.proof.Set(link, finding.Proven, detail)
		}
	}
	if a.err != nil {
		link := linkOfFailure(a)
		if link != finding.ReachableLink {
			o.proof.Set(finding.ReachableLink, finding.Proven, a.master.String())
		}
		prove(link, judge.reportFailure, false, "")
		return o
	}
	prove(finding.ReachableLink, judge.checkPublisher, true, a.master.String())
	prove(finding.TrustedLink, judge.checkMasterKey, a.holds(j.cached.Key) || a.signIn.Key != nil, "")
	prove(finding.AcceptedLink, judge.checkSignIn, a.signIn.Verdict == wire.Accepted, "as "+j.ID)
	if a.isServed() || o.proof.Link(finding.TrustedLink).Status != finding.Broken {
		prove(finding.ServedLink, judge.checkSession, a.isServed(), "an encrypted request was answered")
	}
	return o
}

func isError(f finding.Finding) bool { return f.Severity == finding.Error }

// linkOfFailure says how far a talk that ended early has got.
func linkOfFailure(a answer) finding.LinkName {
	switch {
	case errors.Is(a.err, wire.ErrForeignKey), errors.Is(a.err, wire.ErrUnsigned):
		return finding.TrustedLink
	case a.probe.Verdict != "", errors.Is(a.err, errProtocolTooOld), errors.Is(a.err, wire.ErrSigningRefused):
		return finding.AcceptedLink
	}
	return finding.ReachableLink
}

// judgeAll reports what each master has said, and gives the daemon the links of the one that it depends on.
func (j judge) judgeAll() {
	outcomes := make([]outcome, len(j.answers))
	for i, a := range j.answers {
		outcomes[i] = j.judgeAnswer(a)
	}
	decisive := j.decisive(outcomes)
	if j.isUnstarted() && decisive.proof.Link(finding.ReachableLink).Status == finding.Broken {
		for _, f := range decisive.findings {
			*j.Findings = append(*j.Findings, f.As(finding.Warning))
		}
		return
	}
	hasOtherErrors := false
	for _, o := range outcomes {
		for _, f := range o.findings {
			if decisive.isSound() && j.canDoWithout(o, f) {
				f = f.As(finding.Warning)
				f.Message += fmt.Sprintf(". The %s still has its master at %s", j.noun(), decisive.master)
			}
			hasOtherErrors = hasOtherErrors || isError(f)
			*j.Findings = append(*j.Findings, f)
		}
	}
	proof := decisive.proof
	proof.Name, proof.ID = j.config.Service, j.ID
	if decisive.isSound() {
		j.judgeDaemon(&proof, decisive.answer, hasOtherErrors)
	} else {
		j.judgeCutOff(&proof, decisive.answer)
	}
	if j.seen.IsService() {
		j.report.Services = append(j.report.Services, proof)
	}
}

// isUnstarted reports whether nobody has asked about a daemon that has never run. Where its image is built,
// its master need not be within reach.
func (j judge) isUnstarted() bool {
	return j.inquiry.IsUnprompted && !j.seen.HasTried && j.seen.Failure == nil &&
		!j.cached.Exists() && !j.seen.HasDied()
}

// decisive prefers a master that the daemon is connected to, and then one with no fault.
func (j judge) decisive(outcomes []outcome) outcome {
	connected := slices.DeleteFunc(slices.Clone(outcomes), func(o outcome) bool {
		return !j.seen.IsConnectedTo(o.addresses)
	})
	if len(connected) > 0 {
		outcomes = connected
	}
	return outcomes[max(slices.IndexFunc(outcomes, outcome.isSound), 0)]
}

// canDoWithout reports whether a finding says only that one of several masters is down.
// Unless it fails over, a minion does nothing else while it waits for a name to resolve.
func (j judge) canDoWithout(o outcome, f finding.Finding) bool {
	waitsForName := dial.FailureOf(o.err) == dial.UnknownName && !j.IsFailover && j.config.Flag("retry_dns", true)
	return (f.ID == finding.SaltMasterUnreachable || f.ID == finding.SaltMasterPublish) && !waitsForName
}
