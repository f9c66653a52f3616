package puppet

import (
	"bytes"
	"fmt"
	"math/big"
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/text/limit"
	"github.com/nodetrust/nodetrust/internal/text/shell"
	"github.com/nodetrust/nodetrust/keys"
)

var (
	restoreCA = finding.Manual("restore the cadir from a backup, because with a new CA every agent would " +
		"need a new certificate")
	replaceCACertificate = finding.Manual("restore the file from a backup, or issue the CA certificate again " +
		"with the same key and subject")
	replaceCACRL = finding.Manual("restore the file from a backup or from the server's copy, " +
		"or have each CA in the chain issue its CRL again")
)

func (a *auditor) auditCA() {
	d := a.dir
	// A server that leaves signing to another can have the directory, with nothing in it.
	isAskedFor := d.isNamed || a.options.Role == keydir.CA
	if a.m.IsDir(d.Path) && isBareVolume(a.m, d.Path) && !isAskedFor {
		a.Findings.Add(finding.KeyNote, d.Path,
			"the cadir "+d.Path+" is empty, so this machine is not a CA, or not yet", nil)
		return
	}
	if isDisabled, err := d.config.IsCADisabled(a.m); err != nil {
		a.Findings.CouldNotCheck(d.config.ServerDir(), err)
	} else if isDisabled && !isAskedFor {
		a.Findings.Add(finding.KeyNote, d.Path,
			"the cadir "+d.Path+" is not in use, because this server's CA service is disabled", nil)
		return
	} else if !isDisabled && d.config.HasServer && !d.isElsewhere {
		a.checkInventories()
	}
	own := d.readOwnChain(a.m)
	if len(own.cas.items) > 0 {
		a.localCA = &localCA{d, own.cas.items}
	}
	a.checkCAs(own, ownCAs, replaceCACertificate, func(ca certificate) *finding.Remedy { return a.caRenewal(own, ca) })
	renewal := func(list crl) *finding.Remedy { return a.crlRenewal(own, list) }
	a.checkCRLs(own, replaceCACRL, renewal)
	a.requireCRLs(own, own.cas.items, replaceCACRL)
	if uses, err := d.usesInfraCRL(a.m); err != nil {
		a.Findings.CouldNotCheck(d.infraCRLPath(a.m), err)
	} else if uses {
		a.checkCRLs(newChain(own.cas, readBundle(a.m, d.infraCRLPath(a.m), parseCRLs)), replaceCACRL, renewal)
	}
	a.checkCopies(own)
	if a.isForAgent {
		return
	}
	a.checkCAKeys(own.cas)
	issued := a.checkSignedCertificates(own)
	a.eachPEM(a.setting("csrdir"), a.checkWaitingRequest)
	a.checkAutosign()
	a.checkNextSerial(own, slices.Concat(issued, a.serialsElsewhere(own)))
	a.compareWithAgents(own)
}

// usesInfraCRL reports whether the server hands out its second CRL, which is otherwise never read.
func (d directory) usesInfraCRL(m *machine.Machine) (bool, error) {
	enabled, err := d.config.ServerSettings(m).Get(puppetconf.CASection, "enable-infra-crl")
	return enabled.Text == "true", err
}

func (d directory) infraCRLPath(m *machine.Machine) string { return m.Join(d.Path, "infra_crl.pem") }

// checkInventories reports the files that the server requires of a CA, and whose absence nothing else shows.
// It makes signed/, requests/ and infra_serials again by itself, and does without ca_pub.pem.
func (a *auditor) checkInventories() {
	d := a.dir
	require := func(path, loss string) {
		if a.m.MayExist(path) {
			return
		}
		user, group, _ := d.config.ServiceAccount() // the directory was located with it
		create := shell.POSIX.Call("install", "-m", "640", "-o", user, "-g", group).Args("/dev/null", path)
		a.Findings.Add(finding.PuppetCAIncomplete, path,
			"the CA's file "+path+" is missing. Puppet Server does not start unless the CA has all of its files",
			finding.NeedsPerson.Remedy(
				d.onItsHost(a.m, finding.Do("restore the file from a backup, or else make an empty one").By(create)),
			).WithCaveat("With an empty file, "+loss+"."))
	}
	require(a.setting("cert_inventory"), "the CA has no record of certificates that are no longer in signed/")
	if uses, _ := d.usesInfraCRL(a.m); uses { // auditCA reports a setting that cannot be told
		require(a.m.Join(d.Path, "infra_inventory.txt"), "agents do not learn that a compiler was revoked")
	}
}

