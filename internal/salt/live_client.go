package salt

import (
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt/saltconf"
	"github.com/nodetrust/nodetrust/internal/salt/saltservice"
	"github.com/nodetrust/nodetrust/internal/salt/saltversion"
	"github.com/nodetrust/nodetrust/internal/salt/wire"
	"github.com/nodetrust/nodetrust/keys"
)

// client is a daemon that signs in to masters: a minion, a syndic or a proxy minion.
type client struct {
	daemon
	saltconf.Uplink
	// seen is how the daemon stands on this machine.
	seen      *saltservice.Daemon
	transport wire.Transport
	version   saltversion.Choice
	dialect   wire.Dialect
	own       pair
	// cached is its copy of the master's key.
	cached keydir.File
	// pinned are the settings that hold its master_finger or syndic_finger.
	pinned *saltconf.Config
}

// findClients returns the daemons whose masters can be asked, and adds to findings why any other's cannot.
// Unprompted, it leaves those to the daemon's own word, and asks no default name that the daemon has not tried.
func findClients(m *machine.Machine, q inquiry.Inquiry, findings *finding.List) []client {
	syndics, syndicErr := saltconf.Active(m, saltconf.Syndic, "")
	minions, minionErr := saltconf.Active(m, saltconf.Minion, "")
	proxies, proxyErr := saltconf.Proxies(m, "")
	if err := errors.Join(syndicErr, minionErr, proxyErr); err != nil && !q.IsUnprompted {
		findings.CouldNotCheck("Salt's masters", err)
	}
	var clients []client
	for _, configs := range [][]*saltconf.Config{minions, syndics, proxies} {
		for _, config := range configs {
			d := activeDaemon(config)
			if !d.isInUse(m, len(syndics) > 0) || saltservice.Observe(m, config).IsFormerSyndic() {
				continue
			}
			c, err := newClient(m, d)
			switch {
			case errors.Is(err, saltconf.ErrMasterless):
			case q.IsUnprompted && (err != nil || c.IsDefault && !c.seen.HasTried):
			case err != nil:
				findings.CouldNotCheck(config.Service, fmt.Errorf("the master was not contacted: %w", err))
			default:
				clients = append(clients, c)
			}
		}
	}
	return clients
}

// isInUse tells a daemon from the settings that a package has left for one, or that only serve the syndic beside it.
func (d daemon) isInUse(m *machine.Machine, isBesideSyndic bool) bool {
	unit, _ := m.Unit(d.config.Service) // A unit that cannot be read is reported with the settings.
	run, _ := d.config.Running(m)
	switch {
	case d.Role == keydir.Syndic, unit.Enabled, run.IsRunning, m.MayExist(m.Join(d.Path, minionTrust.fileName)):
		return true
	case d.config.Role == saltconf.Minion && isBesideSyndic:
		return false
	}
	return d.config.Settings.Get("master").IsTrue() || d.ownPair(m).exists()
}

func newClient(m *machine.Machine, d daemon) (client, error) {
	if path, isUnloaded := d.config.Unloaded(); isUnloaded {
		return client{}, fmt.Errorf("%s cannot be loaded, so it is not known which master to contact", path)
	}
	c := client{daemon: d, seen: saltservice.Observe(m, d.config), own: d.ownPair(m), cached: d.cachedMasterKey(m)}
	c.ID = d.config.ID
	c.version, _ = saltversion.Choose(m, "") // only a version that is given can be invalid
	var err error
	if c.Uplink, err = d.config.Uplink(m); err != nil {
		return c, err
	}
	if c.pinned, err = (&auditor{m: m, daemon: d}).settingsWithPin(); err != nil {
		return c, err
	}
	if c.transport, err = transportOf(d.config); err != nil {
		return c, err
	}
	c.dialect, err = dialectOf(d.config, c.version.Version)
	return c, err
}

// transportOf fails on a transport that nodetrust does not speak.
func transportOf(config *saltconf.Config) (wire.Transport, error) {
	transport := wire.Transport(config.Text("transport", string(wire.ZeroMQ)))
	if transport != wire.ZeroMQ && transport != wire.TCP {
		return "", fmt.Errorf("transport is %s, and nodetrust supports only zeromq and tcp", transport)
	}
	if ssl := config.Settings.Get("ssl"); ssl.IsTrue() && transport == wire.TCP {
		return "", fmt.Errorf("%s sets ssl, and nodetrust does not support Salt's transports over TLS", ssl.Origin)
	}
	return transport, nil
}

// route binds the address that the daemon would. Like Salt, it ignores an interface that is missing or down.
func (c client) route() wire.Route {
	route := wire.Route{Transport: c.transport, Source: c.Source}
	if c.SourceInterface == "" {
		return route
	}
	if device, err := net.InterfaceByName(c.SourceInterface); err == nil && device.Flags&net.FlagUp != 0 {
		addresses, _ := device.Addrs() // It then has none to bind.
		for _, address := range slices.Backward(addresses) {
			if own, isIP := address.(*net.IPNet); isIP && (own.IP.To4() == nil) == c.config.Flag("ipv6", false) {
				route.Source = own.IP.String()
			}
		}
	}
	return route
}

// noun is what the daemon is called in a sentence.
func (c client) noun() string {
	if c.config.Role == saltconf.Proxy {
		return "proxy minion"
	}
	return string(c.Role)
}

// whyNotSignIn returns what keeps nodetrust from sending the very sign-in that the daemon would, or nil.
// A master files what it is sent, so a wrong id or key would stay behind there.
func (c client) whyNotSignIn() error {
	private, public := c.own.private, c.own.public
	switch {
	case c.config.Role == saltconf.Proxy && c.ID == "":
		return errors.New("the proxy minion's id is not known, because no salt-proxy@ID service is enabled")
	case c.ID == "" || c.config.IDSource == saltconf.FromHostname:
		return errors.New("the minion id is in neither the id setting nor the minion_id file, and the host name " +
			"would be only a guess")
	case c.config.IsGuess && !c.isNamed:
		return fmt.Errorf("it is not certain that the service uses %s (%s)", c.Path, c.config.Reason)
	case idProblem(c.ID) != "":
		return fmt.Errorf("the minion id %+q %s", c.ID, idProblem(c.ID))
	case c.own.readError() != nil:
		return c.own.readError()
	case !c.own.exists():
		return fmt.Errorf("the %s has no key yet, and generates one when it starts", c.noun())
	case !private.IsPrivate() || !public.Holds(private.Key) || public.Key.Kind != keys.Public ||
		loadErrorInEveryVersion(public) != nil:
		return fmt.Errorf("%s and %s are not a valid key pair", private.Path, public.Path)
	}
	return nil
}
