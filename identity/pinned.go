package identity

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/text/limit"
	"github.com/nodetrust/nodetrust/internal/text/pemfile"
)

// Diagnosis is the result of Diagnose.
type Diagnosis struct {
	// Applies reports whether the machine has Conjur settings or an identity at all.
	Applies  bool
	Findings finding.List
	Pinned   []Pinned
}

// Pinned is the certificate that ends last among those that a client is set to trust.
type Pinned struct {
	// Source is the file, registry key or variable that holds it.
	Source      string
	Certificate *x509.Certificate
}

// Diagnose is Check for a machine of which nothing is known: it judges only the clients that the machine
// shows signs of using. It also judges the certificates that they are set to trust: a file that does
// not load, one in which no certificate is valid at that time, and one whose last ends within expiresIn.
// It reads, and makes no request.
func Diagnose(m *machine.Machine, at time.Time, expiresIn time.Duration) Diagnosis {
	s, _ := newScope(m, Options{}) // An error here is a bad URL, which the findings name.
	applies, clients, findings := s.diagnose()
	if !applies || !s.hasSettings() {
		return Diagnosis{Applies: applies, Findings: findings}
	}
	var pinned []Pinned
	clients = s.withKeylessClient(clients)
	probes, _ := s.planProbes(clients, 0)
	for _, p := range probes {
		switch source := p.trustSource(); {
		case source == "" || p.appliance.IsPlain():
		case p.certificate.Text == "" && dependsOnWorkingDir(m, source):
			p.findings.CouldNotCheck(source, fmt.Errorf("%s names the certificate file %s, whose location depends on "+
				"the client's working directory", p.certFile.Source, source))
		default:
			if t, isLoaded := p.loadTrust(); isLoaded {
				last := p.checkPinnedDates(t.certificates, at, expiresIn)
				if !slices.ContainsFunc(pinned, func(known Pinned) bool { return known.Source == source }) {
					pinned = append(pinned, Pinned{source, last})
				}
			}
		}
		missing := p.missingCertificate(p.reader())
		for i, f := range findings {
			if len(missing) > 0 && f.Message == missing[0].Message && p.findings.Proves(finding.Error) {
				findings[i] = f.Following(finding.IdentityTLS)
			}
		}
		findings = append(findings, p.findings...)
	}
	return Diagnosis{Applies: true, Findings: findings.Sorted(), Pinned: pinned}
}

// checkPinnedDates is content with one valid certificate, since a bundle may keep an old one beside its successor.
// It returns the one that ends last.
func (p *probe) checkPinnedDates(pinned []*x509.Certificate, at time.Time, expiresIn time.Duration) *x509.Certificate {
	byEnd := func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) }
	last, source := slices.MaxFunc(pinned, byEnd), p.trustSource()
	isValid := func(c *x509.Certificate) bool { return !at.Before(c.NotBefore) && !at.After(c.NotAfter) }
	subject := fmt.Sprintf("the certificate %.200s that %s pins", last.Subject, source)
	replace := finding.Manual("get the current certificate of the server's CA from whoever runs Conjur, " +
		"and put it in " + source + " in place of the old one")
	switch {
	case !slices.ContainsFunc(pinned, isValid):
		p.findings.Add(finding.IdentityTLS, source,
			fmt.Sprintf("%s %s, so no client can connect to %s", subject, describeValidity(last, at), p.route.url),
			replace.WithCaveat(finding.ClockCheck(at)))
	case last.NotAfter.Sub(at) < expiresIn:
		p.findings.AddAs(finding.Warning, finding.IdentityTLS, source,
			fmt.Sprintf("%s expires on %s, after which no client can connect to %s",
				subject, text.Timestamp(last.NotAfter), p.route.url), replace)
	}
	return last
}

// loadTrust reads the client's certificates, or says what keeps the real one from them.
func (p *probe) loadTrust() (t trust, isLoaded bool) {
	t, err := p.configuredTrust()
	switch {
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, machine.ErrNotFile) || finding.IsInvalid(err):
		remedy := p.nameCertificate("name a file that contains the certificate of the server's CA, in PEM or DER")
		if startsWithTilde(p.trustSource()) {
			err = fmt.Errorf("the client does not take the ~ in %s for a home directory", p.trustSource())
			remedy = finding.Manual("give cert_file the whole path in " + p.certFile.Source)
		}
		p.findings.Add(finding.IdentityTLS, p.trustSource(),
			fmt.Sprintf("the certificate to trust cannot be loaded, so no client can connect to %s: %v",
				p.route.url, err), remedy)
	case err != nil:
		p.findings.CouldNotCheck(p.trustSource(), err)
	}
	return t, err == nil
}

// trustSource is the file, registry key or variable that holds the certificates. It is empty for the system's.
func (p *probe) trustSource() string {
	if p.certificate.Text != "" {
		return p.certificate.Source
	}
	return p.certFile.Text
}

// configuredTrust takes only PEM, as the clients do.
func (p *probe) configuredTrust() (t trust, err error) {
	data := []byte(p.certificate.Text)
	if p.trustSource() == "" {
		return trust{}, nil
	} else if len(data) == 0 {
		if data, err = p.m.ReadFile(p.certFile.Text, limit.Bundle); err != nil {
			return trust{}, err
		}
	}
	block, _ := pem.Decode(data)
	// conjur-puppet finds the marks anywhere, so it also gets past a BOM.
	isPEM := block != nil || p.reader().program == conjurPuppet && bytes.Contains(data, []byte("-----BEGIN "))
	if usable, _ := pemfile.Certificates(data); len(usable) > 0 && isPEM && p.reader().program == conjurAPIGo {
		return trust{certificates: usable}, nil // It passes over a damaged block.
	}
	if t, err = parseTrust(p.trustSource(), data); err == nil && !isPEM {
		return trust{}, finding.Invalidf("%s is not PEM in plain text, which is all that the clients read",
			p.trustSource())
	}
	return t, err
}

func startsWithTilde(path string) bool { return strings.HasPrefix(path, "~") }

// dependsOnWorkingDir leaves out a path that starts with ~, which no client expands and no directory is likely to have.
func dependsOnWorkingDir(m *machine.Machine, path string) bool {
	return !m.IsAbs(path) && !startsWithTilde(path)
}
