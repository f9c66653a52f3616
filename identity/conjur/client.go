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
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nodetrust/nodetrust/internal/inquiry/dial"
	"github.com/nodetrust/nodetrust/internal/text"
)

const (
	defaultTimeout = 30 * time.Second
	maxReply       = 1 << 20
)

// Client talks to one appliance. Unless it is given a proxy, it uses the one that
// HTTPS_PROXY, HTTP_PROXY and NO_PROXY name.
type Client struct {
	base      *url.URL
	transport *http.Transport
	timeout   time.Duration
	patience  time.Duration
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
	return &Client{base: base, timeout: cmp.Or(timeout, defaultTimeout), transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, MaxResponseHeaderBytes: maxReply,
		DisableKeepAlives: true, // net/http may resend a request on a connection that it reuses.
	}}, nil
}

// Through returns a client that sends every request through a proxy.
func (c *Client) Through(proxy *url.URL) *Client {
	changed := c.clone()
	changed.transport.Proxy = http.ProxyURL(proxy)
	return changed
}

// At returns a client that judges the dates of the server's certificate as of a given time.
func (c *Client) At(now time.Time) *Client {
	changed := c.clone()
	changed.transport.TLSClientConfig.Time = func() time.Time { return now }
	return changed
}

// Patient returns a client whose CreateHost and RotateKey, once the request is sent, listen for this long if that is
// longer than the timeout. To hang up would not stop the server, and would lose the key.
func (c *Client) Patient(patience time.Duration) *Client {
	changed := c.clone()
	changed.patience = patience
	return changed
}

func (c *Client) clone() *Client {
	return &Client{base: c.base, transport: c.transport.Clone(), timeout: c.timeout, patience: c.patience}
}

// Proxy is the host and port of the proxy that requests go through, or "" if there is none.
func (c *Client) Proxy() string {
	if proxy, _ := c.transport.Proxy(&http.Request{URL: c.base}); proxy != nil { // A request reports a bad one.
		return proxy.Host
	}
	return ""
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

type request struct {
	// method is POST if it is empty.
	method                                         string
	path, body, contentType, authorization, secret string
	// patience extends the timeout of a request that has been sent.
	patience time.Duration
	// mustBeHeard keeps the end of the context from ending a request that has been sent.
	mustBeHeard bool
}

type reply struct {
	status           int
	body             []byte
	location, secret string
	// date is what the server's clock said, or zero.
	date time.Time
	// wasSent goes with an error, and means that the server may have the request.
	wasSent bool
}

// send makes one request, and returns before the body is read. A transport follows no redirect.
func (c *Client) send(ctx context.Context, method string, r request) (*http.Response, error) {
	var isConnected, isAnswered atomic.Bool
	traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		ConnectDone:          func(_, _ string, err error) { isConnected.CompareAndSwap(false, err == nil) },
		GotFirstResponseByte: func() { isAnswered.Store(true) },
	})
	call, err := http.NewRequestWithContext(traced, method, c.base.String()+r.path, strings.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	call.Header.Set("User-Agent", "nodetrust")
	if r.contentType != "" {
		call.Header.Set("Content-Type", r.contentType)
	}
	if r.authorization != "" {
		call.Header.Set("Authorization", r.authorization)
	}
	response, err := c.transport.RoundTrip(call)
	switch {
	case err == nil:
		return response, nil
	case ctx.Err() != nil && !isConnected.Load():
		err = &net.OpError{Op: "dial", Net: "tcp", Err: ctx.Err()}
	case isAnswered.Load() && dial.FailureOf(err) == dial.Other:
		err = errors.New("its reply is not HTTP")
	case errors.As(err, new(tls.RecordHeaderError)):
		err = errors.New("it does not speak TLS. Check the URL's scheme and port")
	}
	return nil, c.failure(err, r.secret)
}

func (c *Client) post(callers context.Context, r request) (reply, error) {
	ctx := callers
	if r.mustBeHeard && callers.Err() == nil {
		ctx = context.WithoutCancel(callers)
	}
	ctx, cancel := context.WithTimeout(ctx, max(c.timeout, r.patience))
	defer cancel()
	var wasSent atomic.Bool
	cancelUnlessSent := func() {
		if !wasSent.Load() {
			cancel()
		}
	}
	defer context.AfterFunc(callers, cancelUnlessSent)()
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn: func(httptrace.GotConnInfo) { wasSent.Store(true) }, // That is after the TLS handshake.
	})
	if r.patience > c.timeout {
		defer time.AfterFunc(c.timeout, cancelUnlessSent).Stop()
	}
	answer, err := c.exchange(ctx, r)
	answer.wasSent = wasSent.Load()
	return answer, err
}

