package machine

import (
	"bufio"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// SocketState is a state of a TCP socket, as Linux numbers it.
type SocketState string

// The states that matter here.
const (
	Connected SocketState = "01"
	Listening SocketState = "0A"
)

// Socket is one TCP connection or listener.
type Socket struct{ Local, Remote netip.AddrPort }

// SocketTable lists the TCP sockets in one state that some processes have open. It opens none itself.
// It fails if the processes hide them from the caller.
type SocketTable func(state SocketState, pids []int) ([]Socket, error)

// procSockets reads Linux's /proc.
func procSockets(proc string) SocketTable {
	return func(state SocketState, pids []int) ([]Socket, error) {
		if len(pids) == 0 {
			return nil, nil
		}
		dirOf := func(pid int) string { return filepath.Join(proc, strconv.Itoa(pid)) }
		unclaimed := map[string]Socket{}
		for _, name := range []string{"tcp", "tcp6"} {
			table, err := os.Open(filepath.Join(dirOf(pids[0]), "net", name))
			if err == nil {
				err = errors.Join(parseSockets(table, state, unclaimed), table.Close())
			}
			if err != nil && !IsAbsent(err) { // A kernel may lack IPv6, and a process may have ended.
				return nil, err
			}
		}
		var found []Socket
		for _, pid := range pids {
			own, err := claimSockets(filepath.Join(dirOf(pid), "fd"), unclaimed)
			if err != nil && !IsAbsent(err) {
				return nil, fmt.Errorf("the connections of process %d: %w", pid, err)
			}
			found = append(found, own...)
		}
		return found, nil
	}
}

// claimSockets takes from unclaimed the sockets that a process's descriptors lead to.
func claimSockets(descriptors string, unclaimed map[string]Socket) (own []Socket, err error) {
	entries, err := os.ReadDir(descriptors)
	for _, entry := range entries {
		target, err := os.Readlink(filepath.Join(descriptors, entry.Name()))
		if err != nil && !IsAbsent(err) {
			return nil, err
		}
		if socket, isListed := unclaimed[target]; isListed {
			own = append(own, socket)
			delete(unclaimed, target)
		}
	}
	return own, err
}

// parseSockets adds a table's sockets in one state, each under the name that a descriptor's link has for it.
func parseSockets(table io.Reader, state SocketState, sockets map[string]Socket) error {
	const localField, remoteField, stateField, inodeField = 1, 2, 3, 9
	lines := bufio.NewScanner(table)
	lines.Scan() // the headings
	for lines.Scan() {
		fields := strings.Fields(lines.Text())
		switch {
		case len(fields) <= inodeField:
		case SocketState(fields[stateField]) == state:
			sockets["socket:["+fields[inodeField]+"]"] = Socket{
				parseSocketAddress(fields[localField]), parseSocketAddress(fields[remoteField]),
			}
		case state == Listening:
			return nil // Listeners come first, and a server may have thousands of connections after them.
		}
	}
	return lines.Err()
}

// parseSocketAddress reads an address that is printed as 32-bit numbers in the processor's byte order.
func parseSocketAddress(text string) netip.AddrPort {
	host, portText, _ := strings.Cut(text, ":")
	words, _ := hex.DecodeString(host) // What is not an address gives the zero one.
	var raw []byte
	for word := range slices.Chunk(words[:len(words)&^3], 4) {
		raw = binary.NativeEndian.AppendUint32(raw, binary.BigEndian.Uint32(word))
	}
	address, _ := netip.AddrFromSlice(raw)
	port, _ := strconv.ParseUint(portText, 16, 16)
	return netip.AddrPortFrom(address.Unmap(), uint16(port))
}
