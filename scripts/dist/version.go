package main

import (
	"regexp"
	"strings"
)

var preRelease = regexp.MustCompile(`^([0-9.]*[0-9])(?:-|([A-Za-z]))`)

// packageVersion spells a version for dpkg and rpm. Both sort 1.2.0~rc.1 below 1.2.0, and take what follows
// a hyphen for the packager's revision, which sorts above it.
func packageVersion(version string) string {
	return strings.ReplaceAll(preRelease.ReplaceAllString(version, "$1~$2"), "-", ".")
}
