package puppet

import (
	"cmp"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/parallel"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
	"github.com/nodetrust/nodetrust/keys"
)

// A renewed certificate keeps its serial number. Puppet Server 7 revokes only the serial of the file in signed/, so
// with a new one the old certificate would outlive the revocation. Nor is there a race for the file "serial".

// RenewHosts signs certificates that a CA has issued again, with the same keys, serial numbers and extensions,
// and brings the copies on the CA's own machine into step. One that is revoked is left, and is an error.
func RenewHosts(m *machine.Machine, scope keydir.Scope, renewal HostRenewal, mode keydir.Mode) (keydir.Repair, error) {
	if err := renewal.validate(); err != nil {
		return keydir.Repair{}, err
	}
	d, err := directoryToRepair(m, scope, keydir.CA)
	if err != nil {
		return keydir.Repair{}, err
	}
	return d.renewHosts(m, renewal, mode)
}

func (h HostRenewal) validate() error {
	for _, name := range h.Certnames {
		if !isCertname(name) {
			return finding.Invalidf("%q is not a certname", name)
		}
	}
	isOne := h.ExpiringWithin == 0 && (h.Server && len(h.Certnames) == 0 || !h.Server && len(h.Certnames) == 1)
	if len(h.AltNames) > 0 && !isOne {
		return finding.Invalidf("--dns-alt-names is for one certificate, so give either --server or one --certname")
	}
	_, err := parseAltNames(h.AltNames)
	return err
}

func (d directory) renewHosts(m *machine.Machine, renewal HostRenewal, mode keydir.Mode) (keydir.Repair, error) {
	// The plan is made twice, and by the same clock it needs the same signatures.
	began, signatures := m.Now(), new(parallel.Memo[signing, certificate])
	build := func(r *renewer) error {
		r.now = began
		return (&hostRenewer{renewer: r, asked: renewal, signatures: signatures}).plan()
	}
	return d.renewWith(m, Renewal{ValidFor: renewal.ValidFor}, mode, build)
}

// hostRenewer plans the renewal of certificates that the CA has issued.
type hostRenewer struct {
	*renewer
	asked HostRenewal
	// own has the revocations of the server's copies too.
	own   chain
	local localHost
	// signers are the CA's keys that have been read.
	signers    map[certificate]*keys.Key
	lifetimes  func() (puppetconf.Lifetimes, error)
	signatures *parallel.Memo[signing, certificate]
}

// signing is a certificate that is to be signed again, and its new end.
type signing struct {
	der string
	end int64
}

// order is a certificate with what it is to get. It has no key if it is to stay as it is.
type order struct {
	old        certificate
	key        *keys.Key
	dates      period
	extensions []pkix.Extension
}

func (r *hostRenewer) plan() (err error) {
	if r.own, err = r.readRevocations(); err != nil {
		return err
	}
	if r.local, err = r.readLocalHost(r.Machine); err != nil {
		return err
	}
	names, err := r.names()
	if err != nil {
		return err
	}
	r.signers, r.lifetimes = map[certificate]*keys.Key{}, sync.OnceValues(r.config.Lifetimes)
	var orders []order
	for _, name := range names {
		o, err := r.orderFor(name)
		if refusal, isRefusal := finding.Refusal(err); isRefusal {
			r.Findings = append(r.Findings, refusal) // the others are renewed all the same
		} else if err != nil {
			return err
		} else {
			orders = append(orders, o)
		}
	}
	renewed, err := r.signAll(orders)
	if err != nil {
		return err
	}
	// The inventory goes first: Puppet Server 8 drops a revocation from its CRL at the end that it finds there.
	if err := r.updateInventory(renewed); err != nil {
		return err
	}
	return r.install(renewed)
}

func (r *hostRenewer) readRevocations() (chain, error) {
	lists := readBundle(r.Machine, r.config.Get("cacrl"), parseCRLs)
	if err := requireLoaded(lists, finding.PuppetCRLMissing); err != nil {
		return chain{}, err
	}
	copies, err := r.serverCopies(r.Machine)
	for _, path := range copies.crls {
		copied := readBundle(r.Machine, path, parseCRLs)
		lists.items, err = append(lists.items, copied.items...), cmp.Or(err, copied.unread)
	}
	return newChain(r.cas, lists), err
}

