package conjur

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/nodetrust/nodetrust/internal/text"
)

const (
	defaultTimeout = 30 * time.Second
	maxReply       = 1 << 20
)

// Client talks to one appliance. It uses the proxy that HTTPS_PROXY, HTTP_PROXY and NO_PROXY name.
type Client struct {
	base    *url.URL
	http    *http.Client
	timeout time.Duration
}

// New returns a client for an appliance URL. It trusts the given certificates alone, or
// the system's if there are none. A timeout of zero means 30 seconds for each call.
func New(applianceURL string, trusted []*x509.Certificate, timeout time.Duration) (*Client, error) {
	base, err := url.Parse(strings.TrimRight(applianceURL, "/"))
	if err != nil || base.Scheme != "https" && base.Scheme != "http" || base.Hostname() == "" || base.User != nil {
		return nil, errors.New("an appliance URL looks like https://conjur.example.com, with no user or password")
	}
	if isCloud(base) && !strings.HasSuffix(base.Path, "/api") {
		base = base.JoinPath("api")
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if len(trusted) > 0 {
		config.RootCAs = x509.NewCertPool()
		for _, certificate := range trusted {
			config.RootCAs.AddCert(certificate)
		}
	}
	return &Client{base: base, timeout: cmp.Or(timeout, defaultTimeout), http: &http.Client{
		// net/http may resend a request on a connection that it reuses.
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, TLSClientConfig: config,
			DisableKeepAlives: true, MaxResponseHeaderBytes: maxReply,
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

func isCloud(u *url.URL) bool {
	host := strings.ToLower(u.Hostname())
	return u.Scheme == "https" && (strings.HasSuffix(host, ".secretsmgr.cyberark.cloud") ||
		strings.HasSuffix(host, "-secretsmanager.cyberark.cloud"))
}

// DefaultAccount is the account of every Conjur Cloud tenant, and "" for any other appliance.
func DefaultAccount(applianceURL string) string {
	if u, err := url.Parse(applianceURL); err == nil && isCloud(u) {
		return "conjur"
	}
	return ""
}

type request struct{ path, body, contentType, authorization, secret string }

type reply struct {
	status           int
	body             []byte
	location, secret string
}

func (c *Client) post(ctx context.Context, r request) (reply, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	call, err := http.NewRequestWithContext(ctx, http.MethodPost, c.base.String()+r.path, strings.NewReader(r.body))
	if err != nil {
		return reply{}, err
	}
	call.Header.Set("Content-Type", r.contentType)
	call.Header.Set("User-Agent", "nodetrust")
	if r.authorization != "" {
		call.Header.Set("Authorization", r.authorization)
	}
	response, err := c.http.Do(call)
	if err != nil {
		return reply{}, c.failure(err, r.secret)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReply+1))
	if err != nil {
		return reply{}, c.failure(err, r.secret)
	}
	if len(body) > maxReply {
		return reply{}, fmt.Errorf("the reply of %s is over the limit of 1 MiB; is this Conjur's URL?", c.base)
	}
	answer := reply{status: response.StatusCode, body: body, secret: r.secret}
	if location, err := response.Location(); err == nil {
		answer.location = location.Scheme + "://" + location.Host
	}
	return answer, nil
}

// failure sorts an error of the transport. Its text may quote what the server sent.
func (c *Client) failure(err error, secret string) error {
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("%w at %s: %s", ErrUntrusted, c.base, strings.TrimPrefix(untrusted.Err.Error(), "x509: "))
	}
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	cause := err.Error()
	if errors.Is(err, context.DeadlineExceeded) {
		cause = "no answer within " + c.timeout.String()
	} else if strings.Contains(cause, "malformed") {
		cause = "its reply is not HTTP"
	}
	return fmt.Errorf("%w at %s: %s", ErrUnreachable, c.base, without(secret, cause))
}

func (c *Client) unexpected(r reply) error {
	switch {
	case r.status >= http.StatusBadGateway && r.status <= http.StatusGatewayTimeout:
		return fmt.Errorf("%w at %s: %d %s", ErrUnreachable, c.base, r.status, http.StatusText(r.status))
	case r.status/100 == 3:
		return fmt.Errorf("%s redirects (%d) to %s, and a secret never follows a redirect; use the final URL",
			c.base, r.status, cmp.Or(text.WithoutCredentials(without(r.secret, r.location)), "another place"))
	}
	return fmt.Errorf("%s answered %d %s%s", c.base, r.status, http.StatusText(r.status), r.explanation())
}

// explanation is the message of Conjur's JSON error, if there is one, to end a sentence with.
func (r reply) explanation() string {
	var body struct{ Error struct{ Message string } }
	if json.Unmarshal(r.body, &body) != nil || body.Error.Message == "" {
		return ""
	}
	return fmt.Sprintf(": %.200s", without(r.secret, body.Error.Message))
}

func without(secret, s string) string {
	if secret == "" {
		return s
	}
	return strings.ReplaceAll(s, secret, "[secret]")
}
