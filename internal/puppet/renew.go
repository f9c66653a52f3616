package puppet

import (
	"cmp"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"time"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/text/glob"
	"github.com/nodetrust/nodetrust/internal/text/pemfile"
	"github.com/nodetrust/nodetrust/keys"
)

// Renewal says what a CA is to sign again.
type Renewal struct {
	// CRLs and Certificates are the CA's own.
	CRLs, Certificates bool
	// ValidFor is how long they are to last from now. Zero means as long as Puppet Server would make them.
	// No end is ever brought forward.
	ValidFor time.Duration
}

// HostRenewal says which of the certificates that a CA has issued it is to sign again.
type HostRenewal struct {
	// Server is the certificate of the Puppet Server on this machine, and Certnames are those of any hosts.
	Server    bool
	Certnames []string
	// ExpiringWithin adds those that end within this time, and have neither ended nor been revoked.
	ExpiringWithin time.Duration
	// AltNames, as in dns_alt_names, replace the alternative names of the one certificate that is named.
	AltNames []string
	// ValidFor is as in a Renewal.
	ValidFor time.Duration
}

const (
	day = 24 * time.Hour
	// The lifetimes that Puppet Server gives a CRL when it revokes, and a CA when it sets one up.
	crlLifetime, caLifetime = 5 * 365 * day, 15 * 365 * day
	// backdating lets an agent whose clock is a little behind use what was just signed.
	backdating = time.Hour
	// dueWithin is how near an end must be for a renewal that leaves it out to have failed.
	dueWithin = 30 * day
)

// Renew signs a CA's CRLs or certificates again, with the same keys and contents, and brings the server's
// copies into step. What was renewed in the same way within the last day is left as it is.
func Renew(m *machine.Machine, scope keydir.Scope, renewal Renewal, mode keydir.Mode) (keydir.Repair, error) {
	d, err := directoryToRepair(m, scope, keydir.CA)
	if err != nil {
		return keydir.Repair{}, err
	}
	return d.renew(m, renewal, mode)
}

// renewer plans one renewal. With a zero Renewal it only brings the copies into step.
type renewer struct {
	editor
	Renewal
	now time.Time
	cas bundle[certificate]
	// witnessed are further lists whose revocations must not be lost.
	witnessed []crl
	// outlasting describes what already ends later than was asked, and isMet means that something else does not.
	outlasting []string
	isMet      bool
	// hasExpired is nil but for a prune. It reports whether every certificate with a serial number has ended.
	hasExpired func(serial *big.Int) bool
}

func (d directory) renew(m *machine.Machine, renewal Renewal, mode keydir.Mode) (keydir.Repair, error) {
	repair, err := d.renewWith(m, renewal, mode, (*renewer).plan)
	repair.Fingerprint = fingerprint(readCertificateFile(m, d.config.Get("cacert")))
	return repair, err
}

// renewWith starts afresh each time that the running server gets in first, as with a revocation.
func (d directory) renewWith(
	m *machine.Machine, renewal Renewal, mode keydir.Mode, build func(*renewer) error,
) (keydir.Repair, error) {
	const mostAttempts, pause, settling = 30, 20 * time.Millisecond, 2 * time.Second
	var changes []plan.Change
	var displaced []crl
	var remarks finding.List
	isSettled := true
	for attempt := 1; ; attempt++ {
		repair, err := d.edit(m, mode, func(e editor) error {
			r := &renewer{editor: e, Renewal: renewal, now: m.Now(), witnessed: slices.Clone(displaced)}
			r.cas = readBundle(m, d.config.Get("cacert"), parseCertificates)
			if err := requireLoaded(r.cas, finding.PuppetCertMissing); err != nil {
				return err
			}
			if err := build(r); err != nil {
				return err
			}
			return r.refuseToShorten()
		})
		if changes = append(changes, repair.Changes...); len(repair.Changes) > 0 || remarks == nil {
			remarks = append(remarks, repair.Findings...)
		}
		overtaken, isOvertaken := errors.AsType[*machine.OvertakenError](err)
		switch {
		case isOvertaken && attempt < mostAttempts:
			for _, data := range overtaken.Displaced {
				displaced, isSettled = append(displaced, parseCRLs(overtaken.Path, data).items...), false
			}
			time.Sleep(pause * time.Duration(attempt))
		case err == nil && !isSettled:
			// The server may be building its next list on the one that stood there for a moment, so look once more.
			time.Sleep(settling)
			isSettled = true
		default:
			repair.Changes, repair.Findings = changes, remarks.Sorted()
			return repair, err
		}
	}
}

