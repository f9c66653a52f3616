package puppet

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/puppet/hocon"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
	"github.com/nodetrust/nodetrust/internal/text"
)

// copies are the files outside a CA's directory by which the server on the same machine judges its clients.
type copies struct{ bundles, crls []string }

// serverCopies returns those that exist. A directory that is not the server's own has none.
func (d directory) serverCopies(m *machine.Machine) (found copies, err error) {
	if d.isElsewhere {
		return found, nil
	}
	copiesOf := func(original, setting, webserverSetting string) ([]string, error) {
		paths := []string{d.config.Get(original), d.config.Get(setting)}
		value, err := d.config.ServerSettings(m).Get(puppetconf.WebserverSection, webserverSetting)
		if value.Kind == hocon.Scalar {
			paths = append(paths, m.Abs(value.Text))
		}
		paths = keydir.Distinct(m, paths, func(path string) string { return path })[1:]
		return slices.DeleteFunc(paths, func(path string) bool { return !m.MayExist(path) }), err
	}
	if found.bundles, err = copiesOf("cacert", "localcacert", "ssl-ca-cert"); err != nil {
		return found, err
	}
	found.crls, err = copiesOf("cacrl", "hostcrl", "ssl-crl-path")
	return found, err
}

// isCopyFrom reports whether a file is a copy of this CA's lists, or may have been. Another CA's is not.
func isCopyFrom(cas bundle[certificate], copied bundle[crl]) bool {
	return len(copied.items) == 0 || slices.ContainsFunc(copied.items, func(list crl) bool {
		return list.signedBy(cas.items[0])
	})
}

// checkCopies holds the server's copies of the CRLs against the CA's own.
func (a *auditor) checkCopies(own chain) {
	if len(own.cas.items) == 0 || len(own.crls.items) == 0 || own.crls.damage != nil {
		return
	}
	found, err := a.dir.serverCopies(a.m)
	if err != nil && a.dir.config.IsSound() {
		a.Findings.CouldNotCheck(a.dir.Path, err)
	}
	for _, path := range found.crls {
		original, copied := awaitCopy(a.m, own.crls, path)
		if copied.unread != nil {
			a.Findings.CouldNotCheck(path, copied.unread)
		} else if isCopyFrom(own.cas, copied) {
			a.checkCRLCopy(newChain(own.cas, original), newChain(own.cas, copied))
		}
	}
	a.copies = found
}

// awaitCopy reads a copy. A running server takes a moment to make one, so just after a change it waits for that.
func awaitCopy(m *machine.Machine, original bundle[crl], path string) (_, copied bundle[crl]) {
	const patience = 4 * time.Second
	for start := time.Now(); ; time.Sleep(100 * time.Millisecond) {
		copied = readBundle(m, path, parseCRLs)
		isSettled := bytes.Equal(copied.file.Data, original.file.Data) || copied.unread != nil || m.IsMounted()
		if isSettled || time.Since(start) > patience || !isChangedWithin(m, original.path, patience) {
			return original, copied
		}
		original = readBundle(m, original.path, parseCRLs)
	}
}

func isChangedWithin(m *machine.Machine, path string, span time.Duration) bool {
	file, err := m.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	return err == nil && time.Since(info.ModTime()).Abs() < span
}

func (a *auditor) checkCRLCopy(own, copied chain) {
	var lacked, extra int
	var isOlder, isUnusable bool
	for _, ca := range own.cas.items {
		originals, versions := own.crlsOf[ca], copied.crlsOf[ca]
		switch {
		case len(originals) == 0:
		case len(versions) == 0:
			isUnusable = true
		case !bytes.Equal(originals[0].der, versions[0].der):
			lacked, extra = lacked+len(versions[0].lacks(originals...)), extra+len(originals[0].lacks(versions...))
			isOlder = true
			isUnusable = isUnusable ||
				originals[0].period().holds(a.options.At) && !versions[0].period().holds(a.options.At)
		}
	}
	path := copied.crls.path
	lead := fmt.Sprintf("the server checks its clients against %s, its copy of %s. ", path, own.crls.path)
	switch remedy := a.dir.copyRemedy(a.m, a.inquiry); {
	case extra > 0:
		a.Findings.Add(finding.PuppetCRLStale, path,
			lead+"The copy has "+text.Count(extra, "revocation")+" that the CA's file has lost, as after a restore "+
				"from a backup. When the server next copies that file, those nodes will be let in again",
			a.dir.mergeRemedy(a.m))
	case isUnusable || copied.crls.damage != nil:
		a.Findings.Add(finding.PuppetCRLStale, path,
			lead+"The copy is damaged, incomplete or out of date, so the server may refuse every agent", remedy)
	case lacked > 0:
		a.Findings.Add(finding.PuppetCRLStale, path,
			lead+"The copy lacks "+text.Count(lacked, "revocation")+", so a revoked node still gets its catalog",
			remedy)
	case isOlder:
		a.Findings.AddAs(finding.Warning, finding.PuppetCRLStale, path,
			lead+"The copy does not have the CA's last change, so the next revocation may not reach it either", remedy)
	}
}

// foldCopies puts what the agent on a CA's machine finds in the server's copies under what was found in the originals.
func (a *auditor) foldCopies() {
	if a.localCA == nil {
		return
	}
	causeIn := func(path string, id finding.ID, severity finding.Severity) bool {
		return slices.ContainsFunc(a.Findings.With(id), func(f finding.Finding) bool {
			return a.m.SamePath(f.Subject, path) && f.Severity.AtLeast(severity)
		})
	}
	for i, f := range a.Findings {
		isSubject := func(path string) bool { return a.m.SamePath(path, f.Subject) }
		isCRL := slices.ContainsFunc(a.copies.crls, isSubject) && slices.Contains(crlFaults, f.ID)
		isBundle := slices.ContainsFunc(a.copies.bundles, isSubject) && isAboutDates(f.ID)
		switch {
		case isCRL && causeIn(a.localCA.config.Get("cacrl"), f.ID, f.Severity),
			isBundle && causeIn(a.localCA.config.Get("cacert"), f.ID, f.Severity):
			a.Findings[i] = f.Following(f.ID).WithRemedy(nil)
		case isCRL && causeIn(f.Subject, finding.PuppetCRLStale, f.Severity):
			a.Findings[i] = f.Following(finding.PuppetCRLStale).WithRemedy(nil)
		case isBundle && hasRenewal(a.dir.readTrusted(a.m).cas.items, a.localCA.cas):
			a.Findings[i] = f.WithRemedy(a.localCA.copyRemedy(a.m, a.inquiry))
		}
	}
}
