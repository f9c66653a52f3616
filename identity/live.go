package identity

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nodetrust/nodetrust/identity/conjur"
	"github.com/nodetrust/nodetrust/internal/conjur/conjurconf"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/parallel"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
)

// LiveDiagnosis is the result of DiagnoseLive.
type LiveDiagnosis struct {
	// Findings include those of Diagnose that kept a key from being tried.
	Findings finding.List
	// Proof has the links that the requests have tried.
	Proof finding.Service
	// replaced are the findings of Diagnose that an error in Findings stands for.
	replaced finding.List
	// judged are the sources of pinned certificates about which Findings has the last word.
	judged []string
}

// Settles reports whether a finding of Diagnose is out of date, now that the server has been asked.
func (d LiveDiagnosis) Settles(f finding.Finding) bool {
	if f.ID == finding.IdentityTLS && slices.Contains(d.judged, f.Subject) {
		return true
	}
	return slices.ContainsFunc(d.replaced, func(old finding.Finding) bool {
		return old.ID == f.ID && old.Subject == f.Subject && old.Message == f.Message
	})
}

// DiagnoseLive authenticates as each client that Diagnose judges would: at its URL, against its certificate,
// and with the identity that it finds. The requests are made at once, end within the timeout, and change
// nothing. A key goes only to a server whose certificate holds, and never one that is another appliance's.
// The error is ErrNotApplicable for a machine without Conjur settings.
func DiagnoseLive(ctx context.Context, m *machine.Machine, timeout time.Duration) (LiveDiagnosis, error) {
	s, _ := newScope(m, Options{}) // An error here is a bad URL, which the offline findings name.
	if !s.hasSettings() || s.isHomeClosed() {
		return LiveDiagnosis{}, finding.ErrNotApplicable
	}
	clients, offline := s.diagnoseClients()
	probes, triesEveryKey := s.planProbes(s.withKeylessClient(clients), cmp.Or(timeout, defaultTimeout))
	planned := len(probes)
	trials, probes := s.planKeyTrials(clients, probes, cmp.Or(timeout, defaultTimeout))
	var asking parallel.Group
	for _, p := range probes {
		asking.Go(func() { p.run(ctx) })
	}
	asking.Wait()
	diagnosis := LiveDiagnosis{Proof: proofOf(probes[:planned])}
	for _, t := range trials {
		if findings, isDecided := t.verdict(); isDecided {
			diagnosis.Findings = append(diagnosis.Findings, findings...)
			diagnosis.replaced = append(diagnosis.replaced, t.unsettled())
		} else if !slices.Contains(probes[:planned], t.own[1]) {
			diagnosis.Findings = append(diagnosis.Findings, t.own[1].findings...)
		}
	}
	if !triesEveryKey {
		stands := func(f finding.Finding) bool { return isErrorOrUnchecked(f) && !diagnosis.Settles(f) }
		diagnosis.Findings = append(diagnosis.Findings, where(offline, stands)...)
	}
	for _, p := range probes[:planned] {
		diagnosis.Findings = append(diagnosis.Findings, p.findings...)
		diagnosis.replaced = append(diagnosis.replaced, p.missingCertificate(p.reader())...)
		if p.hasJudgedTrust() {
			diagnosis.judged = append(diagnosis.judged, p.trustSource())
		}
	}
	return diagnosis, nil
}

// withKeylessClient adds to those of diagnoseClients a client that connects without a stored identity.
func (s *scope) withKeylessClient(clients []Client) []Client {
	if s.showsGo() && s.goNeedsNoKey() {
		return append(clients, Client{program: conjurAPIGo})
	}
	return clients
}

const defaultTimeout = 30 * time.Second

// route is all that decides what a server answers. Clients that share one are asked for together.
type route struct {
	url, account string
	// certificate is PEM that stands in the settings. It comes before certFile.
	certificate, certFile, proxy conjurconf.Value
	// id is zero if the client would send none, or none that is surely this appliance's.
	id Identity
}

// probe is one request to an appliance, on behalf of the first client of its scope.
type probe struct {
	*scope
	route
	timeout  time.Duration
	findings finding.List
	// reply is empty unless the key was sent.
	reply Reply
}

func (p *probe) reader() reader { return p.readers[0] }