func (r *renewer) plan() error {
	if r.Certificates {
		if err := r.renewCertificates(); err != nil {
			return err
		}
	}
	copies, err := r.serverCopies(r.Machine)
	if err != nil {
		return err
	}
	for _, path := range copies.bundles {
		if err := r.updateBundle(path, r.cas.items); err != nil {
			return err
		}
	}
	if r.Certificates && !r.CRLs {
		return nil
	}
	return r.planCRLsAndLeftovers(copies.crls)
}

func (r *renewer) planCRLsAndLeftovers(copyPaths []string) error {
	// A run that was killed may have been holding a revocation that the server had just made.
	var leftovers []string
	for _, path := range append([]string{r.config.Get("cacrl"), r.infraCRLPath(r.Machine)}, copyPaths...) {
		found, err := r.Machine.Leftovers(path)
		if err != nil {
			return err
		}
		leftovers = append(leftovers, found...)
	}
	for _, path := range leftovers {
		r.witnessed = append(r.witnessed, readBundle(r.Machine, path, parseCRLs).items...)
	}
	err := r.planCRLs(copyPaths)
	for _, path := range leftovers {
		err = cmp.Or(err, r.Remove(path, "left by a run that was killed"))
	}
	return err
}

func (r *renewer) planCRLs(copyPaths []string) error {
	var copies []bundle[crl]
	for _, path := range copyPaths {
		if copied := readBundle(r.Machine, path, parseCRLs); copied.unread != nil {
			return copied.unread
		} else if isCopyFrom(r.cas, copied) {
			copies, r.witnessed = append(copies, copied), append(r.witnessed, copied.items...)
		}
	}
	current, err := r.renewCRLFile(r.config.Get("cacrl"), r.witnessed)
	if err != nil {
		return err
	}
	for _, copied := range copies {
		if err := r.replaceSharedWithServer(copied.file, current, "a copy of the CA's CRLs"); err != nil {
			return err
		}
	}
	if uses, err := r.usesInfraCRL(r.Machine); err != nil || !uses || !r.CRLs {
		return err
	}
	_, err = r.renewCRLFile(r.infraCRLPath(r.Machine), nil)
	return err
}

func requireLoaded[T any](b bundle[T], id finding.ID) error {
	switch {
	case b.isAbsent:
		return finding.Refuse(id, b.path, "the file "+b.path+" is missing, so there is nothing to sign again",
			restoreCA)
	case b.damage != nil:
		return finding.Refuse(id, b.path, fmt.Sprintf("the file %s cannot be loaded: %v", b.path, b.damage), restoreCA)
	}
	return b.unread
}

// endFor returns the end that something is to get, which is never before the one that it has, and whether that one
// is as good. A CRL that has no end keeps none.
func (r *renewer) endFor(what string, old time.Time, lifetime time.Duration) (end time.Time, isAsGood bool) {
	lifetime = cmp.Or(r.ValidFor, lifetime)
	end, margin := r.now.Add(lifetime), min(day, lifetime/10)
	switch {
	case old.IsZero():
		return old, true
	case r.ValidFor > 0 && old.Sub(end) >= margin:
		r.outlasting = append(r.outlasting, what+" is valid until "+text.Timestamp(old))
	default:
		r.isMet = true
	}
	if old.After(end) {
		return old, true
	}
	return end, end.Sub(old) < margin
}

// refuseToShorten is for a lifetime that would extend nothing, which as a rule was given in the wrong unit.
func (r *renewer) refuseToShorten() error {
	if len(r.outlasting) == 0 || r.isMet {
		return nil
	}
	r.Findings = nil
	return finding.Refuse(finding.Refused, r.Path,
		fmt.Sprintf("a renewal never shortens anything, so nothing was changed. --valid-for would end on %s, but %s",
			text.Timestamp(r.now.Add(r.ValidFor)), r.outlasting[0]),
		finding.Manual("give --valid-for a longer time in days, such as 7300d, or leave it out. The unit m is minutes"))
}

// datesFor returns the dates that a certificate is to get, and whether those that it has are as good.
func (r *renewer) datesFor(c certificate, lifetime time.Duration) (dates period, isAsGood bool) {
	dates = c.period()
	dates.End, isAsGood = r.endFor("the certificate "+c.name(), c.NotAfter, lifetime)
	if dates.Start.After(r.now) {
		dates.Start, isAsGood = r.now.Add(-backdating), false
	}
	return dates, isAsGood
}

func (r *renewer) noteStillValid(c certificate) {
	r.Findings.Add(finding.KeyNote, c.path,
		fmt.Sprintf("the certificate %s is already valid until %s", c.name(), text.Timestamp(c.NotAfter)), nil)
}

