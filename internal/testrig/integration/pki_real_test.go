//go:build integration

package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig"
)

// agree runs two commands in a sandbox, and requires one answer from both.
func agree(t *testing.T, sandbox *testrig.Sandbox, theirs, ours string) {
	t.Helper()
	want, got := strings.TrimSpace(sandbox.Run(theirs).Exits(0).Stdout), strings.TrimSpace(sandbox.Run(ours).Exits(0).
		Stdout)
	if want == "" || got != want {
		t.Errorf("%s gives %q, and %s gives %q", theirs, want, ours, got)
	}
}

func TestFingerprintsAgreeWithPuppet(t *testing.T) {
	sandbox := testrig.NewSandbox(t)
	machinetest.Must(t, os.CopyFS(filepath.Join(sandbox.Dir, "ssl"), os.DirFS(machinetest.Fixture("puppet/ssldir"))))
	for _, tt := range []struct{ tree, name, dir, digest string }{
		{"healthy", "web1", "certs", "sha256"}, {"healthy-ec-key", "web1", "certs", "sha1"},
		{"csr-pending", "new1", "certificate_requests", "sha256"},
	} {
		agree(t, sandbox,
			fmt.Sprintf(`puppet agent --fingerprint --ssldir "$PWD/ssl/%s" --certname %s.example.test --digest %s`,
				tt.tree, tt.name, tt.digest),
			fmt.Sprintf("nodetrust key fingerprint ssl/%s/%s/%s.example.test.pem --hash %s", tt.tree, tt.dir, tt.name,
				tt.digest))
	}
}

func TestSettingsAgreeWithPuppet(t *testing.T) {
	sandbox := testrig.NewSandbox(t)
	for _, conf := range []string{
		"ssldir = '/srv/a b' {mode = 750}\n",
		"\ufeff[main]\nssldir = /srv/ignored\n",
		"ssldir = $logdir/../$run_mode/$environment_data_provider\n[agent]\nssldir = $vardir/$certname\ncertname = " +
			"x.example.test\n",
	} {
		machinetest.Write(t, sandbox.Dir, machinetest.Files{"puppet.conf": conf + "[main]\nserver = 127.0.0.1\n"})
		sandbox.Run("cp puppet.conf /etc/puppet/").Exits(0)
		agree(t, sandbox, "puppet config print ssldir --section agent --server 127.0.0.1",
			"nodetrust pki locate --role agent --active")
	}
}

func TestKeysAgreeWithOpenSSL(t *testing.T) {
	sandbox := testrig.NewSandbox(t)
	sandbox.Run("echo throwaway >pass").Exits(0)
	for _, algorithm := range []string{"RSA", "EC -pkeyopt ec_paramgen_curve:P-384", "ED25519"} {
		sandbox.Run(`
			openssl genpkey -algorithm ` + algorithm + ` -out k.pem
			openssl pkey -in k.pem -outform DER -out k.der
			openssl pkey -in k.pem -aes256 -passout file:pass -out k.enc
			openssl pkcs8 -topk8 -in k.pem -scrypt -passout file:pass -outform DER -out k.enc.der
			openssl pkey -in k.pem -pubout -out k.pub
			openssl req -new -key k.pem -subj /CN=a -outform DER -out k.csr
			openssl req -x509 -key k.pem -subj /CN=a -text -out k.crt`).Exits(0)
		for _, file := range []string{"k.pem", "k.der", "k.enc", "k.enc.der", "k.pub", "k.csr", "k.crt"} {
			agree(t, sandbox, "openssl pkey -in k.pem -pubout -outform DER | sha256sum | cut -d' ' -f1",
				"nodetrust key fingerprint --style spki --passphrase-file pass "+file)
		}
		agree(t, sandbox, "openssl x509 -in k.crt -noout -fingerprint -sha256 | sed 's/.*=/(SHA256) /'",
			"nodetrust key fingerprint k.crt")
		agree(t, sandbox, "cat k.pub",
			"nodetrust key normalize -q k.der k.enc.der; openssl pkey -in k.enc.der -inform PEM -passin file:pass "+
				"-pubout")
	}
	agree(t, sandbox, "nodetrust key generate -q --dir new; openssl rsa -in new/minion.pem -check -noout >&2; "+
		"openssl rsa -in new/minion.pem -pubout", "cat new/minion.pub")
}

func TestKeysAgreeWithOpenSSH(t *testing.T) {
	sandbox := testrig.NewSandbox(t)
	for _, kind := range []string{"rsa", "ecdsa", "ed25519"} {
		sandbox.Run("echo throwaway >pass; ssh-keygen -q -N throwaway -t " + kind + " -f " + kind).Exits(0)
		for _, file := range []string{kind, kind + ".pub"} {
			agree(t, sandbox, "ssh-keygen -lf "+kind+".pub | cut -d' ' -f2",
				"nodetrust key fingerprint --style ssh --passphrase-file pass "+file)
		}
	}
}

// OpenSSL makes what no recorded tree has: a revoked intermediate, and version 1 CRLs.
func TestRevocationAlongTheChainAgreesWithPuppet(t *testing.T) {
	sandbox := testrig.NewSandbox(t)
	sandbox.Run(`
		issue() {
			name=$1; shift
			openssl req -x509 -newkey rsa:2048 -nodes -days 90 -subj /CN=$name -keyout $name.key -out $name.crt "$@"
		}
		issue root
		issue middle -CA root.crt -CAkey root.key
		issue node1.example.test -CA middle.crt -CAkey middle.key -addext basicConstraints=CA:false
		for ca in root middle; do
			printf '[ca]\ndefault_ca=c\n[c]\ndatabase=%s.db\ncertificate=%s.crt\nprivate_key=%s.key\n' \
				$ca $ca $ca >$ca.cnf
			printf 'default_md=sha256\ndefault_crl_days=90\n' >>$ca.cnf
			: >$ca.db
		done
		mkdir -p /var/lib/puppet/ssl/certs /var/lib/puppet/ssl/private_keys
		cat middle.crt root.crt >/var/lib/puppet/ssl/certs/ca.pem
		cp node1.example.test.crt /var/lib/puppet/ssl/certs/node1.example.test.pem
		cp node1.example.test.key /var/lib/puppet/ssl/private_keys/node1.example.test.pem`).Exits(0)
	const publish = "for ca in middle root; do openssl ca -config $ca.cnf -gencrl; done " +
		">/var/lib/puppet/ssl/crl.pem; puppet ssl verify"
	sandbox.Run(publish).Exits(0)
	sandbox.Run("nodetrust pki audit --json").Exits(0).Finds()
	sandbox.Run("openssl ca -config root.cnf -revoke middle.crt; " + publish).Exits(1).Says("revoked")
	sandbox.Run("nodetrust pki audit --json").Exits(1).Finds("puppet.cert.revoked").Says("CN=middle")
}

func TestARewriteKeepsTheACL(t *testing.T) {
	sandbox := testrig.NewSandbox(t)
	machinetest.Write(t, sandbox.Dir, machinetest.Files{"k.pem": keyFixture(t, "a-private-pkcs1-crlf.pem")})
	sandbox.Run("chown daemon:bin k.pem; setfacl -m u:sys:r,g::-,o::r k.pem; nodetrust key normalize -q k.pem; "+
		"getfacl k.pem").Exits(0).
		Says("owner: daemon", "group: bin", "user:sys:r--", "group::---", "mask::r--", "other::---")
}
