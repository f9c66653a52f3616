package conjur

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
)

// isAPIKey tells a key from the page of a gateway that answers 200 to anything.
// Its pattern is not a variable, since compiling it would take a tenth of every command's start.
func isAPIKey(text string) bool {
	return regexp.MustCompile(`^[A-Za-z0-9+/=_.-]{16,256}$`).MatchString(text)
}

// RotateKey has the server replace a login's key, and returns the new one. The old key dies before the reply is sent,
// so the call is made once, and once it is sent only the time limit ends it.
func (c *Client) RotateKey(ctx context.Context, account, login, key string) (string, error) {
	if strings.Contains(login, ":") {
		return "", fmt.Errorf("the login %s contains a colon, which the request to change a key cannot carry", login)
	}
	basic := base64.StdEncoding.EncodeToString([]byte(login + ":" + key))
	r, err := c.post(ctx, request{
		method: http.MethodPut, path: "/authn/" + url.PathEscape(account) + "/api_key",
		authorization: "Basic " + basic, secret: key, patience: c.patience, mustBeHeard: true,
	})
	r.body = []byte(without(basic, string(r.body)))
	switch issued := strings.TrimSpace(string(r.body)); {
	case err != nil && r.wasSent:
		return "", c.uncertain(err)
	case err != nil:
		return "", err
	case r.status == http.StatusOK && isAPIKey(issued):
		return issued, nil
	case r.status/100 == 2:
		return "", c.uncertain(errors.New("the server reported success but sent no API key"))
	case r.status >= http.StatusInternalServerError:
		return "", c.uncertain(c.unexpected(r))
	case r.status == http.StatusUnauthorized:
		return "", c.unauthorized(r, "to change the key of "+login+" (401)")
	case r.status == http.StatusMethodNotAllowed:
		return "", fmt.Errorf("%s is read-only (405). Use the URL of the Conjur leader", c.base)
	}
	return "", c.unexpected(r)
}