func (a *auditor) checkCAKeys(cas bundle[certificate]) {
	checkFits := func(path string, key *keys.Key) {
		isFor := func(ca certificate) bool { return ca.isFor(key) }
		if key != nil && len(cas.items) > 0 && !slices.ContainsFunc(cas.items, isFor) {
			a.Findings.Add(finding.PuppetKeyMismatch, path,
				fmt.Sprintf("the key %s does not match any certificate in %s", path, cas.path), restoreCA)
		}
	}
	checkFits(a.setting("cakey"), a.checkPrivateKey(a.setting("cakey"), "", restoreCA))
	// The root's key is best kept offline, so it may be absent.
	if path := a.setting("rootkey"); a.m.MayExist(path) {
		checkFits(path, a.checkPrivateKey(path, "", restoreCA))
	}
	switch public := keydir.Read(a.m, a.setting("capub")); {
	case a.IsUnread(public):
	case public.Damage != nil:
		derive := shell.POSIX.Call("openssl", "pkey", "-pubout", "-in", a.setting("cakey"), "-out", public.Path)
		a.Findings.Add(finding.PuppetKeyUnreadable, public.Path,
			fmt.Sprintf("Puppet cannot load %s: %v", public.Path, public.Damage),
			finding.NeedsPerson.Remedy(a.dir.onItsHost(a.m,
				finding.Do("write the public key again from the CA's private key").By(derive))))
	default:
		checkFits(public.Path, public.Key)
	}
}

// checkWaitingRequest checks a request that the CA has yet to sign.
func (a *auditor) checkWaitingRequest(id, path string) {
	f := keydir.Read(a.m, path)
	if a.IsUnread(f) {
		return
	}
	a.listRequest(id, f)
	if f.Key == nil || f.Key.Kind != keys.Request {
		a.Findings.Add(finding.PuppetRequestStale, path,
			"the file "+path+" is not a certificate request that the CA could sign",
			finding.Manual("remove the file, and run that agent again"))
		return
	}
	a.WaitingRequests++
	if endsInDot(id) {
		a.reportDottedRequest(id, path)
	} else {
		a.checkIsSignable(id, f)
	}
	if a.options.List {
		a.record(finding.WaitingRequest, id, fingerprint(f), path)
		a.record(finding.RequestedKey, id, keyFingerprint(f.Key), path)
	}
}

func (a *auditor) eachPEM(dir string, visit func(id, path string)) {
	if err := eachPEM(a.m, dir, visit); err != nil {
		a.Findings.CouldNotCheck(dir, err)
	}
}

// readText returns the text of the file that a setting names, and whether it is known. An absent file is empty.
func (a *auditor) readText(setting string) (content []byte, known bool) {
	data, err := a.m.ReadFile(a.setting(setting), limit.Document)
	if err != nil && !machine.IsAbsent(err) {
		a.Findings.CouldNotCheck(a.setting(setting), err)
		return nil, false
	}
	return text.Decode(data), true
}

// serialsElsewhere returns the serial numbers of this CA's certificates that lie outside its directory, and so
// outlast a restore of that from a backup: on the same machine, and in the reports of agents.
func (a *auditor) serialsElsewhere(own chain) (used []*big.Int) {
	if len(own.cas.items) == 0 || a.dir.isElsewhere {
		return nil
	}
	local, _ := a.dir.readLocalHost(a.m) // the audit of the agent and the server reports what cannot be read
	_ = eachPEM(a.m, a.setting("certdir"), func(_, path string) { local.add(a.m, path) })
	for _, h := range local.holders {
		if certs := h.certs.items; len(certs) > 0 && !certs[0].IsCA && own.cas.items[0].signed(certs[0]) {
			used = append(used, certs[0].SerialNumber)
		}
	}
	ownKey := own.cas.items[0].keyFingerprint()
	for _, claim := range a.inquiry.Claims(finding.AgentCertificate) {
		serial, isGiven := new(big.Int).SetString(claim.Serial, 16)
		if isGiven && claim.Issuer == ownKey {
			used = append(used, serial)
		}
	}
	return used
}

// checkNextSerial checks that the next serial number is one that was never given out.
func (a *auditor) checkNextSerial(own chain, used []*big.Int) {
	inventory, _ := a.readText("cert_inventory")
	if highest := highestSerial(inventory); highest != nil {
		used = append(used, highest)
	}
	if len(own.cas.items) > 0 {
		for _, list := range own.crlsOf[own.cas.items[0]] {
			for _, entry := range list.TBSCertList.RevokedCertificates {
				used = append(used, entry.SerialNumber)
			}
		}
	}
	serial, known := a.readText("serial")
	highest := slices.MaxFunc(append(used, new(big.Int)), (*big.Int).Cmp)
	path := a.setting("serial")
	remedy := finding.Manual(fmt.Sprintf("stop the server, and write %04X to that file",
		new(big.Int).Add(highest, big.NewInt(1))))
	switch next, ok := new(big.Int).SetString(string(bytes.TrimSpace(serial)), 16); {
	case !known:
	case !ok:
		a.Findings.Add(finding.PuppetCASerial, path,
			"the CA's serial file "+path+" is missing, or does not contain one hexadecimal number", remedy)
	case len(used) > 0 && next.Cmp(highest) <= 0:
		a.Findings.Add(finding.PuppetCASerial, path,
			fmt.Sprintf("the CA's next serial number is %#x, but it has already issued %#x. It will reuse a serial "+
				"number, and revoking one certificate will revoke two", next, highest), remedy)
	}
}