func (r *renewer) noteNewEnd(old, renewed certificate) {
	if old.NotAfter.Equal(renewed.NotAfter) {
		return
	}
	r.Findings.Add(finding.KeyNote, old.path, fmt.Sprintf("the end of the certificate %s moves from %s to %s",
		old.name(), text.Timestamp(old.NotAfter), text.Timestamp(renewed.NotAfter)), nil)
}

func (r *renewer) renewCertificates() error {
	own := newChain(r.cas, bundle[crl]{})
	renewed := slices.Clone(r.cas.items)
	var lacking finding.List
	for i, ca := range r.cas.items {
		dates, isAsGood := r.datesFor(ca, caLifetime)
		if isAsGood {
			r.noteStillValid(ca)
			continue
		}
		issuer, found := own.issuerOf(ca)
		if !found {
			return finding.Refuse(finding.PuppetCertUntrusted, ca.path,
				fmt.Sprintf("the certificate %s %s", ca.name(), own.whyUntrusted(ca.Issuer.String())), restoreCA)
		}
		key, err := r.signingKey(r.Machine, issuer)
		if errors.Is(err, errKeyElsewhere) {
			lacking = append(lacking, r.lackOfKey("the certificate "+ca.name(), issuer))
			continue
		} else if err != nil {
			return err
		}
		if renewed[i], err = ca.signedAgain(key.Signer(), dates, nil); err != nil {
			return err
		}
		r.noteNewEnd(ca, renewed[i])
	}
	r.Findings = append(r.Findings, lacking...)
	if slices.Equal(renewed, r.cas.items) {
		return nil
	}
	r.cas.items = renewed
	r.Findings.Add(finding.KeyNote, r.cas.path,
		"the CA has a new fingerprint and the same key. Each agent keeps its old copy of the bundle until it fetches "+
			"the new one, and needs no fingerprint to do so",
		finding.NeedsPerson.Remedy(finding.Do("on each agent whose copy will soon expire, fetch the new bundle").
			By(nodetrustElsewhere("repair").Switch("live", true))))
	data := encodeCertificates(renewed)
	r.Findings.AddAs(finding.Info, finding.PuppetCAFingerprint, r.cas.path,
		"wherever new agents are given the setting ca_fingerprint, change it to "+caFingerprintOf(data), nil)
	return r.replace(r.cas.file, data, "the same certificates with new dates")
}

// renewCRLFile signs the lists of one file again if that is asked for, and returns what the file is to hold.
func (r *renewer) renewCRLFile(path string, witnessed []crl) ([]byte, error) {
	lists := readBundle(r.Machine, path, parseCRLs)
	if err := requireLoaded(lists, finding.PuppetCRLMissing); err != nil {
		return nil, err
	}
	var content []byte
	isChanged := false
	for _, list := range lists.items {
		der, err := r.renewCRL(list, witnessed)
		if err != nil {
			return nil, err
		}
		isChanged = isChanged || !slices.Equal(der, list.der)
		content = append(content, pemfile.Encode(pemfile.CRL, der)...)
	}
	if !isChanged {
		return lists.file.Data, nil
	}
	detail := "the same revocations with new dates"
	if r.hasExpired != nil {
		detail = "without the revocations of expired certificates"
	}
	return content, r.replaceSharedWithServer(lists.file, content, detail)
}

