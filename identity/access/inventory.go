package access

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nodetrust/nodetrust/identity/access/internal/acl"
	"github.com/nodetrust/nodetrust/identity/access/internal/target"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/limit"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/python"
	"github.com/nodetrust/nodetrust/internal/salt/miniondata"
	"github.com/nodetrust/nodetrust/internal/salt/saltconf"
	"github.com/nodetrust/nodetrust/internal/saltversion"
	"github.com/nodetrust/nodetrust/internal/text"
)

// An export is kept in files and read by other releases. A new field needs no new
// version; a change of meaning does.
const (
	inventoryFormat  = "nodetrust-access-export"
	inventoryVersion = 1
)

// Inventory is what a syndic's master knows of its minions. It marshals as JSON that ParseInventory reads.
type Inventory struct {
	document document

	version               saltversion.Version
	cache                 *miniondata.Cache
	nodegroups, blacklist python.Value
}

// header is the part of an export that every version has.
type header struct {
	Format        string `json:"format"`
	FormatVersion int    `json:"version"`
}

type document struct {
	header
	ID      string `json:"id"`
	Created string `json:"created"`
	Release
	OrderMasters    bool               `json:"order_masters"`
	MinionDataCache bool               `json:"minion_data_cache"`
	SplitCache      bool               `json:"split_cache"`
	Nodegroups      json.RawMessage    `json:"nodegroups"`
	Blacklist       json.RawMessage    `json:"blacklisted_modules"`
	Minions         []miniondata.Entry `json:"minions"`
}

// behaviour is how the exported master behaves.
func (i *Inventory) behaviour() behaviour {
	choice := saltversion.Choice{Version: i.version, Source: saltversion.Source(i.document.Source)}
	return behaviourFor(choice, i.document.SplitCache)
}

// MarshalJSON writes the export. It holds the minions' grains, and their pillar if that was asked for.
func (i *Inventory) MarshalJSON() ([]byte, error) { return json.Marshal(i.document) }

// Export returns the inventory of the machine's master. The pillar holds secrets, so it is left out unless asked for.
func Export(m *machine.Machine, options Options, withPillar bool) (*Inventory, finding.List, error) {
	ms, err := open(m, options)
	var inventory *Inventory
	if err == nil {
		inventory, err = ms.export(withPillar)
	}
	return inventory, ms.findings, err
}

func (ms *master) export(withPillar bool) (*Inventory, error) {
	id, err := ms.syndicID()
	if err != nil {
		return nil, err
	}
	matcher, err := ms.matcher()
	if err != nil {
		return nil, err
	}
	need := miniondata.Need{string(miniondata.Grains): nil}
	if withPillar {
		need[string(miniondata.Pillar)] = nil
	}
	entries := make([]miniondata.Entry, len(matcher.Cache.Minions))
	err = ms.readEveryMinion(matcher.Cache, need, func(index int, record *miniondata.Record) {
		entries[index] = miniondata.NewEntry(matcher.Cache.Minions[index].ID, record, withPillar)
	})
	if err != nil {
		return nil, err
	}
	blacklist := python.Value{Kind: python.List, Items: ms.config.Settings.Get(acl.Blacklist).Get("modules").Members()}
	return newInventory("the inventory of "+id, document{
		header: header{inventoryFormat, inventoryVersion}, ID: id,
		Created: ms.m.Now().UTC().Format(time.RFC3339), Release: ms.release(),
		OrderMasters: ms.ordersMasters(), MinionDataCache: !matcher.Cache.IsOff, SplitCache: ms.hasSplitCache,
		Nodegroups: miniondata.EncodeValue(matcher.Nodegroups), Blacklist: miniondata.EncodeValue(blacklist),
		Minions: slices.DeleteFunc(entries, func(entry miniondata.Entry) bool { return entry.ID == "" }),
	})
}

