package identity

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"

	"github.com/nodetrust/nodetrust/identity/conjur"
	"github.com/nodetrust/nodetrust/internal/conjurconf"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/limit"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text"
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
		data = append(data, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Raw})...)
	}
	return data
}

// namedTrust reads Options.CertFile: the machine's file if it has one, and else the caller's.
func (s *site) namedTrust() (trust, error) {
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

func (s *site) trustFile(path string) (trust, error) {
	data, err := s.m.ReadFile(path, limit.Key)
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
	for block, rest := pem.Decode([]byte(strings.Join(lines, "\n"))); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			certificate, err := x509.ParseCertificate(block.Bytes)
			if err != nil {
				return trust{}, finding.Invalidf("%s holds a damaged certificate: %w", name, err)
			}
			t.certificates = append(t.certificates, certificate)
		}
	}
	if len(t.certificates) == 0 {
		return trust{}, finding.Invalidf("%s holds no certificate, in PEM or DER", name)
	}
	return t, nil
}

func (s *site) trust() (trust, error) {
	inline, file := s.setting(conjurconf.Certificate), s.setting(conjurconf.CertFile)
	switch {
	case s.options.CertFile != "":
		return s.namedTrust()
	case s.appliance.IsPlain():
		return trust{}, nil
	case inline.Text != "" && (inline.IsFromEnvironment() || !file.IsFromEnvironment()):
		return parseTrust("the certificate in "+inline.Source, []byte(inline.Text))
	case file.Text != "":
		return s.trustFile(file.Text)
	}
	return trust{}, s.settingsError()
}

func (s *site) server() (*conjur.Client, error) {
	t, err := s.trust()
	if err != nil {
		return nil, err
	}
	return conjur.New(s.appliance.Raw, t.certificates, s.options.Timeout)
}

func (s *site) isCloud() bool { return conjur.DefaultAccount(s.appliance.Raw) != "" }

func (s *site) plaintextFindings() (findings finding.List) {
	if s.appliance.IsPlain() {
		findings.Warn(idPlaintext, s.appliance.Raw, "plain http shows the token and the key to the network", "use an https URL")
	}
	return findings
}

// serverError adds the next step to a failure of the server's, and makes a refusal of its "no".
func serverError(err error, subject, ifRejected string) error {
	switch {
	case errors.Is(err, conjur.ErrRejected):
		return finding.Refuse(idRejected, subject, err.Error(), ifRejected)
	case errors.Is(err, conjur.ErrUntrusted):
		return fmt.Errorf("%w; name the CA's certificate with --cert-file, and check the URL's host and the clock", err)
	}
	return err
}

// Reply is how an attempt to authenticate ended.
type Reply string

// The replies.
const (
	// NotAsked means that there was no identity, or that something failed before the request.
	NotAsked    Reply = "not_asked"
	Accepted    Reply = "accepted"
	Rejected    Reply = "rejected"
	Untrusted   Reply = "untrusted"
	Unreachable Reply = "unreachable"
	// Unexpected is an answer that is not Conjur's.
	Unexpected Reply = "unexpected"
)

// Verification is the result of Verify.
type Verification struct {
	Place
	Login    string       `json:"login"`
	Name     string       `json:"name"`
	URL      string       `json:"url"`
	Reply    Reply        `json:"reply"`
	Findings finding.List `json:"-"`
}

// Verify authenticates with the identity that Find returns. It changes nothing, on the
// machine or the server. A rejected key is a refusal, and any other failure a plain error.
func Verify(ctx context.Context, m *machine.Machine, o Options) (Verification, error) {
	s, err := open(m, o)
	v := Verification{Place: s.place, Reply: NotAsked}
	if err != nil {
		return v, err
	}
	match, _, err := s.find()
	if v.URL, v.Login, v.Name, v.Findings = s.appliance.Raw, match.Login, match.Name, match.Findings; !match.Found {
		return v, err
	}
	account := cmp.Or(s.account(), conjur.DefaultAccount(v.URL))
	if account == "" {
		return v, cmp.Or(s.settingsError(), finding.Invalidf("no Conjur account is known: give --account, or run nodetrust identity configure first"))
	}
	server, err := s.server()
	if err != nil {
		return v, err
	}
	err = server.Authenticate(ctx, account, match.Login, match.Key)
	v.Reply, v.Findings = replyOf(err), append(v.Findings, s.plaintextFindings()...)
	return v, serverError(err, match.Login, "check the account; if the key is dead, store the current one, or get a new one with `nodetrust identity enroll --force`")
}

func replyOf(err error) Reply {
	switch {
	case err == nil:
		return Accepted
	case errors.Is(err, conjur.ErrRejected):
		return Rejected
	case errors.Is(err, conjur.ErrUntrusted):
		return Untrusted
	case errors.Is(err, conjur.ErrUnreachable):
		return Unreachable
	}
	return Unexpected
}
