package puppet

import (
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
	"github.com/nodetrust/nodetrust/keys"
)

// auditor examines one directory at a time.
type auditor struct {
	*keydir.Report
	dir     directory
	m       *machine.Machine
	options keydir.AuditOptions
	inquiry inquiry.Inquiry
	// localCA is the CA that the audit covers, if any, and copies are its server's copies of its files.
	localCA *localCA
	copies  copies
	// isForAgent leaves out what has no bearing on the machine's own agent, such as a CA's record of each node.
	isForAgent bool
}

// localCA is a CA's directory with its bundle, which is not empty.
type localCA struct {
	directory
	cas []certificate
}

// Audit adds to report every fault of Puppet's active directories in scope. options.At must be set.
func Audit(m *machine.Machine, options keydir.AuditOptions, q inquiry.Inquiry, report *keydir.Report) error {
	dirs, survey, err := locate(m, options.Scope)
	if err != nil {
		return err
	}
	a := auditor{Report: report, m: m, options: options, inquiry: q}
	a.Dirs, a.Findings = append(a.Dirs, survey.Dirs...), append(a.Findings, survey.Findings...)
	a.audit(dirs)
	return nil
}

func (a *auditor) audit(dirs []directory) {
	// The CA goes first, so that an agent on the same machine can be held against it.
	for _, a.dir = range slices.Backward(dirs) {
		switch {
		case !a.dir.Active:
		case a.dir.config.Broken && !a.dir.isNamed:
			// Puppet stops at its settings, and which files it would read afterwards is not known.
		case a.dir.Role == keydir.CA:
			a.auditCA()
		default:
			a.auditAgent()
			a.checkAgainstLocalCA()
			a.auditServices()
			a.foldCopies()
			a.compareWithCAs()
		}
	}
}

func (a *auditor) setting(name string) string { return a.dir.config.Get(name) }

// unloadableText is the defects at which OpenSSL gives up on a key.
var unloadableText = []keys.Defect{
	keys.UTF16, keys.EscapedNewline, keys.OneLine, keys.BareCR, keys.Indented, keys.OpenSSH,
}

// checkPrivateKey checks that a private key loads, and returns it if so. passfile may be empty.
func (a *auditor) checkPrivateKey(path, passfile string, remedy *finding.Remedy) *keys.Key {
	f := readPrivateKey(a.m, path, passfile)
	switch {
	case a.IsUnread(f):
		return nil
	case !f.Exists():
		a.Findings.Add(finding.PuppetKeyMissing, path, "the private key is missing ("+path+")", remedy)
	case f.Key == nil:
		a.Findings.Add(finding.PuppetKeyUnreadable, path, fmt.Sprintf("Puppet cannot load %s: %v", path, f.Damage),
			remedy)
	case !f.Key.Kind.IsPrivate():
		a.Findings.Add(finding.PuppetKeyUnreadable, path,
			fmt.Sprintf("the file %s contains %s, not a private key", path, f.Key.Kind.Describe()), remedy)
	case f.Key.Has(unloadableText...):
		a.Findings.Add(finding.PuppetKeyUnreadable, path,
			fmt.Sprintf("Puppet cannot load %s: it has %s", path, f.Key.DescribeDefects()),
			normalizeRemedy(a.m, f))
	}
	return f.Key
}

// list adds a certificate or request to the report's list.
func (a *auditor) list(id string, state keydir.State, fingerprint, path string) {
	a.Keys = append(a.Keys, keydir.ListedKey{
		Tool: finding.Puppet, ID: id, State: state, Fingerprint: fingerprint, Path: path,
	})
}

func (a *auditor) listRequest(id string, f keydir.File) {
	a.Counts.Requests++
	if a.options.List {
		a.list(id, keydir.Requested, fingerprint(f), f.Path)
	}
}

func (a *auditor) listCertificate(id string, state keydir.State, c certificate) {
	if a.options.List {
		a.list(id, state, c.fingerprint(), c.path)
	}
}

// record adds to the report's evidence.
func (a *auditor) record(kind finding.EvidenceKind, id, fingerprint, source string) {
	if fingerprint != "" {
		a.Evidence = append(a.Evidence,
			finding.Evidence{Tool: finding.Puppet, Kind: kind, ID: id, Fingerprint: fingerprint, Source: source})
	}
}

// recordCertificate adds the agent's certificate to the evidence, with what its CA needs to know of its serial number.
func (a *auditor) recordCertificate(trusted chain, host certificate) {
	e := finding.Evidence{
		Tool: finding.Puppet, Kind: finding.AgentCertificate, ID: a.dir.ID, Fingerprint: host.fingerprint(),
		Source: host.path,
	}
	if issuer, found := trusted.issuerOf(host); found {
		e.Serial, e.Issuer = host.SerialNumber.Text(16), issuer.keyFingerprint()
	}
	a.Evidence = append(a.Evidence, e)
}

// recordUplink notes which CA the agent takes its key to.
func (a *auditor) recordUplink(key string) {
	var cas []string
	for _, route := range a.dir.config.Routes(puppetconf.CA) {
		cas = append(cas, route.Host)
	}
	a.AddUplink(a.m, finding.Uplink{Tool: finding.Puppet, ID: a.dir.ID, Key: key}, cas)
}
