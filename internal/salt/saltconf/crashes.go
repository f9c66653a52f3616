package saltconf

import (
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/salt/python"
)

// The settings that a daemon puts under root_dir as it starts, without a look at their type.
var (
	pathSettings       = []string{"root_dir", "pki_dir", "cachedir", "sock_dir", "pidfile", "extension_modules"}
	masterPathSettings = []string{
		"autosign_file", "autoreject_file", "autosign_grains_dir", "token_dir", "syndic_dir", "sqlite_queue_dir",
	}
	// derivedPathSettings are worked out from cachedir if they are empty.
	derivedPathSettings = []string{"extension_modules", "token_dir", "syndic_dir"}
)

// checkPathSettings finds a path that is no text, as when a template has left it empty.
func (c *Config) checkPathSettings() {
	names := pathSettings
	if c.Role == Master {
		names = slices.Concat(names, masterPathSettings)
	}
	for _, name := range names {
		value, isSet := c.Settings.Lookup(python.NewStr(name))
		if !isSet || value.Kind == python.Str || !value.IsTrue() && slices.Contains(derivedPathSettings, name) {
			continue
		}
		c.reportCrash(name, value, "a path")
	}
}

// checkAppendDomain finds a domain that is no text. Only an empty string stands for none.
func (c *Config) checkAppendDomain() {
	value, isSet := c.Settings.Lookup(python.NewStr("append_domain"))
	if !isSet || value.Kind == python.Str {
		return
	}
	c.reportCrash("append_domain", value, "a domain")
}

// reportCrash is for a setting that is not the text which Salt takes it for.
func (c *Config) reportCrash(name string, value python.Value, wanted string) {
	problem := "is not " + wanted
	if value.Kind == python.None {
		problem = "is empty"
	}
	c.Broken = true
	c.Findings.Add(finding.SaltConfigInvalid, value.Origin.File,
		fmt.Sprintf("%s: %s %s, so %s crashes as it starts", value.Origin, name, problem, c.Service),
		finding.Manual("remove that line, or give it "+wanted))
}
