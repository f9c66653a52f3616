package saltservice

import (
	"net/netip"
	"slices"
	"time"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt/saltconf"
)

// findSockets reads a master's listeners, or a minion's connections to the publishers from which it gets its jobs.
func (d *Daemon) findSockets() error {
	if d.m.Sockets == nil || !d.Run.IsRunning || d.Role != saltconf.Master && len(d.uplink.Masters) == 0 {
		return nil
	}
	state := machine.Connected
	if d.Role == saltconf.Master {
		state = machine.Listening
	}
	sockets, err := d.m.Sockets(state, d.Daemon().Family(d.m, d.Run.PID))
	d.SeesSockets = err == nil
	for _, socket := range sockets {
		if state == machine.Listening {
			d.Listeners = append(d.Listeners, socket.Local)
		} else if d.isPublisher(socket.Remote, sockets) && !slices.Contains(d.Publishers, socket.Remote) {
			d.Publishers = append(d.Publishers, socket.Remote)
		}
	}
	return err
}

// isPublisher tells a connection for jobs from one for requests, and from those of engines and returners.
// Only the master knows its publish port, unless a setting gives it.
func (d *Daemon) isPublisher(remote netip.AddrPort, all []machine.Socket) bool {
	isRequestPort := func(port int) bool {
		return port == saltconf.DefaultRequestPort ||
			slices.ContainsFunc(d.uplink.Masters, func(e saltconf.Endpoint) bool { return e.Port == port })
	}
	switch port := int(remote.Port()); {
	case port == d.uplink.PublishPort, port == saltconf.DefaultPublishPort && !isRequestPort(port):
		return true
	case isRequestPort(port), d.Text("ipc_mode", "") == "tcp" && isOwnEventBus(remote, all):
		return false
	}
	addresses, areAllKnown := d.masterAddresses()
	for _, socket := range all {
		if isRequestPort(int(socket.Remote.Port())) {
			addresses, areAllKnown = append(addresses, socket.Remote.Addr()), true
		}
	}
	return !areAllKnown || slices.Contains(addresses, remote.Addr())
}

// isOwnEventBus reports whether the daemon has both ends of a connection.
func isOwnEventBus(remote netip.AddrPort, all []machine.Socket) bool {
	return slices.ContainsFunc(all, func(s machine.Socket) bool { return s.Local == remote })
}

// masterAddresses returns those that are known without DNS.
func (d *Daemon) masterAddresses() (addresses []netip.Addr, areAllKnown bool) {
	for _, master := range d.uplink.Masters {
		if address, err := netip.ParseAddr(d.m.AddressOf(master.Host)); err == nil {
			addresses = append(addresses, address)
		}
	}
	return addresses, len(addresses) == len(d.uplink.Masters)
}

// IsConnected reports whether the daemon is seen to be connected to a publisher.
func (d *Daemon) IsConnected() bool { return len(d.Publishers) > 0 }

// IsDisconnected reports whether a running daemon is seen to lack the sockets that jobs go through.
func (d *Daemon) IsDisconnected() bool {
	const requestAndPublish = 2
	return d.SeesSockets && !d.IsConnected() && len(d.Listeners) < requestAndPublish
}

// IsConnectedTo reports whether one of the daemon's publishers is at one of the addresses.
func (d *Daemon) IsConnectedTo(addresses []netip.Addr) bool {
	isAtOne := func(publisher netip.AddrPort) bool { return slices.Contains(addresses, publisher.Addr()) }
	return slices.ContainsFunc(d.Publishers, isAtOne)
}

// isConnectedElsewhere goes by the hosts file. It passes over loopback's two addresses, since localhost has both.
func (d *Daemon) isConnectedElsewhere() bool {
	addresses, areAllKnown := d.masterAddresses()
	if slices.Contains(addresses, netip.IPv6Loopback()) || slices.Contains(addresses, localhost) {
		addresses = append(addresses, netip.IPv6Loopback(), localhost)
	}
	return d.IsConnected() && areAllKnown && !d.IsConnectedTo(addresses)
}

var localhost = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// returnTime is how long after a master's start a minion with Salt's default settings has connected to it again.
const returnTime = 25 * time.Second

// awaitsMinions reports whether a master has only just started, and some of its minions have yet to connect.
func (d *Daemon) awaitsMinions() bool {
	if d.Role != saltconf.Master || !d.SeesSockets || d.m.Now().Sub(d.Run.Since) > returnTime {
		return false
	}
	_, publisher, _ := d.Ports()                                // The audit reports settings that are wrong,
	accepted, _ := d.m.ReadDir(d.m.Join(d.KeyStore, "minions")) // and keys that cannot be listed.
	sockets, err := d.m.Sockets(machine.Connected, d.Daemon().Family(d.m, d.Run.PID))
	sockets = slices.DeleteFunc(sockets, func(s machine.Socket) bool { return int(s.Local.Port()) != publisher.Port })
	return err == nil && len(sockets) < len(accepted)
}
