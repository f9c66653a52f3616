package commands

import (
	"bytes"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig"
	"github.com/nodetrust/nodetrust/internal/testrig/puppettest"
)

// What Salt printed for the fixture key a.
const fingerprintA = "27:1a:a7:39:b4:9e:08:1e:c3:b7:f3:a7:53:5c:f4:cc:1a:d4:b8:d2:ba:ce:d6:de:90:d6:4b:74:30:27:9d:70"

// normalize changes the caller's own files, so it is in the running system's journal and not in the disk's.
const normalize = "key normalize"

// writingCommands returns a disk, and a command line for each way to change it that can be undone.
// DISK in a line stands for the disk.
func writingCommands(t *testing.T) (machinetest.Files, []string) {
	const (
		minion, master = "etc/salt/pki/minion/", "etc/salt/pki/master/"
		caDir, ssl     = "etc/puppetlabs/puppetserver/ca/", "etc/puppetlabs/puppet/ssl/"
		appliance      = " --url https://conjur.example.test:8443"
	)
	key := func(name string) string { return machinetest.ReadFixture(t, "keys/"+name) }
	ca := puppettest.NewCA(t)
	own, crls := ca.Redated(ca.Issue("hub"), puppettest.Expired), ca.CRLs(puppettest.Expired)
	disk := machinetest.Files{
		"etc/passwd":      fmt.Sprintf("svc:x:%d:%d::/:/bin/false\n", os.Geteuid(), os.Getegid()),
		"etc/salt/minion": "user: svc\nmaster: 127.0.0.1", "etc/salt/minion_id": "old", "etc/salt/master": "user: svc",
		minion + "minion.pem":        key("b-private-pkcs1.pem"),
		minion + "minion.pub":        strings.ReplaceAll(key("b-lf.pub"), "\n", "\r\n"),
		minion + "minion_master.pub": key("c-rsa4096.pub"),
		master + "minions/web1":      key("c-rsa4096.pub"), master + "minions_denied/web1": key("a-lf.pub"),

		"etc/puppetlabs/puppet/puppet.conf": "[main]\ncertname = hub\nserver = localhost\n",
		caDir + "ca_crt.pem":                ca.Bundle(), caDir + "ca_key.pem": ca.Signing.KeyPEM(),
		caDir + "root_key.pem": ca.Root.KeyPEM(), "etc/puppetlabs/puppetserver/conf.d/ca.conf": "",
		caDir + "ca_crl.pem": crls, caDir + "signed/hub.pem": own.PEM(),
		caDir + "signed/web1.pem": ca.Redated(ca.Issue("web1"), puppettest.Expired).PEM(),
		ssl + "crl.pem":           crls, ssl + "certs/ca.pem": ca.Bundle(),
		ssl + "certs/hub.pem": own.PEM(), ssl + "private_keys/hub.pem": own.KeyPEM(),

		"etc/conjur.identity": "machine conjur.example.test:8443\n  login host/web1\n  password 1inventedkey\n",
		"in/a.pem":            key("a-private-pkcs1.pem"), "in/a.pub": key("a-lf.pub"), "in/api-key": "2inventedkey",
	}
	return disk, []string{
		"repair --only pki.salt --fingerprint " + fingerprintA,
		"repair --only ownership",
		normalize + " DISK/" + minion + "minion.pub",
		"pki seed --key-file DISK/in/a.pem --id web1 --force",
		"pki trust --master-pub DISK/in/a.pub --fingerprint " + fingerprintA,
		"pki configure --master 127.0.0.1 --id web2 --fingerprint " + fingerprintA,
		"pki reconcile --pki-dir /" + master + " --id web1 --fingerprint " + fingerprintA,
		"pki renew --crl", "pki renew --ca --valid-for 9000d", "pki renew --server", "pki renew --certname web1",
		"ownership fix", "ownership fix /etc/salt --recurse --mode 0700",
		"identity store --login host/web2 --key-file DISK/in/api-key --force" + appliance,
		"identity migrate" + appliance, "identity configure --account acme" + appliance,
	}
}

// diskUnderTest is a disk on which commands are run within the test's own process.
type diskUnderTest struct {
	t *testing.T
	m *machine.Machine
}

func (d diskUnderTest) run(line string, isOnDisk bool) (exit exitCode, hasChanged bool, output string) {
	var out bytes.Buffer
	root, args := machinetest.Root(d.m), strings.Fields(line)
	for i := range args {
		args[i] = strings.Replace(args[i], "DISK", root, 1)
	}
	if isOnDisk {
		args = append(args, "--root", root)
	}
	exit = run(append(args, "--json"), streams{out: &out, err: &out})
	changed, _ := testrig.JSONAt(out.Bytes(), "changed")
	return exit, changed == "true", out.String()
}

// tree is every path with its bytes, owner, mode and ACL, but for the journal.
func (d diskUnderTest) tree() map[string]plan.State {
	states := map[string]plan.State{}
	disk := os.DirFS(machinetest.Root(d.m))
	machinetest.Must(d.t, fs.WalkDir(disk, ".", func(name string, _ fs.DirEntry, err error) error {
		if name == "var" {
			return filepath.SkipDir
		} else if err == nil {
			states[name], err = plan.Observe(d.m, plan.Target{Kind: plan.File, Path: d.m.Abs("/" + name)})
		}
		return err
	}))
	return states
}

func TestAnySequenceOfWritingCommandsIsUndone(t *testing.T) {
	machinetest.NeedUnix(t)
	files, lines := writingCommands(t)
	// runAndUndo requires that each undo gives back the tree as it was before one more of the runs.
	runAndUndo := func(fatalf func(string, ...any), sequence ...string) (runs int) {
		d := diskUnderTest{t, machinetest.Linux(t, files)}
		t.Setenv("NODETRUST_STATE_DIR", d.m.CallerPath("/var/callers"))
		type change struct {
			before   map[string]plan.State
			isOnDisk bool
		}
		var changes []change
		first := d.tree()
		for _, line := range sequence {
			c := change{d.tree(), !strings.HasPrefix(line, normalize)}
			if _, hasChanged, _ := d.run(line, c.isOnDisk); hasChanged {
				changes = append(changes, c)
			}
		}
		for i, c := range slices.Backward(changes) {
			if exit, _, output := d.run("undo", c.isOnDisk); exit != exitYes {
				fatalf("undo exits %d: %s", exit, output)
			}
			if now := d.tree(); !reflect.DeepEqual(c.before, now) {
				fatalf("after undoing change %d of %q (-want +got):\n%s", i+1, sequence, cmp.Diff(c.before, now))
			}
		}
		if _, hasChanged, output := d.run("undo", true); hasChanged || !reflect.DeepEqual(first, d.tree()) {
			fatalf("%q made a change that it did not report: %s", sequence, output)
		}
		return len(changes)
	}
	for _, line := range lines {
		if runAndUndo(t.Fatalf, line) == 0 {
			_, _, output := diskUnderTest{t, machinetest.Linux(t, files)}.run(line, true)
			t.Fatalf("%s changes nothing: %s", line, output)
		}
	}
	// Each sequence runs up to ten commands, so few are tried. -rapid.checks=1000 asks for more.
	if checks := flag.Lookup("rapid.checks"); checks.Value.String() == checks.DefValue {
		machinetest.Must(t, checks.Value.Set("25"))
		defer func() { _ = checks.Value.Set(checks.DefValue) }()
	}
	rapid.Check(t, func(r *rapid.T) {
		runAndUndo(r.Fatalf, rapid.SliceOfN(rapid.SampledFrom(lines), 2, 5).Draw(r, "commands")...)
	})
}
