package puppet

import (
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/inquiry/dial"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetapi"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
	"github.com/nodetrust/nodetrust/internal/text"
)

// isSigned reports whether a CA that the agent trusts has signed the server's certificate.
func (j *judge) isSigned(s *server) bool { return len(j.own.trusted.pathOf(s.presented)) > 0 }

// weighFault says how much it matters that the agent cannot use a server, and why if that is little.
func (j *judge) weighFault(s, ca *server, asked servers) (severity finding.Severity, remark string) {
	const hasAnother = ". The agent has another server that it can use"
	isSound := func(s *server) bool { return j.faultOf(s, ca) == nil }
	isCA := slices.Contains(asked[puppetconf.CA], s)
	switch {
	case slices.Contains(asked[puppetconf.Catalogs], s) && !isSound(chooseServer(asked[puppetconf.Catalogs])):
		return finding.Error, ""
	case !isCA || ca != nil && isSound(ca):
		return finding.Warning, hasAnother
	case j.needsCA():
		return finding.Error, ""
	case s.failure == nil && len(j.dir.config.RefreshIntervals()) > 0:
		return finding.Error, ". Each run stops there once the agent's CA bundle or CRL is due to be refreshed"
	}
	return finding.Warning, ". The agent has its certificate, and does not need its CA to get a catalog"
}

// judgeServers reports each server that the agent cannot use. That is only a warning if it can do without it.
func (j *judge) judgeServers(asked servers, ca *server) {
	var judged []*server
	for _, s := range slices.Concat(asked[puppetconf.Catalogs], asked[puppetconf.CA]) {
		if slices.Contains(judged, s) {
			continue
		}
		if judged = append(judged, s); s.failure == nil { // what answers under the name counts, and not the files
			j.drop(s.Address(), finding.PuppetServerName)
		}
		f := j.faultOf(s, ca)
		if f == nil {
			continue
		}
		if severity, remark := j.weighFault(s, ca, asked); f.ID != finding.Incomplete {
			f.Severity, f.Message = severity, f.Message+remark
		}
		if f.ID == finding.PuppetServerUntrusted { // the server's own word replaces a peer's report
			j.drop(j.setting("localcacert"), f.ID)
		}
		j.Findings = append(j.Findings, *f)
	}
}

// faultOf returns the first reason for which the agent would not talk to a server.
func (j *judge) faultOf(s, ca *server) *finding.Finding {
	fault := func(id finding.ID, message string, remedy *finding.Remedy) *finding.Finding {
		return new(finding.New(id, s.Address(), "the Puppet server "+s.Address()+" "+message, remedy))
	}
	if puppetapi.IsAlert(s.failure) && len(s.presented) == 0 {
		var unknown finding.List
		unknown.CouldNotCheck(s.Address(), fmt.Errorf("the Puppet server %s refused the TLS handshake (%w). It may "+
			"offer only ciphers that are too old for nodetrust", s.Address(), s.failure))
		return &unknown[0]
	}
	if s.failure != nil {
		return new(j.dir.unreachable(s, j.inquiry.Timeout))
	}
	own := s.presented[0]
	onServer := finding.NeedsPerson.Remedy(
		finding.Do("find out what is wrong with the server's certificate").By(nodetrustElsewhere("doctor")).On(s.Host))
	isRevoked := j.own.trusted.isRevoked(own) || ca != nil && newChain(j.own.trusted.cas, ca.offer.crls).isRevoked(own)
	switch {
	case len(j.own.trusted.cas.items) > 0 && !j.isSigned(s):
		message, remedy := j.explainUntrusted(s, ca)
		return fault(finding.PuppetServerUntrusted, message, remedy)
	case !own.isForHost(s.Host):
		return fault(finding.PuppetServerName,
			fmt.Sprintf("has a certificate for %s, but the agent connects to it as %s, and so refuses it",
				clip(text.Join(own.hostNames())), s.Host), j.nameRemedy(s))
	case j.options.At.Before(own.NotBefore):
		return fault(finding.PuppetCertNotYetValid,
			"has a certificate that is not valid until "+text.Timestamp(own.NotBefore), checkClocks)
	case j.options.At.After(own.NotAfter):
		return fault(finding.PuppetCertExpired, "has a certificate that expired on "+text.Timestamp(own.NotAfter),
			onServer)
	case !own.mayServe():
		return fault(finding.PuppetServerUntrusted, "has a certificate that is not meant for a server", onServer)
	case isRevoked:
		return fault(finding.PuppetCertRevoked, "has a certificate that its CA has revoked", onServer)
	}
	return nil
}

