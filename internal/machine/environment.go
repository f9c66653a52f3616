package machine

import (
	"cmp"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// Home is the caller's home directory; on a mounted disk, that of root or SYSTEM.
func (m *Machine) Home() (string, error) {
	variable, uid := "HOME", callerOwner().UID
	if m.IsWindows() {
		variable = "USERPROFILE"
	}
	if m.IsMounted() {
		uid = 0
	} else if home := m.Getenv(variable); home != "" {
		return home, nil
	}
	if m.IsWindows() {
		return m.Expand(`%SystemRoot%\System32\config\systemprofile`), nil
	}
	// A Puppet exec runs without HOME.
	user, err := m.UserByID(uid)
	return user.Home, err
}

// Hostname is the machine's name, or empty for a disk that does not record it.
func (m *Machine) Hostname() string {
	if !m.IsMounted() {
		name, _ := os.Hostname()
		return name
	}
	// "NV" marks the name that the machine takes when it next starts.
	if name := cmp.Or(m.networkSetting("NV Hostname"), m.networkSetting("Hostname"), m.computerName()); name != "" {
		return name
	}
	for _, fields := range m.fields("/etc/hostname") {
		return fields[0]
	}
	for _, fields := range m.fields("/etc/rc.conf") {
		if name, ok := strings.CutPrefix(fields[0], "hostname="); ok {
			return strings.Trim(name, `"'`)
		}
	}
	return ""
}

const networkKey = servicesKey + `\Tcpip\Parameters`

func (m *Machine) networkSetting(name string) string {
	value, _, _ := m.RegistryText(networkKey, name) // a name that cannot be read is not recorded
	return value
}

// computerName is the NetBIOS name of Windows: the host name in capitals, cut to 15 characters.
func (m *Machine) computerName() string {
	name, _, _ := m.RegistryText(controlKey+`\ComputerName\ComputerName`, "ComputerName")
	return name
}

// FQDN is Hostname with the domain that the machine's own settings give it. DNS is never asked.
func (m *Machine) FQDN() string {
	name := m.Hostname()
	if name == "" || strings.Contains(name, ".") {
		return name
	}
	for _, fields := range m.fields("/etc/hosts") {
		if len(fields) > 2 && slices.Contains(fields[2:], name) && strings.HasPrefix(fields[1], name+".") {
			return fields[1]
		}
	}
	domain := m.networkSetting("Domain")
	if next, isSet, _ := m.RegistryText(networkKey, "NV Domain"); isSet && m.IsMounted() {
		domain = next
	}
	for _, fields := range m.fields("/etc/resolv.conf") {
		if len(fields) > 1 && (fields[0] == "domain" || fields[0] == "search" && domain == "") {
			domain = strings.Trim(fields[1], ".")
		}
	}
	return strings.TrimSuffix(name+"."+domain, ".")
}

// IsOwnName reports whether the machine's own files make a name or an address lead to itself. DNS is never asked.
func (m *Machine) IsOwnName(name string) bool {
	name = strings.ToLower(strings.Trim(name, "[]."))
	fqdn := strings.ToLower(m.FQDN())
	short, _, _ := strings.Cut(fqdn, ".")
	target := m.AddressOf(name)
	if address, err := netip.ParseAddr(target); err == nil {
		return address.IsLoopback() || target == m.AddressOf(fqdn) || target == m.AddressOf(short)
	}
	return name != "" && slices.Contains([]string{"localhost", fqdn, short}, name)
}

// AddressOf is the address that /etc/hosts gives a name, or else the name itself. DNS is never asked.
func (m *Machine) AddressOf(name string) string {
	for _, fields := range m.fields("/etc/hosts") {
		if slices.ContainsFunc(fields[1:], func(listed string) bool { return strings.EqualFold(listed, name) }) {
			return fields[0]
		}
	}
	return name
}

// TimeZone is the zone in which the machine's services write local times. It is not known for a
// mounted Windows disk, or where /etc/localtime cannot be used, and is then UTC.
func (m *Machine) TimeZone() (zone *time.Location, isKnown bool) {
	if m.IsWindows() {
		if m.IsMounted() {
			return time.UTC, false
		}
		return time.Local, true
	}
	data, err := m.ReadFile("/etc/localtime", limit.Key)
	if IsAbsent(err) {
		return time.UTC, true
	}
	if zone, err = time.LoadLocationFromTZData("local", data); err != nil {
		return time.UTC, false
	}
	return zone, true
}

// fields returns the words of each line of a system file, without comments.
func (m *Machine) fields(path string) [][]string {
	data, _ := m.ReadFile(path, limit.Settings) // a name that cannot be read is not recorded
	var lines [][]string
	for _, line := range text.Lines(data) {
		line, _, _ = strings.Cut(line, "#")
		if fields := strings.Fields(line); len(fields) > 0 {
			lines = append(lines, fields)
		}
	}
	return lines
}
