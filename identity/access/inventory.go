package access

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/nodetrust/nodetrust/identity/access/internal/acl"
	"github.com/nodetrust/nodetrust/identity/access/internal/target"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt/miniondata"
	"github.com/nodetrust/nodetrust/internal/salt/python"
	"github.com/nodetrust/nodetrust/internal/salt/saltconf"
	"github.com/nodetrust/nodetrust/internal/salt/saltversion"
)

// An export is kept in files and read by other releases. A new field needs no new
// version; a change of meaning does.
const (
	inventoryFormat  = "nodetrust-access-export"
	inventoryVersion = 1
)

// Inventory is what a syndic's master knows of its minions. It marshals as JSON that ReadInventory reads.
type Inventory struct {
	document document
	minions  *miniondata.Store

	version               saltversion.Version
	cache                 *miniondata.Cache
	nodegroups, blacklist python.Value
}

// header is the part of an export that every version has.
type header struct {
	Format        string `json:"format"`
	FormatVersion int    `json:"version"`
}

// document is an export but for its last member, the minions.
type document struct {
	header
	ID      string `json:"id"`
	Created string `json:"created"`
	Release
	OrderMasters    bool            `json:"order_masters"`
	MinionDataCache bool            `json:"minion_data_cache"`
	SplitCache      bool            `json:"split_cache"`
	Nodegroups      json.RawMessage `json:"nodegroups"`
	Blacklist       json.RawMessage `json:"blacklisted_modules"`
}

// behaviour is how the exported master behaves.
func (i *Inventory) behaviour() behaviour {
	choice := saltversion.Choice{Version: i.version, Source: saltversion.Source(i.document.Source)}
	return behaviourFor(choice, i.document.SplitCache)
}

// MarshalJSON writes the export. It holds the minions' grains, and their pillar if that was asked for.
func (i *Inventory) MarshalJSON() ([]byte, error) {
	var data bytes.Buffer
	err := i.WriteJSON(&data)
	return data.Bytes(), err
}

// WriteJSON is MarshalJSON for an export that is too large to be held whole. No write ends within a character.
func (i *Inventory) WriteJSON(w io.Writer) error {
	data, err := json.Marshal(i.document)
	if err != nil {
		return err
	}
	if _, err := fmt.Fprintf(w, `%s,"minions":[`, bytes.TrimSuffix(data, []byte("}"))); err != nil {
		return err
	}
	for index, entry := range i.minions.All() {
		if data, err = json.Marshal(entry); err != nil {
			return err
		}
		if index > 0 {
			data = append([]byte(","), data...)
		}
		if _, err := w.Write(data); err != nil {
			return err
		}
	}
	_, err = io.WriteString(w, "]}")
	return err
}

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
	minions := &miniondata.Store{}
	err = ms.readEveryMinion(matcher.Cache, need, func(index int, record *miniondata.Record) error {
		return minions.Add(miniondata.NewEntry(matcher.Cache.Minions[index].ID, record, withPillar))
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
	}, minions)
}

// syndicID is the id under which the master above knows this one, which is the minion's.
func (ms *master) syndicID() (string, error) {
	own := ms.config.Text("id", "")
	syndics, err := saltconf.Active(ms.m, saltconf.Syndic, ms.options.ConfigDir)
	switch {
	case err != nil:
		return "", err
	case len(syndics) == 0:
		ms.findings.Add(finding.AccessAssumed, "syndic_master",
			"syndic_master is not set, so this master is not a syndic yet", nil)
	case syndics[0].IDSource != saltconf.FromHostname:
		return syndics[0].ID, nil
	}
	return cmp.Or(own, ms.m.FQDN(), "syndic"), nil
}

func newInventory(name string, d document, minions *miniondata.Store) (*Inventory, error) {
	if d.ID == "" || minions == nil {
		return nil, errors.New("its id or its list of minions is missing")
	}
	i := &Inventory{document: d, minions: minions}
	var errs [4]error
	i.version, errs[0] = saltversion.Parse(d.Version)
	i.cache, errs[1] = minions.Cache(name, !d.MinionDataCache)
	i.nodegroups, errs[2] = miniondata.DecodeValue(d.Nodegroups, nil)
	i.blacklist, errs[3] = miniondata.DecodeValue(d.Blacklist, nil)
	i.nodegroups = target.Nodegroups(i.nodegroups)
	return i, cmp.Or(errs[:]...)
}
