package puppetconf

import (
	"maps"
	"strconv"
	"strings"
)

// LineOf returns the line of puppet.conf that decides a setting, and zero if none does.
func (c *Config) LineOf(name string) int {
	number, isInFile := strings.CutPrefix(c.Origin(name), c.File+":")
	line, _ := strconv.Atoi(number)
	if !isInFile {
		return 0
	}
	return line
}

// DiffersOnlyIn reports whether Puppet reads a second text of puppet.conf as the first, but for one setting's value.
func (c *Config) DiffersOnlyIn(before, after []byte, name, value string) bool {
	wanted, beforeErr := parse(c.File, before)
	got, afterErr := parse(c.File, after)
	for _, section := range wanted {
		if s := section[name]; s.origin == c.Origin(name) {
			s.value = value
			section[name] = s
		}
	}
	return beforeErr == nil && afterErr == nil && maps.EqualFunc(wanted, got, maps.Equal)
}
