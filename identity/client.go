package identity

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/nodetrust/nodetrust/internal/conjur/appliance"
	"github.com/nodetrust/nodetrust/internal/conjur/conjurconf"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/lists"
)

// program is a reader of identities. They are ordered by whose settings count first.
type program int

const (
	conjurPuppet program = iota
	conjurAPIGo
	ansible
	pythonCLI
)

var programNames = [...]string{
	conjurPuppet: "conjur-puppet", conjurAPIGo: "conjur-api-go", ansible: "ansible", pythonCLI: "conjur-cli-python",
}

// Client is a program that reads an identity. The zero Client is every release of conjur-puppet.
type Client struct {
	program program
	version version // It is zero for every release.
	// isInferred means that the version only stands for releases that read alike.
	isInferred bool
}

type version [3]int

func (v version) before(other version) bool { return slices.Compare(v[:], other[:]) < 0 }

// release is a run of conjur-puppet versions that read the vault alike.
type release struct {
	since version
	name  string
	// decodesAll means that one bad match anywhere makes it raise.
	acceptsHostPort, decodesAll bool
}

var vaultReleases = [...]release{
	{since: version{2, 0, 0}, name: "2.0.0-2.0.3", decodesAll: true},
	{since: version{2, 0, 4}, name: "2.0.4+", acceptsHostPort: true},
}

var (
	oldestPuppet = version{1, 2, 0}
	// firstForV5Only no longer takes a server without a stated version for Conjur 4.
	firstForV5Only = version{3, 0, 0}
)

// ParseClient reads conjur-puppet, conjur-puppet@VERSION, conjur-api-go, ansible or conjur-cli-python.
func ParseClient(s string) (Client, error) {
	name, number, hasVersion := strings.Cut(s, "@")
	c := Client{program: program(slices.Index(programNames[:], name))}
	if c.program < 0 || hasVersion && c.program != conjurPuppet {
		return Client{}, finding.Invalidf("there is no client %q. The clients are conjur-puppet[@VERSION], "+
			"conjur-api-go (which is also the Conjur CLI and summon), ansible and conjur-cli-python", s)
	}
	if !hasVersion {
		return c, nil
	}
	for i, part := range strings.Split(strings.TrimPrefix(number, "v"), ".") {
		n, err := strconv.ParseUint(part, 10, 16)
		if err != nil || i >= len(c.version) {
			return Client{}, finding.Invalidf("%q is not a version of conjur-puppet, such as 2.0.3", number)
		}
		c.version[i] = int(n)
	}
	if c.version.before(oldestPuppet) {
		return Client{},
			finding.Invalidf("conjur-puppet %s is older than 1.2.0, the oldest that nodetrust knows", number)
	}
	return c, nil
}

func (c Client) String() string {
	if c.version == (version{}) || c.isInferred {
		return programNames[c.program]
	}
	return fmt.Sprintf("%s@%d.%d.%d", programNames[c.program], c.version[0], c.version[1], c.version[2])
}

// releases returns the ways in which a conjur-puppet client may read the vault: none before 2.0.0.
func (c Client) releases() []release {
	if c.version == (version{}) {
		return vaultReleases[:]
	}
	for i, r := range slices.Backward(vaultReleases[:]) {
		if !c.version.before(r.since) {
			return vaultReleases[i : i+1]
		}
	}
	return nil
}

// isPython marks the clients that read only a netrc, with Python's library.
func (c Client) isPython() bool { return c.program == ansible || c.program == pythonCLI }

func (c Client) settingsIn(config conjurconf.Config) conjurconf.Settings {
	switch c.program {
	case conjurPuppet:
		return config.Puppet
	case conjurAPIGo:
		return config.Go
	case pythonCLI:
		return config.Python
	}
	return config.Ansible
}

// reader is a client as it is set up on the machine.
type reader struct {
	Client
	settings conjurconf.Settings
	// appliance is in this client's own spelling.
	appliance appliance.Appliance
	// advisory marks a client that nobody chose and that may not be in use: its faults are remarks.
	advisory bool
}

// exactName is the one name that conjur-api-go or Ansible looks up in a store.
func (r reader) exactName(store Store) string {
	return r.appliance.Raw + r.settings.NameSuffix(store == Vault)
}

func (r reader) severity() finding.Severity {
	if r.advisory {
		return finding.Info
	}
	return finding.Error
}

type readers []reader

func (all readers) has(p program) bool {
	return slices.ContainsFunc(all, func(r reader) bool { return r.program == p })
}

// puppetAccepts reports whether conjur-puppet is among the readers, and some release takes the name.
func (all readers) puppetAccepts(name string, store Store) bool {
	r, ok := lists.Find(all, func(r reader) bool { return r.program == conjurPuppet })
	return ok && r.appliance.PuppetAccepts(name, store == Vault)
}
