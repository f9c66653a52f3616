package pki

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig"
)

type files = machinetest.Files

// recordedFaults maps the labels of the recorded trees to findings.
var recordedFaults = map[string]finding.ID{
	"key_cert_mismatch": finding.PuppetKeyMismatch, "ca_key_mismatch": finding.PuppetKeyMismatch,
	"key_missing": finding.PuppetKeyMissing, "key_unreadable": finding.PuppetKeyUnreadable,
	"cert_expired": finding.PuppetCertExpired, "ca_expired": finding.PuppetCertExpired,
	"cert_not_yet_valid": finding.PuppetCertNotYetValid, "cert_revoked": finding.PuppetCertRevoked,
	"cert_not_issued_by_ca": finding.PuppetCertUntrusted, "crl_expired": finding.PuppetCRLExpired,
	"crl_missing_for_issuer": finding.PuppetCRLMissing, "certname_case": finding.PuppetCertName,
	"cn_differs_from_certname": finding.PuppetCertName, "no_cert_yet": finding.PuppetCertMissing,
	"csr_key_mismatch": finding.PuppetRequestStale, "next_serial_already_used": finding.PuppetCASerial,
}

func wantFindings(t *testing.T, got finding.List, want ...finding.ID) {
	t.Helper()
	testrig.CheckRemedies(t, got)
	var wanted finding.List
	for _, id := range want {
		wanted.Add(id, "", "", nil)
	}
	if diff := cmp.Diff(testrig.IDs(wanted), testrig.IDs(got), cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("findings (-want +got):\n%s%v", diff, got)
	}
}

var observedAt = time.Date(2026, 12, 25, 12, 0, 0, 0, time.UTC)

func TestRecordedTrees(t *testing.T) {
	for _, kind := range []string{"ssldir", "cadir"} {
		var recorded struct {
			ObservedAt time.Time `json:"observed_at"`
			Cases      map[string]struct {
				Certname string
				Faults   []string
				Printed  struct {
					Exit   int
					Output []string
				} `json:"puppet agent --fingerprint"`
			}
		}
		machinetest.Must(t, json.Unmarshal([]byte(machinetest.ReadFixture(t, "puppet/"+kind+"/expected.json")),
			&recorded))
		if len(recorded.Cases) == 0 {
			t.Fatal("no recorded cases")
		}
		for name, row := range recorded.Cases {
			t.Run(kind+" "+name, func(t *testing.T) {
				scope := Scope{SSLDir: "/" + name, Certname: row.Certname}
				if kind == "cadir" {
					scope = Scope{CADir: "/" + name}
				}
				m := machinetest.Mount(t, machinetest.Fixture("puppet/"+kind), "")
				if name == "certname-case-files" && m.Exists("/"+name+"/certs/"+row.Certname+".pem") {
					t.Skip("this file system ignores case")
				}
				report, err := Audit(m, AuditOptions{Scope: scope, At: recorded.ObservedAt})
				machinetest.Must(t, err)
				var want []finding.ID
				for _, fault := range row.Faults {
					want = append(want, recordedFaults[fault])
				}
				wantFindings(t, report.Findings, want...)
				if printed := row.Printed; len(printed.Output) > 0 && printed.Exit == 0 &&
					report.Dirs[0].Fingerprint != printed.Output[0] {
					t.Errorf("the fingerprint is %s, and Puppet printed %s", report.Dirs[0].Fingerprint,
						printed.Output[0])
				}
			})
		}
	}
}

// tree copies a recorded tree to a path of a new disk, and overlays files on it.
func tree(t *testing.T, root, at, name string, over files) {
	t.Helper()
	dir := filepath.Join(root, filepath.FromSlash(at))
	machinetest.Must(t, os.CopyFS(dir, os.DirFS(machinetest.Fixture("puppet/"+name))))
	machinetest.Write(t, dir, over)
}