// clip shortens text that a server chose.
func clip(s string) string {
	const longest = 300
	if len(s) > longest {
		return strings.ToValidUTF8(s[:longest], "") + "..."
	}
	return s
}

func (d directory) unreachable(s *server, timeout time.Duration) finding.Finding {
	why := clip(dial.Describe(s.failure, timeout))
	if errors.As(s.failure, new(tls.RecordHeaderError)) {
		why = "what listens on that port does not speak TLS, so it is not a Puppet Server"
	}
	if errors.Is(s.failure, dial.ErrSource) {
		return finding.New(finding.PuppetServerUnreachable, s.Address(),
			fmt.Sprintf("the agent cannot connect to %s from its sourceaddress: %s", s.Address(), why),
			finding.Manual("correct or remove the setting sourceaddress at "+d.config.Origin("sourceaddress")))
	}
	if s.api.Proxy != nil {
		return finding.New(finding.PuppetServerUnreachable, s.Address(),
			fmt.Sprintf("the Puppet server %s cannot be used through the proxy %s, which %s names: %s", s.Address(),
				s.api.Proxy.Host, d.config.ProxyOrigin(), why),
			finding.Manual("make sure that the proxy runs and may connect to that port, or else correct or remove "+
				d.config.ProxyOrigin()+", and restart the agent's service if it has one"))
	}
	settings := "the SRV records of the domain"
	if s.Setting != "srv_domain" {
		settings = "the setting " + s.Setting + " and the port in " + d.config.File
	}
	return finding.New(finding.PuppetServerUnreachable, s.Address(),
		fmt.Sprintf("the Puppet server %s cannot be used: %s", s.Address(), why),
		finding.Manual("make sure that puppetserver is running there and that no firewall is in the way, and check "+
			settings))
}

// nameRemedy gives the line that makes the agent use a name which the server's certificate has.
func (j *judge) nameRemedy(s *server) *finding.Remedy {
	names := s.presented[0].hostNames()
	i := slices.IndexFunc(names, puppetconf.IsHostName)
	if i < 0 || s.Setting == "srv_domain" || !j.isSigned(s) {
		return finding.NeedsPerson.Remedy(
			finding.Do("if this is the right server, make the agent use one of the names in its certificate"),
			keepNameStep)
	}
	return finding.NeedsPerson.Remedy(finding.Do(j.dir.config.LineToReplaceHost(s.Route, names[i])), keepNameStep).
		WithCaveat("Make sure that this is the right server, and that the name resolves on this machine.")
}

// explainUntrusted is for a server whose certificate is from a CA that the agent does not know.
func (j *judge) explainUntrusted(s, ca *server) (string, *finding.Remedy) {
	message := fmt.Sprintf("has a certificate that no CA in %s has signed. ", j.setting("localcacert"))
	if remedy, isPossible := j.issuersRemedy(s, ca); isPossible {
		return message + "It is from a new signing CA under the root that the agent trusts", remedy
	}
	if ca != nil && j.isSigned(ca) {
		return message + "The agent's CA has not changed, so this is the wrong server, or it has the wrong certificate",
			finding.Manual("check the setting " + s.Setting + ", and have the CA sign that server's certificate")
	}
	if ca != nil && ca.offer.failure == nil {
		if offered := newChain(ca.offer.cas, ca.offer.crls); len(offered.pathOf(s.presented)) == 0 {
			return message + "Nor was it signed by the CA whose bundle " + ca.Address() + " serves",
				finding.NeedsPerson.Remedy(finding.Do("look for the cause, which may be that a different machine " +
					"answers under this name").
					By(nodetrustElsewhere("doctor")).On(s.Host))
		}
	}
	remedy, why := j.trustRemedy(ca)
	switch {
	case remedy.Needs == finding.NeedsNothing:
		return message + "It is from a new CA, which has the fingerprint that you gave", remedy
	case why != nil:
		return message + "Its CA cannot be trusted, because " + clip(why.Error()), remedy
	}
	return message + "Either the CA was rebuilt, or a different machine is answering in the server's place. To tell " +
		"which, read the fingerprint on the real CA", remedy
}

