package salt

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/salt/wire"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// algorithmSetting is a setting with two values: the default, which uses SHA-1, and one that FIPS allows.
type algorithmSetting struct{ name, sha1, approved string }

var (
	minionAlgorithms = []algorithmSetting{
		{"signing_algorithm", string(wire.DefaultSigning), string(wire.FIPSSigning)},
		{"encryption_algorithm", string(wire.DefaultEncryption), string(wire.FIPSEncryption)},
	}
	masterAlgorithms = []algorithmSetting{
		{"publish_signing_algorithm", string(wire.DefaultSigning), string(wire.FIPSSigning)},
	}
)

// checkAlgorithms finds an algorithm that Salt does not have, or that a machine in FIPS mode refuses.
func (a *auditor) checkAlgorithms() {
	config, settings := a.daemon.config, minionAlgorithms
	if a.daemon.Role == keydir.Master {
		settings = masterAlgorithms
	}
	if a.daemon.isNamed || !signInBehaviourOf(a.ownVersion.Version).hasAlgorithms {
		return
	}
	var usingSHA1, lines []string
	for _, s := range settings {
		switch value := config.Text(s.name, s.sha1); {
		case value == s.sha1:
			usingSHA1, lines = append(usingSHA1, s.name), append(lines, s.name+": "+s.approved)
		case value != s.approved:
			origin := config.Settings.Get(s.name).Origin
			a.Findings.Add(finding.SaltConfigInvalid, origin.File,
				fmt.Sprintf("%s sets %s to %+q. Salt has no such algorithm, so %s does not start",
					origin, s.name, value, config.Service),
				finding.Manual(fmt.Sprintf("set it to %s or %s, written exactly like that", s.sha1, s.approved)))
		}
	}
	sign, isFIPS := a.signOfFIPS()
	if !isFIPS || len(usingSHA1) == 0 {
		return
	}
	message := fmt.Sprintf("%s, and %s uses SHA-1 for its %s. If Salt's OpenSSL enforces FIPS, SHA-1 fails with "+
		"\"Unsupported algorithm\"", sign, config.Service, text.Join(usingSHA1))
	remedy := finding.Manual("set " + text.Join(lines))
	if a.daemon.Role != keydir.Master {
		remedy = remedy.WithCaveat("The master must run Salt 3006.9 or a later 3006 release, or Salt 3007.2 or later.")
	}
	a.Findings.Add(finding.SaltAlgorithmFIPS, a.daemon.Path, message, remedy)
}

// signOfFIPS says why the machine is taken to be set up for FIPS. Only Salt's own OpenSSL knows for certain.
func (a *auditor) signOfFIPS() (sign string, isFIPS bool) {
	if setting := a.daemon.config.Settings.Get("fips_mode"); setting.IsTrue() {
		return setting.Origin.String() + " sets fips_mode", true
	}
	// A kernel without FIPS has no such file, and neither has a mounted disk, which has only the policy.
	enabled, _ := a.m.ReadFile("/proc/sys/crypto/fips_enabled", limit.Settings)
	if string(bytes.TrimSpace(enabled)) == "1" {
		return "the kernel runs in FIPS mode", true
	}
	policy, _ := a.m.ReadFile("/etc/crypto-policies/config", limit.Settings)
	isFIPSPolicy := func(line string) bool { return strings.HasPrefix(strings.TrimSpace(line), "FIPS") }
	return "the crypto policy is FIPS", a.m.IsMounted() && slices.ContainsFunc(text.Lines(policy), isFIPSPolicy)
}
