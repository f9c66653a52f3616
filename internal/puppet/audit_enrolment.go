package puppet

import (
	"bytes"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/permission"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/text/limit"
	"github.com/nodetrust/nodetrust/internal/text/yamldoc"
)

// What keeps a new agent from its certificate: a request that it cannot make, or that the CA will not sign.

// checkAttributes says why Puppet makes no request from a csr_attributes.yaml.
func checkAttributes(path string, data []byte) error {
	top, err := yamldoc.Parse(path, data)
	if err != nil || top == nil || top.ShortTag() == "!!null" {
		return err
	} else if top.Kind != yaml.MappingNode {
		return errors.New("it is not a mapping")
	}
	for section := range slices.Chunk(top.Content, 2) {
		name, entries := section[0].Value, section[1]
		if name != "custom_attributes" && name != "extension_requests" {
			return fmt.Errorf("it has the key %q, and only custom_attributes and extension_requests are allowed", name)
		}
		if entries.Kind != yaml.MappingNode && entries.Kind != yaml.AliasNode && entries.ShortTag() != "!!null" {
			return fmt.Errorf("%s is not a mapping", name)
		}
		for entry := range slices.Chunk(entries.Content, 2) {
			// The other names that may stand there are OpenSSL's, and none that is of use has an underscore.
			_, isRegistered := puppetconf.ExtensionOID(entry[0].Value)
			if strings.Contains(entry[0].Value, "_") && !isRegistered {
				return fmt.Errorf("%q is neither a number such as 1.3.6.1.4.1.34380.1.2.1 nor a name that Puppet knows",
					entry[0].Value)
			}
		}
	}
	return nil
}

// checkRequestAttributes is for an agent that has yet to make its request.
func (a *auditor) checkRequestAttributes() {
	path := a.setting("csr_attributes")
	if a.m.MayExist(a.setting("hostcert")) || a.m.MayExist(a.setting("hostcsr")) {
		return
	}
	data, err := a.m.ReadFile(path, limit.Settings)
	if machine.IsAbsent(err) {
		return
	} else if err != nil {
		a.Findings.CouldNotCheck(path, err)
	} else if err := checkAttributes(path, data); err != nil {
		a.Findings.Add(finding.PuppetConfigInvalid, path,
			fmt.Sprintf("the agent cannot make its certificate request from %s: %v", path, err),
			finding.Manual("correct the file, and run the agent"))
	}
}

// foldUnderAttributes puts the lack of a certificate under a request that cannot be made.
func (a *auditor) foldUnderAttributes() {
	if slices.ContainsFunc(a.Findings, func(f finding.Finding) bool {
		return f.ID == finding.PuppetConfigInvalid && f.Subject == a.setting("csr_attributes")
	}) {
		a.drop(a.setting("hostcert"), finding.PuppetCertTaken)
		a.Findings.FoldUnder(finding.PuppetConfigInvalid,
			func(f finding.Finding) bool { return f.Subject == a.setting("hostcert") })
	}
}

// privilege is something in a request that a CA signs only if one of its settings allows it.
type privilege struct{ what, setting string }

// requestIn is nil for a file that holds none.
func requestIn(f keydir.File) *x509.CertificateRequest {
	block, _ := pem.Decode(text.Decode(f.Data))
	if block == nil {
		return nil
	}
	request, _ := x509.ParseCertificateRequest(block.Bytes)
	return request
}

// whyNeverSigned says what a CA refuses in a request, whatever its settings are. It is empty if there is nothing.
func whyNeverSigned(id string, request *x509.CertificateRequest) string {
	isForeign := func(e pkix.Extension) bool {
		isBelow := func(arc string) bool { return strings.HasPrefix(e.Id.String(), arc) }
		return !e.Id.Equal(altNamesID) && !isBelow(puppetconf.RegisteredArc) && !isBelow(puppetconf.PrivateArc) &&
			!isBelow(puppetconf.AuthorizationArc)
	}
	switch foreign := slices.IndexFunc(request.Extensions, isForeign); {
	case request.Subject.CommonName != id:
		return fmt.Sprintf("it is for the name %q", clip(request.Subject.CommonName))
	case strings.Contains(strings.Join(request.DNSNames, ","), "*"):
		return "one of its alt names has a wildcard"
	case len(request.EmailAddresses)+len(request.URIs) > 0:
		return "one of its alt names is neither a DNS name nor an IP address"
	case foreign >= 0:
		return "it asks for the extension " + request.Extensions[foreign].Id.String() + ", which is not one of Puppet's"
	}
	return ""
}

