package puppetconf

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Lifetimes are how long the certificates last that a CA signs.
type Lifetimes struct {
	Usual time.Duration
	// SelfRenewing is for an agent that renews its own. It is zero unless the CA allows that.
	SelfRenewing time.Duration
}

// Lifetimes reads them as Puppet Server does, whose own ca-ttl comes before ca_ttl in puppet.conf.
func (c *Config) Lifetimes() (lifetimes Lifetimes, err error) {
	get := func(name string) string {
		value, unknown := c.ServerSettings(c.m).Get(CASection, name)
		err = cmp.Or(err, unknown)
		return value.Text
	}
	span := func(setting string) time.Duration {
		parsed, isValid := parseSpan(setting)
		if !isValid {
			err = cmp.Or(err, fmt.Errorf("the CA's settings give certificates the lifetime %q, which is not a "+
				"time such as 5y or 90d. Give one with --valid-for", setting))
		}
		return parsed
	}
	lifetimes.Usual = span(cmp.Or(get("ca-ttl"), c.Get("ca_ttl"), "5y"))
	if get("allow-auto-renewal") == "true" {
		lifetimes.SelfRenewing = span(cmp.Or(get("auto-renewal-cert-ttl"), "90d"))
	}
	return lifetimes, err
}

// parseSpan reads a time such as 5y, "1y 30d" or a number of seconds. As in Puppet Server, 50 years is the most.
func parseSpan(s string) (span time.Duration, isValid bool) {
	const longest = 50 * 365 * 24 * time.Hour
	part := regexp.MustCompile(`(\d+)\s*([smhdy]?)`)
	for _, match := range part.FindAllStringSubmatch(s, -1) {
		count, _ := strconv.ParseInt(match[1], 10, 64) // one that is too large comes back as the largest
		unit := timeUnits[match[2]]
		span = min(span+min(time.Duration(count), longest/unit)*unit, longest)
	}
	return span, span > 0 && strings.TrimSpace(part.ReplaceAllString(s, "")) == ""
}
