package identity

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/nodetrust/nodetrust/identity/conjur"
	"github.com/nodetrust/nodetrust/internal/conjur/conjurconf"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/text/limit"
	"github.com/nodetrust/nodetrust/internal/text/pemfile"
)

// trust is the certificates to trust, and where they came from. With none, the system's count.
type trust struct {
	certificates []*x509.Certificate
	// path is a file on the machine that every client can read as it is, or "".
	path string
}

func (t trust) pem() []byte {
	var data []byte
	for _, c := range t.certificates {
		data = append(data, pemfile.Encode(pemfile.Certificate, c.Raw)...)
	}
	return data
}

// namedTrust reads Options.CertFile: the machine's file if it has one, and else the caller's.
func (s *scope) namedTrust() (trust, error) {
	name := s.options.CertFile
	isStream := name == "-" || strings.HasPrefix(name, "/dev/") || strings.HasPrefix(name, "/proc/")
	if info, _ := s.m.Stat(name); s.options.Certificate == nil || info.Kind == machine.File && !isStream {
		return s.trustFile(name)
	}
	data, err := s.options.Certificate()
	if err != nil {
		return trust{}, err
	}
	return parseTrust(name, data)
}

func (s *scope) trustFile(path string) (trust, error) {
	data, err := s.m.ReadFile(path, limit.Bundle)
	if err != nil {
		return trust{}, fmt.Errorf("the certificate to trust: %w", err)
	}
	t, err := parseTrust(path, data)
	if block, _ := pem.Decode(data); block != nil && text.EncodingOf(data) == text.Plain {
		t.path = s.m.Abs(path)
	}
	return t, err
}

func parseTrust(name string, data []byte) (t trust, err error) {
	if t.certificates, err = x509.ParseCertificates(data); err == nil && len(data) > 0 {
		return t, nil
	}
	lines := text.Lines(data)
	for i, line := range lines {
		lines[i] = strings.TrimSpace(line)
	}
	t.certificates, err = pemfile.Certificates([]byte(strings.Join(lines, "\n")))
	if errors.Is(err, pemfile.ErrNoBlock) {
		return trust{}, finding.Invalidf("%s contains no certificate, in PEM or DER", name)
	} else if err != nil {
		return trust{}, finding.Invalidf("%s contains a damaged certificate: %w", name, err)
	}
	return t, nil
}

func (s *scope) trust() (trust, error) {
	inline, file := s.setting(conjurconf.Certificate), s.setting(conjurconf.CertFile)
	switch {
	case s.options.CertFile != "":
		return s.namedTrust()
	case s.appliance.IsPlain():
		return trust{}, nil
	case inline.Text != "" && (inline.IsFromEnvironment || !file.IsFromEnvironment):
		return parseTrust("the certificate in "+inline.Source, []byte(inline.Text))
	case file.Text != "":
		return s.trustFile(file.Text)
	}
	return trust{}, s.settingsError()
}

func (s *scope) server() (*conjur.Client, error) {
	t, err := s.trust()
	if err != nil {
		return nil, err
	}
	return newClient(s.appliance.Raw, t, s.config.Go.Values[conjurconf.Proxy], s.options.Timeout)
}

// errBadProxy does not quote the setting, which may hold a password.
var errBadProxy = errors.New("it is not a URL such as http://proxy.example.com:3128")

func newClient(applianceURL string, t trust, proxy conjurconf.Value, timeout time.Duration) (*conjur.Client, error) {
	client, err := conjur.New(applianceURL, t.certificates, timeout)
	if err != nil || proxy.Text == "" {
		return client, err
	}
	proxyURL, err := url.Parse(proxy.Text)
	if err != nil || proxyURL.Hostname() == "" {
		return nil, finding.Invalidf("the proxy in %s cannot be used: %w", proxy.Source, errBadProxy)
	}
	return client.Through(proxyURL), nil
}

func (s *scope) isCloud() bool { return conjur.DefaultAccount(s.appliance.Raw) != "" }

func (s *scope) plaintextFindings() (findings finding.List) {
	if s.appliance.IsPlain() {
		findings.Add(finding.IdentityPlaintext, s.appliance.Raw,
			"the appliance URL uses plain http, so the token and the API key can be read on the network",
			finding.Manual("use an https URL"))
	}
	return findings
}

// serverError adds the next step to a failure of the server's, and makes a refusal of its "no".
func serverError(err error, subject string, ifRejected *finding.Remedy) error {
	switch {
	case errors.Is(err, conjur.ErrRejected):
		return finding.Refuse(finding.IdentityRejected, subject, err.Error(), ifRejected)
	case errors.Is(err, conjur.ErrUntrusted):
		return fmt.Errorf("%w. Name the CA's certificate with --cert-file, and check the URL's host and the clock", err)
	}
	return err
}
