package puppet

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/keys"
)

// hostFiles are the paths of an agent's own key, certificate and request.
type hostFiles struct{ key, cert, request string }

// revocation is the setting certificate_revocation: how much of a chain must have a CRL.
type revocation string

const (
	revocationOff  revocation = "false"
	revocationLeaf revocation = "leaf"
)

func (d directory) revocation() revocation {
	return revocation(strings.ToLower(d.config.Get("certificate_revocation")))
}

// explainNoKeys is for an agent that is new, or whose keys lie where another packaging or setting kept them.
func (a *auditor) explainNoKeys() {
	d := a.dir
	for _, other := range a.Dirs {
		if other.Tool != finding.Puppet || other.Role != keydir.Agent || other.Active {
			continue
		}
		if entries, _ := a.m.ReadDir(a.m.Join(other.Path, "private_keys")); len(entries) > 0 {
			a.Findings.AddAs(finding.Warning, finding.PuppetKeyMissing, d.Path,
				fmt.Sprintf("the ssldir %s has no keys, but %s does. The agent will make a new key, and a CA that "+
					"has signed the old key will refuse the new one", d.Path, other.Path),
				finding.Decide("to keep the old identity, "+d.config.LineToSet("ssldir", other.Path)))
			return
		}
	}
	if a.checkLostSSLDir() {
		return
	}
	a.Findings.Add(finding.KeyNote, d.Path,
		"the ssldir "+d.Path+" has no keys, so this Puppet has never asked a server for a certificate", nil)
}

func (a *auditor) auditAgent() {
	d := a.dir
	a.checkCAFingerprint()
	a.checkDottedName()
	if !d.isNamed {
		a.Findings = append(a.Findings, d.config.CheckValues()...)
		a.checkRequestAttributes()
	}
	if a.checkMoved() {
		return
	}
	if !d.hasKeys(a.m) && !d.isNamed {
		a.explainNoKeys()
		return
	}
	if d.ID == "" {
		a.Findings.CouldNotCheck(d.Path,
			fmt.Errorf("neither puppet.conf nor the files in %s show what the certname is. Give it with --certname",
				d.Path))
		return
	}
	trusted := d.readTrusted(a.m)
	a.checkCAs(trusted, trustedCAs, replaceCABundle,
		func(certificate) *finding.Remedy { return a.fetchRemedy(replaceCABundle) })
	fetchCRLs := a.fetchRemedy(replaceCRLs)
	a.checkCRLs(trusted, fetchCRLs, func(crl) *finding.Remedy { return fetchCRLs })
	if files, found := a.findHostFiles(); found {
		a.checkHostFiles(trusted, files)
	}
	a.foldUnderPartialBundle(trusted)
	a.foldUnderAttributes()
}

// foldUnderPartialBundle is for a CA bundle that has lost one of its two certificates. The CRL of that CA is good.
func (a *auditor) foldUnderPartialBundle(trusted chain) {
	certs := slices.Concat(trusted.cas.items, readBundle(a.m, a.setting("hostcert"), parseCertificates).items)
	isPartial := slices.ContainsFunc(certs, trusted.hasOnlyCRLOfIssuer)
	if isPartial && a.Findings.Has(finding.PuppetCertUntrusted) {
		a.Findings.FoldUnder(finding.PuppetCertUntrusted, func(f finding.Finding) bool {
			return f.ID == finding.PuppetCRLUntrusted && f.Subject == trusted.crls.path
		})
	}
}

var (
	replaceCABundle = finding.Manual("replace the CA bundle with ca_crt.pem from the CA, copied over a connection " +
		"that you trust")
	replaceCRLs = finding.Manual("replace the file with the current ca_crl.pem from the CA, " +
		"or remove it so that the agent fetches it")
)

