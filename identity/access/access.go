// Package access explains a Salt master's targeting and access decisions, through syndics.
//
// It works offline, from the master's settings, accepted keys and minion data cache, and
// changes nothing. Its answers are the master's own for a given Salt version, oddities
// included. What cannot be known offline is reported as unknown and never guessed. Grain
// and pillar values appear nowhere but in an Inventory.
package access

import (
	"errors"
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/identity/access/internal/acl"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt/miniondata"
	"github.com/nodetrust/nodetrust/internal/salt/python"
	"github.com/nodetrust/nodetrust/internal/salt/saltconf"
	"github.com/nodetrust/nodetrust/internal/salt/saltversion"
)

// Options choose the master. The zero value is the machine's own, at its installed version.
type Options struct {
	// ConfigDir stands for the master's -c.
	ConfigDir string
	// SaltVersion is the version whose behaviour is wanted.
	SaltVersion string
}

// Release says which Salt version an answer is for, and why that one.
type Release struct {
	Version string `json:"salt_version"`
	// Source is "given", "installed" or "newest known".
	Source string `json:"salt_version_source"`
}

// Describe is the version with the reason for it: "Salt 3006.8 (installed)".
func (r Release) Describe() string { return fmt.Sprintf("Salt %s (%s)", r.Version, r.Source) }

// ErrNoMaster is in the chain of the error for a machine that has no Salt master.
var ErrNoMaster = finding.NotApplicable("there is no Salt master")

// master is one question to one master, and the findings that come up on the way.
type master struct {
	m       *machine.Machine
	options Options
	config  *saltconf.Config
	version saltversion.Choice
	behaviour
	// hasSplitCache says that the disk has minion data in the layout of 3008.
	hasSplitCache bool
	// hasOnlyOldCache says that a finding has already explained why no minion has data.
	hasOnlyOldCache bool
	settings        acl.Settings
	findings        finding.List
}

// open loads the master's settings. It returns a master even with an error, for its findings.
func open(m *machine.Machine, options Options) (*master, error) {
	ms := &master{m: m, options: options}
	var err error
	if ms.version, err = saltversion.Choose(m, options.SaltVersion); err != nil {
		return ms, err
	}
	configs, err := saltconf.Active(m, saltconf.Master, options.ConfigDir)
	switch {
	case err != nil:
		return ms, err
	case options.ConfigDir != "" && (len(configs) == 0 || len(configs[0].Files) == 0):
		return ms, fmt.Errorf("%w configured in %s", ErrNoMaster, options.ConfigDir)
	case len(configs) == 0:
		return ms, fmt.Errorf("%w on this machine: neither its configuration nor its keys were found. "+
			"Run this on the master, or give --config-dir", ErrNoMaster)
	}
	ms.config = configs[0]
	ms.hasSplitCache = miniondata.Split.IsUsed(m, ms.config.CacheDir)
	ms.behaviour = behaviourFor(ms.version, ms.hasSplitCache)
	ms.settings = acl.Settings{
		All: ms.config.Settings, MasterUser: ms.config.User, Regexes: &python.Regexes{}, Shell: m.Shell(),
	}
	ms.findings = slices.Clone(ms.config.Findings) // Other checks share the config.
	if ms.config.Broken {
		return ms, errors.New("the master cannot start with its current configuration, so there is no answer to give")
	}
	if path, isSkipped := ms.config.Unloaded(); isSkipped {
		ms.findings.Add(finding.AccessAssumed, path,
			"this answer leaves out "+path+", which cannot be loaded. A master that was started before that file was "+
				"damaged may answer differently", nil)
	}
	return ms, nil
}

func (ms *master) release() Release {
	if ms.version.Source == "" || ms.version.Version == (saltversion.Version{}) {
		return Release{}
	}
	return Release{Version: ms.version.String(), Source: string(ms.version.Source)}
}

func (ms *master) ordersMasters() bool { return ms.config.Flag("order_masters", false) }
