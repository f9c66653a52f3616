package pki

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

func TestAFileThatCannotBeReadNeverPasses(t *testing.T) {
	machinetest.NeedUnix(t)
	if os.Geteuid() == 0 {
		t.Skip("root reads every file")
	}
	const ca, unused = "etc/puppetlabs/puppetserver/ca", "/var/lib/salt/pki/minion/"
	for _, locked := range []string{ca + "/requests/new1.example.test.pem", ca + "/ca_pub.pem", unused + "minion.pem"} {
		t.Run(locked, func(t *testing.T) {
			root := machinetest.Disk(t, under(t, "etc/salt/pki/minion", files{
				"minion.pem": privateA, "minion.pub": plainA, unused + "minion.pem": privateA,
				unused + "minion.pub": plainA,
			}))
			tree(t, root, ca, "cadir/healthy", nil)
			machinetest.Must(t, os.Chmod(filepath.Join(root, locked), 0))
			report, err := Audit(machinetest.Mount(t, root, ""), AuditOptions{At: observedAt})
			machinetest.Must(t, err)
			if len(report.Findings.With(finding.Incomplete)) != 1 || report.Findings.Proves(finding.Error) {
				t.Errorf("want one check that could not run, and no error: %v", report.Findings)
			}
		})
	}
}
