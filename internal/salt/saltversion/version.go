// Package saltversion names Salt releases, and finds the one that a machine has.
package saltversion

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
)

// Version is a Salt release, such as 3006.8. Of 2018.3.3 it keeps 2018.3.
type Version struct{ Major, Minor int }

// Newest is the latest release whose behaviour is known.
var Newest = Version{Major: 3008, Minor: 6}

// Parse reads a version as Salt and its packages spell it: 3004, v3006.8, 3004.1+dfsg-2.
func Parse(s string) (Version, error) {
	numbers := strings.TrimPrefix(s, "v")
	if end := strings.IndexFunc(numbers, func(r rune) bool { return r != '.' && (r < '0' || r > '9') }); end >= 0 {
		if suffix := numbers[end:]; strings.ContainsAny(suffix[:1], "-+~_") || strings.HasPrefix(suffix, "rc") {
			numbers = numbers[:end]
		}
	}
	parts := append(strings.Split(numbers, "."), "0")
	major, majorErr := strconv.Atoi(parts[0])
	minor, minorErr := strconv.Atoi(parts[1])
	if majorErr != nil || minorErr != nil || major < 2014 || major > 9999 {
		return Version{}, finding.Invalidf("%q is not a Salt version such as 3004, 3006.8 or 3007.1", s)
	}
	return Version{Major: major, Minor: minor}, nil
}

// Compare orders versions by number.
func (v Version) Compare(other Version) int {
	return cmp.Or(cmp.Compare(v.Major, other.Major), cmp.Compare(v.Minor, other.Minor))
}

// AtLeast reports whether v is that release or a later one.
func (v Version) AtLeast(major, minor int) bool { return v.Compare(Version{major, minor}) >= 0 }

// String spells the version as Salt does: 3004, but 3006.0.
func (v Version) String() string {
	if v.Minor == 0 && !v.AtLeast(3006, 0) {
		return strconv.Itoa(v.Major)
	}
	return fmt.Sprintf("%d.%d", v.Major, v.Minor)
}

// Source says why a version was used.
type Source string

// The sources, in their order of precedence.
const (
	Given     Source = "given"
	Installed Source = "installed"
	Assumed   Source = "newest known"
)

// Choice is the version that a command works with.
type Choice struct {
	Version
	Source Source
}

// Describe is the version with the reason for it: "3006.8 (installed)".
func (c Choice) Describe() string { return fmt.Sprintf("%s (%s)", c.Version, c.Source) }
