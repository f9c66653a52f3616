package puppetconf

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// DefaultRenewalLead is how long before its end an agent renews its certificate, unless told otherwise.
const DefaultRenewalLead = 30 * 24 * time.Hour

// firstToRenew is the first major version of Puppet whose agent asks for a new certificate by itself.
const firstToRenew = 8

// RenewalLead is how long before its end this agent asks the CA to renew its certificate.
// It is zero for a Puppet that is known not to, and isKnown is false if the version of Puppet is not on the disk.
func (c *Config) RenewalLead() (lead time.Duration, isKnown bool) {
	major, isKnown := c.MajorVersion()
	if isKnown && major < firstToRenew {
		return 0, true
	}
	return c.duration("hostcert_renewal_interval", DefaultRenewalLead), isKnown
}

// RefreshIntervals says, by the setting that names it, how old a file may be before the agent fetches it again.
func (c *Config) RefreshIntervals() map[string]time.Duration {
	const day = 24 * time.Hour
	intervals := map[string]time.Duration{}
	major, _ := c.MajorVersion() // An unknown one is not known to refresh.
	if major >= firstToRenew {
		intervals["localcacert"] = c.duration("ca_refresh_interval", day)
	}
	if (major >= firstToRenew || c.IsSetInFile("crl_refresh_interval")) && c.Get("certificate_revocation") != "false" {
		intervals["hostcrl"] = c.duration("crl_refresh_interval", day)
	}
	return intervals
}

// duration reads a setting such as 30d or 3600.
func (c *Config) duration(name string, fallback time.Duration) time.Duration {
	value := c.Get(name)
	number := strings.TrimRight(value, "smhdy")
	count, err := strconv.ParseUint(number, 10, 32)
	if err != nil {
		return fallback
	}
	return time.Duration(count) * timeUnits[value[len(number):]]
}

var timeUnits = map[string]time.Duration{
	"": time.Second, "s": time.Second, "m": time.Minute, "h": time.Hour, "d": 24 * time.Hour, "y": 365 * 24 * time.Hour,
}

// MajorVersion is that of the machine's Puppet.
func (c *Config) MajorVersion() (major int, isKnown bool) {
	major, _, isKnown = c.version()
	return major, isKnown
}

// IsAtLeast reports whether the machine's Puppet is known to be that release or a later one.
func (c *Config) IsAtLeast(major, minor int) bool {
	hasMajor, hasMinor, _ := c.version()
	return hasMajor > major || hasMajor == major && hasMinor >= minor
}

// version reads the file that Puppet's own packages leave, or else Puppet's source.
func (c *Config) version() (major, minor int, isKnown bool) {
	path := strings.Replace(c.layout.marker, "puppet.rb", "puppet/version.rb", 1)
	if c.m.IsWindows() {
		path = c.m.Expand(`%ProgramFiles%\Puppet Labs\Puppet\VERSION`)
	}
	data, _ := c.m.ReadFile(path, limit.Key) // a version that cannot be read is not known
	match := regexp.MustCompile(`(?:^|PUPPETVERSION = ['"])(\d+)\.(\d+)`).FindSubmatch(data)
	if match == nil {
		return 0, 0, false
	}
	major, majorErr := strconv.Atoi(string(match[1]))
	minor, minorErr := strconv.Atoi(string(match[2]))
	return major, minor, majorErr == nil && minorErr == nil
}
