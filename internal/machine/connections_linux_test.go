package machine

import (
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
)

func TestAProcessHasItsOwnSocketsAndNoOthers(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	conn, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.Close() }()
	server := netip.MustParseAddrPort(listener.Addr().String())
	client := netip.MustParseAddrPort(conn.LocalAddr().String())
	for state, want := range map[SocketState]Socket{
		Listening: {server, netip.MustParseAddrPort("0.0.0.0:0")}, Connected: {client, server},
	} {
		if own, err := Running().Sockets(state, []int{os.Getpid()}); err != nil || !slices.Contains(own, want) {
			t.Errorf("state %s: got %v and %v, want %v", state, own, err, want)
		}
		if others, _ := Running().Sockets(state, []int{os.Getppid()}); slices.Contains(others, want) {
			t.Errorf("state %s: the parent has %v", state, want)
		}
	}
}

func FuzzSocketTable(f *testing.F) {
	f.Add("sl local_address\n 0: 0000000000000000FFFF00000100007F:1199 0101007F:119A 01 0:0 0:0 0 0 0 77 1\n")
	f.Fuzz(func(t *testing.T, table string) {
		sockets := map[string]Socket{}
		_ = parseSockets(strings.NewReader(table), Connected, sockets)
		for _, socket := range sockets {
			if socket.Local.Addr().Is4In6() || socket.Remote.Addr().Is4In6() {
				t.Errorf("%v would not equal the same address in IPv4", socket)
			}
		}
	})
}
