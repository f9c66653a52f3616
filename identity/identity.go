// Package identity keeps a Conjur host's login and API key where the real clients find
// them: in the Windows Credential Manager (the vault), or in a netrc file.
//
// It promises that what Save stores, Find finds under any spelling of the appliance's URL;
// that Find never returns another appliance's entry; that Enroll never rotates a working
// key that the machine holds; and that no error, finding or change holds a secret. Check tells
// what conjur-puppet, conjur-api-go and Ansible would each get, their mistakes included.
//
// Only Enroll, Rotate, Verify and DiagnoseLive use the network.
package identity

import (
	"strings"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/text"
)

// Identity is a login, such as host/web/node-01, and its API key.
type Identity struct{ Login, Key string }

// String leaves out the key.
func (id Identity) String() string { return id.Login }

// Store is a kind of place for an identity.
type Store string

// The stores.
const (
	Vault Store = "wincred"
	Netrc Store = "netrc"
)

// Options say which identity is meant. What is left empty comes from the machine's Conjur settings.
type Options struct {
	URL, Account string
	// Store is Netrc if a Netrc is named, and otherwise the one that the clients read.
	Store Store
	// Netrc is a path on the machine. Every client is then taken to read that file.
	Netrc string
	// Clients are those that must find the identity. The default is conjur-puppet for the
	// vault, and all three for a netrc.
	Clients []Client
	// OSAccount makes every call refuse unless the caller is that account.
	OSAccount string
	// Name limits Find, Verify, Delete and Migrate to one entry: its name, or its line in a netrc.
	Name string
	// CertFile names the certificates to trust. If the machine has no such file, Certificate
	// is asked for its content.
	CertFile    string
	Certificate func() ([]byte, error)
	// Timeout bounds a call to the server. Zero means 30 seconds.
	Timeout time.Duration
	// Wait is how long Enroll goes on trying while the server is down or failing. Zero means one attempt.
	Wait time.Duration
	// Verify has Enroll replace a key that is rejected or is another host's, and try the new one.
	Verify bool
	// BeforeRedeeming, unless nil, is called before Enroll or Rotate asks for a key. If the program ends
	// between then and that call's return, the host may be left without a key that works.
	BeforeRedeeming func()
	// DryRun plans changes without making them. Force makes those that are refused as unsafe.
	DryRun, Force bool
	// Journal, unless nil, records each change.
	Journal plan.Recorder
}

func (o Options) mode() plan.Mode { return plan.Mode{DryRun: o.DryRun, Journal: o.Journal} }

// in returns the options for a remedy that repair carries out.
func (o Options) in(mode plan.Mode) Options {
	o.DryRun, o.Journal = mode.DryRun, mode.Journal
	return o
}

// Place is the store that a call used.
type Place struct {
	Store Store `json:"store"`
	// Path is the netrc file, and empty for the vault.
	Path string `json:"path"`
	// OSAccount is the caller, whose vault it is.
	OSAccount string `json:"os_account"`
}

func (p Place) String() string {
	if p.Store == Vault {
		return "the vault of " + p.OSAccount
	}
	return p.Path
}

// Report is the result of a call that writes. After an error it holds what was done before it.
type Report struct {
	Place
	Login string `json:"login"`
	// Names are those under which the identity is stored for the clients or, after Delete, was.
	Names    []string      `json:"names"`
	Changes  []plan.Change `json:"changes"`
	Findings finding.List  `json:"-"`
	// Reply is what the server did. Only Enroll and Rotate set it.
	Reply Reply `json:"reply,omitempty"`
}

// The limits of a vault entry, in UTF-16 units.
const maxLogin, maxKey = 513, 1280

func checkLogin(login string, store Store) error {
	switch {
	case login == "" || login == "host/":
		return finding.Invalidf("the login is empty")
	case text.HasHidden(login) || strings.TrimSpace(login) != login:
		return finding.Invalidf("the login %q contains a hidden character, or starts or ends with a space", login)
	case len(utf16.Encode([]rune(login))) > maxLogin:
		return finding.Invalidf("the login is longer than %d characters", maxLogin)
	case store == Netrc && (strings.ContainsFunc(login, unicode.IsSpace) || strings.ContainsAny(login[:1], `#"'`)):
		return finding.Invalidf(
			"the login %q contains a space, or starts with # or a quote. Not every client can read such a login from "+
				"a netrc file", login)
	}
	return nil
}

// trimSecret drops the space that cmd's echo keeps before a pipe, and an editor's blank lines.
func trimSecret(secret string) string { return strings.Trim(secret, " \t\r\n") }

// checkSecret refuses what cannot be a key or a token, so that it never replaces one that works.
func checkSecret(what, secret string) error {
	switch {
	case secret == "":
		return finding.Invalidf("the %s is empty", what)
	case strings.ContainsAny(secret, "\r\n"):
		return finding.Invalidf("the %s has several lines. Give it with nothing else", what)
	case secret[0] == '?':
		return finding.Invalidf("the %s starts with ?, which is how Windows PowerShell passes a byte order mark "+
			"(BOM) through a pipe. Give it in a file or a variable", what)
	case !isPrintableASCII(secret):
		return finding.Invalidf("the %s contains a space, a NUL or a character outside ASCII, which Conjur never "+
			"issues. If it is UTF-16, it needs a byte order mark (BOM)", what)
	case strings.ContainsAny(secret[:1], `#"'{`):
		return finding.Invalidf("the %s starts with a quote, # or {. Give it without quotes or JSON around it",
			what)
	case len(secret) > maxKey:
		return finding.Invalidf("the %s is longer than %d characters", what, maxKey)
	}
	return nil
}

func isPrintableASCII(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r <= ' ' || r > '~' })
}