// names returns the certnames to renew, each once.
func (r *hostRenewer) names() ([]string, error) {
	names := slices.Clone(r.asked.Certnames)
	if r.asked.Server {
		if r.local.serverName == "" {
			return nil, fmt.Errorf("found no Puppet Server that uses the CA in %s. Name its certificate with "+
				"--certname", r.Path)
		}
		names = append(names, r.local.serverName)
	}
	var err error
	if r.asked.ExpiringWithin > 0 {
		err = eachPEM(r.Machine, r.config.Get("signeddir"), func(name, path string) {
			signed := readBundle(r.Machine, path, parseCertificates)
			if signed.unread != nil {
				r.Findings.CouldNotCheck(path, signed.unread)
			} else if len(signed.items) > 0 && r.isExpiring(signed.items[0]) {
				names = append(names, name)
			}
		})
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

func (r *hostRenewer) isExpiring(c certificate) bool {
	left := c.NotAfter.Sub(r.now)
	return left >= 0 && left < r.asked.ExpiringWithin && !r.own.isRevoked(c)
}

// newest returns the certificate of a name that is to be signed again. For one of this machine's own names,
// the certificate that is in use counts as much as the CA's record of it.
func (r *hostRenewer) newest(name string) (certificate, error) {
	signed := readBundle(r.Machine, r.signedPath(r.Machine, name), parseCertificates)
	held, isHeld := r.local.certificateOf(name)
	switch {
	case signed.unread != nil:
		return certificate{}, signed.unread
	case len(signed.items) == 0 && !isHeld:
		return certificate{}, finding.Refuse(finding.PuppetCertMissing, signed.path,
			fmt.Sprintf("the CA has no certificate for %s in %s, so there is none to renew", name, signed.path),
			finding.NeedsPerson.Remedy(r.onItsHost(r.Machine,
				finding.Do("look for the certname among the CA's certificates").By(listCertificates))))
	case len(signed.items) == 0,
		isHeld && !signed.items[0].hasKeyOf(held), isHeld && held.NotAfter.After(signed.items[0].NotAfter):
		return held, nil
	}
	return signed.items[0], nil
}

func (r *hostRenewer) orderFor(name string) (o order, err error) {
	if o.old, err = r.newest(name); err != nil {
		return o, err
	}
	issuer, err := r.requireRenewable(name, o.old)
	if err != nil {
		return o, err
	}
	lifetime, err := r.lifetimeFor(o.old)
	if err != nil {
		return o, err
	}
	var isAsGood bool
	o.dates, isAsGood = r.datesFor(o.old, lifetime)
	if o.extensions, err = o.old.withAltNames(r.asked.AltNames); err != nil {
		return o, err
	} else if isAsGood && o.extensions == nil {
		r.noteStillValid(o.old)
		return o, nil
	}
	o.key, err = r.keyOf(issuer, o.old)
	return o, err
}

// signAll returns the certificate that each order leads to. The signatures take most of the time, so every core signs.
func (r *hostRenewer) signAll(orders []order) ([]certificate, error) {
	renewed, failures := make([]certificate, len(orders)), make([]error, len(orders))
	parallel.Each(len(orders), func(i int) {
		o := orders[i]
		if renewed[i] = o.old; o.key == nil {
			return
		}
		r.Machine.Report("certificates signed", i)
		renewed[i], failures[i] = r.signatures.Get(signing{string(o.old.Raw), o.dates.End.Unix()},
			func() (certificate, error) { return o.old.signedAgain(o.key.Signer(), o.dates, o.extensions) })
	})
	if err := cmp.Or(failures...); err != nil {
		return nil, err
	}
	for i, o := range orders {
		if o.key != nil {
			r.noteNewEnd(o.old, renewed[i])
			r.warnOfLostNames(o.old, renewed[i])
		}
	}
	return renewed, nil
}

// requireRenewable returns the CA that has signed a certificate, if that is known to stand by it.
func (r *hostRenewer) requireRenewable(name string, c certificate) (issuer certificate, err error) {
	refuse := func(id finding.ID, why string, remedy *finding.Remedy) error {
		return finding.Refuse(id, c.path, fmt.Sprintf("the certificate %s was not renewed, because %s", c.name(), why),
			remedy)
	}
	lookOnHost := finding.NeedsPerson.Remedy(finding.Do("see what that host needs").
		By(nodetrustElsewhere("doctor").Switch("live", true)).On(name))
	switch issuer, isOurs := r.own.issuerOf(c); {
	case c.Subject.CommonName != name || c.IsCA:
		return issuer, refuse(finding.PuppetCertName, "it is not that of the host "+name, lookOnHost)
	case !isOurs:
		return issuer, refuse(finding.PuppetCertUntrusted, "it "+r.own.whyUntrusted(c.Issuer.String()), lookOnHost)
	case len(r.own.crlsOf[issuer]) == 0:
		return issuer, refuse(finding.PuppetCRLMissing, "the CA has no CRL that shows whether it is revoked",
			replaceCACRL)
	case r.own.isRevokedBy(issuer, c):
		return issuer, refuse(finding.PuppetCertRevoked, "it is revoked", lookOnHost)
	default:
		return issuer, nil
	}
}

// lifetimeFor is what the CA itself would give. A certificate that its agent renews is meant to be short-lived.
func (r *hostRenewer) lifetimeFor(c certificate) (time.Duration, error) {
	if r.ValidFor > 0 {
		return r.ValidFor, nil
	}
	lifetimes, err := r.lifetimes()
	if lifetimes.SelfRenewing == 0 || !c.isShortLived() || c.Subject.CommonName == r.local.serverName {
		return lifetimes.Usual, err
	}
	r.Findings.Add(finding.KeyNote, r.Path, "this CA lets agents renew their own certificates, so a short-lived "+
		"one gets auto-renewal-cert-ttl again. Give --valid-for for a longer time", nil)
	return lifetimes.SelfRenewing, err
}

func (r *hostRenewer) keyOf(issuer, c certificate) (*keys.Key, error) {
	if key := r.signers[issuer]; key != nil {
		return key, nil
	}
	key, err := r.signingKey(r.Machine, issuer)
	if errors.Is(err, errKeyElsewhere) {
		f := r.lackOfKey("the certificate "+c.name(), issuer)
		return nil, finding.Refuse(f.ID, f.Subject, f.Message, f.Remedy)
	}
	r.signers[issuer] = key
	return key, err
}

// install puts the certificates into signed/, and into the files on this machine that hold an earlier one.
func (r *hostRenewer) install(renewed []certificate) error {
	var elsewhere []string
	var outdated []keydir.Replacement
	owner := r.ownerOf(r.Path)
	for _, c := range renewed {
		name := c.Subject.CommonName
		signed := readBundle(r.Machine, r.signedPath(r.Machine, name), parseCertificates)
		if signed.unread != nil {
			return signed.unread
		}
		// A record of another key is another host's.
		if len(signed.items) == 0 || signed.items[0].hasKeyOf(c) && !signed.items[0].Equal(c.Certificate) {
			outdated = append(outdated, keydir.Replacement{
				Path: signed.path, Detail: renewedCertificate,
				Content: machine.Content{Data: encodeCertificates([]certificate{c}), Mode: publicMode, Owner: owner},
			})
			if _, isLocal := r.local.certificateOf(name); !isLocal {
				elsewhere = append(elsewhere, name)
			}
		}
	}
	if err := r.ReplaceAll(outdated, r.Path); err != nil {
		return err
	}
	for _, c := range renewed {
		if err := r.updateHolders(r.local.holders, c); err != nil {
			return err
		}
	}
	r.adviseFetching(elsewhere)
	return nil
}

func (r *hostRenewer) adviseFetching(names []string) {
	fetch := nodetrustElsewhere("repair").Switch("live", true)
	step := finding.Do("on each of those agents, fetch the new certificate").By(fetch)
	switch len(names) {
	case 0:
		return
	case 1:
		step = finding.Do("fetch the new certificate").By(fetch).On(names[0])
	}
	r.Findings.AddAs(finding.Info, finding.PuppetCertRenewed, r.config.Get("signeddir"),
		"an agent goes on with its old certificate until it fetches the new one", finding.NeedsPerson.Remedy(step))
}

func (d directory) signedPath(m *machine.Machine, certname string) string {
	return m.Join(d.config.Get("signeddir"), certname+".pem")
}

// eachPEM visits the certificates or requests in one of a CA's directories, which need not exist.
func eachPEM(m *machine.Machine, dir string, visit func(certname, path string)) error {
	entries, err := m.ReadDir(dir)
	for i, entry := range entries {
		if certname, ok := strings.CutSuffix(entry.Name, ".pem"); ok && entry.Kind != machine.Directory {
			m.Report("reading "+dir, i)
			visit(certname, m.Join(dir, entry.Name))
		}
	}
	if machine.IsAbsent(err) {
		return nil
	}
	return err
}