// privilegesIn returns those that a request asks for.
func privilegesIn(f keydir.File) (asked []privilege) {
	request := requestIn(f)
	if request == nil {
		return nil
	}
	names := slices.DeleteFunc(request.DNSNames, func(name string) bool { return name == request.Subject.CommonName })
	for _, address := range request.IPAddresses {
		names = append(names, address.String())
	}
	if len(names) > 0 {
		asked = append(asked, privilege{"the alt names " + clip(text.Join(names)), "allow-subject-alt-names"})
	}
	for _, extension := range request.Extensions {
		if strings.HasPrefix(extension.Id.String(), puppetconf.AuthorizationArc) {
			return append(asked, privilege{"an authorization extension", "allow-authorization-extensions"})
		}
	}
	return asked
}

// describePrivileges follows a sentence about a request that waits. It is empty for an ordinary one.
func describePrivileges(asked []privilege) (words string) {
	for _, p := range asked {
		words += fmt.Sprintf(". It asks for %s, which the CA refuses to sign unless its ca.conf sets %s to true",
			p.what, p.setting)
	}
	return words
}

// checkIsSignable warns of a request that waits at a CA whose settings forbid it. Anyone can send one.
func (a *auditor) checkIsSignable(id string, f keydir.File) {
	d := a.dir
	if request := requestIn(f); request != nil && whyNeverSigned(id, request) != "" {
		a.Findings.AddAs(finding.Warning, finding.PuppetRequestPending, f.Path,
			"no setting lets the CA sign the request of "+id+", because "+whyNeverSigned(id, request),
			finding.NeedsPerson.Remedy(d.moveAside(a.m, "move the request aside", f.Path),
				finding.Do("correct dns_alt_names or csr_attributes.yaml on that agent, and have it ask again")))
		return
	}
	denied := slices.DeleteFunc(privilegesIn(f), func(p privilege) bool {
		allowed, err := d.config.ServerSettings(a.m).Get(puppetconf.CASection, p.setting)
		return err != nil || allowed.Text == "true" || !d.config.HasServer || d.isElsewhere
	})
	if len(denied) == 0 {
		return
	}
	a.Findings.AddAs(finding.Warning, finding.PuppetRequestPending, f.Path,
		"the request of "+id+" cannot be signed"+describePrivileges(denied),
		finding.NeedsDecision.Remedy(
			finding.Do("if that host is meant to have them, turn that setting on. Otherwise clean the request, and "+
				"take dns_alt_names or the extension out of the agent's settings"),
			d.reloadStep(a.m, d.config.ServiceName()),
			d.onItsHost(a.m, finding.Do("sign the request").By(caCommand("sign", id)))).
			WithCaveat("With such a certificate a host can pass for a server, or use the CA."))
}

// checkAutosign examines the file that the CA reads, or runs, for each new request.
func (a *auditor) checkAutosign() {
	d := a.dir
	path := d.config.AutosignFile()
	if path == "" || !d.config.HasServer || d.isElsewhere || !a.m.HasModes() || !a.m.Exists(path) {
		return
	}
	user, _, _ := d.config.ServiceAccount()      // the directory was located with it
	account, err := permission.Lookup(a.m, user) // the check of owners reports it, and a file that it cannot read
	trail, traceErr := a.m.Trace(path)
	data, readErr := a.m.ReadFile(path, limit.Cache)
	line, isScript := bytes.CutPrefix(data, []byte("#!/"))
	if errors.Join(err, traceErr, readErr) != nil || !isScript {
		return
	}
	const toRun machine.Mode = 0o1
	line, _, _ = bytes.Cut(line, []byte("\n"))
	interpreter, _, _ := strings.Cut("/"+string(line), " ")
	if obstacles, _ := account.At(a.m, trail.Place, toRun); len(obstacles) > 0 || trail.Info.Mode&0o111 == 0 {
		a.Findings.Add(finding.PuppetAutosign, path,
			fmt.Sprintf("the account %s cannot run the autosign script %s, so the CA signs no new agent by itself",
				user, path),
			finding.NeedsPerson.Remedy(d.onItsHost(a.m, finding.Do("unless the script has a secret in it, let every "+
				"account run it").By(a.m.Shell().Call("chmod", "a+rx").Args(path)))))
	} else if !a.m.MayExist(interpreter) {
		a.Findings.Add(finding.PuppetAutosign, path,
			fmt.Sprintf("the autosign script %s needs the program %+q, which is missing, so the CA answers each new "+
				"request with HTTP 500", path, interpreter),
			finding.Manual("install that program, or correct the script's first line"))
	}
}