// findHostFiles finds the agent's files, unless they are another host's. Ones that differ
// from the certname in case are a fault, and are then audited in its place.
func (a *auditor) findHostFiles() (files hostFiles, found bool) {
	d := a.dir
	files = hostFiles{a.setting("hostprivkey"), a.setting("hostcert"), a.setting("hostcsr")}
	if a.m.MayExist(files.cert) {
		return files, true
	}
	hasKey := a.m.MayExist(files.key)
	others := slices.DeleteFunc(hostNames(a.m, d.config), func(name string) bool { return name == d.ID })
	if server := d.config.ServerCertname(); slices.Contains(others, server) {
		others = slices.DeleteFunc(others, func(name string) bool { return name == server })
		if len(others) == 0 && !hasKey && !a.m.MayExist(files.request) {
			a.Findings.Add(finding.KeyNote, d.Path,
				"the ssldir "+d.Path+" has only the server's key. The agent has never asked for a certificate", nil)
			return files, false
		}
	}
	differsInCase := func(name string) bool { return strings.EqualFold(name, d.ID) }
	if i := slices.IndexFunc(others, differsInCase); i >= 0 && !hasKey {
		a.Findings.Add(finding.PuppetCertName, d.Path,
			fmt.Sprintf("the agent's files in %s are named %s.pem, but Puppet looks for %s.pem, in lower case. The "+
				"agent will make a new key and certificate request",
				d.Path, others[i], d.ID),
			a.lowerCaseRemedy(others[i], files))
		for _, path := range []*string{&files.key, &files.cert, &files.request} {
			*path = a.m.Join(a.m.Dir(*path), others[i]+".pem")
		}
		return files, true
	}
	// A run of the agent makes a key for the new name, so only a certificate tells which name was enrolled.
	enrolled := slices.DeleteFunc(slices.Clone(others), func(name string) bool {
		return !a.m.MayExist(a.m.Join(a.setting("certdir"), name+".pem"))
	})
	if len(enrolled) > 0 {
		others = enrolled
	} else if len(others) == 0 || hasKey {
		return files, true
	}
	a.reportRenamedHost(others)
	return files, false
}

// lowerCaseRemedy renames the files, or if the certificate itself has the other name, asks for one under the certname.
func (a *auditor) lowerCaseRemedy(name string, files hostFiles) *finding.Remedy {
	actual := func(path string) string { return a.m.Join(a.m.Dir(path), name+".pem") }
	certs := readBundle(a.m, actual(files.cert), parseCertificates).items
	if len(certs) == 0 || certs[0].Subject.CommonName != a.dir.ID {
		return a.dir.requestRemedy(a.m).WithCaveat(keepTrustedFacts)
	}
	rename := func(what, path string) finding.Step {
		return a.dir.onItsHost(a.m, finding.Do("rename the "+what).By(a.m.Shell().Call("mv").Args(actual(path), path)))
	}
	return finding.NeedsPerson.Remedy(rename("key", files.key), rename("certificate", files.cert))
}

func (a *auditor) reportRenamedHost(oldNames []string) {
	d, cause := a.dir, "The host was probably renamed or cloned"
	if strings.Contains(d.ID, "#") {
		cause = "Puppet treats a comment at the end of a line as part of the value"
	} else if strings.ContainsFunc(d.ID, unicode.IsSpace) {
		cause = fmt.Sprintf("The name is %+q, with a space that Puppet does not trim", d.ID)
	}
	a.Findings.Add(finding.PuppetCertName, d.Path,
		fmt.Sprintf("the certname is %s, but %s has the files of %s, so the agent has no certificate under its new "+
			"name. %s", d.ID, d.Path, text.Join(oldNames), cause),
		finding.NeedsDecision.Remedy(
			finding.Do("if the host was only renamed and should keep its identity, "+
				d.config.LineToSet("certname", strings.ToLower(oldNames[0]))),
			finding.Do("otherwise run the agent, and sign its certificate request under the new name")))
}

