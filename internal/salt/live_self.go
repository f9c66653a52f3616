package salt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/inquiry/dial"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt/saltconf"
	"github.com/nodetrust/nodetrust/internal/salt/saltservice"
	"github.com/nodetrust/nodetrust/internal/salt/wire"
)

// server is a master that runs on this machine, and what it answers on its own ports.
type server struct {
	daemon
	m    *machine.Machine
	seen *saltservice.Daemon
	// requests and publisher are where it listens.
	requests, publisher saltconf.Endpoint
	route               wire.Route

	probe           wire.Reply
	err, publishErr error
}

// findServers passes over a master whose ports or transport nodetrust cannot tell or speak.
func findServers(m *machine.Machine) (servers []*server) {
	configs, _ := saltconf.Active(m, saltconf.Master, "") // The audit reports a failure.
	for _, config := range configs {
		s := &server{daemon: activeDaemon(config), m: m, seen: saltservice.Observe(m, config)}
		var portErr, routeErr error
		s.requests, s.publisher, portErr = config.Ports()
		s.route.Transport, routeErr = transportOf(config)
		_, isUnloaded := config.Unloaded()
		if s.seen.Run.IsRunning && !isUnloaded && portErr == nil && routeErr == nil &&
			s.findListener(&s.requests) && s.findListener(&s.publisher) {
			servers = append(servers, s)
		}
	}
	return servers
}

// findListener moves an endpoint to the address on which the master has that port. It reports false if the master
// has yet to open the port, or was started with another.
func (s *server) findListener(e *saltconf.Endpoint) bool {
	i := slices.IndexFunc(s.seen.Listeners, func(l netip.AddrPort) bool { return int(l.Port()) == e.Port })
	if i >= 0 {
		e.Host = s.seen.Listeners[i].Addr().String()
	}
	e.Host = cmp.Or(map[string]string{"0.0.0.0": "127.0.0.1", "::": "::1"}[e.Host], e.Host)
	return i >= 0 || !s.seen.SeesSockets
}

// askItself leaves no trace on the master, and needs no minion's key.
func (s *server) askItself(ctx context.Context, q inquiry.Inquiry) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(q.Timeout, inquiry.DefaultTimeout))
	defer cancel()
	channel, err := wire.Open(ctx, s.requests.String(), s.route)
	if s.err = err; err != nil {
		return
	}
	defer channel.Close()
	s.publishErr = wire.ReachPublisher(ctx, s.publisher.String(), s.route)
	dialect := wire.Dialect{Protocol: wire.Protocol3, Signing: wire.DefaultSigning, Encryption: wire.DefaultEncryption}
	if s.probe, s.err = channel.Probe(dialect); errors.Is(s.err, wire.ErrSigningRefused) {
		dialect.Signing, dialect.Encryption = wire.FIPSSigning, wire.FIPSEncryption
		s.probe, s.err = channel.Probe(dialect)
	}
}

func (s *server) judge(report *LiveReport, q inquiry.Inquiry) {
	proof := finding.Service{Name: s.config.Service}
	switch {
	case errors.Is(s.err, wire.ErrUnsigned):
		proof.Set(finding.ReachableLink, finding.Proven, s.requests.String())
	case s.err != nil:
		s.reportSilence(report, &proof, s.requests, dial.Describe(s.err, q.Timeout))
	case s.publishErr != nil:
		s.reportSilence(report, &proof, s.publisher, dial.Describe(s.publishErr, q.Timeout))
	default:
		proof.Set(finding.ReachableLink, finding.Proven, s.requests.String())
		proof.Set(finding.ServedLink, finding.Proven, "a worker has answered, and signed its answer")
		s.checkServedKey(report, &proof, q)
		if failure := s.seen.Failure; failure != nil && failure.About == saltservice.Crashed {
			report.settle(finding.ServiceFailing, proof.Name)
			status, detail := s.seen.WorkingButForFailure()
			proof.Set(finding.WorkingLink, status, detail)
		}
	}
	report.Services = append(report.Services, proof)
}

func (s *server) reportSilence(report *LiveReport, proof *finding.Service, port saltconf.Endpoint, why string) {
	detail := fmt.Sprintf("it does not answer on its own port %s: %s", port, why)
	isOtherTransport := errors.Is(s.err, wire.ErrOtherTransport) && s.seen.Changes.Settings != ""
	switch {
	case isOtherTransport: // The local check says that it runs with its earlier settings.
	case s.seen.IsStarting():
		proof.Set(finding.ReachableLink, finding.Undecided, "it has only just started. Try again in a few seconds")
	default:
		proof.Set(finding.ReachableLink, finding.Broken, detail)
		proof.IsCutOff = true
		report.Findings.Add(finding.ServiceFailing, proof.Name,
			fmt.Sprintf("%s is running, but %s", proof.Name, detail),
			finding.NeedsPerson.Remedy(
				finding.Do("if it is only busy, try again with a longer --timeout"),
				finding.Do("otherwise, fix any other error that doctor finds or that its log shows, and restart it").
					By(s.config.RestartCommand(s.m))))
	}
}

// checkServedKey holds the key that the master signs with against the one that its next start will load.
func (s *server) checkServedKey(report *LiveReport, proof *finding.Service, q inquiry.Inquiry) {
	shown := s.shownPair(s.m)
	key := cmp.Or(shown.private.Key, shown.public.Key)
	if key == nil {
		return // The audit reports a key that is lost, damaged or unreadable.
	}
	report.settle(finding.Incomplete, shown.private.Path)
	// The masters of a cluster sign with its key or with their own, as their release has it.
	if s.probe.IsSignedBy(key) || s.config.IsCluster() && s.probe.IsSignedBy(s.ownPair(s.m).presented()) {
		proof.Set(finding.TrustedLink, finding.Proven, "it serves the key in "+shown.private.Path)
		return
	}
	detail := fmt.Sprintf("it still serves the key that it started with, and %s now has another (%s)",
		shown.private.Path, s.fingerprint(key))
	proof.Set(finding.CurrentLink, finding.Broken, detail)
	if s.isKeyMeant(s.m, q, shown) {
		report.Findings.AddAs(finding.Error, finding.ServiceStale, proof.Name,
			proof.Name+" has yet to be restarted: "+detail, restartRemedy(s.m, s.config))
		return
	}
	effect := "Every minion that knows the old key refuses the master after its next start"
	if s.config.Flag("master_sign_pubkey", false) {
		effect = "A minion that signs in before the master is restarted may refuse it"
	}
	report.Findings.AddAs(finding.Error, finding.ServiceStale, proof.Name,
		fmt.Sprintf("the key was replaced while the master was running: %s. %s", detail, effect),
		finding.NeedsDecision.Remedy(
			finding.Do("if the key was not meant to change, "+restoreMasterKey),
			finding.Do("if it was, restart the master, and have each minion trust the new key").
				By(s.config.RestartCommand(s.m)),
		).Sparing(proof.Name))
}
