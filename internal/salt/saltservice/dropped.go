package saltservice

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine/service"
	"github.com/nodetrust/nodetrust/internal/salt/miniondata"
	"github.com/nodetrust/nodetrust/internal/text"
)

// droppedResult is how a master names a minion whose result has no signature, or a wrong one.
var droppedResult = regexp.MustCompile(`^(?:_return: Master is requiring minions to sign .* payload from (.+)\.|` +
	`drop_messages_signature_fail is enabled, dropping message from (.+))$`)

func (d *Daemon) demandsSignatures() bool {
	return d.Flag("require_minion_sign_messages", false) || d.Flag("drop_messages_signature_fail", false)
}

// droppedResults returns the record of each accepted minion whose last result a master has thrown away,
// and whether it has kept any result since the first of them.
func (d *Daemon) droppedResults() (dropped map[string]record, hasKeptAny bool) {
	dropped = map[string]record{}
	var first time.Time
	for _, r := range slices.Backward(d.log.records) {
		match := droppedResult.FindStringSubmatch(r.lines[0])
		if match == nil || !d.demandsSignatures() && r.time.Before(d.Run.Since) {
			continue
		}
		id := match[1] + match[2]
		_, isKnown := dropped[id]
		if !isKnown && d.m.Base(id) == id && d.m.MayExist(d.m.Join(d.KeyStore, "minions", id)) {
			dropped[id], first = r, r.time
		}
	}
	if len(dropped) == 0 {
		return nil, false
	}
	for id, at := range miniondata.Returns(d.m, d.CacheDir, first) {
		hasKeptAny = hasKeptAny || at.After(first)
		if at.After(dropped[id].time) {
			delete(dropped, id)
		}
	}
	return dropped, hasKeptAny
}

// checkDroppedResults is for a running master. Its minions are told nothing, so only its own log shows this.
func (d *Daemon) checkDroppedResults(proof *finding.Service, findings *finding.List) {
	dropped, hasKeptAny := d.droppedResults()
	for _, id := range slices.Sorted(maps.Keys(dropped)) {
		remedy := finding.NeedsPerson.Remedy(
			finding.Do("to keep the signatures, set minion_sign_messages: True, and restart salt-minion").On(id),
			finding.Do("either give this master the minion's signing_algorithm (PKCS1v15-SHA1 by default), or turn "+
				"those two settings off. Then restart it").By(d.RestartCommand(d.m)))
		if !d.demandsSignatures() {
			remedy = finding.NeedsPerson.Remedy(finding.Do("restart the master, whose settings no longer ask for that").
				By(d.RestartCommand(d.m)))
		}
		r := dropped[id]
		findings.Add(finding.SaltResultsDropped, id,
			fmt.Sprintf("the master throws away the results of %s, because they are not signed as "+
				"require_minion_sign_messages or drop_messages_signature_fail demands. It last did so at %s", id,
				text.Timestamp(r.time)), remedy)
		proof.Set(finding.WorkingLink, finding.Broken,
			service.Failure{File: d.log.source, Line: r.lines[0], Time: r.time}.Describe())
		proof.WorksUntilRestart = proof.WorksUntilRestart && hasKeptAny
	}
}
