// Package glob matches names as Python's fnmatch does, which is what Salt uses:
// * and ? match any character, [!a] negates, and there are no escapes.
package glob

import (
	"regexp"
	"strings"
)

// HasMagic reports whether pattern can match anything but itself.
func HasMagic(pattern string) bool { return strings.ContainsAny(pattern, "*?[") }

var toShield = regexp.MustCompile(`[*?[ ]|^-`)

// Literal returns the pattern that matches name and nothing else. It also shields what a
// command line would lose or misread: a leading dash, and spaces.
func Literal(name string) string { return toShield.ReplaceAllString(name, "[$0]") }

// Match reports whether all of name fits pattern. Case matters.
func Match(pattern, name string) bool {
	if !HasMagic(pattern) {
		return pattern == name
	}
	p, n := []rune(pattern), []rune(name)
	// Only the latest star ever needs to take more, which bounds the work.
	var pi, ni, starEnd int
	afterStar := -1
	for ni < len(n) {
		if pi < len(p) && p[pi] == '*' {
			pi++
			afterStar, starEnd = pi, ni
			continue
		}
		if width, ok := matchOne(p[pi:], n[ni]); ok {
			pi, ni = pi+width, ni+1
			continue
		}
		if afterStar < 0 {
			return false
		}
		starEnd++
		pi, ni = afterStar, starEnd
	}
	return strings.Trim(string(p[pi:]), "*") == ""
}

// matchOne tests r against the first element of p, and returns that element's width.
func matchOne(p []rune, r rune) (width int, ok bool) {
	if len(p) == 0 {
		return 0, false
	}
	if p[0] == '[' {
		first := 1
		if first < len(p) && p[first] == '!' {
			first++
		}
		// A ] in first place is a member; a [ that is never closed is a literal.
		for end := first + 1; end < len(p); end++ {
			if p[end] == ']' {
				return end + 1, inSet(p[first:end], r) == (first == 1)
			}
		}
	}
	return 1, p[0] == '?' || p[0] == r
}

func inSet(set []rune, r rune) bool {
	for i := 0; i < len(set); i++ {
		low, high := set[i], set[i]
		if i+2 < len(set) && set[i+1] == '-' {
			high = set[i+2]
			i += 2
		}
		if low <= r && r <= high {
			return true
		}
	}
	return false
}
