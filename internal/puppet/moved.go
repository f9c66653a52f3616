package puppet

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// formerSSLDir is a directory that the agent does not read, with a key and a certificate under the agent's certname.
type formerSSLDir struct {
	path string
	key  keydir.File
	cert certificate
}

// placesOfFormerSSLDirs returns each packager's default, and the directories that lie beside one or beside the
// ssldir and have "ssl" in their names.
func (d directory) placesOfFormerSSLDirs(m *machine.Machine) []string {
	places := puppetconf.DefaultSSLDirs(m)
	parents := []string{m.Dir(d.Path), d.config.ConfDir, d.config.Get("vardir")}
	for _, place := range places {
		parents = append(parents, m.Dir(place))
	}
	slices.Sort(parents)
	for _, parent := range slices.Compact(parents) {
		entries, _ := m.ReadDir(parent) // what cannot be listed is only not suggested
		for _, entry := range entries {
			if strings.Contains(strings.ToLower(entry.Name), "ssl") {
				places = append(places, m.Join(parent, entry.Name))
			}
		}
	}
	return slices.DeleteFunc(places, func(place string) bool { return isSameFile(m, place, d.Path) })
}

// findFormerSSLDir looks for the identity of an agent that has no certificate. Of several, it takes the one that
// ends last. One that has expired counts, since the CA can renew it.
func (d directory) findFormerSSLDir(m *machine.Machine) (former formerSSLDir, found bool) {
	if d.isNamed || !isCertname(d.ID) || m.MayExist(d.config.Get("hostcert")) {
		return former, false
	}
	trusted := d.readTrusted(m)
	for _, place := range d.placesOfFormerSSLDirs(m) {
		certs := readBundle(m, m.Join(place, "certs", d.ID+".pem"), parseCertificates).items
		if len(certs) == 0 || certs[0].Subject.CommonName != d.ID || trusted.isRevoked(certs[0]) {
			continue
		}
		key := keydir.Read(m, m.Join(place, "private_keys", d.ID+".pem"))
		_, isTrusted := trusted.issuerOf(certs[0])
		isGood := key.IsPrivate() && certs[0].isFor(key.Key) && (isTrusted || len(trusted.cas.items) == 0)
		if isGood && (!found || certs[0].NotAfter.After(former.cert.NotAfter)) {
			former, found = formerSSLDir{place, key, certs[0]}, true
		}
	}
	return former, found
}

// checkMoved reports an agent whose identity lies in another directory, and whether it is one.
func (a *auditor) checkMoved() bool {
	d := a.dir
	former, found := d.findFormerSSLDir(a.m)
	// A CA takes a request only under a name that is free, so then the old certificate has been cleaned.
	if !found || a.m.MayExist(a.setting("hostcsr")) {
		return false
	}
	if a.m.MayExist(a.setting("hostprivkey")) && a.m.MayExist(a.setting("localcacert")) {
		a.reportMoved(former, inquiry.Files) // it has asked under a new key, and was turned away
		return true
	}
	severity := finding.Warning
	if d.config.NamesServer() {
		severity = finding.Error
	}
	remedy := finding.NeedsDecision.Remedy(finding.Do("if the CA still has the old certificate, this brings it back").
		By(a.inquiry.RepairCommand(a.m, inquiry.Live)))
	if !d.isSeenByRepair() {
		remedy = former.settingRemedy(d)
	}
	a.Findings.AddAs(severity, finding.PuppetSSLDirMoved, d.Path,
		fmt.Sprintf("the ssldir %s has no keys, but %s does. The agent will make a new key, and a CA that has signed "+
			"the old key will refuse the new one", d.Path, former.path),
		remedy.Asking("Copy the agent's key and certificate from "+former.path+"?", former.op(a.m, d)))
	return true
}

// reportMoved is for a former ssldir whose key the CA is known to hold. asked is how far a repair must ask to know.
func (a *auditor) reportMoved(former formerSSLDir, asked inquiry.Asked) {
	d := a.dir
	remedy := finding.ByRepair(a.inquiry.RepairCommand(a.m, asked), former.op(a.m, d))
	if !d.isSeenByRepair() {
		remedy = former.settingRemedy(d)
	}
	a.Findings.Add(finding.PuppetSSLDirMoved, d.Path,
		fmt.Sprintf("the agent reads %s, but the key and certificate of %s are in %s. The CA refuses any other key "+
			"under that name, so the agent gets no catalog", d.Path, d.ID, former.path), remedy)
}

func (f formerSSLDir) settingRemedy(d directory) *finding.Remedy {
	return finding.Decide("to keep the old identity, " + d.config.LineToSet("ssldir", f.path))
}

func (f formerSSLDir) op(m *machine.Machine, d directory) finding.Op {
	return d.op(m, func(e editor) error { return e.bringBack(f) })
}

// bringBack copies the agent's identity into its ssldir, where any newer key goes to a backup.
func (e editor) bringBack(former formerSSLDir) error {
	m := e.Machine
	if m.MayExist(e.config.Get("hostcert")) {
		return nil
	}
	if err := e.MakeDir(e.Path, sslDirMode, nil); err != nil {
		return err
	}
	if err := e.retire(keydir.Read(m, e.config.Get("hostcsr")), "the agent needs no request"); err != nil {
		return err
	}
	// The certificate goes last, since it is what tells a second run that there is work left.
	for _, file := range []struct {
		setting, from    string
		isSecret, isKept bool
	}{
		{setting: "localcacert", from: m.Join(former.path, "certs", "ca.pem"), isKept: true},
		{setting: "hostcrl", from: m.Join(former.path, "crl.pem"), isKept: true},
		{setting: "hostpubkey", from: m.Join(former.path, "public_keys", e.ID+".pem")},
		{setting: "hostprivkey", from: former.key.Path, isSecret: true},
		{setting: "hostcert", from: former.cert.path},
	} {
		if to := e.config.Get(file.setting); !file.isKept || !m.MayExist(to) {
			if err := e.copyFile(file.from, to, file.isSecret); err != nil {
				return err
			}
		}
	}
	return nil
}

// copyFile copies one of an ssldir's files if it is there, and gives what it makes the modes that Puppet would.
func (e editor) copyFile(from, to string, isSecret bool) error {
	data, err := e.Machine.ReadFile(from, limit.Bundle)
	if machine.IsAbsent(err) {
		return nil
	} else if err != nil {
		return err
	}
	dir, dirMode := e.Machine.Dir(to), certDirMode
	content := machine.Content{Data: data, Mode: publicMode, Owner: e.ownerOf(dir), Secret: isSecret}
	if isSecret {
		dirMode, content.Mode = keyDirMode, keyMode
	}
	if err := e.MakeDir(dir, dirMode, content.Owner); err != nil {
		return err
	}
	return e.Install(readCertificateFile(e.Machine, to), content, dir, "a copy of "+from)
}
