//go:build integration

package integration

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/salt/saltversion"
	"github.com/nodetrust/nodetrust/internal/testrig"
	"github.com/nodetrust/nodetrust/internal/testrig/hosts"
	"github.com/nodetrust/nodetrust/keys"
)

// eachSaltRelease runs a test for every release that is installed for the tests.
func eachSaltRelease(t *testing.T, test func(t *testing.T, release saltversion.Version)) {
	for _, name := range hosts.SaltReleases {
		release, err := saltversion.Parse(name)
		machinetest.Must(t, err)
		t.Run(release.String(), func(t *testing.T) {
			t.Parallel()
			test(t, release)
		})
	}
}

// askSalt runs a driver of testdata/salt with that release's Python, and decodes what it prints.
func askSalt(t *testing.T, release saltversion.Version, stdin string, answers any, driver string, args ...string) {
	python := testrig.Checkout("build/salt/" + release.String() + "/bin/python")
	command := exec.Command(python, append([]string{filepath.Join("testdata", "salt", driver)}, args...)...)
	command.Stdin, command.Env = strings.NewReader(stdin), append(os.Environ(), "LC_ALL=C.UTF-8")
	machinetest.Must(t, json.Unmarshal([]byte(testrig.Run(t, command).Exits(0).Stdout), answers))
}

func TestSaltTablesKnowEveryRelease(t *testing.T) {
	eachSaltRelease(t, func(t *testing.T, release saltversion.Version) {
		if release.Compare(saltversion.Newest) > 0 {
			t.Errorf("saltversion.Newest is %s", saltversion.Newest)
		}
	})
}

// saltKeyFile is what Salt makes of one file.
type saltKeyFile struct {
	// Finger is from key.finger, and Shown from salt-key -f, which gives none for a file that it cannot decode.
	Finger, Shown string
	// Public and Private say whether it loads as an RSA key of that kind.
	Public, Private bool
}

func TestSaltTablesForKeys(t *testing.T) {
	eachSaltRelease(t, func(t *testing.T, release saltversion.Version) {
		var answers struct {
			Files   map[string]saltKeyFile
			SignIns []struct {
				Stored, Presented  string
				Pending, Untouched bool
				Outcome            keys.Outcome
			}
		}
		askSalt(t, release, "", &answers, "key_answers.py", machinetest.Fixture("keys"), t.TempDir())
		if len(answers.Files) == 0 || len(answers.SignIns) == 0 {
			t.Fatal("Salt was asked nothing")
		}
		read := func(name string) []byte { return []byte(machinetest.ReadFixture(t, "keys/"+name)) }
		for name, want := range answers.Files {
			if got := predictKeyFile(read(name), release, want.Shown != ""); got != want {
				t.Errorf("%s: Salt gives %+v, and nodetrust %+v", name, want, got)
			}
		}
		for _, row := range answers.SignIns {
			signIn := keys.SignIn{
				Stored: read(row.Stored), Presented: read(row.Presented), Master: release, Pending: row.Pending,
			}
			if !row.Untouched {
				signIn.Minion = release
			}
			if got := signIn.Outcome(); got != row.Outcome {
				t.Errorf("Salt gives %+v, and nodetrust %s", row, got)
			}
		}
	})
}

func predictKeyFile(data []byte, release saltversion.Version, isShown bool) saltKeyFile {
	file := saltKeyFile{Finger: keys.SaltFileFingerprint(data, release, keys.SHA256)}
	if isShown {
		file.Shown = keys.SaltKeyFingerprint(data, release, keys.SHA256)
	}
	if key, err := keys.Parse(data, nil); err == nil {
		file.Public = key.SaltLoads(keys.Public, release) == nil
		file.Private = key.SaltLoads(keys.Private, release) == nil
	}
	return file
}
