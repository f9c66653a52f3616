package text

import "strings"

// WithoutCredentials hides the user and password of a URL, with or without its scheme. It does not
// parse, because a password is typed with any character in it, and a token may stand for the user.
func WithoutCredentials(url string) string {
	at := strings.LastIndexByte(url, '@')
	if at < 0 {
		return url
	}
	const hidden = "[secret]"
	if scheme, _, ok := strings.Cut(url[:at], "://"); ok && !strings.Contains(scheme, ":") {
		return scheme + "://" + hidden + url[at:]
	}
	return hidden + url[at:]
}
