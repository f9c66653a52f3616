package identity

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nodetrust/nodetrust/identity/conjur"
	"github.com/nodetrust/nodetrust/internal/conjurconf"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/parallel"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
)

// LiveDiagnosis is the result of DiagnoseLive.
type LiveDiagnosis struct {
	// Findings include those of Diagnose that kept a key from being tried.
	Findings finding.List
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
	visits, triesEveryKey := s.planVisits(s.withKeylessClient(clients), cmp.Or(timeout, defaultTimeout))
	planned := len(visits)
	hearings, visits := s.planHearings(clients, visits, cmp.Or(timeout, defaultTimeout))
	var asking parallel.Group
	for _, v := range visits {
		asking.Go(func() { v.run(ctx) })
	}
	asking.Wait()
	var diagnosis LiveDiagnosis
	for _, h := range hearings {
		if findings, isDecided := h.verdict(); isDecided {
			diagnosis.Findings = append(diagnosis.Findings, findings...)
			diagnosis.replaced = append(diagnosis.replaced, h.unsettled())
		} else if !slices.Contains(visits[:planned], h.own[1]) {
			diagnosis.Findings = append(diagnosis.Findings, h.own[1].findings...)
		}
	}
	if !triesEveryKey {
		stands := func(f finding.Finding) bool { return isErrorOrUnchecked(f) && !diagnosis.Settles(f) }
		diagnosis.Findings = append(diagnosis.Findings, where(offline, stands)...)
	}
	for _, v := range visits[:planned] {
		diagnosis.Findings = append(diagnosis.Findings, v.findings...)
		diagnosis.replaced = append(diagnosis.replaced, v.missingCertificate(v.reader())...)
		if v.hasJudgedTrust() {
			diagnosis.judged = append(diagnosis.judged, v.trustSource())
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

// visit is one request to an appliance, on behalf of the first client of its scope.
type visit struct {
	*scope
	route
	timeout  time.Duration
	findings finding.List
	// reply is empty unless the key was sent.
	reply Reply
}

func (v *visit) reader() reader { return v.readers[0] }

func (s *scope) planVisits(clients []Client, timeout time.Duration) (visits []*visit, triesEveryKey bool) {
	triesEveryKey = true
	for _, c := range clients {
		alone, err := s.forClients(c)
		settings := alone.readers[0].settings
		if err != nil || settings.Err != nil || settings.Meant(conjurconf.URL) == "" || alone.appliance.Flaw != nil {
			triesEveryKey = false
			continue
		}
		v := &visit{scope: alone, route: alone.clientRoute(), timeout: timeout}
		triesEveryKey = triesEveryKey && v.id != Identity{}
		if !slices.ContainsFunc(visits, func(other *visit) bool { return other.route == v.route }) {
			visits = append(visits, v)
		}
	}
	return visits, triesEveryKey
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

func (v *visit) run(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, v.timeout)
	defer cancel()
	client, isSetUp := v.connect()
	if !isSetUp {
		return
	}
	var date time.Time
	var err error
	if v.canAuthenticate() {
		date, err = client.AuthenticateOnce(ctx, v.route.account, v.id.Login, v.id.Key)
		v.reply = replyOf(err)
	} else {
		date, err = client.Greet(ctx)
	}
	if err != nil {
		v.explain(ctx, client, err)
	}
	if !date.IsZero() && (err == nil || errors.Is(err, conjur.ErrRejected)) {
		v.compareClocks(date)
	}
}

// canAuthenticate also says why a key that the client has is not tried.
func (v *visit) canAuthenticate() bool {
	switch {
	case v.id == Identity{}:
		return false
	case v.reader().settings.Meant(conjurconf.Version) == "4":
		v.findings.CouldNotCheck(v.id.Login,
			errors.New("the configuration is for Conjur 4, which nodetrust cannot authenticate with"))
		return false
	case v.route.account == "":
		v.findings.Warn(finding.Incomplete, v.id.Login,
			"could not check: the configuration names no Conjur account to authenticate with", v.configureAnew())
		return false
	}
	return true
}

// connect makes the client, or says what keeps the real one from being made.
func (v *visit) connect() (client *conjur.Client, isSetUp bool) {
	t, isLoaded := v.loadTrust()
	if !isLoaded {
		return nil, false
	}
	client, err := newClient(v.route.url, t, v.proxy, v.timeout)
	if errors.Is(err, errBadProxy) {
		v.findings.Error(finding.IdentityConfig, v.proxy.Source, err.Error(),
			finding.Manual("correct the proxy setting"))
		return nil, false
	} else if err != nil {
		v.findings.CouldNotCheck(v.route.url, err)
		return nil, false
	}
	return client.At(v.m.Now()), true
}

// hasJudgedTrust reports whether the visit has found the pinned certificates unusable, or the clock wrong.
func (v *visit) hasJudgedTrust() bool {
	return slices.ContainsFunc(v.findings, func(f finding.Finding) bool {
		return f.Severity == finding.Error && (f.ID == finding.ClockSkew || f.Subject == v.trustSource())
	})
}
