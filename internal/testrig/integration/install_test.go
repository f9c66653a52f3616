//go:build integration

package integration

import (
	"net/http"
	"net/http/httptest"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/testrig"
)

// makeReleases makes releases whose binary is a script that prints its version: two sound ones, and some that are
// damaged in one way each. TestTheRelease installs from a real one.
const makeReleases = `
	release() {
		mkdir "$1"; printf '#!/bin/sh\necho nodetrust %s\n' "$1" | tee nodetrust >nodetrust.exe
		tar -czf "$1/nodetrust_1.0.0-rc.1+b_linux_` + runtime.GOARCH + `.tar.gz" "${2:-nodetrust}"
		python3 -m zipfile -c "$1/nodetrust_1.0.0-rc.1+b_windows_amd64.zip" "${2:-nodetrust.exe}"
		(cd "$1"; sha256sum nodetrust_* >SHA256SUMS)
	}
	release old
	release new; sed 's/$/\r/; s/^[0-9a-f]*/\U&/' new/SHA256SUMS | iconv -t UTF-16 >sums; mv sums new/SHA256SUMS
	release altered; cp old/SHA256SUMS altered/
	release missing; rm missing/nodetrust_*
	release unlisted; : >unlisted/SHA256SUMS
	release two; sed s/_1.0.0/_2.0.0/ old/SHA256SUMS >>two/SHA256SUMS
	touch README; release hollow README`

func TestTheInstallScripts(t *testing.T) {
	t.Parallel()
	for script, c := range map[string]struct{ command, binary string }{
		"install.sh": {"'" + testrig.Checkout("scripts/install.sh") + "' --dir", "nodetrust"},
		"install.ps1": {
			powerShellCommand + " -File '" + testrig.Checkout("scripts/install.ps1") + "' -Directory", "nodetrust.exe",
		},
	} {
		t.Run(script, func(t *testing.T) {
			dir := t.TempDir()
			sh := func(script string) testrig.Result {
				command := exec.Command("sh", "-ec", script)
				command.Dir, command.Env = dir, []string{"PATH=/usr/local/bin:/usr/bin:/bin", "HOME=" + dir}
				return testrig.Run(t, command)
			}
			install := func(source string) testrig.Result { return sh(c.command + " 'my [bin]' " + source + " 2>&1") }
			holdsOnly := func(version string) {
				t.Helper()
				got := sh("cd 'my [bin]'; ls -A; sh " + c.binary).Stdout
				if want := c.binary + "\nnodetrust " + version + "\n"; got != want {
					t.Errorf("the directory holds %q, want %q", got, want)
				}
			}
			sh(makeReleases).Exits(0)
			server := httptest.NewServer(http.FileServer(http.Dir(dir)))
			defer server.Close()

			install("old").Exits(0).Says("installed")
			for source, cause := range map[string]string{
				"altered":               "SHA-256",
				server.URL + "/missing": "could not get",
				"unlisted":              "lists no archive",
				"two":                   "several archives",
				"hollow":                c.binary,
			} {
				// PowerShell folds an error's lines.
				said := install(source).Exits(1).Stdout
				if !strings.Contains(strings.Join(strings.Fields(strings.ReplaceAll(said, "|", "")), " "), cause) {
					t.Errorf("installing from %s does not say %q:\n%s", source, cause, said)
				}
				holdsOnly("old")
			}
			install(server.URL + "/new/").Exits(0).Says("installed")
			install("new").Exits(0).Says("is already at")
			holdsOnly("new")
		})
	}
}
