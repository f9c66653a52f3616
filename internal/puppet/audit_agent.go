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
			a.Findings.Warn(finding.PuppetKeyMissing, d.Path,
				fmt.Sprintf("%s holds no keys, but %s does. The agent will make a new key, "+
					"which a CA that has signed the old one refuses", d.Path, other.Path),
				finding.Decide("to keep the old identity, "+d.config.LineToSet("ssldir", other.Path)))
			return
		}
	}
	a.Findings.Note(finding.KeyNote, d.Path,
		d.Path+" holds no keys: this Puppet has never asked a server for a certificate")
}

func (a *auditor) auditAgent() {
	d := a.dir
	if !d.hasKeys(a.m) && !d.isNamed {
		a.explainNoKeys()
		return
	}
	if d.ID == "" {
		a.Findings.CouldNotCheck(d.Path,
			fmt.Errorf("neither the settings nor the files of %s tell the certname; give --certname", d.Path))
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
}

var (
	replaceCABundle = finding.Manual("replace the CA bundle with ca_crt.pem from the CA, " +
		"fetched over a channel that you trust")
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
			a.Findings.Note(finding.KeyNote, d.Path,
				d.Path+" holds the server's key, and none of the agent's: it has never asked for a certificate")
			return files, false
		}
	}
	differsInCase := func(name string) bool { return strings.EqualFold(name, d.ID) }
	if i := slices.IndexFunc(others, differsInCase); i >= 0 && !hasKey {
		a.Findings.Error(finding.PuppetCertName, d.Path,
			fmt.Sprintf("the files are named %s.pem, and Puppet looks for %s.pem; it will make a new key and request",
				others[i], d.ID),
			d.enrolAgain(a.m, finding.NeedsPerson))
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

func (a *auditor) reportRenamedHost(oldNames []string) {
	d, cause := a.dir, "so the host was probably renamed or cloned"
	if strings.Contains(d.ID, "#") {
		cause = "because Puppet takes a comment at the end of a line for part of the value"
	} else if strings.ContainsFunc(d.ID, unicode.IsSpace) {
		cause = fmt.Sprintf("because the name is %+q, with a space that Puppet does not trim", d.ID)
	}
	a.Findings.Error(finding.PuppetCertName, d.Path,
		fmt.Sprintf("the certname is %s, but %s holds the files of %s, %s; "+
			"the agent has no certificate under its new name", d.ID, d.Path, text.Join(oldNames), cause),
		finding.NeedsDecision.Remedy(
			finding.Do("if the host was only renamed, keep its identity: "+
				d.config.LineToSet("certname", strings.ToLower(oldNames[0]))),
			finding.Do("otherwise enrol under the new name: run the agent, and sign its request")))
}

func (a *auditor) checkHostFiles(trusted chain, files hostFiles) {
	d := a.dir
	enrolAgain := d.enrolAgain(a.m, finding.NeedsPerson)
	key := a.checkPrivateKey(files.key, a.setting("passfile"),
		enrolAgain.After(finding.Do("restore the key if you can, and otherwise enrol again")))
	a.record(finding.AgentKey, d.ID, keyFingerprint(key), files.key)
	a.recordUplink(keyFingerprint(key))
	request := keydir.Read(a.m, files.request)
	hasRequest := !a.IsUnread(request) && request.Exists()
	if hasRequest {
		a.listRequest(d.ID, request)
	}
	certs := readBundle(a.m, files.cert, parseCertificates)
	runAgent := finding.Manual("run the agent, which asks the CA for it")
	switch {
	case certs.isAbsent && hasRequest: // once there is a certificate, Puppet never looks at the request again
		a.reportWaitingRequest(request, key, files.cert)
	case certs.isAbsent && key != nil && len(trusted.cas.items) > 0:
		a.reportKeyAlone(trusted, key, files.cert)
	case checkLoads(a, certs, finding.PuppetCertMissing, "the agent's certificate", runAgent):
		a.checkHostCertificateDates(trusted, certs.items[0])
		a.checkHostCertificate(trusted, certs.items[0], key)
		for _, c := range certs.items[1:] {
			a.checkCertificateDates(c, enrolAgain)
			a.checkIssuer(trusted, c, finding.Manual("leave only the certificate of the agent in that file"))
		}
	}
}

func (a *auditor) reportWaitingRequest(request keydir.File, key *keys.Key, certPath string) {
	d := a.dir
	a.record(finding.AgentRequest, d.ID, fingerprint(request), request.Path)
	message := certPath + " is missing: the request has not been signed yet"
	if request.Key == nil || key != nil && !request.Key.Same(key) {
		a.Findings.Error(finding.PuppetRequestStale, request.Path,
			request.Path+" is not a request for the key that the agent has now; "+
				"a certificate signed from it will not match",
			d.enrolAgain(a.m, finding.NeedsPerson))
		a.Findings.Symptom(finding.PuppetCertMissing, certPath, message, finding.PuppetRequestStale)
		return
	}
	a.Findings.Error(finding.PuppetCertMissing, certPath, message, d.signRemedy(fingerprint(request)))
}

func (d directory) signRemedy(requestFingerprint string) *finding.Remedy {
	return finding.NeedsPerson.Remedy(d.onCA(finding.Do("sign the request").By(caCommand("sign", d.ID)))).
		WithCaveat("Make sure that puppetserver ca list shows the fingerprint " + requestFingerprint + ".")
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
		remedy = a.dir.downloadRemedy(a.m).WithCaveat("It has not expired, so the clock was wrong when it was moved.")
	} else if len(retired) > 0 {
		remedy = remedy.After(a.dir.onCA(
			finding.Do("clean the old certificate from the CA, unless that is done").By(caCommand("clean", a.dir.ID))))
	}
	a.Findings.Error(finding.PuppetCertMissing, certPath,
		"the agent's old certificate was moved to a backup, and it has none in its place", remedy)
}

