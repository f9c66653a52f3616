// Package appliance is the one definition of a Conjur appliance's name: the names that
// each client looks up, and the spellings that mean the same appliance.
package appliance

import (
	"cmp"
	"errors"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
)

// Appliance is an appliance URL as it was configured.
type Appliance struct {
	// Raw is the URL as typed, which is what conjur-api-go and Ansible build names from.
	Raw string
	// Flaw is a mistake that leaves the meaning clear, but that clients stumble over.
	Flaw error
	address
}

// address is a URL or a stored name, taken apart. The host is as typed, IPv6 in brackets.
type address struct {
	scheme, host, path string
	port               int // 0 if none was typed
}

// The flaws.
var (
	ErrSpace    = errors.New("it has a space before or after it")
	ErrNoScheme = errors.New("it does not start with https://")
)

// Parse reads a URL. Its errors never quote it, since it may hold a password.
func Parse(raw string) (Appliance, error) {
	trimmed := strings.TrimSpace(raw)
	parsed, err := parseAddress(trimmed)
	a := Appliance{Raw: raw, address: parsed}
	if trimmed != raw {
		a.Flaw = ErrSpace
	} else if parsed.scheme == "" {
		a.Flaw = ErrNoScheme
	}
	return a, err
}

func parseAddress(s string) (address, error) {
	isForbidden := func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune("\"<>\\^`{|}", r) }
	if strings.ContainsFunc(s, isForbidden) {
		return address{}, errors.New("it contains a space, a quote or another character that is not allowed in a URL")
	}
	if strings.ContainsAny(s, "@?#") {
		return address{}, errors.New("it contains a user name, a query or a fragment")
	}
	var a address
	if scheme, rest, ok := strings.Cut(s, "://"); ok {
		if a.scheme, s = strings.ToLower(scheme), rest; defaultPorts[a.scheme] == 0 {
			return address{}, errors.New("its scheme is neither https nor http")
		}
	}
	u, err := url.Parse("//" + s)
	if err != nil || u.Hostname() == "" || strings.Contains(u.Hostname(), ":") && s[0] != '[' {
		return address{}, errors.New("its host, port or path is malformed")
	}
	authority, _, _ := strings.Cut(s, "/")
	a.host, a.path = strings.TrimSuffix(authority, ":"+u.Port()), s[len(authority):]
	if u.Port() != "" {
		if a.port, err = strconv.Atoi(u.Port()); err != nil || a.port < 1 || a.port > 65535 {
			return address{}, errors.New("its port is not between 1 and 65535")
		}
	}
	return a, nil
}

var defaultPorts = map[string]int{"https": 443, "http": 80}

func (a address) effectivePort() int {
	return cmp.Or(a.port, defaultPorts[a.scheme], defaultPorts["https"])
}

// IsPlain reports whether the URL asks for no TLS.
func (a Appliance) IsPlain() bool { return a.scheme == "http" }

// Mended is the URL without its Flaw.
func (a Appliance) Mended() string {
	if a.scheme == "" {
		return "https://" + strings.TrimSpace(a.Raw)
	}
	return strings.TrimSpace(a.Raw)
}

// Origin is the URL without its Flaw and its path.
func (a Appliance) Origin() string { return strings.TrimSuffix(a.Mended(), a.path) }

// rubyForm is the URL as Ruby prints it: the scheme in lower case, and no default port.
func (a Appliance) rubyForm() string {
	switch {
	case a.scheme == "":
		return a.Raw
	case a.effectivePort() == defaultPorts[a.scheme]:
		return a.scheme + "://" + a.host + a.path
	}
	return a.scheme + "://" + a.hostPort() + a.path
}

func (a Appliance) hostPort() string { return a.host + ":" + strconv.Itoa(a.effectivePort()) }

// Endpoint is the host and port, alike for every spelling of the URL.
func (a Appliance) Endpoint() string {
	return canonicalHost(a.host) + " " + strconv.Itoa(a.effectivePort())
}

// ExactName is the one name that conjur-api-go and Ansible look up.
func (a Appliance) ExactName() string { return a.Raw + "/authn" }

// PuppetName is a name that every conjur-puppet finds, and that tells ports and paths apart.
func (a Appliance) PuppetName() string { return strings.TrimSuffix(a.rubyForm(), "/") + "/authn" }

// PuppetRaises reports whether Ruby cannot parse the URL.
func (a Appliance) PuppetRaises() bool {
	// It takes "host:8443" for a scheme and an opaque part, and a scheme starts with a letter.
	return errors.Is(a.Flaw, ErrSpace) ||
		a.scheme == "" && a.port != 0 && strings.ContainsAny(a.host[:1], "0123456789[")
}

// PuppetAccepts is conjur-puppet's test of a name. Its prefix test has no boundary, so it
// also accepts some names of other appliances. From 2.0.4 on, the vault's adds host:port.
func (a Appliance) PuppetAccepts(name string, withHostPort bool) bool {
	return strings.HasPrefix(name, a.rubyForm()) ||
		a.scheme != "" && (name == a.host || withHostPort && name == a.hostPort())
}

// Kinship is how surely a stored name means an appliance. More is surer.
type Kinship int

// The degrees.
const (
	// Stranger is the name of something else.
	Stranger Kinship = iota
	// OtherScheme differs in http and https alone. That is another port, so another appliance.
	OtherScheme
	// Variant has /api more or less, or the other scheme on the same port. It is nearly
	// always the same server, but a proxy could make it another.
	Variant
	// BareHost names no port, so it serves every appliance on its host.
	BareHost
	// HostPort has no scheme. It is what conjur-puppet 2 wrote into the vault.
	HostPort
	// Same is the URL in any spelling, with or without /authn.
	Same
)

// Kinship judges a stored name.
func (a Appliance) Kinship(name string) Kinship {
	// Only an IPv6 address has spellings that differ in more than case, so most names need no parsing.
	if !strings.HasPrefix(a.host, "[") {
		if !strings.Contains(strings.ToLower(name), strings.TrimSuffix(strings.ToLower(a.host), ".")) {
			return Stranger
		}
	} else if _, err := netip.ParseAddr(name); err == nil {
		name = "[" + name + "]"
	}
	other, err := parseAddress(name)
	if err != nil || canonicalHost(other.host) != canonicalHost(a.host) {
		return Stranger
	}
	mine, typed := strings.TrimRight(a.path, "/"), strings.TrimRight(other.path, "/")
	theirs := strings.TrimRight(strings.TrimSuffix(typed, "/authn"), "/")
	samePath := theirs == mine || typed == mine
	nearPath := samePath || strings.TrimSuffix(theirs, "/api") == strings.TrimSuffix(mine, "/api")
	samePort := other.effectivePort() == a.effectivePort()
	switch {
	case other.scheme == "" && other.port == 0 && (theirs == "" || samePath):
		return BareHost
	case other.scheme == "" && samePort && (theirs == "" || samePath):
		return HostPort
	case samePort && samePath && other.scheme == cmp.Or(a.scheme, "https"):
		return Same
	case samePort && nearPath:
		return Variant
	case nearPath && other.effectivePort() == defaultPorts[other.scheme] && a.effectivePort() == defaultPorts[a.scheme]:
		return OtherScheme
	}
	return Stranger
}

func canonicalHost(host string) string {
	if ip, err := netip.ParseAddr(strings.Trim(host, "[]")); err == nil {
		return ip.String()
	}
	return strings.TrimSuffix(strings.ToLower(host), ".")
}
