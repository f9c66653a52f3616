package saltconf

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/salt/python"
	"github.com/nodetrust/nodetrust/internal/text"
)

// identitySettings say who a daemon is and whom it trusts. Other values, such as grains, may be any text.
var identitySettings = []string{"id", "user", "master", "master_finger", "syndic_master", "syndic_finger"}

// checkNoBreakSpaces finds what text from a web page leaves. YAML takes such a space for a letter, so Salt starts.
func (c *Config) checkNoBreakSpaces() {
	hasOne := func(v python.Value) bool { return strings.Contains(v.Text, text.NoBreakSpace) }
	for i, name := range c.Settings.Keys {
		value := c.Settings.Items[i]
		matters := slices.Contains(identitySettings, name.Text) || slices.Contains(pathSettings, name.Text)
		var problem string
		switch {
		case value.Origin == nil:
			continue
		case hasOne(name):
			problem = fmt.Sprintf("the name %+q contains a no-break space, so Salt ignores that setting", name.Text)
		case matters && slices.ContainsFunc(value.Members(), hasOne):
			problem = name.Text + " contains a no-break space, which Salt takes as part of the value"
		default:
			continue
		}
		c.Findings.AddAs(finding.Warning, finding.SaltConfigInvalid, value.Origin.File,
			fmt.Sprintf("%s: %s. Text that is pasted from a web page often has them", value.Origin, problem),
			finding.Manual("type that line again with ordinary spaces").WithCaveat(
				"If that changes the id or the key directory, make sure that the master accepts the new one."))
	}
}