// reportLikelyRebuilt is for an agent that the CA has turned away, after which Puppet saves no request.
func (a *auditor) reportLikelyRebuilt(certPath string) {
	d := a.dir
	a.Findings.Error(finding.PuppetCertTaken, certPath,
		"the agent has a key and has reached its CA, but has neither a certificate nor a waiting request. "+
			"Most likely the host was rebuilt, and the CA still holds a certificate or request for "+d.ID+
			" with the old key; running the agent does not cure that",
		d.freeNameRemedy().WithCaveat("Run the agent once first. Go on only if it says that the certificate "+
			"does not match its private key, or that the name is taken, and no other host uses this name."))
	a.Findings.Symptom(finding.PuppetCertMissing, certPath, certPath+", the agent's certificate, is missing",
		finding.PuppetCertTaken)
}

// freeNameRemedy makes the CA forget the other key that it holds under the agent's name.
func (d directory) freeNameRemedy() *finding.Remedy {
	return finding.NeedsPerson.Remedy(d.onCA(finding.Do("clean the name from the CA").By(caCommand("clean", d.ID)))).
		Then(finding.Do("then run the agent again, and sign its request"))
}

func (a *auditor) checkHostCertificate(trusted chain, host certificate, key *keys.Key) {
	d := a.dir
	enrolAgain := d.enrolAgain(a.m, finding.NeedsPerson)
	a.listCertificate(d.ID, keydir.Local, host)
	a.record(finding.AgentCertificate, d.ID, host.fingerprint(), host.path)
	if key != nil && !host.isFor(key) {
		a.Findings.Error(finding.PuppetKeyMismatch, host.path,
			fmt.Sprintf("the certificate %s does not match its private key", host.name()),
			enrolAgain.After(finding.Do("restore the key that it was issued for if you can, "+
				"and otherwise enrol again")))
	}
	if host.Subject.CommonName != d.ID {
		a.Findings.Error(finding.PuppetCertName, host.path,
			fmt.Sprintf("the certificate is for %s, and the certname is %s; the server answers 403",
				host.Subject.CommonName, d.ID), enrolAgain)
	}
	if trusted.isRevoked(host) {
		a.Findings.Error(finding.PuppetCertRevoked, host.path,
			fmt.Sprintf("the certificate %s is revoked", host.name()), a.revokedRemedy(host))
	}
	isTrusted := a.checkIssuer(trusted, host,
		enrolAgain.After(finding.Do("if the CA bundle is the wrong one, replace it with ca_crt.pem from the CA; "+
			"otherwise enrol again")))
	signedHost := func(ca certificate) bool { return ca.signed(host) }
	if isTrusted && a.localCA != nil && !slices.ContainsFunc(a.localCA.cas, signedHost) {
		a.Findings.Error(finding.PuppetCertUntrusted, host.path,
			fmt.Sprintf("the certificate %s was not signed by the CA in %s: "+
				"the whole ssldir is from an earlier or another CA",
				host.name(), a.localCA.cas[0].path), enrolAgain)
	}
	issuers := trusted.issuersOf(host)
	if d.revocation() == revocationLeaf {
		issuers = issuers[:min(len(issuers), 1)]
	}
	a.requireCRLs(trusted, issuers, a.fetchRemedy(replaceCRLs))
}