func (a *auditor) checkHostFiles(trusted chain, files hostFiles) {
	d := a.dir
	key := a.checkPrivateKey(files.key, a.setting("passfile"), a.enrolAgain(finding.NeedsPerson,
		finding.Do("restore the key from a backup if you can, and skip the other steps, which get a new certificate")))
	a.record(finding.AgentKey, d.ID, keyFingerprint(key), files.key)
	a.recordUplink(keyFingerprint(key))
	request := keydir.Read(a.m, files.request)
	hasRequest := !a.IsUnread(request) && request.Exists()
	if hasRequest {
		a.listRequest(d.ID, request)
	}
	certs := readBundle(a.m, files.cert, parseCertificates)
	runAgent := finding.Manual("run the agent, which asks the CA for its certificate")
	if !certs.isAbsent {
		runAgent = runAgent.After(finding.Do("move that file away, because the agent stops at it"))
	}
	switch {
	case certs.isAbsent && hasRequest: // once there is a certificate, Puppet never looks at the request again
		a.reportWaitingRequest(request, key, files.cert)
	case certs.isAbsent && key != nil && len(trusted.cas.items) > 0:
		a.reportKeyAlone(trusted, key, files.cert)
	case checkLoads(a, certs, finding.PuppetCertMissing, "the agent's certificate", runAgent):
		a.checkHostCertificateDates(certs.items[0])
		a.checkHostCertificate(trusted, certs.items[0], key)
		removeOthers := finding.Manual("remove everything but the agent's own certificate from that file")
		for _, c := range certs.items[1:] {
			a.checkCertificateDates(c, removeOthers)
			a.checkIssuer(trusted, c, removeOthers)
		}
	}
}

func (a *auditor) reportWaitingRequest(request keydir.File, key *keys.Key, certPath string) {
	d := a.dir
	a.record(finding.AgentRequest, d.ID, fingerprint(request), request.Path)
	message := "the agent has no certificate (" + certPath + "), because its request has not been signed yet"
	if request.Key == nil || key != nil && !request.Key.Same(key) {
		a.Findings.Add(finding.PuppetRequestStale, request.Path,
			"the certificate request "+request.Path+
				" is not for the key that the agent has now. A certificate signed from it will not match the key",
			a.freeNameRemedy(cleaningLocksOut))
		a.Findings = append(a.Findings,
			finding.New(finding.PuppetCertMissing, certPath, message, nil).Following(finding.PuppetRequestStale))
		return
	}
	a.Findings.Add(finding.PuppetCertMissing, certPath, message+describePrivileges(privilegesIn(request)),
		d.signRemedy("the fingerprint "+fingerprint(request)))
}

// signRemedy takes the words for the fingerprint to look for, which the message may have given already.
func (d directory) signRemedy(wanted string) *finding.Remedy {
	if endsInDot(d.ID) {
		return d.dropDotRemedy()
	}
	return finding.NeedsPerson.Remedy(d.onCA(finding.Do("sign the request").By(caCommand("sign", d.ID)))).
		WithCaveat("Make sure that puppetserver ca list shows " + wanted + ".")
}

// reportKeyAlone is for an agent that has a key and a CA bundle, but neither a certificate nor a request.
func (a *auditor) reportKeyAlone(trusted chain, key *keys.Key, certPath string) {
	retired := a.dir.retiredCertificates(a.m, key)
	if len(retired) == 0 {
		a.reportLikelyRebuilt(certPath)
		return
	}
	retired = slices.DeleteFunc(retired, func(c certificate) bool { return len(trusted.issuersOf(c)) == 0 })
	remedy := a.dir.requestRemedy(a.m)
	if slices.ContainsFunc(retired, func(c certificate) bool { return c.period().holds(a.options.At) }) {
		remedy = a.dir.downloadRemedy(a.m).WithCaveat("The old certificate has not expired, so the clock was wrong " +
			"when it was moved.")
	} else if len(retired) > 0 {
		remedy = a.hostRenewal().WithCaveat("If the CA no longer has the old certificate, run the agent instead, " +
			"and have the CA sign its request.")
	}
	a.Findings.Add(finding.PuppetCertMissing, certPath,
		"the agent has no certificate ("+certPath+"). Its old one was moved to a backup", remedy)
}

// reportLikelyRebuilt is for an agent that the CA has turned away, after which Puppet saves no request.
func (a *auditor) reportLikelyRebuilt(certPath string) {
	d := a.dir
	a.Findings.Add(finding.PuppetCertTaken, certPath,
		"the agent has a key and has reached its CA, but has no certificate ("+certPath+") and no pending request. "+
			"Most likely the host was rebuilt, and the CA still has a certificate or request for "+d.ID+
			" with the old key. Running the agent does not fix that",
		a.freeNameRemedy("Run the agent once first. Go on only if no other host uses this certname, and "+
			"the agent says that the certificate does not match its private key, or that the name is taken."))
	missing := finding.New(finding.PuppetCertMissing, certPath, "the agent has no certificate ("+certPath+")", nil)
	a.Findings = append(a.Findings, missing.Following(finding.PuppetCertTaken))
}

