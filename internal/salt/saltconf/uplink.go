package saltconf

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt/python"
)

// The ports on which a master listens unless it is told otherwise.
const (
	DefaultPublishPort = 4505
	DefaultRequestPort = 4506
)

// ErrMasterless is the error for a minion that is set to work without a master.
var ErrMasterless = errors.New("the minion is set to work without a master")

// Uplink is where a minion, syndic or proxy minion finds its masters.
type Uplink struct {
	Masters []Endpoint
	// IsDefault means that no setting names a master.
	IsDefault bool
	// IsFailover means that the daemon uses one of its masters at a time.
	IsFailover bool
	// Source is the address that it binds, and SourceInterface the interface whose address it binds instead.
	Source, SourceInterface string
	// MasterSetting and PortSetting name the settings that give them.
	MasterSetting, PortSetting string
	// PublishPort is zero if the daemon takes the port that a master names when it accepts a sign-in.
	PublishPort int
}

// Endpoint is a port of a master.
type Endpoint struct {
	Host string
	Port int
}

func (e Endpoint) String() string { return net.JoinHostPort(e.Host, strconv.Itoa(e.Port)) }

// Uplink resolves the daemon's masters. It fails where they are chosen by code, or by a search of the network.
func (c *Config) Uplink(m *machine.Machine) (Uplink, error) {
	if c.Role == Syndic {
		return c.syndicUplink(m)
	}
	masterType := c.Text("master_type", "str")
	switch {
	case masterType == "disable", c.Text("file_client", "") == "local" && !c.Flag("use_master_when_local", false):
		return Uplink{}, ErrMasterless
	case masterType == "func":
		return Uplink{}, errors.New("master_type is func, so only Salt can work out the master's name")
	case c.Flag("discovery", false) && c.Text("master", "salt") == "salt":
		return Uplink{}, errors.New("discovery is on, so Salt searches the network for its master")
	}
	isFailover := masterType == "failover" || masterType == "distributed"
	return Uplink{MasterSetting: "master", PortSetting: "master_port", IsFailover: isFailover}.resolve(c.Settings)
}

// syndicUplink lays the minion's settings over those of the master beside it, as a syndic does.
func (c *Config) syndicUplink(m *machine.Machine) (Uplink, error) {
	masters, err := Active(m, Master, "")
	if err == nil && (len(masters) == 0 || !m.SamePath(masters[0].ConfigDir, c.ConfigDir)) {
		masters, err = Active(m, Master, c.ConfigDir)
	}
	if len(masters) == 0 {
		return Uplink{}, cmp.Or(err, errors.New("a syndic needs a master configuration, and there is none"))
	}
	if path, isUnloaded := masters[0].Unloaded(); isUnloaded {
		return Uplink{}, fmt.Errorf("%s cannot be loaded, so it is not known which master to contact", path)
	}
	settings := merge(replace, masters[0].Settings, c.Settings)
	if !settings.Get("syndic_master").IsTrue() {
		return Uplink{}, errors.New("syndic_master is not set")
	}
	uplink := Uplink{MasterSetting: "syndic_master", PortSetting: "syndic_master_port", PublishPort: DefaultPublishPort}
	return uplink.resolve(settings)
}

func (u Uplink) resolve(settings python.Value) (Uplink, error) {
	port, err := portSetting(settings, DefaultRequestPort, u.PortSetting, "master_port")
	if err != nil {
		return u, err
	}
	if u.PublishPort, err = portSetting(settings, u.PublishPort, "publish_port"); err != nil {
		return u, err
	}
	if u.PublishPort == DefaultRequestPort { // Salt takes this number, and not 4505, for "unset".
		u.PublishPort = 0
	}
	if device := settings.Get("source_interface_name"); device.IsTrue() {
		u.SourceInterface = device.String()
	} else if address := settings.Get("source_address"); address.IsTrue() {
		u.Source = address.String()
	}
	names := settings.Get(u.MasterSetting).Members()
	if len(names) == 0 {
		names, u.IsDefault = []python.Value{python.NewStr("salt")}, true
	}
	for _, name := range names {
		master, err := parseEndpoint(name.String(), port)
		if err != nil {
			return u, fmt.Errorf("%s: %w", u.MasterSetting, err)
		}
		if !slices.Contains(u.Masters, master) {
			u.Masters = append(u.Masters, master)
		}
	}
	return u, nil
}

// Ports returns where a master is set to listen.
func (c *Config) Ports() (requests, publisher Endpoint, err error) {
	requests.Host = strings.Trim(c.Text("interface", "0.0.0.0"), "[]")
	publisher.Host = requests.Host
	if requests.Port, err = portSetting(c.Settings, DefaultRequestPort, "ret_port"); err == nil {
		publisher.Port, err = portSetting(c.Settings, DefaultPublishPort, "publish_port")
	}
	return requests, publisher, err
}

// portSetting returns the first of the named settings that is set, or else fallback.
func portSetting(settings python.Value, fallback int, names ...string) (int, error) {
	for _, name := range names {
		if setting := settings.Get(name); setting.Kind != python.None {
			port, err := parsePort(setting.String())
			if err != nil {
				return 0, fmt.Errorf("%s: %w", name, err)
			}
			return port, nil
		}
	}
	return fallback, nil
}

func parsePort(text string) (int, error) {
	port, err := strconv.ParseUint(strings.TrimSpace(text), 10, 16)
	if err != nil || port == 0 {
		return 0, fmt.Errorf("%+q is not a port number", text)
	}
	return int(port), nil
}

// parseEndpoint reads a host's name or address, which may have a port of its own after it.
func parseEndpoint(text string, port int) (endpoint Endpoint, err error) {
	endpoint = Endpoint{strings.Trim(text, "[]"), port}
	if host, ownPort, splitErr := net.SplitHostPort(text); splitErr == nil {
		endpoint.Host = host
		endpoint.Port, err = parsePort(ownPort)
	}
	if endpoint.Host == "" {
		err = fmt.Errorf("%+q names no host", text)
	}
	return endpoint, err
}
