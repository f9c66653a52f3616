package machine

import (
	"bufio"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// socketTables are the files of /proc/PID/net, by the kernel's name for their protocol.
var socketTables = map[string]string{"TCP": "tcp", "TCPv6": "tcp6"}

func systemSockets() SocketTable { return procSockets }

// procSockets reads only the tables in which the processes have a socket, since each takes the kernel some time.
func procSockets(state SocketState, pids []int) (found []Socket, err error) {
	own, tables := map[string]bool{}, map[string]string{}
	for _, pid := range pids {
		dir := filepath.Join("/proc", strconv.Itoa(pid))
		if err := addOwnSockets(dir, own, tables); err != nil && !IsAbsent(err) { // A process may have ended.
			return nil, fmt.Errorf("the connections of process %d: %w", pid, err)
		}
	}
	listed := map[string]Socket{}
	for _, path := range tables {
		table, err := os.Open(path)
		if err == nil {
			err = errors.Join(parseSockets(table, state, listed), table.Close())
		}
		if err != nil && !IsAbsent(err) {
			return nil, err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(listed)) {
		if own[name] {
			found = append(found, listed[name])
		}
	}
	return found, nil
}

// addOwnSockets adds the names of a process's TCP sockets, and the path of the table of each protocol that is new.
func addOwnSockets(dir string, own map[string]bool, tables map[string]string) error {
	entries, err := os.ReadDir(filepath.Join(dir, "fd"))
	for _, entry := range entries {
		descriptor := filepath.Join(dir, "fd", entry.Name())
		target, err := os.Readlink(descriptor)
		if err != nil && !IsAbsent(err) {
			return err
		}
		if !strings.HasPrefix(target, "socket:") {
			continue
		}
		own[target] = true
		name := make([]byte, 32)
		length, err := unix.Getxattr(descriptor, "system.sockprotoname", name)
		for protocol, table := range socketTables {
			// A kernel that does not tell may have it in either.
			if tables[protocol] == "" && (err != nil || unix.ByteSliceToString(name[:length]) == protocol) {
				tables[protocol] = filepath.Join(dir, "net", table)
			}
		}
	}
	return err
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