// freeNameRemedy makes the CA forget the other key that it holds under the agent's name.
func (a *auditor) freeNameRemedy(caveat string) *finding.Remedy {
	d := a.dir
	if server, isShared := a.sharingServer(); isShared {
		return a.serverReplacement(server)
	}
	if d.hasNameOfItsServer() {
		return renameAgent
	}
	clean := finding.Do("clean the certname from the CA").By(caCommand("clean", d.ID))
	return finding.NeedsPerson.Remedy(d.onCA(clean)).
		Then(finding.Do("run the agent again, and have the CA sign its request")).
		WithCaveat(caveat + " If this host still has the old key somewhere, put that back instead.")
}

// otherNameRemedy is for files that were copied from another certname. Whatever the CA has under either name may be
// in use by another host, so nothing is cleaned.
func (a *auditor) otherNameRemedy(download finding.Step) *finding.Remedy {
	if server, isShared := a.sharingServer(); isShared {
		return a.serverReplacement(server)
	}
	return finding.NeedsPerson.Remedy(a.newKeySteps()...).After(
		finding.Do("if this host is the one that the certificate names, make that name its certname and the name of "+
			"its two files, and skip the other steps"), download).WithCaveat(keepTrustedFacts)
}

func (a *auditor) checkHostCertificate(trusted chain, host certificate, key *keys.Key) {
	d := a.dir
	download := d.onItsHost(a.m, finding.Do("see whether the CA has a good certificate for this key, and if so skip "+
		"the other steps").By(d.puppetSSL(a.m, "download_cert")))
	a.listCertificate(d.ID, keydir.Local, host)
	a.recordCertificate(trusted, host)
	if key != nil && !host.isFor(key) {
		a.Findings.Add(finding.PuppetKeyMismatch, host.path,
			fmt.Sprintf("the certificate %s (%s) does not match its private key, so the agent cannot authenticate",
				host.name(), host.path),
			a.enrolAgain(finding.NeedsPerson, download, finding.Do("restore the matching key from a backup if you "+
				"can, and skip the other steps, which get a new certificate")))
	}
	if host.Subject.CommonName != d.ID {
		a.Findings.Add(finding.PuppetCertName, host.path,
			fmt.Sprintf("the certificate is for %s, but the certname is %s, so the server refuses it (403)",
				host.Subject.CommonName, d.ID), a.otherNameRemedy(download))
	}
	if trusted.isRevoked(host) {
		a.Findings.Add(finding.PuppetCertRevoked, host.path,
			fmt.Sprintf("the certificate %s is revoked", host.name()), a.revokedRemedy(host, false))
	}
	remedy := a.enrolAgain(finding.NeedsPerson, finding.Do("if the CA bundle is the wrong one, replace it with "+
		"ca_crt.pem from the CA, and skip the other steps, which get a new certificate"), download)
	signedHost := func(ca certificate) bool { return ca.signed(host) }
	isFromLocalCA := a.localCA != nil && slices.ContainsFunc(a.localCA.cas, signedHost)
	if isFromLocalCA || trusted.hasOnlyCRLOfIssuer(host) {
		remedy = replaceCABundle
	}
	if a.checkIssuer(trusted, host, remedy) && a.localCA != nil && !isFromLocalCA {
		a.Findings.Add(finding.PuppetCertUntrusted, host.path,
			fmt.Sprintf("the certificate %s was not signed by the CA in %s. The whole ssldir comes from an earlier "+
				"CA, or from a different one",
				host.name(), a.localCA.cas[0].path), a.enrolAgain(finding.NeedsPerson))
	}
	issuers := trusted.issuersOf(host)
	if d.revocation() == revocationLeaf {
		issuers = issuers[:min(len(issuers), 1)]
	}
	a.requireCRLs(trusted, issuers, a.fetchRemedy(replaceCRLs))
}