func (r *renewer) renewCRL(list crl, witnessed []crl) ([]byte, error) {
	ca, isSigned := list.signerAmong(r.cas.items)
	if !isSigned {
		// Signing it again would vouch for entries that anyone may have written.
		if r.CRLs {
			r.Findings.Add(finding.PuppetCRLUntrusted, list.path,
				fmt.Sprintf("the CRL of %s is not signed by a CA in %s, so it was left as it is", list.issuer(),
					r.cas.path), restoreCA)
		}
		return list.der, nil
	}
	versions := slices.DeleteFunc(slices.Clone(witnessed), func(other crl) bool { return !other.signedBy(ca) })
	isSpent := func(entry pkix.RevokedCertificate) bool { return r.isSpent(ca, entry.SerialNumber) }
	further, old := slices.DeleteFunc(list.lacks(versions...), isSpent), list.period()
	entries := list.TBSCertList.RevokedCertificates
	spent := len(entries) - len(slices.DeleteFunc(slices.Clone(entries), isSpent))
	end, isAsGood := old.End, true
	if r.CRLs {
		end, isAsGood = r.endFor("the CRL of "+list.issuer(), old.End, crlLifetime)
	}
	isRecent := old.holds(r.now) && r.now.Sub(old.Start) < day
	switch {
	case r.hasExpired != nil && spent+len(further) > 0: // A prune, too, must keep what the server revokes meanwhile.
	case !r.CRLs && len(further) > 0:
		return nil, finding.Refuse(finding.PuppetCRLStale, list.path,
			"the server's copy of the CRL has revocations that "+list.path+" lacks. Replacing the copy would lose them",
			r.mergeRemedy(r.Machine))
	case !r.CRLs, isAsGood && isRecent && len(further) == 0:
		return list.der, nil
	}
	key, err := r.signingKey(r.Machine, ca)
	switch {
	case errors.Is(err, errKeyElsewhere) && spent > 0 && len(further) == 0:
		r.noteNotPruned(list, ca, spent)
		return list.der, nil
	case errors.Is(err, errKeyElsewhere):
		return list.der, r.reportCRLLeftOut(list, ca, len(further) > 0)
	case err != nil:
		return nil, err
	case spent > 0:
		r.noteDropped(list, spent)
	}
	highest := list.number()
	for _, version := range versions {
		if version.number().Cmp(highest) > 0 {
			highest = version.number()
		}
	}
	// Of two lists, OpenSSL takes the one with the later start.
	start := r.now.Add(-backdating)
	if old.Start.After(start) && !old.Start.After(r.now) {
		start = old.Start
	}
	number := new(big.Int).Add(highest, big.NewInt(1))
	der, err := list.signedAgain(key.Signer(), period{start, end}, number, isSpent, further)
	if err != nil {
		return nil, fmt.Errorf("could not sign the CRL of %s again: %w", list.issuer(), err)
	}
	return der, nil
}

// reportCRLLeftOut is for a list whose key is not here. That is usual for a root, and no fault until the list is due.
func (r *renewer) reportCRLLeftOut(list crl, ca certificate, lacksRevocations bool) error {
	f, dates := r.lackOfKey("the CRL of "+list.issuer(), ca), list.period()
	isSigningCA := ca.Equal(r.cas.items[0].Certificate) || ca.hasKeyOf(r.cas.items[0])
	switch {
	case lacksRevocations:
		return finding.Refuse(f.ID, f.Subject, f.Message, f.Remedy)
	case isEarlierCA(ca, r.cas.items) && dates.holds(r.now) && dates.holds(r.now.Add(dueWithin)):
		f.Severity = finding.Warning
		f.Message += ". The agents of that earlier CA are refused once it expires, on " + text.Timestamp(dates.End)
	case !isSigningCA && dates.holds(r.now) && dates.holds(r.now.Add(dueWithin)):
		f.Severity, f.Message = finding.Info, f.Message+". That CRL does not expire soon"
		f = f.WithRemedy(nil)
	}
	r.Findings = append(r.Findings, f)
	return nil
}

func (r *renewer) lackOfKey(what string, signer certificate) finding.Finding {
	path := r.keyPathOf(r.Machine, signer, r.cas.items)
	return finding.New(finding.PuppetKeyMissing, path,
		fmt.Sprintf("%s was not renewed. Renewing it needs the private key of %s, which is not in %s", what,
			signer.name(),
			path), bringKey(path))
}

var errKeyElsewhere = errors.New("the key is not on this machine")

// signingKey returns the private key of one of the CA's certificates.
func (d directory) signingKey(m *machine.Machine, ca certificate) (*keys.Key, error) {
	var unread error
	earlier, _ := m.Glob(m.Join(glob.Literal(d.Path), "*key*.pem")) // Those of an earlier CA have no setting.
	for _, path := range append(d.settings("cakey", "rootkey"), earlier...) {
		f := keydir.Read(m, path)
		if f.IsPrivate() && ca.isFor(f.Key) {
			return f.Key, nil
		}
		unread = cmp.Or(unread, f.Unread)
	}
	return nil, cmp.Or(unread, errKeyElsewhere)
}

// keyPathOf is where the key of one of the CA's certificates belongs. The first certificate is the one that signs.
func (d directory) keyPathOf(m *machine.Machine, ca certificate, cas []certificate) string {
	switch isEarlier := isEarlierCA(ca, cas); {
	case ca.hasKeyOf(cas[0]):
		return d.config.Get("cakey")
	case isEarlier && ca.signed(ca):
		return m.Join(d.Path, "old_root_key.pem")
	case isEarlier:
		return m.Join(d.Path, "old_ca_key.pem")
	}
	return d.config.Get("rootkey")
}
