// Package conjur makes the calls to a Conjur server that a host's identity needs:
// redeeming a host factory token, changing the key, authenticating, and learning whether the server answers.
//
// It always verifies the server's certificate, follows no redirect, bounds the time and
// size of every reply, and repeats only a call that is safe to repeat. No error holds a
// key or a token, even if the server sends one back.
package conjur

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// The failures that callers tell apart, with errors.Is.
var (
	// ErrRejected means that the server understood, and turned down the key, token or id.
	ErrRejected = errors.New("the server refused")
	// ErrWrongPath means that Conjur answered, but has no API at the URL's path. It did not look at the secret.
	ErrWrongPath = errors.New("the path of the appliance URL is wrong")
	// ErrUntrusted means that the certificate did not verify, so nothing was sent.
	ErrUntrusted = errors.New("the server's certificate is not trusted")
	// ErrUnreachable means that no whole answer came, or only a gateway's.
	ErrUnreachable = errors.New("the server is unreachable")
	// ErrUncertain means that CreateHost or RotateKey sent its request, and no answer says what became of it.
	// The host's key may have been replaced, or may be yet. Such an error can be ErrUnreachable too.
	ErrUncertain = errors.New("the server may have issued a key")
)

// IsTemporary reports whether a call may succeed later: the server was not reached, or is failing or busy.
func IsTemporary(err error) bool {
	return errors.Is(err, ErrUnreachable) || errors.Is(err, errFailing)
}

// Host is what a host factory issues.
type Host struct {
	Account string
	// Login is "host/" and the id.
	Login  string
	APIKey string
}

// CreateHost redeems a host factory token for the id, which has no "host/" in front.
// If the host exists its old key dies, so the call is made once and never repeated.
// Once the request is sent, only the time limit ends it, and not the context: the reply has the only copy of the key.
func (c *Client) CreateHost(ctx context.Context, token, id string) (Host, error) {
	// A server with authn_api_key_default: false gives no key to a host without the annotation.
	form := url.Values{"id": {id}, "annotations[authn/api-key]": {"true"}}
	r, err := c.post(ctx, request{
		path: "/host_factories/hosts", body: form.Encode(), contentType: "application/x-www-form-urlencoded",
		authorization: `Token token="` + token + `"`, secret: token, patience: c.patience, mustBeHeard: true,
	})
	switch {
	case err != nil && r.wasSent:
		return Host{}, c.uncertain(err)
	case err != nil:
		return Host{}, err
	case r.status >= http.StatusInternalServerError:
		return Host{}, c.uncertain(c.unexpected(r))
	}
	switch r.status {
	case http.StatusCreated, http.StatusOK:
		host, err := parseHost(r.body, id)
		if err != nil {
			return host, c.uncertain(err)
		}
		return host, nil
	case http.StatusUnauthorized:
		return Host{}, c.unauthorized(r,
			"the host factory token (401). The token has expired, is revoked or unknown, or is not valid from "+
				"this address")
	case http.StatusForbidden:
		return Host{}, fmt.Errorf("%w the id (403): host/%s exists, and this host factory does not own it",
			ErrRejected, id)
	case http.StatusUnprocessableEntity:
		return Host{}, fmt.Errorf("%w the id %q (422)%s", ErrRejected, id, r.explanation())
	case http.StatusNotFound:
		return Host{}, fmt.Errorf(
			"%s has no host factory (404). Check the URL's path, and the server's host_factories_enabled", c.base)
	case http.StatusMethodNotAllowed:
		return Host{}, fmt.Errorf("%s is read-only (405). Use the URL of the Conjur leader", c.base)
	}
	return Host{}, c.unexpected(r)
}

func parseHost(body []byte, id string) (Host, error) {
	var reply struct {
		ID     string `json:"id"`
		APIKey string `json:"api_key"`
	}
	// The decoder's error is dropped, since it may quote the key.
	if _ = json.Unmarshal(body, &reply); reply.APIKey == "" {
		return Host{}, errors.New("the server reported success but sent no API key. Is this Conjur's URL?")
	}
	host := Host{Login: "host/" + id, APIKey: reply.APIKey}
	if account, issued, ok := strings.Cut(reply.ID, ":host:"); ok && issued != "" {
		host.Account, host.Login = account, "host/"+issued
	}
	return host, nil
}

const attempts = 3

// Authenticate returns nil if the server accepts the key. It changes nothing, so it is
// tried up to three times while the server is unreachable, within the one time limit.
func (c *Client) Authenticate(ctx context.Context, account, login, key string) error {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	for attempt := 1; ; attempt++ {
		_, err := c.AuthenticateOnce(ctx, account, login, key)
		if attempt == attempts || !errors.Is(err, ErrUnreachable) {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(time.Duration(attempt) * 200 * time.Millisecond):
		}
	}
}

// Greet asks for the server's front page, and sends no secret. Any answer but a gateway's error will do.
// It returns what the server's clock said, or zero if the answer gave no date.
func (c *Client) Greet(ctx context.Context) (time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	response, err := c.send(ctx, http.MethodGet, request{path: "/"})
	if err != nil {
		return time.Time{}, err
	}
	defer response.Body.Close()
	if isGatewayError(response.StatusCode) {
		err = c.unexpected(reply{status: response.StatusCode})
	}
	return dateOf(response), err
}

// AuthenticateOnce is Authenticate with a single attempt, as the clients make it. Like Greet, it returns the date.
func (c *Client) AuthenticateOnce(ctx context.Context, account, login, key string) (time.Time, error) {
	r, err := c.post(ctx, request{
		path: "/authn/" + url.PathEscape(account) + "/" + url.PathEscape(login) + "/authenticate",
		body: key, contentType: "text/plain", secret: key,
	})
	if err != nil {
		return time.Time{}, err
	}
	return r.date, c.checkAccessToken(r, account, login)
}

// unauthorized sorts a 401. Conjur turns down a secret with an empty body. At a path that it does not know,
// it asks for an access token in words, and so does a gateway that wants a password of its own.
func (c *Client) unauthorized(r reply, whatWasRefused string) error {
	switch body := strings.TrimSpace(string(r.body)); {
	case body == "" || r.explanation() != "":
		return fmt.Errorf("%w %s", ErrRejected, whatWasRefused)
	case body == "Authorization missing":
		return fmt.Errorf("%w: %s answered 401 %q, as Conjur does where it has no API", ErrWrongPath, c.base, body)
	}
	return fmt.Errorf("%s answered 401, but not as Conjur does when it refuses a key or a token. Check the URL's "+
		"path, and any gateway in front of Conjur", c.base)
}

func (c *Client) checkAccessToken(r reply, account, login string) error {
	var token struct {
		Protected, Payload, Signature string
		Error                         json.RawMessage
	}
	switch {
	case r.status == http.StatusUnauthorized:
		return c.unauthorized(r, fmt.Sprintf("the key of %s (401). Either the key was rotated, account %q has no "+
			"such host, or the host is restricted to other addresses", login, account))
	case r.status != http.StatusOK:
		return c.unexpected(r)
	case json.Unmarshal(r.body, &token) != nil || token.Error != nil ||
		token.Protected+token.Payload+token.Signature == "":
		// A captive portal, a default web site or a gateway under maintenance answers 200 to anything.
		return fmt.Errorf("%s answered 200 without an access token. Is this Conjur's URL?", c.base)
	}
	return nil
}