func (s *scope) planProbes(clients []Client, timeout time.Duration) (probes []*probe, triesEveryKey bool) {
	triesEveryKey = true
	for _, c := range clients {
		alone, err := s.forClients(c)
		settings := alone.readers[0].settings
		if err != nil || settings.Err != nil || settings.Meant(conjurconf.URL) == "" || alone.appliance.Flaw != nil {
			triesEveryKey = false
			continue
		}
		p := &probe{scope: alone, route: alone.clientRoute(), timeout: timeout}
		triesEveryKey = triesEveryKey && p.id != Identity{}
		if !slices.ContainsFunc(probes, func(other *probe) bool { return other.route == p.route }) {
			probes = append(probes, p)
		}
	}
	return probes, triesEveryKey
}

// clientRoute follows the scope's one client through its own settings.
func (s *scope) clientRoute() route {
	r := s.readers[0]
	meant := func(key conjurconf.Key) conjurconf.Value {
		if ignored, isIgnored := r.settings.Ignored[key]; isIgnored { // That is an offline finding of its own.
			return conjurconf.Value{Text: ignored.Text, Source: r.settings.Home}
		}
		return r.settings.Values[key]
	}
	way := route{
		url: s.appliance.Raw, account: cmp.Or(meant(conjurconf.Account).Text, conjur.DefaultAccount(s.appliance.Raw)),
		certificate: meant(conjurconf.Certificate), certFile: meant(conjurconf.CertFile),
	}
	// conjur-puppet reads no proxy setting. Without Puppet it only stands in for some program that may.
	if r.program == conjurAPIGo || len(puppetconf.Installs(s.m, "")) == 0 {
		way.proxy = s.config.Go.Values[conjurconf.Proxy]
	}
	if r.program == conjurAPIGo && s.goNeedsNoKey() || s.accountFindings().Proves(finding.Error) {
		return way
	}
	answers, _, _ := s.check() // The offline findings name a store that cannot be read.
	if found := where(answers, func(a Answer) bool { return a.Outcome == Found }); len(found) > 0 {
		way.id = found[0].got
	}
	return way
}

func (p *probe) run(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	client, isSetUp := p.connect()
	if !isSetUp {
		return
	}
	var date time.Time
	var err error
	if p.canAuthenticate() {
		date, err = client.AuthenticateOnce(ctx, p.route.account, p.id.Login, p.id.Key)
		p.reply = replyOf(err)
	} else {
		date, err = client.Greet(ctx)
	}
	if err != nil {
		p.explain(ctx, client, err)
	}
	if !date.IsZero() && (err == nil || errors.Is(err, conjur.ErrRejected)) {
		p.compareClocks(date)
	}
}

// canAuthenticate also says why a key that the client has is not tried.
func (p *probe) canAuthenticate() bool {
	switch {
	case p.id == Identity{}:
		return false
	case p.reader().settings.Meant(conjurconf.Version) == "4":
		p.findings.CouldNotCheck(p.id.Login,
			errors.New("the configuration is for Conjur 4, which nodetrust cannot authenticate with"))
		return false
	case p.route.account == "":
		p.findings.Add(finding.Incomplete, p.id.Login,
			"could not check: the configuration names no Conjur account to authenticate with", p.configureAnew())
		return false
	}
	return true
}

// connect makes the client, or says what keeps the real one from being made.
func (p *probe) connect() (client *conjur.Client, isSetUp bool) {
	t, isLoaded := p.loadTrust()
	if !isLoaded {
		return nil, false
	}
	client, err := newClient(p.route.url, t, p.proxy, p.timeout)
	if errors.Is(err, errBadProxy) {
		p.findings.Add(finding.IdentityConfig, p.proxy.Source, err.Error(),
			finding.Manual("correct the proxy setting"))
		return nil, false
	} else if err != nil {
		p.findings.CouldNotCheck(p.route.url, err)
		return nil, false
	}
	return client.At(p.m.Now()), true
}

// hasJudgedTrust reports whether the probe has found the pinned certificates unusable, or the clock wrong.
func (p *probe) hasJudgedTrust() bool {
	return slices.ContainsFunc(p.findings, func(f finding.Finding) bool {
		return f.Severity == finding.Error && (f.ID == finding.ClockSkew || f.Subject == p.trustSource())
	})
}
