package puppet

import (
	"cmp"
	"fmt"
	"math/big"
	"slices"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// Prune moves the expired certificates of a CA's agents to backups, and drops from its CRL the serial numbers that
// are proven to have expired. It returns every host whose certificate has expired, with its fate.
func Prune(m *machine.Machine, scope keydir.Scope, mode keydir.Mode) ([]keydir.Suspect, keydir.Repair, error) {
	d, err := directoryToRepair(m, scope, keydir.CA)
	if err != nil {
		return nil, keydir.Repair{}, err
	}
	// A later attempt no longer finds what an earlier one has moved.
	p := pruner{ends: serialEnds{}, isListed: map[string]bool{}}
	repair, err := d.renewWith(m, Renewal{}, mode, p.plan)
	if err != nil {
		return nil, repair, err
	}
	return p.suspects, repair, nil
}

// pruner plans what Prune does.
type pruner struct {
	suspects []keydir.Suspect
	isListed map[string]bool
	ends     serialEnds
}

// serialEnds has the latest end that is known for each serial number of the CA that signs.
type serialEnds map[string]time.Time

// unknownEnd is for a serial number whose certificate may be valid for any length of time.
var unknownEnd = time.Date(9999, time.December, 31, 0, 0, 0, 0, time.UTC)

func (e serialEnds) note(serial *big.Int, end time.Time) {
	if end.After(e[serial.String()]) {
		e[serial.String()] = end
	}
}

func (p *pruner) plan(r *renewer) error {
	own := r.readOwnChain(r.Machine)
	if err := cmp.Or(requireLoaded(own.crls, finding.PuppetCRLMissing), refuseDoubtfulClock(own, r.now)); err != nil {
		return err
	}
	local, err := r.readLocalHost(r.Machine)
	if err != nil {
		return err
	}
	inventory, err := r.Machine.ReadFile(r.config.Get("cert_inventory"), limit.Document)
	if err != nil && !machine.IsAbsent(err) {
		return err
	}
	for serial, end := range inventoryEnds(inventory) {
		p.ends.note(serial, end)
	}
	// The certificates go first. One that stayed behind without its revocation could be renewed.
	if err := r.Batch(func() error { return p.moveExpired(r, local) }); err != nil {
		return err
	}
	r.hasExpired = func(serial *big.Int) bool {
		end, isKnown := p.ends[serial.String()]
		return isKnown && r.now.After(end)
	}
	copies, err := r.serverCopies(r.Machine)
	if err != nil {
		return err
	}
	return r.planCRLsAndLeftovers(copies.crls)
}

// refuseDoubtfulClock keeps a clock that is years ahead from letting revoked hosts back in.
func refuseDoubtfulClock(own chain, now time.Time) error {
	signer := own.cas.items[0]
	hasEnded := func(list crl) bool { return !list.period().End.IsZero() && now.After(list.period().End) }
	if !now.After(signer.NotAfter) && !slices.ContainsFunc(own.crlsOf[signer], hasEnded) {
		return nil
	}
	return finding.Refuse(finding.Refused, own.cas.path, "nothing was pruned, because the CA's own certificate or "+
		"CRL has expired by this machine's clock, which says "+text.Timestamp(now),
		finding.NeedsDecision.Remedy(finding.Do("if the clock is wrong, correct it"),
			finding.Do("if it is right, see how to renew them").By(nodetrustElsewhere("doctor"))))
}

func (p *pruner) moveExpired(r *renewer, local localHost) error {
	for _, h := range local.holders {
		for _, c := range h.certs.items[:min(len(h.certs.items), 1)] {
			p.ends.note(c.SerialNumber, unknownEnd) // It stays, so its revocation must.
		}
	}
	var failure error
	err := eachPEM(r.Machine, r.config.Get("signeddir"), func(name, path string) {
		signed := readBundle(r.Machine, path, parseCertificates)
		// What cannot be read may be a valid certificate with a serial number on the CRL.
		if failure = cmp.Or(failure, signed.unread); failure != nil || len(signed.items) == 0 {
			return
		}
		c := signed.items[0]
		_, isLocal := local.certificateOf(name)
		suspect := keydir.Suspect{
			Tool: finding.Puppet, ID: name, Fate: keydir.Pruned, Expired: c.NotAfter, Source: path,
		}
		switch {
		case !r.now.After(c.NotAfter):
			p.ends.note(c.SerialNumber, c.NotAfter)
			return
		case isLocal || name == local.serverName:
			suspect.Fate = keydir.OwnHost
			p.ends.note(c.SerialNumber, unknownEnd)
		default:
			if r.cas.items[0].signed(c) { // Another CA's says nothing of this one's serial numbers.
				p.ends.note(c.SerialNumber, c.NotAfter)
			}
			failure = r.MoveToBackup(path, r.Path, name+".pem", "expired on "+text.Timestamp(c.NotAfter))
		}
		if !p.isListed[name] {
			p.suspects, p.isListed[name] = append(p.suspects, suspect), true
		}
	})
	return cmp.Or(err, failure)
}

// isSpent reports whether a prune may drop a serial number from a CA's list.
// The inventory and signed/ are those of the CA that signs, and prove nothing of another's.
func (r *renewer) isSpent(ca certificate, serial *big.Int) bool {
	return r.hasExpired != nil && ca.hasKeyOf(r.cas.items[0]) && r.hasExpired(serial)
}

func (r *renewer) noteDropped(list crl, count int) {
	r.Findings.Add(finding.KeyNote, list.path, fmt.Sprintf("the CRL of %s loses the entries for %s. Every other "+
		"revocation stays", list.issuer(), text.Count(count, "expired certificate")), nil)
}

// noteNotPruned is for a list whose key is kept offline.
func (r *renewer) noteNotPruned(list crl, ca certificate, count int) {
	path := r.keyPathOf(r.Machine, ca, r.cas.items)
	r.Findings.AddAs(finding.Warning, finding.PuppetKeyMissing, path,
		fmt.Sprintf("the CRL of %s keeps the entries for %s, which does no harm. Dropping them needs the private "+
			"key of that CA, which is not in %s", list.issuer(), text.Count(count, "expired certificate"), path),
		bringKey(path))
}
