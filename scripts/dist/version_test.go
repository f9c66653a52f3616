package main

import "testing"

func TestPackageVersion(t *testing.T) {
	for version, want := range map[string]string{
		"1.2.0":                  "1.2.0",
		"1.2.0-rc.1":             "1.2.0~rc.1",
		"1.2.0rc1":               "1.2.0~rc1",
		"1.2.0-0.beta-2":         "1.2.0~0.beta.2",
		"1.2.0+build-7":          "1.2.0+build.7",
		"0.0.0+20261229.g12ab34": "0.0.0+20261229.g12ab34",
	} {
		if got := packageVersion(version); got != want {
			t.Errorf("packageVersion(%q) = %q, want %q", version, got, want)
		}
	}
}
