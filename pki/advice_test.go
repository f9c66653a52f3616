package pki

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

func auditDisk(t *testing.T, root string, options AuditOptions) finding.List {
	t.Helper()
	report, err := Audit(machinetest.Mount(t, root, ""), options)
	machinetest.Must(t, err)
	return report.Findings
}

func TestARenamedMinionKeepsItsKey(t *testing.T) {
	disk := under(t, "etc/salt/pki/master", files{"minions/web1": plainA, "minions_pre/web1.example.test": plainA})
	found := auditDisk(t, machinetest.Disk(t, disk), AuditOptions{})
	wantFindings(t, found, finding.SaltIDRenamed)
	if fix := found.With(finding.SaltIDRenamed)[0].Fix; !strings.Contains(fix, "salt web1 test.ping") ||
		strings.Contains(fix, "reset") {
		t.Errorf("the advice is %q", fix)
	}
}

func TestADeniedIDIsPingedBeforeItsKeyIsReplaced(t *testing.T) {
	disk := under(t, "etc/salt/pki/master", files{"minions/web1": plainA, "minions_denied/web1": "@b-lf.pub"})
	fix := auditDisk(t, machinetest.Disk(t, disk), AuditOptions{}).With(finding.SaltDeniedOtherKey)[0].Fix
	if before, _, _ := strings.Cut(fix, "pki reconcile"); !strings.Contains(before, "salt web1 test.ping") {
		t.Errorf("the advice is %q", fix)
	}
}

func TestARebuiltAgentIsSentToTheCA(t *testing.T) {
	root := machinetest.Disk(t, files{"etc/puppetlabs/puppet/puppet.conf": "certname = web1.example.test"})
	tree(t, root, "etc/puppetlabs/puppet/ssl", "ssldir/healthy", nil)
	machinetest.Must(t, os.Remove(filepath.Join(root, "etc/puppetlabs/puppet/ssl/certs/web1.example.test.pem")))
	taken := auditDisk(t, root, AuditOptions{At: observedAt}).With(finding.PuppetCertTaken)
	if len(taken) != 1 || !strings.Contains(taken[0].Fix, "puppetserver ca clean --certname web1.example.test") {
		t.Errorf("found %v", taken)
	}
}

// Anyone who can reach a master chooses the name of a pending key.
func TestAdviceIsSafeToPaste(t *testing.T) {
	machinetest.NeedUnix(t)
	records := []files{
		{"minions_pre/ID": ""}, {"minions_pre/ID": "@a-crlf.pub"}, {"minions/ID": "@a-utf16le.pub"},
		{"minions/ID": plainA, "minions_denied/ID": "@b-lf.pub"},
		{"minions/ID": plainA, "minions_denied/ID": "@a-crlf.pub"},
		{"minions/ID": plainA, "minions_denied/ID": "junk"},
		{"minions_pre/ID": plainA, "minions_denied/ID": "@a-crlf.pub"},
		{"minions/ID": plainA, "minions_rejected/ID": plainA}, {"minions/ID": plainA, "minions_pre/ID": plainA},
		{"minions/ID": plainA, "minions_pre/z": plainA}, {"minions/z": plainA, "minions_pre/ID": plainA},
		{"minions/ID": plainA, "minions/z": plainA},
	}
	for _, id := range []string{"x;touch MARK;", "x';touch MARK;'", "$(touch MARK)", "x\";touch MARK;\"",
		"x\ntouch MARK\n"} {
		for _, record := range records {
			named := files{}
			for name, content := range record {
				named[strings.Replace(name, "ID", id, 1)] = content
			}
			found := auditDisk(t, machinetest.Disk(t, under(t, "etc/salt/pki/master", named)),
				AuditOptions{SaltVersion: "3004"})
			if !found.Proves(finding.Warning) {
				t.Errorf("%v gives no finding", named)
			}
			for _, f := range found {
				if ranTouch(t, f.Fix) || strings.Contains(f.Fix, "--yes") || strings.Contains(f.Fix, "--force") {
					t.Errorf("%s advises: %s", f.ID, f.Fix)
				}
			}
		}
	}
}

// ranTouch pastes a line into a shell that has no program but touch.
func ranTouch(t *testing.T, line string) bool {
	t.Helper()
	dir := t.TempDir()
	paste := exec.Command("sh", "-c", "PATH=/nonexistent; touch() { : >MARK; }\n"+line)
	paste.Dir = dir
	_ = paste.Run() // prose fails as a command
	_, err := os.Stat(filepath.Join(dir, "MARK"))
	return err == nil
}