func TestKinOfTheRecordedFaults(t *testing.T) {
	const cert, key = "certs/web1.example.test.pem", "private_keys/web1.example.test.pem"
	from := func(name string) string { return machinetest.ReadFixture(t, "puppet/ssldir/"+name) }
	bundle := from("healthy/certs/ca.pem")
	intermediate, _, _ := strings.Cut(bundle, "-----END CERTIFICATE-----")
	for name, tt := range map[string]struct {
		over files
		conf string
		at   time.Time
		want []finding.ID
	}{
		"several at once": {
			over: files{cert: from("expired/" + cert), "crl.pem": from("crl-expired/crl.pem"), key: ""},
			want: []finding.ID{finding.PuppetCertExpired, finding.PuppetCRLExpired, finding.PuppetKeyUnreadable},
		},
		"no root": {
			over: files{"certs/ca.pem": intermediate + "-----END CERTIFICATE-----\n"},
			want: []finding.ID{finding.PuppetCertUntrusted, finding.PuppetCRLUntrusted},
		},
		"a damaged root": {
			over: files{"certs/ca.pem": bundle[:len(bundle)-200]},
			want: []finding.ID{finding.PuppetCertMissing, finding.PuppetCertUntrusted, finding.PuppetCRLUntrusted},
		},
		"another CA's CRL": {
			over: files{"crl.pem": from("old-ca-consistent/crl.pem")},
			want: []finding.ID{finding.PuppetCRLUntrusted, finding.PuppetCRLMissing},
		},
		"a stranger below it": {
			over: files{cert: from("healthy/"+cert) + from("old-ca-consistent/"+cert)},
			want: []finding.ID{finding.PuppetCertUntrusted},
		},
		"an empty CRL":   {over: files{"crl.pem": ""}, want: []finding.ID{finding.PuppetCRLMissing}},
		"revocation off": {over: files{"crl.pem": ""}, conf: "certificate_revocation = false"},
		"leaf revocation": {
			over: files{"crl.pem": from("crl-root-missing/crl.pem")}, conf: "certificate_revocation = leaf",
		},
		"CRLF and a BOM": {over: files{"certs/ca.pem": "\ufeff" + strings.ReplaceAll(bundle, "\n", "\r\n")}},
		"a clock in 2020": {
			at:   time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC),
			want: []finding.ID{finding.PuppetCertNotYetValid, finding.PuppetCRLNotYetValid},
		},
		"a host was renamed": {conf: "certname = web9.example.test", want: []finding.ID{finding.PuppetCertName}},
		"renamed, and then run": {
			conf: "certname = web9.example.test", over: files{"private_keys/web9.example.test.pem": from("healthy/" +
				key)}, want: []finding.ID{finding.PuppetCertName},
		},
		"an upper-case name": {
			conf: "certname = Web1.example.test", want: []finding.ID{finding.PuppetConfigInvalid},
		},
	} {
		t.Run(name, func(t *testing.T) {
			root := machinetest.Disk(t, files{"etc/puppetlabs/puppet/puppet.conf": tt.conf})
			tree(t, root, "etc/puppetlabs/puppet/ssl", "ssldir/healthy", tt.over)
			m := machinetest.Mount(t, root, "")
			m.Now = func() time.Time { return observedAt }
			report, err := Audit(m, AuditOptions{At: tt.at})
			machinetest.Must(t, err)
			wantFindings(t, report.Findings, tt.want...)
		})
	}
}

func TestAnAgentIsHeldAgainstTheCABesideIt(t *testing.T) {
	for name, want := range map[string][]finding.ID{"enrolled": nil,
		"old-ca-consistent": {finding.PuppetCertUntrusted}} {
		root := machinetest.Disk(t, nil)
		tree(t, root, "ssl", "ssldir/"+name, nil)
		tree(t, root, "ca", "cadir/healthy", nil)
		report, err := Audit(machinetest.Mount(t, root, ""),
			AuditOptions{Scope: Scope{SSLDir: "/ssl", CADir: "/ca"}, At: observedAt})
		machinetest.Must(t, err)
		wantFindings(t, report.Findings, want...)
	}
}
