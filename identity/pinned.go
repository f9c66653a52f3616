package identity

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/limit"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/pemfile"
	"github.com/nodetrust/nodetrust/internal/text"
)

// Diagnosis is the result of DiagnoseAt.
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

// DiagnoseAt is Diagnose, and also judges the certificates that the clients are set to trust: a file that does
// not load, one in which no certificate is valid at that time, and one whose last ends within expiresIn.
// It reads, and makes no request.
func DiagnoseAt(m *machine.Machine, at time.Time, expiresIn time.Duration) Diagnosis {
	s, _ := newScope(m, Options{}) // An error here is a bad URL, which the findings name.
	applies, clients, findings := s.diagnose()
	if !applies || !s.hasSettings() {
		return Diagnosis{Applies: applies, Findings: findings}
	}
	var pinned []Pinned
	clients = s.withKeylessClient(clients)
	visits, _ := s.planVisits(clients, 0)
	for _, v := range visits {
		switch source := v.trustSource(); {
		case source == "" || v.appliance.IsPlain():
		case v.certificate.Text == "" && !m.IsAbs(source):
			v.findings.CouldNotCheck(source, fmt.Errorf("%s names the certificate file %s, whose location depends on "+
				"the client's working directory", v.certFile.Source, source))
		default:
			if t, isLoaded := v.loadTrust(); isLoaded {
				last := v.checkPinnedDates(t.certificates, at, expiresIn)
				if !slices.ContainsFunc(pinned, func(p Pinned) bool { return p.Source == source }) {
					pinned = append(pinned, Pinned{source, last})
				}
			}
		}
		missing := v.missingCertificate(v.reader())
		for i, f := range findings {
			if len(missing) > 0 && f.Message == missing[0].Message && v.findings.Proves(finding.Error) {
				findings[i].CausedBy = finding.IdentityTLS
			}
		}
		findings = append(findings, v.findings...)
	}
	return Diagnosis{Applies: true, Findings: findings.Sorted(), Pinned: pinned}
}

// checkPinnedDates is content with one valid certificate, since a bundle may keep an old one beside its successor.
// It returns the one that ends last.
func (v *visit) checkPinnedDates(pinned []*x509.Certificate, at time.Time, expiresIn time.Duration) *x509.Certificate {
	byEnd := func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) }
	last, source := slices.MaxFunc(pinned, byEnd), v.trustSource()
	isValid := func(c *x509.Certificate) bool { return !at.Before(c.NotBefore) && !at.After(c.NotAfter) }
	subject := fmt.Sprintf("the certificate %.200s that %s pins", last.Subject, source)
	replace := finding.Manual("get the current certificate of the server's CA from whoever runs Conjur, " +
		"and put it in " + source + " in place of the old one")
	switch {
	case !slices.ContainsFunc(pinned, isValid):
		v.findings.Error(finding.IdentityTLS, source,
			fmt.Sprintf("%s %s, so no client can connect to %s", subject, describeValidity(last, at), v.route.url),
			replace.WithCaveat("Check the clock first. It says that today is "+at.UTC().Format(time.DateOnly)+"."))
	case last.NotAfter.Sub(at) < expiresIn:
		v.findings.Warn(finding.IdentityTLS, source,
			fmt.Sprintf("%s expires on %s, after which no client can connect to %s",
				subject, text.Timestamp(last.NotAfter), v.route.url), replace)
	}
	return last
}

// loadTrust reads the client's certificates, or says what keeps the real one from them.
func (v *visit) loadTrust() (t trust, isLoaded bool) {
	t, err := v.configuredTrust()
	switch {
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, machine.ErrNotFile) || finding.IsInvalid(err):
		remedy := v.nameCertificate("name a file that contains the certificate of the server's CA, in PEM or DER")
		if v.reader().program == pythonCLI { // It reads none of the settings that configure writes.
			remedy = finding.Manual("put the certificate of the server's CA there, in PEM")
		}
		v.findings.Error(finding.IdentityTLS, v.trustSource(),
			fmt.Sprintf("the certificate to trust cannot be loaded, so no client can connect to %s: %v",
				v.route.url, err), remedy)
	case err != nil:
		v.findings.CouldNotCheck(v.trustSource(), err)
	}
	return t, err == nil
}

// trustSource is the file, registry key or variable that holds the certificates. It is empty for the system's.
func (v *visit) trustSource() string {
	if v.certificate.Text != "" {
		return v.certificate.Source
	}
	return v.certFile.Text
}

// configuredTrust takes only PEM, as the clients do.
func (v *visit) configuredTrust() (t trust, err error) {
	data := []byte(v.certificate.Text)
	if v.trustSource() == "" {
		return trust{}, nil
	} else if len(data) == 0 {
		if data, err = v.m.ReadFile(v.certFile.Text, limit.Key); err != nil {
			return trust{}, err
		}
	}
	block, _ := pem.Decode(data)
	// conjur-puppet finds the marks anywhere, so it also gets past a BOM.
	isPEM := block != nil || v.reader().program == conjurPuppet && bytes.Contains(data, []byte("-----BEGIN "))
	if usable, _ := pemfile.Certificates(data); len(usable) > 0 && isPEM && v.reader().program == conjurAPIGo {
		return trust{certificates: usable}, nil // It passes over a damaged block.
	}
	if t, err = parseTrust(v.trustSource(), data); err == nil && !isPEM {
		return trust{}, finding.Invalidf("%s is not PEM in plain text, which is all that the clients read",
			v.trustSource())
	}
	return t, err
}
