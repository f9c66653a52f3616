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
	const day = 24 * time.Hour
	units := map[string]time.Duration{
		"": time.Second, "s": time.Second, "m": time.Minute, "h": time.Hour, "d": day, "y": 365 * day,
	}
	interval := c.Get("hostcert_renewal_interval")
	number := strings.TrimRight(interval, "smhdy")
	count, err := strconv.ParseUint(number, 10, 32)
	if err != nil {
		return DefaultRenewalLead, isKnown
	}
	return time.Duration(count) * units[interval[len(number):]], isKnown
}

// MajorVersion reads the version from the file that Puppet's own packages leave, or else from Puppet's source.
func (c *Config) MajorVersion() (major int, isKnown bool) {
	path := strings.Replace(c.layout.marker, "puppet.rb", "puppet/version.rb", 1)
	if c.m.IsWindows() {
		path = c.m.Expand(`%ProgramFiles%\Puppet Labs\Puppet\VERSION`)
	}
	data, _ := c.m.ReadFile(path, limit.Key) // a version that cannot be read is not known
	match := regexp.MustCompile(`(?:^|PUPPETVERSION = ['"])(\d+)\.\d`).FindSubmatch(data)
	if match == nil {
		return 0, false
	}
	major, err := strconv.Atoi(string(match[1]))
	return major, err == nil
}
