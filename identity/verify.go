package identity

import (
	"cmp"
	"context"
	"errors"

	"github.com/nodetrust/nodetrust/identity/conjur"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
)

// Reply is how an attempt to authenticate or to enrol ended.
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
	// Issued means that the server sent a new key.
	Issued Reply = "issued"
	// Unknown means that a key was asked for and none came back, so the host's stored key may be dead.
	Unknown Reply = "unknown"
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
	s, err := openScope(m, o)
	v := Verification{Place: s.place, Reply: NotAsked}
	if err != nil {
		return v, err
	}
	match, _, err := s.find("verify")
	if v.URL, v.Login, v.Name, v.Findings = s.appliance.Raw, match.Login, match.Name, match.Findings; !match.Found {
		return v, err
	}
	if err := s.needAccount(); err != nil {
		return v, err
	}
	server, err := s.server()
	if err != nil {
		return v, err
	}
	err = server.Authenticate(ctx, s.accountToAsk(), match.Login, match.Key)
	v.Reply, v.Findings = replyOf(err), append(v.Findings, s.plaintextFindings()...)
	if errors.Is(err, conjur.ErrWrongPath) {
		v.Findings = append(v.Findings, s.wrongPath(err, match.Login, match.Name))
		return v, errors.New("could not tell whether the key works")
	}
	remedy := s.replaceDeadKey(match.Login)
	for _, d := range s.disagreements(match.Identity) { // This has tried only one of the two keys.
		other := d.unsettled()
		v.Findings.AddAs(finding.Warning, other.ID, other.Subject, other.Message, other.Remedy)
		remedy = other.Remedy
	}
	return v, serverError(err, match.Login, remedy)
}

func (s *scope) accountToAsk() string {
	return cmp.Or(s.account(), conjur.DefaultAccount(s.appliance.Raw))
}

func (s *scope) needAccount() error {
	if s.accountToAsk() != "" {
		return nil
	}
	return cmp.Or(s.settingsError(),
		finding.Invalidf("no Conjur account is known. Give --account, or run nodetrust identity configure first"))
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