// trustRemedy trusts what a CA offers, if the operator has given its fingerprint. If one was given and
// is not enough, it also says why.
func (j *judge) trustRemedy(ca *server) (*finding.Remedy, error) {
	pins := j.inquiry.Pins(finding.CACertificate)
	if len(pins) == 0 || ca == nil || len(ca.offer.cas.items) == 0 {
		return j.dir.fingerprintRemedy(j.m), nil
	}
	offered := newChain(ca.offer.cas, ca.offer.crls)
	held := j.own.trusted.cas.items
	if err := offered.checkPinned(pins, j.m.Now(), held...); err != nil {
		remedy := j.dir.fingerprintRemedy(j.m)
		remedy.Steps[0] = j.dir.readFingerprintAfter(err)
		return remedy, err
	}
	trust := finding.ByRepair(j.inquiry.RepairCommand(j.m, inquiry.Live),
		j.dir.op(j.m, func(e editor) error { return e.trust(offered) }))
	return j.inquiry.Weigh(trust, func(q inquiry.Inquiry) bool {
		return offered.checkPinned(q.Pins(finding.CACertificate), j.m.Now(), held...) == nil
	}), nil
}

func examine(s *server) *finding.Remedy {
	return finding.NeedsPerson.Remedy(finding.Do("look for the cause").By(nodetrustElsewhere("doctor")).On(s.Host))
}

// judgeAdmission reports a server that does not take the agent's certificate, if nothing else explains that.
func (j *judge) judgeAdmission(candidates []*server) {
	hasCause := slices.ContainsFunc(j.Findings, func(f finding.Finding) bool {
		isOwnFile := j.m.Within(j.dir.Path, f.Subject) || f.Subject == j.setting("hostcert")
		isAsked := !slices.Contains(j.offline, f) || j.isBesideCA() && isAboutDates(f.ID)
		return f.Severity == finding.Error && (isOwnFile || isAsked && f.ID != finding.PuppetServerUnreachable)
	})
	severity := finding.Error
	if j.isAdmitted {
		severity = finding.Warning
	}
	for _, s := range candidates {
		switch {
		case s.failure != nil, hasCause:
		case s.admission == turnedAway:
			j.Findings.AddAs(severity, finding.PuppetCertRefused, s.Address(),
				fmt.Sprintf("the Puppet server %s closes the connection when this agent presents its certificate, "+
					"and the reason cannot be seen from this machine. The server's own copy of the CRL or of the CA "+
					"bundle may be out of date", s.Address()), examine(s))
		case s.admission == forbidden:
			j.Findings = append(j.Findings, j.dir.forbidden(s.node, s.Host, "its request for a catalog").As(severity))
		case s.admission == failed && j.isAdmitted:
			j.Findings.AddAs(severity, finding.ServiceFailing, s.Address(),
				"the Puppet server "+s.Address()+" "+s.admissionDetail, examine(s))
		case s.admission == notShown && len(j.own.certs) > 0 && !j.isAdmitted && !j.Findings.Proves(finding.Error):
			j.Findings.CouldNotCheck(s.Address(),
				fmt.Errorf("the Puppet server %s was not sent this agent's certificate, because the server or the "+
					"agent's key could not be verified", s.Address()))
		}
	}
}