// syndicID is the id under which the master above knows this one, which is the minion's.
func (ms *master) syndicID() (string, error) {
	own := ms.config.Text("id", "")
	syndics, err := saltconf.Active(ms.m, saltconf.Syndic, ms.options.ConfigDir)
	switch {
	case err != nil:
		return "", err
	case len(syndics) == 0:
		ms.findings.Note(finding.AccessAssumed, "syndic_master",
			"syndic_master is not set, so this master is not a syndic yet")
	case syndics[0].IDSource != saltconf.FromHostname:
		return syndics[0].ID, nil
	}
	return cmp.Or(own, ms.m.FQDN(), "syndic"), nil
}

func newInventory(name string, d document) (*Inventory, error) {
	if d.ID == "" || d.Minions == nil {
		return nil, errors.New("it lacks its id or its minions")
	}
	i := &Inventory{document: d}
	var errs [4]error
	i.version, errs[0] = saltversion.Parse(d.Version)
	i.cache, errs[1] = miniondata.FromEntries(name, d.Minions, !d.MinionDataCache)
	i.nodegroups, errs[2] = miniondata.DecodeValue(d.Nodegroups, nil)
	i.blacklist, errs[3] = miniondata.DecodeValue(d.Blacklist, nil)
	i.nodegroups = target.Nodegroups(i.nodegroups)
	return i, cmp.Or(errs[:]...)
}

// ParseInventory reads an export, bare or inside the report that --json prints, in any
// encoding with a byte order mark. Its errors are invalid input, and start with name.
func ParseInventory(name string, data []byte) (*Inventory, error) {
	inventory, err := parseInventory(name, text.Decode(data))
	if err == nil {
		return inventory, nil
	}
	// The decoder's own messages can quote the content, which may be a pillar.
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		err = fmt.Errorf("it is not JSON, or is cut short (at byte %d)", syntax.Offset)
	} else if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = fmt.Errorf("%s has the wrong type", cmp.Or(wrong.Field, "the whole of it"))
	}
	return nil, finding.Invalidf(`%s cannot be used as the output of "nodetrust access export": %w`, name, err)
}

func parseInventory(name string, data []byte) (*Inventory, error) {
	if depthOf(data) > maxInventoryDepth {
		return nil, limit.TooDeep("its values")
	}
	var outer struct {
		header
		Result json.RawMessage `json:"result"`
		Error  *struct {
			Message string `json:"message"`
		} `json:"error"`
	}
	if err := json.Unmarshal(data, &outer); err != nil {
		return nil, err
	}
	if outer.Format == "" && outer.Result != nil {
		if data = outer.Result; json.Unmarshal(data, &outer.header) != nil {
			outer.header = header{}
		}
	}
	switch {
	case outer.Format != inventoryFormat && outer.Error != nil:
		return nil, fmt.Errorf("the command that wrote it failed: %s", outer.Error.Message)
	case outer.Format != inventoryFormat || outer.FormatVersion < 1:
		return nil, fmt.Errorf("it does not have the format %s with a version", inventoryFormat)
	case outer.FormatVersion > inventoryVersion:
		return nil, fmt.Errorf("it is version %d of the format, and this nodetrust reads up to version %d; "+
			"use the newer nodetrust here too", outer.FormatVersion, inventoryVersion)
	}
	d := document{MinionDataCache: true}
	if err := json.Unmarshal(data, &d); err != nil {
		return nil, err
	}
	return newInventory(name, d)
}

// maxInventoryDepth leaves room for the report and the inventory around a minion's values.
const maxInventoryDepth = limit.Nesting + 4

// depthOf is how deeply JSON nests.
func depthOf(data []byte) (deepest int) {
	depth, inString := 0, false
	for i := 0; i < len(data); i++ {
		switch b := data[i]; {
		case inString && b == '\\':
			i++
		case b == '"':
			inString = !inString
		case inString:
		case b == '[' || b == '{':
			depth++
			deepest = max(deepest, depth)
		case b == ']' || b == '}':
			depth--
		}
	}
	return deepest
}
