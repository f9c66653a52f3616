package puppetconf

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
)

// valueKinds holds the settings that have a type and that every run of the agent reads, as a trace of one shows.
var valueKinds = []struct {
	pattern, inWords, names string
	// since is the first major version that has the settings, if that is later than 6.
	since int
}{
	{pattern: `(?i)true|false`, inWords: "true or false", names: "always_retry_plugins default_schedules " +
		"disable_i18n evaltrace genconfig genmanifest graph http_debug ignore_plugin_errors " +
		"manage_internal_file_permissions mkusers noop profile report resubmit_facts rich_data splay " +
		"strict_environment_mode summarize trace use_cached_catalog use_srv_records"},
	{pattern: `\d+[ydhms]?`, inWords: "a time such as 30m or 1800", names: "crl_refresh_interval filetimeout " +
		"http_connect_timeout http_keepalive_timeout http_read_timeout runinterval runtimeout waitforlock"},
	{pattern: `\d+[ydhms]?`, inWords: "a time such as 30d", since: 8,
		names: "ca_refresh_interval hostcert_renewal_interval"},
	{pattern: `\d+[ydhms]?|unlimited`, inWords: "a time such as 30m, or unlimited",
		names: "environment_timeout maxwaitforcert maxwaitforlock statettl"},
	{pattern: `(?i:true|false)|chain|leaf`, inWords: "chain, leaf or false", names: "certificate_revocation"},
	{pattern: `debug|info|notice|warning|err|alert|emerg|crit`, inWords: "a level such as notice", names: "log_level"},
	{pattern: `off|warning|error`, inWords: "off, warning or error", names: "strict"},
	{pattern: `sha(224|256|384|512)|md5`, inWords: "a digest such as sha256", names: "digest_algorithm"},
	{pattern: `.*\d.*|high|normal|low|idle`, inWords: "a number, high, normal, low or idle", names: "priority"},
	{pattern: `\w+`, inWords: "a name of letters, digits and underscores", names: "environment"},
}

// CheckValues reports the values at which the agent stops, as a rule before it can leave a report.
func (c *Config) CheckValues() (findings finding.List) {
	for _, kind := range valueKinds {
		for name := range strings.FieldsSeq(kind.names) {
			if !c.IsSetInFile(name) {
				continue
			}
			major, _ := c.MajorVersion() // An unknown one is not known to have the setting.
			if major >= kind.since && !regexp.MustCompile(`^(?:`+kind.pattern+`)$`).MatchString(c.Get(name)) {
				findings.Add(finding.PuppetConfigInvalid, c.File,
					fmt.Sprintf("%s: %s must be %s, so the agent stops", c.Origin(name), name, kind.inWords),
					finding.Manual("correct the setting "+name))
			}
		}
	}
	return findings
}