func (c *Client) exchange(ctx context.Context, r request) (reply, error) {
	response, err := c.send(ctx, cmp.Or(r.method, http.MethodPost), r)
	if err != nil {
		return reply{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReply+1))
	if err != nil {
		return reply{}, c.failure(err, r.secret)
	}
	if len(body) > maxReply {
		return reply{}, fmt.Errorf("the reply of %s is over the limit of 1 MiB. Is this Conjur's URL?", c.base)
	}
	answer := reply{status: response.StatusCode, body: body, secret: r.secret, date: dateOf(response)}
	if location, err := response.Location(); err == nil {
		answer.location = location.Scheme + "://" + location.Host
	}
	return answer, nil
}

func dateOf(response *http.Response) time.Time {
	date, _ := http.ParseTime(response.Header.Get("Date")) // One that does not parse is none.
	return date
}

// callError is a failure below HTTP, or a status that the call does not expect.
type callError struct {
	// reason is the end of message, without the kind and the server.
	message, reason string
	// chain holds its kind and, unless that may quote a secret which the server sent back, its cause.
	chain []error
}

func (e callError) Error() string   { return e.message }
func (e callError) Unwrap() []error { return e.chain }

// failure sorts an error of the transport. Its text may quote what the server sent.
func (c *Client) failure(err error, secret string) error {
	kind, reason := ErrUnreachable, err.Error()
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		kind, reason = ErrUntrusted, strings.TrimPrefix(untrusted.Err.Error(), "x509: ")
	} else if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		reason = "no answer within " + c.timeout.String()
	}
	failure := c.failed(kind, without(secret, reason))
	if errors.Is(kind, ErrUntrusted) || dial.FailureOf(err) != dial.Other || errors.As(err, new(*net.OpError)) {
		failure.chain = append(failure.chain, err)
	}
	return failure
}

func (c *Client) failed(kind error, reason string) callError {
	reason = fmt.Sprintf("%.500s", reason)
	return callError{fmt.Sprintf("%s at %s: %s", kind, c.base, reason), reason, []error{kind}}
}

// uncertain words the failure of a request that was sent. It does not call a server unreachable that was reached.
func (c *Client) uncertain(err error) error {
	reason := err.Error()
	if failure, ok := errors.AsType[callError](err); ok {
		reason = failure.reason
	}
	switch dial.FailureOf(err) {
	case dial.Silent:
		reason = "no answer within " + max(c.timeout, c.patience).Round(time.Millisecond*100).String()
	case dial.Closed:
		reason = "the connection was closed: " + reason
	}
	message := fmt.Sprintf("the request was sent to %s, but no key came back (%s)", c.base, reason)
	return callError{message, reason, []error{ErrUncertain, err}}
}

// errFailing marks a status by which the server says that the fault is its own, and may pass.
var errFailing = errors.New("the server is failing")

func isGatewayError(status int) bool {
	return status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout
}

func (c *Client) unexpected(r reply) error {
	switch {
	case isGatewayError(r.status):
		return c.failed(ErrUnreachable, fmt.Sprintf("%d %s", r.status, http.StatusText(r.status)))
	case r.status/100 == 3:
		return fmt.Errorf("%s redirects (%d) to %.200s, and nodetrust never follows a redirect with a secret. Use "+
			"the final URL",
			c.base, r.status, cmp.Or(text.WithoutCredentials(without(r.secret, r.location)), "another place"))
	}
	reason := fmt.Sprintf("%d %s%s", r.status, http.StatusText(r.status), r.explanation())
	failure := callError{message: fmt.Sprintf("%s answered %s", c.base, reason), reason: reason}
	if r.status >= http.StatusInternalServerError || r.status == http.StatusTooManyRequests ||
		r.status == http.StatusRequestTimeout {
		failure.chain = []error{errFailing}
	}
	return failure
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
